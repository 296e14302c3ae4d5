package provider

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"unicode"

	"github.com/troupe/troupe/internal/models/provider/anthropic"
)

func baseURL(c Config, s service) (url.URL, error) {
	raw := strings.TrimSpace(cmp.Or(c.BaseURL, c.getenv(s.urlVariable), s.baseURL))
	if raw == "" {
		return url.URL{}, fmt.Errorf("%s needs the address of its server: set base_url or --endpoint", c.Provider)
	}
	if c.Provider == "ollama" && !strings.Contains(raw, "://") { // as OLLAMA_HOST is usually written
		if _, _, err := net.SplitHostPort(raw); err != nil {
			raw += ":11434"
		}
		raw = "http://" + raw
	}
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return url.URL{}, errors.New("base_url must be a URL that starts with https:// or http://")
	}
	if u.Scheme == "http" && !onThisMachine(u) && !c.AllowInsecureHTTP {
		return url.URL{}, fmt.Errorf("http://%s would carry prompts and keys unencrypted: "+
			"use https, or set allow_insecure_http: true or --allow-insecure-http", u.Host)
	}
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), ""
	return *u, nil
}

func onThisMachine(u *url.URL) bool {
	address, err := netip.ParseAddr(u.Hostname())
	return strings.EqualFold(u.Hostname(), "localhost") || err == nil && (address.IsLoopback() || address.IsUnspecified())
}

func headers(c Config, s service, base url.URL) (http.Header, error) {
	h := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"troupe"}}
	if c.Provider == "anthropic" {
		h.Set("Anthropic-Version", anthropic.Version)
	}
	if key := strings.TrimSpace(cmp.Or(c.APIKey, c.getenv(s.keyVariable))); key != "" && s.keyHeader != "" {
		h.Set(s.keyHeader, key)
	} else if key != "" {
		h.Set("Authorization", "Bearer "+key)
	}
	if password, ok := base.User.Password(); ok && h.Get("Authorization") == "" {
		(&http.Request{Header: h}).SetBasicAuth(base.User.Username(), password)
	}
	for name, value := range c.Headers {
		h.Set(name, strings.TrimSpace(value))
	}
	for name, values := range h {
		if name == "" || strings.ContainsAny(name, " :") || strings.ContainsFunc(name+values[0], unicode.IsControl) {
			return nil, fmt.Errorf("header %q holds a character that HTTP does not allow; check headers and api_key", name)
		}
	}
	if s.keyVariable != "" && h.Get("Authorization")+h.Get(s.keyHeader) == "" && !onThisMachine(&base) {
		return nil, &MissingKeyError{Provider: c.Provider, Variable: s.keyVariable}
	}
	return h, nil
}
