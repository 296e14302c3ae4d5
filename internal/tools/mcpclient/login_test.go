package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/internal/tests/oauthtest"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/store"
)

// guarded is a site that is also its own authorization server, and a store for its tokens.
type guarded struct {
	*site
	oauthtest.Authority
	t      *testing.T
	config Server
	opts   Options
}

func newGuarded(t *testing.T, w way, client *OAuth) *guarded {
	g := &guarded{t: t, opts: Options{Records: memstore.New(), Scope: "shop", Key: Key{Secret: testKey}}}
	_, g.site = w.start(t, "")
	g.intercept(g.Serve)
	g.config = Server{Name: "s", URL: g.URL + "/mcp", OAuth: client}
	return g
}

const testKey = "a key that is only for these tests"

var plainJSON = framings[1]

// process returns another pool on the same store.
func (g *guarded) process() *rig { return newRigWith(g.t, g.opts, g.config) }

func (g *guarded) login() {
	g.t.Helper()
	if err := g.process().Login(g.t.Context(), "s", oauthtest.Browse); err != nil {
		g.t.Fatal(err)
	}
}

func (g *guarded) lastRequest() url.Values {
	all, _ := g.Requests()
	return all[len(all)-1]
}

func TestOneLoginServesManyProcessesAndTheySpendARefreshTokenOnce(t *testing.T) {
	on(t, webWays, func(t *testing.T, w way) {
		g := newGuarded(t, w, &OAuth{ClientID: "fixed"})
		if g.legacy {
			g.config.Transport = viaSSE
		}
		first := g.process()
		contains(t, first.failure("s__echo", `{}`, true), "run `troupe login s`")
		g.login()
		eventually(t, "a running process finds the login", func() bool { return first.has("s__echo") })

		processes := []*rig{first}
		for range 5 {
			processes = append(processes, g.process())
			processes[len(processes)-1].names()
		}
		g.Revoke(false)
		var wg sync.WaitGroup
		for i := range 24 {
			wg.Go(func() { contains(t, processes[i%len(processes)].text(nil, "s__echo", `{"a":1}`), `{"a":1}`) })
		}
		wg.Wait()
		if all, _ := g.Requests(); len(all) != 2 || all[1].Get("resource") != g.config.URL {
			t.Errorf("want a login and one refresh that names the resource: %v", all)
		}

		stranger := newRigWith(t, Options{Records: g.opts.Records, Scope: "other"}, g.config)
		if err := stranger.Health(t.Context())[0].Err; !errors.Is(err, ErrLogin) {
			t.Errorf("another pack got %v", err)
		}
		g.Revoke(true)
		contains(t, first.failure("s__echo", `{}`, true), "run `troupe login s`")
	})
}

func TestWithoutRegistrationALoginTakesAFixedClientAndPort(t *testing.T) {
	g := newGuarded(t, plainJSON, nil)
	contains(t, fmt.Sprint(g.process().Login(t.Context(), "s", oauthtest.Browse)), "register a client")

	addr := testenv.FreeAddr(t)
	g.config.OAuth = &OAuth{ClientID: "fixed", Port: int(netip.MustParseAddrPort(addr).Port())}
	g.login()
	if last := g.lastRequest(); last.Get("client_id") != "fixed" || last.Get("redirect_uri") != "http://"+addr+"/callback" {
		t.Error(last)
	}
}

func TestARefreshThatFailsForAnotherReasonThanTheTokenKeepsTheLogin(t *testing.T) {
	g := newGuarded(t, plainJSON, &OAuth{ClientID: "fixed", ClientSecret: "right"})
	g.login()
	g.Revoke(false)
	for status, body := range map[int]string{http.StatusServiceUnavailable: `{}`, http.StatusBadRequest: `{"error":"temporarily_unavailable"}`} {
		g.intercept(func(w http.ResponseWriter, r *http.Request, sent string) bool {
			if r.URL.Path != "/token" {
				return g.Serve(w, r, sent)
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			fmt.Fprint(w, body)
			return true
		})
		contains(t, g.process().failure("s__echo", `{}`, true), "refreshing its token")
	}
	g.intercept(g.Serve)
	g.config.OAuth.ClientSecret = "wrong"
	contains(t, g.process().failure("s__echo", `{}`, true), "check oauth.client_id and oauth.client_secret")
	g.config.OAuth.ClientSecret = "right"
	contains(t, g.process().text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
}

// flaky is a store that fails as many writes as it is told to.
type flaky struct {
	store.Records
	failures atomic.Int32
}

func (f *flaky) PutRecord(ctx context.Context, r store.Record) (store.Record, error) {
	if f.failures.Add(-1) >= 0 {
		return r, errors.New("the database is restarting")
	}
	return f.Records.PutRecord(ctx, r)
}

func TestANewRefreshTokenOutlastsAnOutageOfTheStore(t *testing.T) {
	g := newGuarded(t, plainJSON, &OAuth{ClientID: "fixed"})
	records := &flaky{Records: g.opts.Records}
	g.opts.Records = records
	g.login()
	g.intercept(func(w http.ResponseWriter, r *http.Request, body string) bool {
		if r.URL.Path == "/token" {
			records.failures.Store(2)
		}
		return g.Serve(w, r, body)
	})
	for range 2 {
		g.Revoke(false)
		contains(t, g.process().text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
	}
}

func TestClientCredentialsNeedNoPerson(t *testing.T) {
	g := newGuarded(t, plainJSON, &OAuth{Grant: "client_credentials", ClientID: "id", ClientSecret: "pw", Scopes: []string{"read"}})
	r := newRig(t, g.config)
	for range 2 {
		contains(t, r.text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
		g.Revoke(true)
	}
	contains(t, g.lastRequest().Encode(), "client_secret=pw", "scope=read")
}

func TestAWrongClientSecretNamesTheSetting(t *testing.T) {
	r := newGuarded(t, plainJSON, &OAuth{Grant: "client_credentials", ClientID: "id", ClientSecret: "wrong"}).process()
	contains(t, r.failure("s__echo", `{}`, true), "invalid_client", "check oauth.client_id and oauth.client_secret")
}
