package mcpclient

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/oauthtest"
	"github.com/troupe/troupe/internal/tests/testenv"
)

// issuer is an authorization server at an address of its own.
type issuer struct {
	oauthtest.Authority
	url string
}

func newIssuer(t *testing.T) *issuer {
	i := &issuer{Authority: oauthtest.Authority{Registers: true}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		i.Serve(w, r, string(body))
	}))
	t.Cleanup(server.Close)
	i.url = server.URL
	return i
}

// trust makes the site publish metadata that names an issuer, and take that issuer's tokens.
func (g *guarded) trust(i *issuer, resource string) {
	g.intercept(func(w http.ResponseWriter, r *http.Request, body string) bool {
		switch r.URL.Path {
		case "/mcp":
			return i.Serve(w, r, body)
		case "/.well-known/oauth-protected-resource/mcp":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"resource":%q,"authorization_servers":[%q]}`, resource, i.url)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
		return true
	})
}

// refuse answers 400 with an OAuth error to the requests that match, and leaves the rest to the site's own issuer.
func (g *guarded) refuse(code string, matches func(r *http.Request, body string) bool) {
	g.intercept(func(w http.ResponseWriter, r *http.Request, body string) bool {
		if !matches(r, body) {
			return g.Serve(w, r, body)
		}
		if query := r.URL.Query(); r.URL.Path == "/authorize" {
			http.Redirect(w, r, query.Get("redirect_uri")+"?error="+code+"&state="+query.Get("state"), http.StatusFound)
			return true
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":%q}`, code)
		return true
	})
}

func (g *guarded) works() {
	g.t.Helper()
	contains(g.t, g.process().text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
}

func (g *guarded) loginError() string {
	return fmt.Sprint(g.process().Login(g.t.Context(), "s", oauthtest.Browse))
}

func TestALoginTakesMetadataThatSpellsTheServersAddressAnotherWay(t *testing.T) {
	for _, path := range []string{"/mcp", "/mcp/", "/", "", "/mcp?project=demo"} {
		g, i := newGuarded(t, plainJSON, nil), newIssuer(t)
		g.config.URL += "?project=demo"
		g.trust(i, g.URL+path)
		g.login()
		g.works()
		if all, _ := i.Requests(); len(all) != 1 || all[0].Get("resource") != g.URL+path {
			t.Errorf("with the resource %q, the issuer got %v", path, all)
		}
	}
}

func TestMetadataForAnotherAddressIsNamedAsTheCause(t *testing.T) {
	g, i := newGuarded(t, plainJSON, nil), newIssuer(t)
	for _, resource := range []string{i.url + "/mcp", g.URL + "/mc", g.URL + "/mcp/other"} {
		g.trust(i, resource)
		contains(t, g.loginError(), "metadata is for", resource)
	}
	if all, _ := i.Requests(); len(all) > 0 {
		t.Errorf("the issuer was asked for %v", all)
	}
}

func TestAQueryInTheURLDoesNotReachAnIssuerThatHasNoResourceMetadata(t *testing.T) {
	g := newGuarded(t, plainJSON, &OAuth{ClientID: "fixed"})
	g.config.URL += "?key=private"
	g.login()
	if got := g.lastRequest().Get("resource"); got != g.URL+"/mcp" {
		t.Error(got)
	}
}

func TestAnIssuerThatRefusesTheResourceIsAskedWithoutIt(t *testing.T) {
	clients := []*OAuth{{ClientID: "fixed"}, {Grant: "client_credentials", ClientID: "id", ClientSecret: "pw"}}
	for _, client := range clients {
		g := newGuarded(t, plainJSON, client)
		g.refuse("invalid_target", func(r *http.Request, body string) bool {
			form, _ := url.ParseQuery(body)
			return r.URL.Path == "/token" && form.Has("resource") || r.URL.Query().Has("resource")
		})
		g.login()
		g.Revoke(false)
		g.works()
		if last := g.lastRequest(); client.Grant == "" && last.Get("grant_type") != "refresh_token" {
			t.Errorf("the token was not refreshed: %v", last)
		}
	}
}

func TestAnIssuerThatRegistersOnlyLocalhostGetsThat(t *testing.T) {
	g := newGuarded(t, plainJSON, nil)
	g.Registers = true
	g.refuse("invalid_redirect_uri", func(r *http.Request, body string) bool {
		return r.URL.Path == "/register" && !strings.Contains(body, "http://localhost:")
	})
	g.login()
	g.works()
	contains(t, g.lastRequest().Get("redirect_uri"), "http://localhost:")

	g.refuse("invalid_client_metadata", func(r *http.Request, _ string) bool { return r.URL.Path == "/register" })
	contains(t, g.loginError(), "invalid_client_metadata", "register a client")
}

func TestAFixedClientMayHaveItsOwnRedirectURI(t *testing.T) {
	redirect := "http://" + strings.Replace(testenv.FreeAddr(t), "127.0.0.1", "localhost", 1) + "/oauth/back"
	g := newGuarded(t, plainJSON, &OAuth{ClientID: "fixed", RedirectURI: redirect})
	g.login()
	if got := g.lastRequest().Get("redirect_uri"); got != redirect {
		t.Error(got)
	}
}

func TestAFixedClientsSecretGoesToOneIssuerOnly(t *testing.T) {
	for _, grant := range []string{"authorization_code", "client_credentials"} {
		client := &OAuth{Grant: grant, ClientID: "fixed", ClientSecret: "pw"}
		g, first, second := newGuarded(t, plainJSON, client), newIssuer(t), newIssuer(t)
		g.trust(first, g.config.URL)
		g.login()

		g.trust(second, g.config.URL)
		contains(t, g.loginError(), second.url, first.url, "oauth.issuer")
		g.process().failure("s__echo", `{}`, true)
		client.Issuer = first.url
		contains(t, g.loginError(), second.url, "oauth.issuer")
		if all, _ := second.Requests(); len(all) > 0 {
			t.Errorf("%s: the second issuer got %v", grant, all)
		}

		before, _ := first.Requests()
		client.Issuer, client.ClientSecret = second.url+"/", "for-the-second"
		g.process().Health(t.Context())
		g.login()
		g.works()
		if after, _ := first.Requests(); len(after) != len(before) {
			t.Errorf("%s: the first issuer got %v", grant, after[len(before):])
		}
	}
}

func TestALoginThatWasStoredWithoutItsIssuerStillBindsTheClient(t *testing.T) {
	g := newGuarded(t, plainJSON, &OAuth{ClientID: "fixed", ClientSecret: "pw"})
	first, second := newIssuer(t), newIssuer(t)
	g.storePlain(fmt.Sprintf(`{"client_id":"fixed","token_url":"%s/token"}`, first.url))
	g.trust(second, g.config.URL)
	contains(t, g.loginError(), first.url+"/token", "oauth.issuer")
}

func TestAnErrorRedirectIsShownOnlyIfItComesFromTheIssuer(t *testing.T) {
	g := newGuarded(t, plainJSON, &OAuth{ClientID: "fixed"})
	for iss, shown := range map[string]bool{g.URL: true, newIssuer(t).url: false} {
		err := g.process().Login(t.Context(), "s", func(address string) {
			page, _ := url.Parse(address)
			back := url.Values{"state": page.Query()["state"], "iss": {iss}, "error": {"call_this_number"}}
			oauthtest.Browse(page.Query().Get("redirect_uri") + "?" + back.Encode())
		})
		if err == nil || strings.Contains(err.Error(), "call_this_number") != shown {
			t.Errorf("from %s: %v", iss, err)
		}
	}
}
