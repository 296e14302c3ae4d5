//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/oauthtest"
	"github.com/troupe/troupe/internal/tests/pgtest"
)

// These tests keep the two promises of CONTRIBUTING.md. They may take no step that CHANGELOG.md does not list,
// and they take one: Postgres gets a TROUPE_SECRET_KEY.

func TestTheReleasedExamplesWorkUnchanged(t *testing.T) {
	t.Parallel()
	// Each of these runs to its end. The portable pack needs a model, so only its saved tests run.
	runs := map[string]struct{ input, answer string }{
		"cookie-jar":           {"Roll 3d20", "so the jar now holds"},
		"doc-review":           {"A launch plan", "plan.md is approved. Its"},
		"pipeline":             {"How are we doing?", "a third of the growth rests on one customer"},
		"sampling-host":        {"the sea", "The poet says: The tide goes out"},
		"shop":                 {"Please refund order 1002.", "I have refunded 250"},
		"standalone-vs-hosted": {"What is 6 * 7?", "It is 42."},
	}
	noModel := httptest.NewServer(http.NotFoundHandler())
	defer noModel.Close()
	packs, _ := filepath.Glob(filepath.Join(releasedExample(t, "*"), "troupe.yaml"))
	if len(packs) != len(runs)+1 {
		t.Fatalf("the release has the packs %v", packs)
	}
	for _, pack := range packs {
		dir := filepath.Dir(pack)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			u := newUser(t).set("TROUPE_PACK="+dir, "OLLAMA_URL="+noModel.URL)
			saved, _ := filepath.Glob(filepath.Join(dir, "tests", "*.yaml"))
			u.troupe(0, "test").says(fmt.Sprint(len(saved), " passed"))
			run, ok := runs[filepath.Base(dir)]
			if !ok {
				return
			}
			u.troupe(0, "check")
			// It waits where it did, and nowhere else.
			exit := newUser(t).startReleased("run", "-f", dir, run.input).wait()
			p := u.troupe(exit, "run", "--json", run.input)
			for _, wait := range p.result().Waiting {
				p = u.troupe(0, "approvals", "approve", wait.ID, "--resume")
			}
			p.says(run.answer)
		})
	}
}

const upgradePack = `version: 1
name: upgrade
users:
  ann: {token: ann-has-a-token}
  max: {token: max-has-a-token, roles: [manager]}
servers:
  site: {url: "%s/mcp"}
  l: {command: %q, args: [ledger.txt]}
models:
  reading: {provider: script, replies: [call: {tool: site__t0, arguments: {}}, "The site says {{ last }}."]}
  paying: {provider: script, replies: [call: {tool: l__pay, arguments: {text: "{{ input }}"}}, "Paid {{ last.text }}."]}
  writing: {provider: script, replies: [
    call: {tool: l__write, arguments: {text: cut, linger: 600000}},
    call: {tool: l__write, arguments: {text: again}},
    Written.]}
  noting: {provider: script, replies: [
    {when: input != "recall", call: {tool: mem__add, arguments: {text: "{{ input }}"}}},
    {when: input == "recall", call: {tool: mem__search, arguments: {query: oat}}},
    "{{ last }}"]}
  talking: {provider: openai-compat, model: m, base_url: "%[1]s/v1"}
agents:
  reader: {model: reading, tools: [site__t0], approve: [site__t0]}
  payer: {model: paying, tools: [l__pay], approve: [{tool: l__pay, by: manager}]}
  writer: {model: writing, tools: [l__write]}
  talker: {model: talking, instructions: Talk.}
  noter: {model: noting, instructions: Remember.}
teams:
  notes: {entry: noter, members: [noter], builtins: [mem-mcp]}
  steps: {steps: [talker, payer]}
`

// upgrade is a store that the first release fills, and that today's binary then takes over.
type upgrade struct {
	*user
	t         *testing.T
	authority *oauthtest.Authority
	asked     output // what the model was sent
}

