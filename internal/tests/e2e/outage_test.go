//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/internal/tests/wiretest"
)

// overloaded is the answer of a model that is down. It makes the quick retries quicker.
var overloaded = wiretest.Answer{
	Status: http.StatusServiceUnavailable, Body: "overloaded", Header: http.Header{"Retry-After-Ms": {"1"}},
}

// withModelAt gives the user an agent, a, on the model at an address.
func (u *user) withModelAt(url string, more ...string) *user {
	u.withPack(fmt.Sprintf("models: {m: {provider: openai-compat, model: test, base_url: %q}}\nagents: {a: {}}\n%s",
		url, strings.Join(more, "\n")))
	return u
}

// setServerDown decides whether the ledger's server can start.
func (u *user) setServerDown(down bool) {
	if path := u.write("ledger.txt.down", ""); !down {
		_ = os.Remove(path) // it was just written
	}
}

func submitRun(t testing.TB, url, token, input string) (id string) {
	t.Helper()
	status, body := request(t, "POST", url+"/v1/runs", token, fmt.Sprintf(`{"agent": "a", "input": %q}`, input))
	if status != http.StatusAccepted {
		t.Fatalf("%d: %s", status, body)
	}
	return decode[runner.Result](t, body).ID
}

func awaitStatus(t testing.TB, url, token, id string, want journal.Status) (run runner.Result) {
	t.Helper()
	var body string
	eventually(t, &body, func() bool {
		_, body = request(t, "GET", url+"/v1/runs/"+id, token, "")
		run = decode[runner.Result](t, body)
		return run.Status == want
	})
	return run
}

// withOutage gives the user an agent, and a team of it, whose model makes one call and then is down until told otherwise.
func (u *user) withOutage() (up *atomic.Bool) {
	up = new(atomic.Bool)
	s := wiretest.NewServer(u.t, wiretest.Chat, func(body []byte) wiretest.Answer {
		switch {
		case !strings.Contains(string(body), "tool_call_id"):
			return wiretest.Answer{Calls: []wiretest.Call{{ID: "1", Name: "toolbox__calculate", Arguments: `{"expression":"1+1"}`}}}
		case up.Load():
			return wiretest.Answer{Text: "Back again."}
		}
		return overloaded
	})
	u.withPack(`
models: {m: {provider: openai-compat, model: test, base_url: "` + s.URL + `"}}
agents: {helper: {tools: [toolbox__calculate]}}
teams: {desk: {steps: [helper]}}`)
	return up
}

func TestChatRetriesInPlaceAfterAnOutage(t *testing.T) {
	for _, name := range []string{"helper", "desk"} {
		u := newUser(t)
		up := u.withOutage()
		y := u.onTerminal("chat", "-a", name).enters("/retry").shows("nothing to retry")
		y.enters("Add").shows("overloaded", "Type /retry")
		up.Store(true)
		y.enters("/retry").shows("Back again.").enters("/cost").shows("1 message").leaves()

		up.Store(false)
		y = u.onTerminal("chat", "-a", name).enters("Add").shows("Type /retry")
		y.enters("/model fixed").enters("/retry").shows("✓ completed ·").leaves()
	}
}

func TestAHostedRunGoesOnAfterAnOutageWhenItIsFollowed(t *testing.T) {
	for _, name := range []string{"helper", "desk"} {
		u := newUser(t)
		up := u.withOutage()
		_, base := u.serve()
		url := base + "/mcp"
		call := `"name": "` + name + `", "arguments": {"message": "Add"}`
		idIn := func(answer string) string {
			return regexp.MustCompile(`"taskId":"(\w+)"`).FindStringSubmatch(answer)[1]
		}

		task := idIn(taskRequest(t, url, "tools/call", name, call))
		awaitStatus(t, base, "", task, journal.RetryRequired)
		contains(t, taskRequest(t, url, "tasks/get", task, `"taskId": "`+task+`"`), `"status":"working"`)

		stopped := mcpRequest(t, url, "tools/call", name, call, "{}")
		run := idIn(stopped)
		contains(t, stopped, "retry required", `run_status {\"run\":\"`+run)
		up.Store(true)
		contains(t, mcpRequest(t, url, "tools/call", "run_status", `"name": "run_status", "arguments": {"run": "`+run+`"}`, "{}"), "Back again.")
		awaitStatus(t, base, "", task, journal.Completed)
	}
}

func TestAHeldRunSaysWhenItIsTriedAgainAndGoesOnByItself(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	up := u.withOutage()
	_, url := u.serve()
	_, body := request(t, "POST", url+"/run", "", `{"agent": "desk", "input": "Add"}`)
	contains(t, body, "retry_required", "retry_at", "overloaded")
	_, body = request(t, "GET", url+"/v1/runs", "", "")
	up.Store(true)
	awaitStatus(t, url, "", decode[struct{ Runs []runner.Result }](t, body).Runs[0].ID, journal.Completed)
}

func TestARunStopsTryingAfterRetryFor(t *testing.T) {
	t.Parallel()
	u := newUser(t).withModelAt(endpoint(t, http.StatusOK, new(atomic.Bool)), "retry_for: 1s")
	_, url := u.serve()
	_, events := request(t, "GET", url+"/v1/runs/"+submitRun(t, url, "", "hi")+"/events", "", "")
	contains(t, events, `"code":"model_unavailable"`, "run.ended", `"status":"retry_required"`)
}

