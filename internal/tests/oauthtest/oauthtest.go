// Package oauthtest is an authorization server for tests.
package oauthtest

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// Authority guards a site's /mcp, and issues its tokens. A refresh token works once.
type Authority struct {
	// Registers offers dynamic client registration.
	Registers bool

	mu       sync.Mutex
	lifetime int
	serial   int
	valid    []string
	refresh  string
	requests []url.Values
	refused  int
}

// Serve answers any request but one that may go on to /mcp, and reports whether it did.
func (a *Authority) Serve(w http.ResponseWriter, r *http.Request, body string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch query, issuer := r.URL.Query(), "http://"+r.Host; r.URL.Path {
	case "/mcp":
		if slices.Contains(a.valid, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) {
			return false
		}
		w.WriteHeader(http.StatusUnauthorized)
	case "/.well-known/oauth-authorization-server":
		fmt.Fprintf(w, `{"issuer":%[1]q,"authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token",`, issuer)
		if a.Registers {
			fmt.Fprintf(w, `"registration_endpoint":"%s/register",`, issuer)
		}
		fmt.Fprint(w, `"code_challenge_methods_supported":["S256"],"token_endpoint_auth_methods_supported":["client_secret_post"]}`)
	case "/register":
		if !strings.Contains(body, `"client_secret_post"`) { // the default is one that it does not support
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `{"error":"invalid_client_metadata"}`)
			break
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, `{"client_id":"registered","client_secret":"made-for-it","token_endpoint_auth_method":"client_secret_post"}`)
	case "/authorize":
		http.Redirect(w, r, query.Get("redirect_uri")+"?code=c&state="+query.Get("state"), http.StatusFound)
	case "/token":
		form, _ := url.ParseQuery(body) // a garbled one asks for nothing
		a.issue(w, form)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
	return true
}

func (a *Authority) issue(w http.ResponseWriter, form url.Values) {
	a.requests = append(a.requests, form)
	switch {
	case form.Get("client_secret") == "wrong":
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, `{"error":"invalid_client"}`)
	case form.Get("grant_type") == "refresh_token" && form.Get("refresh_token") != a.refresh:
		a.refused++
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error":"invalid_grant"}`)
	default:
		a.serial++
		access := fmt.Sprint("access-token-", a.serial)
		a.valid, a.refresh = append(a.valid, access), fmt.Sprint("refresh-token-", a.serial)
		fmt.Fprintf(w, `{"access_token":%q,"refresh_token":%q,"token_type":"Bearer","expires_in":%d}`, access, a.refresh, cmp.Or(a.lifetime, 3600))
	}
}

// SetLifetime sets the seconds that new access tokens claim to last. They work until Revoke.
func (a *Authority) SetLifetime(seconds int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lifetime = seconds
}

// Revoke ends every access token and, if told to, the refresh token.
func (a *Authority) Revoke(refresh bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.valid = nil
	if refresh {
		a.refresh = "revoked"
	}
}

// Requests returns every request for a token, and how many brought a refresh token that no longer worked.
func (a *Authority) Requests() (all []url.Values, refused int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.requests), a.refused
}

// Browse is a person who approves at once.
func Browse(page string) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	if resp, err := client.Get(page); err == nil {
		resp.Body.Close()
	}
}
