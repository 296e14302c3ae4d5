package pack

import (
	"encoding/json"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/engine/redact"
)

// Secrets returns the values that must never be shown: those that the pack, the
// environment and .env name like credentials, and the passwords in their URLs.
func (p *Pack) Secrets() []string {
	s := secretSet{}
	s.addAll(p.env.real)
	s.addAll(p.env.dotenv)
	for _, name := range p.env.secretNames {
		s.add(p.Getenv(name))
	}
	for _, m := range p.Models {
		s.add(m.APIKey)
		s.addURL(m.BaseURL)
		s.addAll(m.Headers)
		var body any
		if json.Unmarshal(m.ExtraBody, &body) == nil {
			s.addJSON("", body)
		}
	}
	for _, server := range p.Servers {
		s.addURL(server.URL)
		s.addAll(server.Headers)
		s.addAll(server.Env)
		s.addArgs(server.Args)
		if server.OAuth != nil {
			s.add(server.OAuth.ClientSecret)
		}
	}
	for _, u := range p.Users {
		s.add(u.Token)
	}
	if p.Notify != nil {
		s.add(p.Notify.Secret)
		s.addURL(p.Notify.URL)
	}
	return names(s)
}

type secretSet map[string]bool

// add keeps a secret, and the token within "Bearer TOKEN" as well.
func (s secretSet) add(value string) {
	value = strings.TrimSpace(value)
	if utf8.RuneCountInString(value) >= redact.MinLength {
		s[value] = true
	}
	if token, ok := cutScheme(value); ok {
		s.add(token)
	}
}

func cutScheme(value string) (token string, ok bool) {
	scheme, token, _ := strings.Cut(value, " ")
	switch token = strings.TrimSpace(token); strings.ToLower(scheme) {
	case "bearer", "basic", "token", "apikey", "bot":
		return token, !strings.Contains(token, " ")
	}
	return "", false
}

func (s secretSet) addNamed(name, value string) {
	if _, ok := cutScheme(value); ok || redact.IsCredentialName(name) {
		s.add(value)
	}
	s.addURL(value)
}

func (s secretSet) addAll(values map[string]string) {
	for name, value := range values {
		s.addNamed(name, value)
	}
}

func (s secretSet) addURL(address string) {
	if !strings.Contains(address, "://") {
		return
	}
	u, err := url.Parse(address)
	if err != nil {
		return
	}
	password, _ := u.User.Password()
	s.add(password)
	for name, values := range u.Query() {
		if redact.IsCredentialName(name) {
			each(values, s.add)
		}
	}
}

// addArgs finds --token X, --token=X, TOKEN=X and "Authorization: X".
func (s secretSet) addArgs(args []string) {
	flag := ""
	for _, arg := range args {
		if i := strings.IndexAny(arg, "=:"); i >= 0 {
			s.addNamed(arg[:i], strings.TrimSpace(arg[i+1:]))
		}
		if strings.HasPrefix(arg, "-") {
			if flag = arg; strings.Contains(arg, "=") {
				flag = ""
			}
			continue
		}
		s.addNamed(flag, arg)
		flag = ""
	}
}

func (s secretSet) addJSON(key string, value any) {
	switch value := value.(type) {
	case string:
		s.addNamed(key, value)
	case []any:
		for _, item := range value {
			s.addJSON(key, item)
		}
	case map[string]any:
		for key, item := range value {
			s.addJSON(key, item)
		}
	}
}
