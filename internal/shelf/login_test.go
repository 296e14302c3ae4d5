package shelf

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"testing"

	"github.com/troupe/troupe/internal/memstore"
)

// guarded is a site that is also its own authorization server. A refresh token works once.
type guarded struct {
	*site
	mu                sync.Mutex
	serial, refreshes int
	valid, refresh    string
	last              url.Values // the last token request
}

func newGuarded(t *testing.T) *guarded {
	g := &guarded{site: newSite(t, new(site))}
	g.intercept(func(w http.ResponseWriter, r *http.Request, body string) bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		switch query := r.URL.Query(); r.URL.Path {
		case "/mcp":
			if r.Header.Get("Authorization") == "Bearer "+g.valid {
				return false
			}
			w.WriteHeader(http.StatusUnauthorized)
		case "/.well-known/oauth-authorization-server":
			fmt.Fprintf(w, `{"issuer":%[1]q,"authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token",
				"code_challenge_methods_supported":["S256"],"token_endpoint_auth_methods_supported":["client_secret_post"]}`, g.URL)
		case "/authorize":
			http.Redirect(w, r, query.Get("redirect_uri")+"?code=c&state="+query.Get("state"), http.StatusFound)
		case "/token":
			g.issue(w, body)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
		return true
	})
	return g
}

func (g *guarded) issue(w http.ResponseWriter, body string) {
	if g.last, _ = url.ParseQuery(body); g.last.Get("grant_type") == "refresh_token" {
		if g.refreshes++; g.last.Get("refresh_token") != g.refresh {
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
			return
		}
	}
	if g.last.Get("client_secret") == "wrong" {
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, `{"error":"invalid_client"}`)
		return
	}
	g.serial++
	g.valid, g.refresh = fmt.Sprint("access-", g.serial), fmt.Sprint("refresh-", g.serial)
	fmt.Fprintf(w, `{"access_token":%q,"refresh_token":%q,"token_type":"Bearer","expires_in":3600}`, g.valid, g.refresh)
}

func (g *guarded) revoke(refresh bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.valid = "revoked"; refresh {
		g.refresh = "revoked"
	}
}

// browse is a person who approves at once.
func browse(page string) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	if resp, err := client.Get(page); err == nil {
		resp.Body.Close()
	}
}

func TestOneLoginServesManyProcessesAndTheySpendARefreshTokenOnce(t *testing.T) {
	g, opts := newGuarded(t), Options{Records: memstore.New(), Scope: "shop"}
	config := Server{Name: "s", URL: g.URL + "/mcp", OAuth: &OAuth{ClientID: "fixed"}}
	first := newRigWith(t, opts, config)
	contains(t, first.failure("s__echo", `{}`, true), "run `troupe login s`")
	if err := newRigWith(t, opts, config).Login(t.Context(), "s", browse); err != nil {
		t.Fatal(err)
	}
	eventually(t, "a running process finds the login", func() bool { return first.has("s__echo") })

	processes := []*rig{first}
	for range 5 {
		processes = append(processes, newRigWith(t, opts, config))
		processes[len(processes)-1].names()
	}
	g.revoke(false)
	var wg sync.WaitGroup
	for i := range 24 {
		wg.Go(func() { contains(t, processes[i%len(processes)].text(nil, "s__echo", `{"a":1}`), `{"a":1}`) })
	}
	wg.Wait()
	if g.refreshes != 1 || g.last.Get("resource") != config.URL {
		t.Errorf("%d refreshes, the last with %v", g.refreshes, g.last)
	}

	stranger := newRigWith(t, Options{Records: opts.Records, Scope: "other"}, config)
	if err := stranger.Health(t.Context())[0].Err; !errors.Is(err, ErrLogin) {
		t.Errorf("another pack got %v", err)
	}
	g.revoke(true)
	contains(t, first.failure("s__echo", `{}`, true), "run `troupe login s`")
}

func TestALoginThatNeedsAFixedClientSaysSo(t *testing.T) {
	r := newRigWith(t, Options{Records: memstore.New()}, Server{Name: "s", URL: newGuarded(t).URL + "/mcp"})
	contains(t, fmt.Sprint(r.Login(t.Context(), "s", browse)), "register a client")
}

func TestClientCredentialsNeedNoPerson(t *testing.T) {
	g := newGuarded(t)
	r := newRig(t, Server{Name: "s", URL: g.URL + "/mcp", OAuth: &OAuth{Grant: "client_credentials", ClientID: "id", ClientSecret: "pw", Scopes: []string{"read"}}})
	for range 2 {
		contains(t, r.text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
		g.revoke(true)
	}
	contains(t, g.last.Encode(), "client_secret=pw", "scope=read")
}

func TestAWrongClientSecretNamesTheSetting(t *testing.T) {
	r := newRig(t, Server{Name: "s", URL: newGuarded(t).URL + "/mcp", OAuth: &OAuth{Grant: "client_credentials", ClientID: "id", ClientSecret: "wrong"}})
	contains(t, r.failure("s__echo", `{}`, true), "invalid_client", "check oauth.client_id and oauth.client_secret")
}