func newUpgrade(t *testing.T) *upgrade {
	up := &upgrade{user: newUser(t), t: t, authority: &oauthtest.Authority{Registers: true}}
	tools := webTools(listsTools(1, 0), returnsText("welcome"))
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		switch {
		case r.URL.Path == "/v1/chat/completions":
			fmt.Fprintf(&up.asked, "%s\n", body)
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"Noted"},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
		case r.URL.Path == "/register": // the release asked for a way to authenticate that this authority lacks
			up.authority.Serve(w, r, `"client_secret_post"`)
		case !up.authority.Serve(w, r, string(body)):
			tools(w, r)
		}
	}))
	t.Cleanup(site.Close)
	up.write("troupe.yaml", fmt.Sprintf(upgradePack, site.URL, program(t, "./internal/tests/e2e/ledger")))
	return up
}

func TestAStoreThatTheReleaseWroteGoesOn(t *testing.T) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { newUpgrade(t).test() })
	t.Run("Postgres", func(t *testing.T) {
		up := newUpgrade(t)
		up.set("TROUPE_DATABASE_URL="+pgtest.Start(t).URL, "TROUPE_SECRET_KEY="+strings.Repeat("k", 32))
		up.test()
	})
}

// test has the release leave something of each kind, and only then lets today's binary go on with each.
func (up *upgrade) test() {
	goOn := []func(){
		up.leaveALogin(),
		up.leaveAThread(),
		up.leaveAMemory(),
		up.leaveAnUnknownOutcome(),
		up.leaveATeamInMidStep(),
		up.leaveAQuestion(),
		up.leaveAReview(),
		up.leaveAUsersRun(),
		up.leaveAKilledRun(), // left last and taken up first, or a server would take it over
	}
	journals := map[string]string{}
	for _, run := range decode[[]runner.Result](up.t, up.released(0, "runs", "list", "--children", "--json").stdout.String()) {
		journals[run.ID] = up.released(0, "runs", "show", run.ID, "--events").stdout.String()
	}

	for id, stored := range journals {
		now := up.troupe(0, "runs", "show", id, "--events").stdout.String()
		if !holds(up.eventsOf(now), up.eventsOf(stored)) {
			up.t.Errorf("a journal reads as\n%s\nand was\n%s", now, stored)
		}
	}
	for _, step := range slices.Backward(goOn) {
		step()
	}
	for _, run := range decode[[]runner.Result](up.t, up.troupe(0, "runs", "list", "--children", "--json").stdout.String()) {
		delete(journals, run.ID)
		if run.Status != journal.Completed {
			up.t.Errorf("the run %s of %s is %s", run.ID, run.Agent, run.Status)
		}
	}
	if len(journals) > 0 {
		up.t.Errorf("these runs are no longer listed: %v", journals)
	}
	writes := up.read("ledger.txt")
	if strings.Count(writes, "cut\n") != 2 || strings.Count(writes, "again\n") != 2 || strings.Count(writes, "the bill\n") != 1 {
		up.t.Errorf("a write was lost or repeated: %q", writes)
	}
}

func (up *upgrade) eventsOf(lines string) (events []any) {
	for line := range strings.Lines(lines) {
		events = append(events, decode[any](up.t, line))
	}
	return events
}

// leaveWaiting has the release start a run that waits, and returns the wait's ID.
func (up *upgrade) leaveWaiting(args ...string) string {
	return up.released(4, append([]string{"run", "--json"}, args...)...).result().Waiting[0].ID
}

func (up *upgrade) leaveALogin() (goOn func()) {
	login := up.startReleased("login", "site", "--no-browser")
	oauthtest.Browse(login.prints(`(http://\S+/authorize\S+)\n`))
	login.exits(0)
	wait := up.leaveWaiting("-a", "reader", "go")
	return func() {
		up.authority.Revoke(false) // so that the refresh token and the registered client are needed too
		up.troupe(0, "approvals", "approve", wait, "--resume").says("The site says welcome.")
	}
}

func (up *upgrade) leaveAThread() (goOn func()) {
	up.released(0, "run", "-a", "talker", "--thread", "t", "My name is Ada.")
	up.released(0, "run", "-a", "talker", "--thread", "t", "I live in Oslo.")
	return func() {
		before := len(up.asked.String())
		up.troupe(0, "run", "-a", "talker", "--thread", "t", "Who am I?")
		contains(up.t, up.asked.String()[before:], "My name is Ada.", "Noted", "I live in Oslo.", "Who am I?")
	}
}

