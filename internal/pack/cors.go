package pack

import (
	"net/url"
	"strings"
)

// checkCORS writes each origin as a browser sends it.
func (l *loader) checkCORS(list *node) {
	var origins []string
	for _, written := range l.CORS {
		if written == "" { // its variable is unset, which closes the door
			continue
		}
		origin, ok := originOf(written)
		if !ok {
			l.problems.Add(list.Position, "cors has %q: list each origin in full, with no path or wildcard, "+
				"such as https://shop.example.com", written)
		}
		origins = append(origins, origin)
	}
	l.CORS = origins
}

func originOf(written string) (origin string, ok bool) {
	written = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(written)), "/")
	u, err := url.Parse(written)
	if err != nil || !isWebAddress(written) || strings.Contains(written, "*") || written != u.Scheme+"://"+u.Host {
		return "", false
	}
	usualPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return strings.TrimSuffix(written, usualPort), true
}
