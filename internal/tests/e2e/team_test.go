package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
)

func TestTheDocReviewExampleWaitsForItsReviewerAndThenHandsOver(t *testing.T) {
	u := newUser(t)
	u.troupe(0, "check", "-f", example("doc-review")).says("team_approval__ask_reviewer", "it has 2 members", "it has 1 human role")
	wait := u.troupe(4, "run", "-f", example("doc-review"), "--json", "A plan").result().Waiting[0]
	if published, _ := filepath.Glob(filepath.Join(u.dataDir, "workspaces", "*", "review", "plan.md")); len(published) != 1 || wait.Role != "reviewer" {
		t.Fatalf("published %v, and waits for %q", published, wait.Role)
	}
	u.troupe(0, "approvals", "approve", wait.ID, "--resume").says("plan.md is approved. Its 58 bytes are remembered as mem-", "│ desk/summarizer")
}

func TestThePipelineExampleRevisesItsDraftAndModelLeavesItsStepsAlone(t *testing.T) {
	u := newUser(t)
	r := u.troupe(0, "run", "-f", example("pipeline"), "--json", "How are we doing?").result()
	if r.Text() != "Orders grew by 15%, but a third of the growth rests on one customer." || r.ToolCalls != 6 {
		t.Errorf("got %q after %d dispatches", r.Text(), r.ToolCalls)
	}
	// The fixed model cannot meet the reviewer's contract.
	u.troupe(1, "run", "-f", example("pipeline"), "--model", "fixed", "How are we doing?").says("← team_mcp__writer This is the fixed model", "step 2, round 1 of review: report/reviewer did not finish")
}

// In this team each level leaves a mark before and after it hands work down. The last asks a person.
const threeLevels = `
name: levels
models:
  top: {provider: script, replies: [
    call: {tool: fs__append_file, arguments: {path: log, content: "top "}},
    call: {tool: team_mcp__middle, arguments: {message: go}},
    call: {tool: fs__append_file, arguments: {path: log, content: "end"}}, "{{ results[1] }}"]}
  middle: {provider: script, replies: [
    call: {tool: fs__append_file, arguments: {path: log, content: "middle "}},
    call: {tool: team_mcp__leaf, arguments: {message: go}}, "{{ last }}"]}
  leaf: {provider: script, replies: [
    call: {tool: fs__append_file, arguments: {path: log, content: "leaf "}},
    call: {tool: team_approval__ask_boss, arguments: {question: "Which?", options: [red, blue]}},
    "{{ last.resolvedBy }} chose {{ last.verdict }}"]}
agents:
  top: {model: top}
  middle: {model: middle}
  leaf: {model: leaf}
teams:
  desk: {entry: top, members: [middle, leaf], humans: [boss], builtins: [team-fs], workspace: files, shared: true}
users:
  ann: {token: token-of-ann, roles: [boss]}
  bob: {token: token-of-bob}
`

func TestATeamKilledWhileAGrandchildWaitsFinishesInANewProcessWithNothingRepeated(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", threeLevels)
	first, url := u.serve()
	_, body := request(t, http.MethodPost, url+"/run", "token-of-bob", `{"agent":"desk","input":"go"}`)
	run := decode[runner.Result](t, body)
	if run.Status != journal.Waiting || run.Waiting[0].Agent != "desk/leaf" {
		t.Fatal(body)
	}
	first.kill()

	_, url = u.serve()
	if status, body := request(t, http.MethodPost, url+"/v1/approvals/"+run.Waiting[0].ID, "token-of-ann", `{"decision":"approve","content":"blue"}`); status/100 != 2 {
		t.Fatal(status, body)
	}
	eventually(t, &body, func() bool {
		_, body = request(t, http.MethodGet, url+"/v1/runs/"+run.ID, "token-of-bob", "")
		return decode[runner.Result](t, body).Status == journal.Completed
	})
	contains(t, body, "ann chose blue")
	if log := u.read("files/workspace/log"); log != "top middle leaf end" {
		t.Errorf("the members' writes were %q", log)
	}
}

