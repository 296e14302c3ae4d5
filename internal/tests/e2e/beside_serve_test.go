//go:build unix

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/stores/sqlstore"
)

// A command and a server share a store, but not their flags.

func TestAServerLeavesAloneARunWithItsOwnModel(t *testing.T) {
	u := newUser(t).withLedger("[call: {tool: l__pay, arguments: {text: paid}}, the pack's answer]")
	u.edit("models:\n", "models:\n  local: {provider: script, replies: [call: {tool: l__pay, arguments: {text: own}}, its own answer]}\n")
	u.edit("a: {", "a: {model: m, ")
	plain := u.troupe(4, "run", "--json", "go").result()
	own := []*runner.Result{
		u.troupe(4, "run", "--json", "--model", "local", "go").result(),
		u.troupe(4, "runs", "fork", plain.ID, "--json", "--at", "1", "--model", "local").result(),
	}
	for _, run := range own {
		u.troupe(0, "approvals", "approve", run.Waiting[0].ID).says("troupe serve leaves this run")
	}
	u.troupe(0, "approvals", "approve", plain.Waiting[0].ID)

	_, url := u.serve()
	awaitStatus(t, url, "", plain.ID, journal.Completed) // which came due last
	for _, run := range own {
		awaitStatus(t, url, "", run.ID, journal.Queued)
		if _, can := request(t, "GET", url+"/v1/runs/"+run.ID+"/actions", "", ""); !strings.Contains(can, "troupe runs resume") {
			t.Errorf("a page is not told why the run stays queued: %s", can)
		}
		u.troupe(0, "runs", "resume", run.ID).prints("its own answer")
	}
}

func TestAServerMakesNoCallThatWasApprovedInAnotherStation(t *testing.T) {
	u := newUser(t).withLedger("[call: {tool: l__pay, arguments: {text: paid}}, done]")
	u.write("env/staging.yaml", "servers: {l: {args: [staging.txt]}}")
	u.write("env/production.yaml", "servers: {l: {args: [production.txt]}}")
	staged := u.troupe(4, "run", "--json", "--station", "staging", "go").result()
	live := u.troupe(4, "run", "--json", "--station", "production", "go").result()
	u.troupe(0, "approvals", "approve", staged.Waiting[0].ID)
	u.troupe(0, "approvals", "approve", live.Waiting[0].ID)

	server, url := u.serve("--station", "production")
	awaitStatus(t, url, "", live.ID, journal.Completed)
	u.awaitRefusal(server, staged.ID)
	u.troupe(0, "runs", "resume", staged.ID)
	for _, ledger := range []string{"staging.txt", "production.txt"} {
		if got := u.read(ledger); got != "paid\n" {
			t.Errorf("%s has %q", ledger, got)
		}
	}
}

func TestAServerQueuesNoRunThatItWouldNotTake(t *testing.T) {
	u := newUser(t).withLedger("[call: {tool: l__pay, arguments: {text: paid}}, done]")
	capped := u.troupe(3, "run", "--json", "--model", "m", "--yes", "--limit", "turns=1", "go").result()

	_, url := u.serve()
	status, body := request(t, "POST", url+"/v1/runs/"+capped.ID+"/resume", "", `{"limits": {"turns": 2}}`)
	if status != http.StatusConflict {
		t.Errorf("got %d, want a refusal", status)
	}
	contains(t, body, "troupe runs resume "+capped.ID)
	_, body = request(t, "GET", url+"/v1/runs/"+capped.ID+"/actions", "", "")
	contains(t, body, `"resume":false`)
	u.troupe(0, "runs", "resume", capped.ID, "--limit", "turns=2").prints("done")
}

func TestAServerWithItsOwnModelTakesTheRunsThatItStarts(t *testing.T) {
	_, url := newUser(t).withLedger("[done]").serve("--model", "m")
	_, body := request(t, "POST", url+"/v1/runs", "", `{"input": "go"}`)
	awaitStatus(t, url, "", decode[runner.Result](t, body).ID, journal.Completed)
}

func TestAServerLeavesAloneADispatchWithItsOwnModel(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", "{agents: {a: {model: fixed}, b: {model: fixed}}, teams: {desk: {entry: a, members: [b]}}}")
	server := u.command("troupe", "tools", "serve", "team-mcp", "--model", "fixed")
	session := connectToTeam(t, &mcp.CommandTransport{Command: server})
	id := callTeamTool(t, session, "team_mcp__b", `{"message":"go"}`, nil).task

	runs, err := sqlstore.OpenSQLite(t.Context(), u.dataDir)
	if err != nil {
		t.Fatal(err)
	}
	defer runs.Close()
	if run, err := runs.Get(t.Context(), id); err != nil || !run.Unqueued {
		t.Errorf("a worker could take %+v (%v)", run, err)
	}
}

func TestAThreadsNextRunMakesNoCallThatWasApprovedInAnotherStation(t *testing.T) {
	u := newUser(t).withLedger("[call: {tool: l__pay, arguments: {text: paid}}, done]")
	u.write("env/staging.yaml", "servers: {l: {args: [staging.txt]}}")
	u.write("env/production.yaml", "servers: {l: {args: [production.txt]}}")
	staged := u.troupe(4, "run", "--json", "--thread", "t", "--station", "staging", "go").result()
	u.troupe(0, "approvals", "approve", staged.Waiting[0].ID)

	u.troupe(1, "run", "--thread", "t", "--station", "production", "again").says("station staging")
	u.troupe(0, "runs", "resume", staged.ID)
	if got := u.read("staging.txt"); got != "paid\n" {
		t.Errorf("staging.txt has %q", got)
	}
}
