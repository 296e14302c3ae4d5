//go:build unix

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
)

func TestConsoleWiring(t *testing.T) {
	t.Parallel()
	testConsole(t, []consoleTest{
		{"AModelIsAsItsCallsShow", wiringFollowsCalls},
		{"AHungServerLeavesTheRestFreshAndALostOneFailsItsAgents", wiringFollowsServers},
		{"SaysWhichToolsRunAskOrAreRefused", wiringShowsRules},
	})
}

func wiringFollowsCalls(b context.Context, t *testing.T) {
	recovered, always := new(atomic.Bool), new(atomic.Bool)
	always.Store(true)
	p, site := consoleUser(b, t).withPack(fmt.Sprintf(`
models:
  listed: {provider: openai-compat, model: test, base_url: %q}
  listless: {provider: openai-compat, model: test, base_url: %q}
agents: {a: {model: listed}, b: {model: listless}}
teams: {both: {entry: b, members: [b, a]}}`,
		endpoint(t, http.StatusOK, recovered), endpoint(t, http.StatusNotFound, always))).console(b, t)
	listed, listless := keyed("tr", "listed"), keyed("tr", "listless")
	p.open("#/wiring").shows(listed+" .status", "ok").shows(listless, "unchecked", "no call yet")

	site.ask("", `{"agent": "b", "input": "Hi"}`, journal.Completed)
	site.ask("", `{"agent": "a", "input": "Hi"}`, journal.RetryRequired)
	p.shows(listless+" .status", "ok").shows(listed, "down", "HTTP 503")
	p.shows(keyed("article", "both"), "error", "agent a has no model that answers").has(0, keyed("article", "a")+" a")
	recovered.Store(true)
	p.shows(listed+" .status", "ok").has(0, ".status[data-status=error]")
}

// faultyServer is an MCP server that has the tool t0, until it is given something else to do.
func faultyServer(t *testing.T) (url string, become func(http.HandlerFunc)) {
	var handler atomic.Value
	handler.Store(http.HandlerFunc(webTools(listsTools(1, 0), nil).ServeHTTP))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler.Load().(http.HandlerFunc)(w, r)
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL, func(next http.HandlerFunc) { handler.Store(next) }
}

func wiringFollowsServers(b context.Context, t *testing.T) {
	slowURL, slow := faultyServer(t)
	vitalURL, vital := faultyServer(t)
	u := consoleUser(b, t)
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
name: test
servers: {slow: {url: %q}, vital: {url: %q, required: true}}
agents: {lead: {model: fixed}, clerk: {model: fixed, tools: [vital__*]}, idler: {model: fixed, tools: [slow__*]}}
teams: {desk: {entry: lead, members: [lead, clerk]}}`, slowURL, vitalURL))
	p, site := u.console(b, t, "net::ERR_")
	p.open("#/wiring").shows(".guards", "slow__t0", "vital__t0").has(0, ".status:not([data-status=ok])")

	slow(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or a client that has gone is not noticed
		<-r.Context().Done()
	})
	vital(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	p.shows(keyed("tr", "vital")+" .status", "down")
	p.shows(keyed("article", "clerk"), "error", "needs the server vital").shows(keyed("article", "desk"), "error", "needs the server vital")
	p.shows(keyed("tr", "slow"), "down", "has not answered").shows(keyed("article", "idler"), "unchecked", "Not listed", "slow__*")
	p.shows(keyed("article", "lead")+" .status", "ok").audit("wiring-outage")

	// With no server to ask, a report is not shown as fresh.
	const age = `document.querySelector('[data-key=slow] [data-label=Checked]').innerText`
	site.kill()
	p.shows("#offline", "cannot be reached").until(age+" !== %s", p.eval(age))
}

func wiringShowsRules(b context.Context, t *testing.T) {
	u := consoleUser(b, t)
	u.write("troupe.yaml", `version: 1
name: test
servers: {s: {`+webServer(t, listsTools(6, 0), nil)+`, untrusted: [t0], private: [t0], sends: [t4]}}
agents:
  clerk:
    model: fixed
    tools: [s__*]
    approve: [{tool: s__t1, by: manager}, {tool: s__t3, when: user.name == "ben"}]
    deny: [s__t2]
  other: {model: fixed}
users: {ana: {token: ana-token}, site: {token: site-token, agents: [other]}}`)
	p := newTab(b, t, u.deploy().url).visit("#token=ana-token").shows("h1", "Start a run").open("#/wiring")
	p.shows(keyed("div", "runs"), "s__t0", "s__t5").has(2, keyed("div", "runs")+" .chip")
	p.shows(keyed("div", "asks"), "s__t1", "asks manager").shows(keyed("div", "refused"), "s__t2")
	p.shows(keyed("div", "depends"), `asks when user.name == "ben"`, "otherwise runs", "s__t4", "has read untrusted text")
	p.shows("section", "Where data could leak").audit("wiring-rules")
	p.visit("#token=site-token").shows(".user", "site").open("#/wiring").shows("main", "only a part of the pack")
}