func TestQueuedRunsOutlastARequiredServerThatIsDownBeforeTheirFirstTurn(t *testing.T) {
	t.Parallel()
	u := newUser(t).withLedger(`[{call: {tool: l__write, arguments: {text: once}}}, done]`)
	u.write("troupe.yaml", strings.Replace(u.read("troupe.yaml"), "args:", "required: true, args:", 1))
	u.setServerDown(true)
	_, url := u.serve("--max-running", "8")
	var ids []string
	for range 40 {
		ids = append(ids, submitRun(t, url, "", "go"))
	}
	if parked := awaitStatus(t, url, "", ids[39], journal.RetryRequired); parked.Error.Code != "tools_unavailable" {
		t.Errorf("the error is %+v", parked.Error)
	}
	u.setServerDown(false)
	for _, id := range ids {
		awaitStatus(t, url, "", id, journal.Completed)
	}
	if writes := strings.Count(u.read("ledger.txt"), "once"); writes != len(ids) {
		t.Errorf("%d writes", writes)
	}
}

func TestARunOutlastsARemoteServerThatDiesUnderIt(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	addr := testenv.FreeAddr(t)
	serveTools := func() *process {
		p := u.start("tools", "serve", "toolbox", "--transport", "http", "--addr", addr)
		p.prints(`at http://`)
		return p
	}
	killTools := sync.OnceFunc(serveTools().kill)
	s := wiretest.NewServer(t, wiretest.Chat, func(body []byte) wiretest.Answer {
		killTools()
		if strings.Contains(string(body), "1234321") {
			return wiretest.Answer{Text: "Done."}
		}
		return wiretest.Answer{Calls: []wiretest.Call{{ID: "1", Name: "r__calculate", Arguments: `{"expression":"1111*1111"}`}}}
	})
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
models: {m: {provider: openai-compat, model: test, base_url: %q}}
servers: {r: {url: "http://%s/mcp", required: true}}
agents: {a: {tools: [r__calculate]}}`, s.URL, addr))
	_, url := u.serve()
	id := submitRun(t, url, "", "go")
	awaitStatus(t, url, "", id, journal.RetryRequired)
	serveTools()
	awaitStatus(t, url, "", id, journal.Completed)
}

func TestAnApprovalIsKeptThroughAnOutageThatNoListingHasMet(t *testing.T) {
	t.Parallel()
	d, u := newDepot(t, "2026-07-28"), newUser(t)
	u.write("troupe.yaml", fmt.Sprintf(`
name: depots
models: {m: {provider: script, replies: [{call: {tool: depot__find}}, "{{ last }}"]}}
servers: {depot: {url: %q}}
agents: {a: {tools: [depot__find], approve: [depot__find]}}
users: {ann: {token: anns-own-token}}
`, d.url))
	_, url := u.serve()
	const token = "anns-own-token"
	run := awaitStatus(t, url, token, submitRun(t, url, token, "go"), journal.Waiting)

	d.down.Store(true)
	request(t, "POST", url+"/v1/approvals/"+run.Waiting[0].ID, token, `{"decision": "approve"}`)
	awaitStatus(t, url, token, run.ID, journal.RetryRequired)
	d.down.Store(false)
	contains(t, string(awaitStatus(t, url, token, run.ID, journal.Completed).Output), "2 depots found")
}

func TestAResumeTriesAtOnceThoughTheProviderAskedForADay(t *testing.T) {
	t.Parallel()
	s := wiretest.NewServer(t, wiretest.Chat, wiretest.InOrder(
		wiretest.Answer{Status: http.StatusTooManyRequests, Body: "slow down", Header: http.Header{"Retry-After": {"86400"}}},
		wiretest.Answer{Text: "Back again."},
		wiretest.Answer{Text: "And again."},
	))
	_, url := newUser(t).withModelAt(s.URL).serve()
	id := submitRun(t, url, "", "hi")
	if parked := awaitStatus(t, url, "", id, journal.RetryRequired); time.Until(parked.RetryAt) < 23*time.Hour {
		t.Errorf("it is tried again at %s", parked.RetryAt)
	}
	request(t, "POST", url+"/v1/runs/"+id+"/resume", "", "{}")
	awaitStatus(t, url, "", id, journal.Completed)
	awaitStatus(t, url, "", submitRun(t, url, "", "hi"), journal.Completed)
}

func TestOrdinaryRunsOutlastNineKillsDuringALongModelCall(t *testing.T) {
	t.Parallel()
	answer := make(chan struct{})
	release := sync.OnceFunc(func() { close(answer) })
	defer release()
	s := wiretest.NewServer(t, wiretest.Chat, func([]byte) wiretest.Answer {
		<-answer
		return wiretest.Answer{Text: "At last."}
	})
	u := newUser(t).withModelAt(s.URL)
	server, url := u.serve()
	var ids []string
	for range 20 {
		ids = append(ids, submitRun(t, url, "", "hi"))
	}
	for range 9 {
		for _, id := range ids {
			awaitStatus(t, url, "", id, journal.Running)
		}
		server.kill()
		server, url = u.serve()
	}
	release()
	for _, id := range ids {
		awaitStatus(t, url, "", id, journal.Completed)
	}
}

func TestMCPSaysWhenItIsOnStdioByMistake(t *testing.T) {
	u := newUser(t).withPack(`agents: {helper: {model: fixed}}`)
	u.troupe(2, "mcp", "--addr", "127.0.0.1:0").says("add --transport http")
	u.onTerminal("mcp").shows("waits for an MCP client").types(ctrlD).exits(0)
}
