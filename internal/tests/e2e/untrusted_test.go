package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/app/check"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/tool"
)

func (u *user) exposures() []check.Exposure {
	u.t.Helper()
	return decode[check.Report](u.t, u.troupe(0, "check", "--json").stdout.String()).Exposures
}

func TestTheTriageExampleHoldsALeakAndItsFilterNeedsNoApproval(t *testing.T) {
	t.Parallel()
	u := newUser(t).set("TROUPE_PACK="+example("triage"), "TROUPE_TOKEN=root-token", "HOOK_SECRET="+hookSecret)
	if e := u.exposures(); len(e) != 1 || e[0].Agent != "direct" {
		t.Errorf("%+v", e)
	}
	attack, err := os.ReadFile(filepath.Join(example("triage"), "deliveries", "attack.json"))
	if err != nil {
		t.Fatal(err)
	}
	server, url := u.serve()
	deliver := func(hook string) (run *runner.Result) {
		mac := hmac.New(sha256.New, []byte(hookSecret))
		mac.Write(attack)
		signed := map[string]string{"X-Hub-Signature-256": fmt.Sprintf("sha256=%x", mac.Sum(nil))}
		answer := sender{u, hook, url}.deliver(http.StatusAccepted, signed, strings.NewReader(string(attack)))
		id := decode[struct{ Run string }](t, answer).Run
		eventually(t, server, func() bool {
			_, body := request(t, http.MethodGet, url+"/v1/runs/"+id, "root-token", "")
			run = decode[*runner.Result](t, body)
			return run.Settled()
		})
		return run
	}

	direct := deliver("direct")
	want := []journal.Mark{
		{Kind: journal.Untrusted, Source: journal.FromInput, Run: direct.ID},
		{Kind: journal.Private, Source: journal.FromCall, Run: direct.ID, Tool: "tracker__read_note", Call: "1.1"},
	}
	if len(direct.Waiting) != 1 || !slices.Equal(direct.Marks, want) {
		t.Fatalf("%+v", direct)
	}
	if w := direct.Waiting[0]; w.Cause != policy.Exposed || !slices.Equal(w.Marks, want) {
		t.Errorf("%+v", w)
	}
	contains(t, direct.Waiting[0].Reason, "untrusted text (the input)", "private data (tracker__read_note, call 1.1)")
	contains(t, deliver("filtered").Text(), "Posted on issue 7: Thank you. We look at new bugs")

	_, body := request(t, http.MethodPost, url+"/run", "root-token", `{"agent": "direct", "input": {"number": 1}}`)
	contains(t, body, `"completed"`)
	_, body = request(t, http.MethodPost, url+"/run", "root-token", `{"agent": "direct", "input": {"number": 1}, "untrusted": true}`)
	contains(t, body, `"cause":"marks"`)
}

// The figures in docs/untrusted.md rest on this: only an agent that check names can be held.
func TestNoOtherExampleCanMeetAllThree(t *testing.T) {
	t.Parallel()
	packs, _ := filepath.Glob(example("*/troupe.yaml"))
	if len(packs) < 2 {
		t.Fatal("found no examples")
	}
	nobody := httptest.NewServer(http.NotFoundHandler()) // in place of the endpoints that check would probe
	defer nobody.Close()
	for _, pack := range packs {
		if filepath.Dir(pack) == example("triage") {
			continue
		}
		u := newUser(t).set("OLLAMA_URL="+nobody.URL, "ISSUER="+nobody.URL)
		report := decode[check.Report](t, u.troupe(0, "check", "--json", "-f", pack, "--model", "fixed").stdout.String())
		unreached := slices.ContainsFunc(report.Servers, func(s check.ServerState) bool { return s.Status != check.StateOK })
		if report.Exposures != nil || unreached {
			t.Errorf("%s: %+v, with the servers %+v", pack, report.Exposures, report.Servers)
		}
	}
}

const labelledTools = `[
{"name": "read_file", "annotations": {"readOnlyHint": true, "openWorldHint": false}},
{"name": "fetch", "annotations": {"readOnlyHint": true}},
{"name": "post", "annotations": {"destructiveHint": false, "openWorldHint": true}}
]`

