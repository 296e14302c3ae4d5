//go:build unix

package e2e

import (
	"context"
	"strings"
	"testing"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/model"
)

// A run goes on in the station, and with the model, that it was started or last resumed with.

// withSettings gives the user an agent that pays after an approval, two more models, and two stations with a ledger each.
func (u *user) withSettings() *user {
	u.withLedger("[call: {tool: l__pay, arguments: {text: paid}}, the pack's answer]")
	u.edit("models:\n", `models:
  local: {provider: script, replies: [its own answer]}
  payer: {provider: script, replies: [call: {tool: l__pay, arguments: {text: paid}}, the payer's answer]}
`)
	u.edit("a: {", "a: {model: m, ")
	u.write("env/staging.yaml", "servers: {l: {args: [staging.txt]}}")
	u.write("env/production.yaml", "servers: {l: {args: [production.txt]}}")
	return u
}

// approved starts a run with the flags, and approves its call.
func (u *user) approved(flags ...string) (id string) {
	u.t.Helper()
	run := u.troupe(4, append([]string{"run", "--json", "go"}, flags...)...).result()
	u.troupe(0, "approvals", "approve", run.Waiting[0].ID)
	return run.ID
}

// paidOnlyIn checks that one ledger has the payment, and the others nothing.
func (u *user) paidOnlyIn(ledger string) {
	u.t.Helper()
	for _, name := range []string{"ledger.txt", "staging.txt", "production.txt"} {
		if got := u.read(name); got != map[string]string{ledger: "paid\n"}[name] {
			u.t.Errorf("%s has %q", name, got)
		}
	}
}

// awaitRefusal waits until a process has either said why it leaves a run, or finished that run.
func (u *user) awaitRefusal(p *process, id string) {
	u.t.Helper()
	eventually(u.t, p, func() bool {
		return strings.Contains(p.String(), "troupe runs resume "+id) || u.troupe(0, "runs", "show", id, "--json").result().Settled()
	})
}

func TestARunKeepsTheModelThatItWasResumedWith(t *testing.T) {
	u := newUser(t).withSettings()
	waiting := u.troupe(4, "run", "--json", "go").result()
	capped := u.troupe(3, "run", "--json", "--yes", "--limit", "turns=1", "go").result()
	_, url := u.serve()

	u.troupe(0, "runs", "resume", capped.ID, "--model", "local", "--limit", "turns=3").says("its own answer")
	u.troupe(0, "runs", "show", capped.ID).says("goes on with --model local")

	u.troupe(4, "runs", "resume", waiting.ID, "--model", "local")
	u.troupe(0, "approvals", "approve", waiting.Waiting[0].ID).says("troupe serve leaves this run")
	awaitStatus(t, url, "", u.approved(), journal.Completed) // which came due later
	u.troupe(0, "runs", "resume", waiting.ID).says("its own answer")
}

func TestAServerLeavesACommandsRunThatHasOtherSettings(t *testing.T) {
	for _, flags := range [][]string{{"--station", "production"}, {"--model", "local"}} {
		u := newUser(t).withSettings()
		id := u.approved()
		server, url := u.serve(flags...)
		u.awaitRefusal(server, id)
		_, can := request(t, "GET", url+"/v1/runs/"+id+"/actions", "", "")
		contains(t, can, "troupe runs resume "+id)
		u.troupe(0, "runs", "resume", id).says("the pack's answer")
		u.paidOnlyIn("ledger.txt")
	}
}

func TestAServersRunKeepsItsStationAndTakesTheNextServersModel(t *testing.T) {
	u := newUser(t).withSettings()
	server, url := u.serve()
	_, body := request(t, "POST", url+"/v1/runs", "", `{"input": "go"}`)
	run := awaitStatus(t, url, "", decode[runner.Result](t, body).ID, journal.Waiting)
	server.kill()
	u.troupe(0, "approvals", "approve", run.Waiting[0].ID)

	server, _ = u.serve("--station", "production")
	u.awaitRefusal(server, run.ID)
	if stopped := u.troupe(0, "runs", "show", run.ID, "--json").result(); stopped.Error == nil || stopped.Error.Code != "agent_unavailable" {
		t.Fatalf("the run is %s, with the error %+v", stopped.Status, stopped.Error)
	}
	server.kill()

	_, url = u.serve("--model", "local")
	request(t, "POST", url+"/v1/runs/"+run.ID+"/resume", "", "{}")
	done := awaitStatus(t, url, "", run.ID, journal.Completed)
	contains(t, done.Text(), "its own answer")
	u.paidOnlyIn("ledger.txt")
}