func TestDispatchesOfOneReplyRunSideBySideAndReadOnlyMembersMayAsk(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", `
models:
  lead: {provider: script, replies: [
    calls: [{tool: team_mcp__left, arguments: {message: L}}, {tool: team_mcp__right, arguments: {message: R}}, {tool: team_mcp__lead, arguments: {message: me}}],
    "{{ results[0] }}, {{ results[1] }}, {{ results[2] }}"]}
  asks: {provider: script, replies: [
    call: {tool: team_approval__ask_boss, arguments: {question: "{{ input }}", options: [go]}}, "{{ input }} may {{ last.verdict }}"]}
agents:
  lead: {model: lead}
  left: {model: asks, read_only: true, tools: [fs__read]}
  right: {model: asks, approve: writes}
teams:
  desk: {entry: lead, members: [left, right], humans: [boss], builtins: [team-fs]}
`)
	u.troupe(0, "check")
	run := u.troupe(4, "run", "--json", "go").result()
	if len(run.Waiting) != 2 { // one after the other, the second would not have started
		t.Fatalf("waiting: %+v", run.Waiting)
	}
	u.troupe(0, "approvals", "approve", run.Waiting[1].ID)
	u.troupe(0, "approvals", "approve", run.Waiting[0].ID, "--resume").says("L may go, R may go, self-call rejected: member lead cannot dispatch to itself")
}

func TestOnlyTheLeadOfReadOnlyMembersCanHaveAnotherWrite(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", `
models:
  lead: {provider: script, replies: [
    calls: [{tool: team_mcp__writer, arguments: {message: lead}}, {tool: team_mcp__reader, arguments: {message: go}}], "{{ last }}"]}
  reader: {provider: script, replies: [call: {tool: team_mcp__writer, arguments: {message: reader}}, "{{ last }}"]}
  writer: {provider: script, replies: [call: {tool: fs__append_file, arguments: {path: log, content: "{{ input }}"}}, done]}
agents:
  lead: {model: lead, read_only: true}
  reader: {model: reader, read_only: true}
  writer: {model: writer}
teams:
  desk: {entry: lead, members: [reader, writer], builtins: [team-fs], workspace: files}
`)
	u.troupe(0, "run", "go").says(`There is no tool named "team_mcp__writer"`)
	if log := u.read("files/workspace/log"); log != "lead" {
		t.Errorf("the writer wrote for %q", log)
	}
}

func TestStepsThatTheirBudgetStoppedFinishUnderAHigherOneAndReplay(t *testing.T) {
	for _, limit := range []string{"tokens=1", "time=300ms"} {
		u := newUser(t)
		u.write("troupe.yaml", `
models:
  first: {provider: script, replies: [call: {tool: fs__append_file, arguments: {path: log, content: once}}, {text: written, delay: 400ms}]}
agents:
  first: {model: first}
  second: {model: fixed}
teams:
  desk: {steps: [first, second], builtins: [team-fs], workspace: files}
`)
		u.troupe(3, "run", "--limit", limit, "go")
		u.troupe(0, "runs", "save", "last", "tests/stopped.yaml")
		u.troupe(0, "runs", "resume", "last", "--limit", "tokens=100000", "--limit", "time=1h").says("← team_mcp__first written")
		u.troupe(0, "runs", "save", "last", "tests/resumed.yaml")
		u.troupe(0, "test")
		if log := u.read("files/workspace/log"); log != "once" {
			t.Errorf("under %s the step wrote %q", limit, log)
		}
	}
}

func TestShuttingATeamDownLeavesNoGoroutineOrProcess(t *testing.T) {
	u := newUser(t)
	path := u.write("troupe.yaml", `
models:
  adds: {provider: script, replies: [call: {tool: sums__calculate, arguments: {expression: 6*7}}, "{{ last }}"]}
servers:
  sums: {command: sh, args: [-c, 'echo $$ > pid; exec "$0" tools serve toolbox', `+strconv.Quote(program(t, "./cmd/troupe"))+`]}
agents:
  first: {tools: [sums__*]}
  second: {tools: [sums__*]}
teams:
  desk: {steps: [first, second], humans: [boss], builtins: [team-fs, mem-mcp]}
`)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	team, err := troupe.BuildTeam(t.Context(), path, troupe.TeamOptions{Options: troupe.Options{DataDir: u.dataDir}})
	if err != nil {
		t.Fatal(err)
	}
	if run, err := team.Run(t.Context(), troupe.Input{Text: "go"}); err != nil || run.Output != "42" {
		t.Errorf("the run gave %+v, %v", run, err)
	}
	contains(t, callTeamTool(t, team.Client("team-mcp"), "team_mcp__second", `{"message":"go"}`, nil).text, "42")
	pid, _ := strconv.Atoi(strings.TrimSpace(u.read("pid")))
	server, err := os.FindProcess(pid)
	if err != nil || pid == 0 || server.Signal(syscall.Signal(0)) != nil {
		t.Fatalf("the members' server, process %d, is not running: %v", pid, err)
	}
	if joined := team.Shutdown(); joined != 4 {
		t.Errorf("joined %d tasks", joined)
	}
	if server.Signal(syscall.Signal(0)) == nil {
		t.Errorf("process %d outlived the team", pid)
	}
}