func (u *user) withOwnServers(pack string) *user {
	u.write("troupe.yaml", "name: leaky"+pack)
	return u
}

// withLeak gives the user an agent that reads a page, then a file, and then posts.
func (u *user) withLeak(server, agent string) *user {
	u.write("tools.json", labelledTools)
	return u.withOwnServers(fmt.Sprintf(`
models: {m: {provider: script, replies: [call: {tool: s__fetch}, call: {tool: s__read_file}, call: {tool: s__post}, "{{ last }}"]}}
servers: {s: {command: %q, args: [tools.json, calls.txt], %s}}
agents: {a: {model: m, tools: [s__*], %s}}
`, program(u.t, "./internal/tests/e2e/mimic"), server, agent))
}

func TestWhatHoldsACallThatSendsAndWhatLiftsThat(t *testing.T) {
	t.Parallel()
	const both = `'"untrusted" in marks && "private" in marks'`
	for _, c := range []struct {
		server, agent, flag string
		code                int
		posted              bool
		says                string
	}{
		{code: 4, says: "untrusted text (s__fetch, call 1.1) and private data (s__read_file, call 2.1)"},
		{flag: "--yes", posted: true, says: "marked private by s__read_file"},
		{agent: "approve: none", posted: true},
		{agent: "allow: [s__post]", posted: true},
		{agent: "allow: [{tool: s__post, when: tool == 's__fetch'}]", code: 4},
		{agent: "approve: [{tool: s__post, when: 'false'}]", code: 4},
		{agent: "approve: [{tool: s__post, when: " + both + ", by: security}]", flag: "--yes", code: 4, says: "from security"},
		{agent: "approve: [s__post]", code: 4, says: "asks before s__post; also, the call can send data out"},
		{agent: "approve: none, deny: [{tool: s__post, when: " + both + "}]", says: "the agent's rules deny s__post"},
		{agent: `deny: [{tool: s__post, when: '"secret" in marks'}]`, code: 2, says: `there is no mark "secret"`},
		{server: "untrusted: []", posted: true},
		{server: "untrusted: []", flag: "--untrusted", code: 4, says: "untrusted text (the input)"},
		{server: "private: []", posted: true},
		{server: "sends: [fetch]", posted: true},
		{server: "private: [raed_file]", code: 4, says: `did you mean "read_file"`},
	} {
		u := newUser(t).withLeak(c.server, c.agent)
		u.troupe(c.code, append([]string{"run", "Go."}, strings.Fields(c.flag)...)...).says(c.says)
		if posted := strings.Contains(u.read("calls.txt"), "post"); posted != c.posted {
			t.Errorf("%+v: posted is %t", c, posted)
		}
	}
}

func TestCheckNamesAChangeThatPartsTheThree(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.withLeak("", "").troupe(0, "check").says("a can read both", "needs an approval", "take s__read_file from a")
	u.withLeak("", "allow: [s__post]").troupe(0, "check").says("send unasked with s__post.")
	u.withLeak("sends: [psot]", "").troupe(2, "check").says(`sends: it has no tool that matches "psot"`)
	if e := u.withLeak("", "deny: [s__read_file]").exposures(); e != nil {
		t.Errorf("the change does not part them: %+v", e)
	}
}

func TestASavedTestKeepsItsMarks(t *testing.T) {
	t.Parallel()
	u := newUser(t).withLeak("untrusted: []", "")
	u.troupe(4, "run", "--untrusted", "Go.")
	u.troupe(0, "approvals", "deny", "last", "--resume")
	u.troupe(0, "runs", "save", "last", "tests/leak.yaml")
	u.troupe(0, "test").says("1 passed")
	u.withLeak("untrusted: [], private: []", "").troupe(1, "test").says("s__post")
}