func (up *upgrade) leaveAMemory() (goOn func()) {
	up.released(0, "run", "-a", "notes", "Buy oat milk")
	return func() { up.troupe(0, "run", "-a", "notes", "recall").says("Buy oat milk") }
}

// killInMidWrite has the release die after a write has taken effect, and returns the run's ID.
func (up *upgrade) killInMidWrite() string {
	before := up.read("ledger.txt")
	p := up.startReleased("run", "-a", "writer", "go")
	eventually(up.t, p, func() bool { return up.read("ledger.txt") != before })
	p.kill()
	return up.released(0, "runs", "show", "last", "--json").result().ID
}

// takeOver resumes such a run. The write's outcome is unknown, so the next one asks: it returns that wait's ID.
func (up *upgrade) takeOver(start func(args ...string) *process, run string) string {
	var resume *process
	eventually(up.t, "the takeover", func() bool { // Postgres may not yet have noticed the death
		resume = start("runs", "resume", run, "--json")
		return resume.wait() == 4
	})
	return resume.result().Waiting[0].ID
}

func (up *upgrade) leaveAnUnknownOutcome() (goOn func()) {
	wait := up.takeOver(up.startReleased, up.killInMidWrite())
	return func() { up.troupe(0, "approvals", "approve", wait, "--resume").says("Written.") }
}

func (up *upgrade) leaveAKilledRun() (goOn func()) {
	run := up.killInMidWrite()
	return func() { up.troupe(0, "approvals", "approve", up.takeOver(up.start, run), "--resume").says("Written.") }
}

func (up *upgrade) leaveATeamInMidStep() (goOn func()) {
	wait := up.leaveWaiting("-a", "steps", "the rent")
	return func() {
		before := up.asked.String()
		up.troupe(0, "approvals", "approve", wait, "--resume").says("Paid ")
		if up.asked.String() != before {
			up.t.Error("the step that was done ran again")
		}
	}
}

func (up *upgrade) leaveAQuestion() (goOn func()) {
	wait := up.leaveWaiting("-f", releasedExample(up.t, "shop"), "--station", "confirm", "Refund order 1002")
	return func() {
		up.troupe(0, "approvals", "answer", wait, `{"confirm": true}`, "--resume").says("refunded 250")
	}
}

// The summarizer reads the file that the drafter wrote before the upgrade.
func (up *upgrade) leaveAReview() (goOn func()) {
	wait := up.leaveWaiting("-f", releasedExample(up.t, "doc-review"), "A plan")
	return func() { up.troupe(0, "approvals", "approve", wait, "--resume").says("Its 58 bytes are remembered") }
}

// A user's run stays theirs, its Idempotency-Key still finds it, and only the role that was asked may decide.
func (up *upgrade) leaveAUsersRun() (goOn func()) {
	start := func(url string) *runner.Result {
		req, _ := http.NewRequest(http.MethodPost, url+"/run", strings.NewReader(`{"agent": "payer", "input": "the bill", "thread": "anns"}`))
		req.Header = http.Header{
			"Authorization": {"Bearer ann-has-a-token"}, "Content-Type": {"application/json"}, "Idempotency-Key": {"once"},
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			up.t.Fatal(err)
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body) // what was cut does not decode
		return decode[*runner.Result](up.t, string(body))
	}
	server := up.startReleased("serve", "--addr", "127.0.0.1:0")
	run := start(server.prints(`(http://127\.0\.0\.1:\d+)\D`))
	server.signal(syscall.SIGTERM)
	server.exits(0)

	return func() {
		server, url := up.serve()
		defer server.kill()
		if again := start(url); again.ID != run.ID || again.Owner != "ann" {
			up.t.Errorf("the same request got %+v, and first got %+v", again, run)
		}
		decide := func(token string) int {
			status, _ := request(up.t, "POST", url+"/v1/approvals/"+run.Waiting[0].ID, token, `{"decision": "approve"}`)
			return status
		}
		if owner, manager := decide("ann-has-a-token"), decide("max-has-a-token"); owner != 403 || manager != 200 {
			up.t.Fatalf("the owner's decision got %d, and the manager's %d", owner, manager)
		}
		_, events := request(up.t, "GET", url+"/v1/runs/"+run.ID+"/events", "ann-has-a-token", "")
		contains(up.t, events, "Paid the bill.")
	}
}
