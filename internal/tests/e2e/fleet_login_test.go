//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/tests/oauthtest"
)

const loginPack = `version: 1
name: fleet
servers:
  s: {url: "%s/mcp", timeout: 10m, required: true}
models:
  m: {provider: script, replies: [{call: {tool: s__t0, arguments: {}}}, "heard {{ last }}"]}
agents:
  a: {model: m, tools: [s__t0]}
`

// meeting holds the first call of a tool until a second has come, and then lets both go at once.
type meeting struct {
	arrived atomic.Int32
	both    chan struct{}
	then    func()
}

func (m *meeting) join(r *http.Request) {
	if m.arrived.Add(1) == 2 {
		m.then()
		close(m.both)
	}
	select {
	case <-m.both:
	case <-r.Context().Done():
	}
}

func TestFleetSharesOneLoginAndSpendsEachRefreshTokenOnce(t *testing.T) {
	t.Parallel()
	authority, tools := &oauthtest.Authority{Registers: true}, webTools(listsTools(1, 0), returnsText("the tool"))
	var calls atomic.Pointer[meeting]
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case bytes.Contains(body, []byte("tools/call")):
			calls.Load().join(r)
		case bytes.Contains(body, []byte("grant_type=refresh_token")):
			time.Sleep(200 * time.Millisecond) // for a node that ignored the lock to bring the same token
		}
		if r.Body = io.NopCloser(bytes.NewReader(body)); !authority.Serve(w, r, string(body)) {
			tools(w, r)
		}
	}))
	t.Cleanup(site.Close)

	f := newFleet(t)
	f.set("TROUPE_SECRET_KEY=" + strings.Repeat("k", 32))
	f.write("troupe.yaml", fmt.Sprintf(loginPack, site.URL))
	var nodes []*node
	for range 2 {
		// Each has a disk of its own and takes one run, so two calls that meet come from both.
		f.set("TROUPE_DATA_DIR=" + t.TempDir())
		n := f.node("all", "--max-running", "1")
		eventually(t, n, func() bool {
			_, health := request(t, "GET", n.url+"/health", soakToken, "")
			return strings.Contains(health, "troupe login s")
		})
		nodes = append(nodes, n)
	}
	login := f.start("login", "s", "--no-browser")
	oauthtest.Browse(login.prints(`(http://\S+/authorize\S+)\n`))
	login.exits(0)
	for _, n := range nodes {
		n.awaitHealth(http.StatusOK)
	}

	bothCall := func(then func()) (tokenRequests int) {
		t.Helper()
		calls.Store(&meeting{both: make(chan struct{}), then: then})
		for _, id := range []string{nodes[0].submit("a", "x"), nodes[1].submit("a", "x")} {
			result := nodes[0].await(id, journal.Completed)
			contains(t, result.Text(), "heard the tool")
		}
		all, refused := authority.Requests()
		if refused > 0 {
			t.Fatalf("a refresh token was spent twice: %v", all)
		}
		return len(all)
	}
	revoke := func() { authority.Revoke(false) }
	for refreshes, then := range []func(){func() {}, revoke, revoke} {
		if got := bothCall(then) - 1; got != refreshes {
			t.Fatalf("%d refreshes, want %d", got, refreshes)
		}
	}
	authority.SetLifetime(1) // so short that every request needs a refresh first
	if before := bothCall(revoke); bothCall(func() {}) < before+2 {
		t.Error("a token that had expired was not refreshed")
	}
}