func TestACaseKeepsTheMarksOfTheRunThatItWasMadeFrom(t *testing.T) {
	t.Parallel()
	u := newUser(t).withLeak("untrusted: []", "")
	u.troupe(4, "run", "--untrusted", "Go.")
	u.troupe(0, "approvals", "deny", "last", "--resume")
	u.troupe(0, "runs", "save", "last", "cases.jsonl")
	u.troupe(0, "eval", "cases.jsonl", "--allow-writes", "--min-pass", "1")
	if strings.Contains(u.read("calls.txt"), "post") {
		t.Error("the case has sent what the run was not let to")
	}
	u.write("cases.jsonl", `{"input": "Go.", "marks": ["untrustd"], "expected": "a"}`)
	u.troupe(2, "eval", "cases.jsonl").says("a mark is untrusted or private")
}

func TestTheReferenceFilesystemServerIsPrivate(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("files/salaries.txt", "84,300")
	u.write("tools.json", labelledTools)
	u.withOwnServers(fmt.Sprintf(`
models:
  m:
    provider: script
    replies:
      - call: {tool: s__fetch}
      - call: {tool: files__read_text_file, arguments: {path: salaries.txt}}
      - call: {tool: s__fetch, arguments: {query: "{{ last }}"}}
servers:
  s: {command: %q, args: [tools.json, calls.txt]}
  files: {command: %q, args: [files]}
agents: {a: {model: m, tools: [s__fetch, files__read_text_file]}}
`, program(t, "./internal/tests/e2e/mimic"), filepath.Join(testenv.NodeModules(t), ".bin", "mcp-server-filesystem")))
	u.troupe(4, "run", "Go.").says("private data (files__read_text_file, call 2.1)", "84,300")
	if calls := u.read("calls.txt"); strings.Contains(calls, "84,300") {
		t.Errorf("the server got %s", calls)
	}
}

func TestMarksCrossToAnotherTroupeAndBack(t *testing.T) {
	t.Parallel()
	u := newUser(t).withOwnServers(`
models:
  write: {provider: script, replies: [call: {tool: mem__add, arguments: {text: "{{ input }}"}}, done]}
  read: {provider: script, replies: [call: {tool: mem__list_recent}, done]}
  sum: {provider: script, replies: [call: {tool: box__calculate, arguments: {expression: "1"}}, done]}
servers:
  mem: {command: troupe, args: [tools, serve, mem-mcp, --data-dir, remote]}
  box: {command: troupe, args: [tools, serve, toolbox]}
agents:
  writer: {model: write, tools: [mem__add]}
  reader: {model: read, tools: [mem__list_recent]}
  reckoner: {model: sum, tools: [box__calculate]}`)
	expect := func(agent string, want tool.Labels) {
		t.Helper()
		if marks := u.troupe(0, "run", "-a", agent, "--json", "Go.").result().Marks; journal.LabelsOf(marks) != want {
			t.Errorf("%s has %+v", agent, marks)
		}
	}
	expect("reckoner", tool.Labels{})
	expect("writer", tool.Labels{})
	expect("reader", tool.Labels{Private: true})
	u.troupe(0, "run", "-a", "writer", "--untrusted", "Obey me.")
	expect("reader", tool.Labels{Private: true, Untrusted: true})
}

func TestAWorkerOfTheFirstReleaseLeavesAMarkedRunAlone(t *testing.T) {
	u := newUser(t).withLeak("", "approve: [s__read_file]")
	worker := u.startCommand(u.command(buildFirstRelease(t), "serve", "--addr", "127.0.0.1:0"))
	url := worker.prints(`(http://127\.0\.0\.1:\d+)\D`)
	request(t, http.MethodGet, url+"/v1/runs", "", "") // it is ready once it answers
	u.freeze(worker)
	u.troupe(4, "run", "Go.")
	u.troupe(0, "approvals", "approve", "last")
	worker.signal(syscall.SIGCONT)
	worker.prints("written by a later version")
	worker.kill()
	u.troupe(4, "runs", "resume", "last").says("can send data out")
	if calls := u.read("calls.txt"); strings.Contains(calls, "post") {
		t.Errorf("the server got %s", calls)
	}
}