func TestAnMCPServerLeavesATaskOfAnotherStation(t *testing.T) {
	u := newUser(t).withSettings()
	host := func(station string) (*process, string) {
		server := u.start("mcp", "--transport", "http", "--addr", "127.0.0.1:0", "--station", station)
		return server, server.prints(`http://\S+/mcp`)
	}
	server, url := host("staging")
	taskRequest(t, url, "tools/call", "a", `"name": "a", "arguments": {"message": "go"}`)
	var run *runner.Result
	eventually(t, &run, func() bool {
		run = u.troupe(0, "runs", "show", "last", "--json").result()
		return run.Status == journal.Waiting
	})
	server.kill()
	u.troupe(0, "approvals", "approve", run.Waiting[0].ID)

	id := run.ID
	server, url = host("production")
	contains(t, taskRequest(t, url, "tasks/get", id, `"taskId": "`+id+`"`), `"status"`)
	u.awaitRefusal(server, id)
	u.troupe(0, "runs", "resume", id)
	u.paidOnlyIn("staging.txt")
}

func TestAThreadsNextCommandLeavesARunWithAnotherModel(t *testing.T) {
	u := newUser(t).withSettings()
	own, plain := u.approved("--thread", "own", "--model", "payer"), u.approved("--thread", "plain")

	u.troupe(1, "run", "--thread", "own", "again").says("--model payer", "troupe runs resume "+own)
	u.troupe(1, "run", "--thread", "plain", "--model", "local", "again").says("troupe runs resume " + plain)
	u.troupe(2, "chat", "--thread", "own").says("troupe runs resume " + own)
	u.troupe(0, "runs", "resume", own).says("the payer's answer")
	u.troupe(0, "runs", "resume", plain).says("the pack's answer")
}

func TestOnlyResumingMovesARunToAnotherStation(t *testing.T) {
	u := newUser(t).withSettings()
	run := u.troupe(4, "run", "--json", "--station", "staging", "go").result()
	u.troupe(2, "approvals", "approve", run.Waiting[0].ID, "--resume", "--station", "production").says("--station staging")
	u.troupe(0, "runs", "resume", run.ID, "--station", "production")
	u.paidOnlyIn("production.txt")
}

func TestTheShellsStationMovesNoRun(t *testing.T) {
	u := newUser(t).withSettings()
	id := u.approved("--station", "staging")
	u.set("TROUPE_STATION=production").troupe(0, "runs", "resume", id)
	u.paidOnlyIn("staging.txt")
}

func TestACommandKeepsItsMembersBesideAServerOfAnotherStation(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", `models: {m: {provider: script, replies: [from production]}}
agents: {a: {model: m}, b: {model: m}}
teams: {desk: {steps: [`+strings.Repeat("a, b, ", 20)+`a]}}`)
	u.write("env/staging.yaml", "models: {m: {replies: [from staging]}}")
	u.serve()
	u.troupe(0, "run", "-a", "desk", "-q", "--station", "staging", "go").says("from staging")
}

func TestARowForTheFleetKeepsTheStationOfItsFirstWorker(t *testing.T) {
	f := newFleet(t)
	f.withSettings().write("rows.csv", "input\ngo\n")
	worker := f.node("worker", "--station", "production")
	f.troupe(4, "batch", "rows.csv")
	worker.stop()
	f.troupe(0, "approvals", "approve", "last", "--resume")
	f.paidOnlyIn("production.txt")
}

func TestOnlyAChoiceOfModelGoesOnWithARunThatHadAProgramsOwn(t *testing.T) {
	u := newUser(t).withSettings()
	runs, err := troupe.OpenSQLite(t.Context(), u.dataDir)
	if err != nil {
		t.Fatal(err)
	}
	defer runs.Close()
	runtime, err := troupe.Load(u.dir, troupe.Options{Store: runs, Model: payingModel{}})
	if err != nil {
		t.Fatal(err)
	}
	defer runtime.Close()
	run, err := runtime.Run(t.Context(), troupe.Input{Text: "go"})
	if err != nil {
		t.Fatal(err)
	}

	u.troupe(2, "approvals", "approve", run.Waiting[0].ID, "--resume").says("Go program's own model")
	server, url := u.serve()
	awaitStatus(t, url, "", run.ID, journal.RetryRequired)
	server.kill()
	u.troupe(2, "runs", "resume", run.ID).says("--model")
	u.troupe(2, "runs", "fork", run.ID, "--at", "1").says("--model")
	u.paidOnlyIn("")

	u.troupe(0, "runs", "resume", run.ID, "--model", "local").says("its own answer")
	u.paidOnlyIn("ledger.txt")
}

// payingModel always asks to pay.
type payingModel struct{}

func (payingModel) Info() model.Info { return model.Info{Name: "paying", Offline: true} }

func (payingModel) Complete(context.Context, *model.Request) (*model.Reply, error) {
	pay := model.Part{Type: model.CallPart, ID: "1", Name: "l__pay", Arguments: []byte(`{"text":"paid"}`)}
	return &model.Reply{Parts: []model.Part{pay}, Stop: model.StopEnd}, nil
}
