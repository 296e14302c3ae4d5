package pack

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/models/provider"
)

// Secrets returns the values that must never be shown: the credentials that the pack, or troupe on
// its behalf, uses. Any other variable may well be the user's data, whatever it is called.
func (p *Pack) Secrets() []string {
	s := secretSet{}
	p.addVariables(s)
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
		each(server.secrets, s.add)
		if server.Builtin == "tools" {
			s.add(p.Getenv("SEARCH_API_KEY"))
		}
		if server.OAuth != nil {
			s.add(server.OAuth.ClientSecret)
		}
	}
	for _, u := range p.Users {
		s.add(u.Token)
	}
	for _, t := range p.Triggers {
		s.add(t.Secret)
	}
	if slack := p.Slack(); slack != nil {
		s.add(slack.BotToken)
		s.add(slack.AppToken)
	}
	if p.Notify != nil {
		s.add(p.Notify.Secret)
		s.addURL(p.Notify.URL)
	}
	return names(s)
}

// addVariables adds the credentials among the variables in use.
func (p *Pack) addVariables(s secretSet) {
	for _, name := range slices.Concat(p.SecretVariables, p.env.secretNames) {
		s.add(p.Getenv(name))
	}
	for _, name := range provider.Names() {
		s.add(p.Getenv(provider.KeyVariable(name)))
		s.addURL(p.Getenv(provider.URLVariable(name)))
	}
	for _, variables := range []map[string]string{p.env.real, p.env.dotenv} {
		for name, value := range variables {
			if p.env.used[name] || p.isReadByTroupe(name) {
				s.addNamed(name, value)
			}
		}
	}
}

// isReadByTroupe reports whether troupe, or a library in it, reads a variable with no word from the pack.
func (p *Pack) isReadByTroupe(name string) bool {
	name = strings.ToUpper(name)
	switch name {
	case "HTTP_PROXY", "HTTPS_PROXY":
		return true
	case "PGPASSWORD":
		return p.Getenv("TROUPE_DATABASE_URL") != ""
	}
	return strings.HasPrefix(name, "TROUPE_") || strings.HasPrefix(name, "OTEL_")
}

// Getenv is the pack's, and notes that the pack uses the variable.
func (l *loader) Getenv(name string) string {
	l.env.used[foldVariable(name)] = true
	return l.Pack.Getenv(name)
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
	token = strings.TrimSpace(token)
	switch strings.ToLower(scheme) {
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
	flag := "" // the argument before, if it waits for a value
	for _, arg := range args {
		if i := strings.IndexAny(arg, "=:"); i >= 0 {
			s.addNamed(arg[:i], strings.TrimSpace(arg[i+1:]))
		}
		if !strings.HasPrefix(arg, "-") {
			s.addNamed(flag, arg)
		}
		flag = ""
		if strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") {
			flag = arg
		}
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
