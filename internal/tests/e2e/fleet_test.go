//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/pgtest"
	"github.com/troupe/troupe/internal/tests/testenv"
)

func TestFleetServesAnyRunFromAnyNode(t *testing.T) {
	t.Parallel()
	var events output
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&events, r.Body) }))
	t.Cleanup(hook.Close)
	f := newFleet(t)
	f.write("troupe.yaml", fleetPack+"notify: {url: '"+hook.URL+"'}\n")
	starting := []*process{f.launch("api"), f.launch("api"), f.launch("worker")} // at once, on an empty database
	a, b, worker := listening(starting[0]), listening(starting[1]), listening(starting[2])

	paying := a.submit("office", "rent")
	stream := b.open("/v1/runs/" + paying + "/events")
	approval := b.await(paying, journal.Waiting).Waiting[0].ID
	b.call("POST", "/v1/approvals/"+approval, `{"decision": "approve"}`)
	if status, body := request(t, "POST", a.url+"/v1/approvals/"+approval, soakToken, `{"decision": "deny"}`); status != http.StatusConflict {
		t.Errorf("a second decision gave %d: %s", status, body)
	}
	streamed, _ := io.ReadAll(stream)
	contains(t, string(streamed), `"run.started"`, `"status":"completed"`)
	contains(t, f.read("ledger.txt"), "rent noted\nrent paid\n")

	thinking := b.submit("thinker", "why")
	a.await(thinking, journal.Running)
	contains(t, a.call("POST", "/v1/runs/"+thinking+"/cancel", ""), `"status":"cancelled"`)

	limited := decode[runner.Result](t, a.call("POST", "/run", `{"agent": "counter", "input": "x", "limits": {"turns": 2}}`))
	b.await(limited.ID, journal.LimitReached)
	b.call("POST", "/v1/runs/"+limited.ID+"/resume", `{"limits": {"turns": 10}}`)
	a.await(limited.ID, journal.Completed)

	contains(t, a.call("POST", "/run", `{"agent": "echo", "input": "x", "thread": "talk"}`), `"output":"first"`)
	a.call("POST", "/run", `{"agent": "archive", "input": "the key is under the mat", "thread": "keys"}`)
	task := a.mcp("tools/call", "echo", `"name": "echo", "arguments": {"message": "x"}`)
	worker.stop()
	f.node("worker")
	contains(t, b.call("POST", "/run", `{"agent": "echo", "input": "x", "thread": "talk"}`), `"output":"second"`)
	contains(t, b.call("POST", "/run", `{"agent": "archive", "input": "recall", "thread": "keys"}`), `\"the key is under the mat`, "file of the key")
	id := decode[struct{ Result struct{ TaskID string } }](t, task).Result.TaskID
	eventually(t, task, func() bool {
		return strings.Contains(b.mcp("tasks/get", id, fmt.Sprintf(`"taskId": %q`, id)), `"first"`)
	})

	// One approval, and an end for each of the eight runs and for the resumption.
	eventually(t, &events, func() bool { return strings.Count(events.String(), `"type":"run.`) >= 10 })
	if strings.Count(events.String(), `"run.waiting"`) != 1 {
		t.Errorf("three nodes should send each webhook event once:\n%s", &events)
	}
}

func TestFleetTakesRunsFromKilledAndFrozenWorkers(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	api := f.node("api")
	killed := f.node("worker", "--max-running", "1")
	runs := []string{api.submit("writer", "killed")}
	f.awaitWrite("killed 1")
	killed.kill()

	frozen := f.node("worker", "--max-running", "1")
	runs = append(runs, api.submit("writer", "frozen"))
	f.awaitWrite("frozen 1")
	frozen.signal(syscall.SIGSTOP)
	var lease time.Duration
	if f.sql(`SELECT max(length) FROM leases`, &lease); lease > 15*time.Second {
		t.Errorf("a lease of %v leaves too little of the 20 s in which a run must move", lease)
	}

	heir := f.node("worker")
	journals := map[string]string{}
	for _, id := range runs {
		// The model asks to write again after an unknown outcome, which takes an approval.
		api.await(id, journal.Waiting)
		journals[id] = f.troupe(0, "runs", "show", id, "--events").says(`"run.resumed"`, `"outcome":"unknown"`).stdout.String()
	}
	heir.stop()

	// With its one slot, the woken worker takes new work only once it has let go of the old.
	ledger := f.read("ledger.txt")
	frozen.signal(syscall.SIGCONT)
	api.await(api.submit("echo", "x"), journal.Completed)
	for id, before := range journals {
		if after := f.troupe(0, "runs", "show", id, "--events").stdout.String(); after != before || f.read("ledger.txt") != ledger {
			t.Errorf("the woken worker wrote: the ledger has %q after:\n%s", f.read("ledger.txt"), after)
		}
	}
}

func TestFleetLosesNothingInARollingRestart(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	nodes := []*node{f.node("all"), f.node("all")}
	var runs []string
	for i := range 6 {
		runs = append(runs, nodes[i%2].submit("writer", fmt.Sprint("job", i)))
	}
	f.awaitWrite("job0 1")
	for i, old := range nodes {
		nodes[i] = f.node("all")
		old.stop()
	}
	f.wroteEachOnce(nodes[0], runs)
}

// wroteEachOnce checks that the writer's runs, whose inputs are job0 and up, end with no call cut off.
func (f *fleet) wroteEachOnce(n *node, runs []string) {
	f.t.Helper()
	for i, id := range runs {
		n.await(id, journal.Completed)
		events := n.journal(id)
		for turn := 1; turn <= 3; turn++ {
			if strings.Count(f.read("ledger.txt"), fmt.Sprintf("job%d %d\n", i, turn)) != 1 || strings.Contains(events, "run.resumed") {
				f.t.Fatalf("the ledger has %q after:\n%s", f.read("ledger.txt"), events)
			}
		}
	}
}

func TestFleetIsUnreadyInAnOutageAndGoesOnAfterIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	api, worker := f.node("api"), f.node("worker")
	id := api.submit("writer", "job0")
	stream := api.open("/v1/runs/" + id + "/events")
	f.awaitWrite("job0 1")

	f.pg.Stop()
	api.awaitHealth(http.StatusServiceUnavailable)
	worker.awaitHealth(http.StatusServiceUnavailable)
	status, body := request(t, "POST", api.url+"/v1/runs", soakToken, `{"agent": "echo", "input": "x"}`)
	if status != http.StatusServiceUnavailable {
		t.Errorf("a new run got %d: %s", status, body)
	}
	f.start("runs", "list").exits(1).says("no answer")

	f.pg.Start()
	api.awaitHealth(http.StatusOK)
	worker.awaitHealth(http.StatusOK)
	f.wroteEachOnce(api, []string{id, api.submit("writer", "job1")})
	streamed, _ := io.ReadAll(stream)
	contains(t, string(streamed), `"status":"completed"`)
	if logs := body + api.String() + worker.String(); strings.Contains(logs, pgtest.Password) {
		t.Errorf("the password shows in:\n%s", logs)
	}
}

func TestFleetStopsARunThatKeepsKillingWorkers(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	api := f.node("api")
	id := api.submit("thinker", "poison")
	worker := f.node("worker")
	api.await(id, journal.Running)
	for death := range 8 {
		worker.kill()
		f.sql(`DELETE FROM leases`) // in place of 15 s for each
		worker = f.node("worker")
		eventually(t, worker, func() bool {
			// A death during one of the run's pauses, which begin after the third, would not count.
			var takeovers, pauses int
			f.sql(`SELECT count(*) FROM events WHERE type = 'run.resumed'`, &takeovers)
			f.sql(`SELECT count(*) FROM events WHERE type = 'wait.closed'`, &pauses)
			return takeovers > death && pauses >= min(takeovers, 7)-2
		})
	}
	if result := api.await(id, journal.RetryRequired); result.Error.Code != "crash_loop" {
		t.Errorf("the error is %+v", result.Error)
	}
}

func TestFleetResumesWhatWasCopiedFromSQLite(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.set("TROUPE_DATABASE_URL=")
	f.troupe(0, "run", "-a", "archive", "--thread", "keys", "the key is under the mat")
	waiting := f.troupe(4, "run", "-a", "office", "--json", "rent").result()

	f.set("TROUPE_DATABASE_URL=" + f.pg.URL)
	f.troupe(0, "store", "copy")
	f.troupe(0, "run", "-a", "archive", "--thread", "keys", "recall").says(`"the key is under the mat`, "file of the key")
	n := f.node("all")
	n.call("POST", "/v1/approvals/"+waiting.Waiting[0].ID, `{"decision": "approve"}`)
	n.await(waiting.ID, journal.Completed)
	if got := f.read("ledger.txt"); got != "rent noted\nrent paid\n" {
		t.Errorf("the ledger has %q", got)
	}
	f.troupe(0, "runs", "prune", "--older-than", "0", "--yes")
	var left int
	if f.sql(`SELECT count(*) FROM events`, &left); left > 0 {
		t.Errorf("pruning left %d events", left)
	}
}

func TestFleetForksARunAndAsksAfresh(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	n := f.node("all")
	original := n.submit("office", "rent")
	n.approveNext(original)
	before := n.journal(original)

	fork := f.troupe(4, "runs", "fork", original, "--at", "1", "--json").result().ID
	n.approveNext(fork) // the note, which the original wrote unasked
	n.approveNext(fork)
	n.await(fork, journal.Completed)
	if got := f.read("ledger.txt"); got != strings.Repeat("rent noted\nrent paid\n", 2) || n.journal(original) != before {
		t.Errorf("the ledger has %q, and the original:\n%s", got, n.journal(original))
	}
}

func TestFleetResumesFromABackup(t *testing.T) {
	t.Parallel()
	dump, restore := testenv.Program(t, "pg_dump", "install Postgres"), testenv.Program(t, "psql", "install Postgres")
	f := newFleet(t)
	f.troupe(4, "run", "-a", "office", "rent")
	restored := f.pg.NewDatabase(t)
	f.startCommand(f.command(dump, "--schema", "troupe", "--file", "backup.sql", f.pg.URL)).exits(0)
	f.startCommand(f.command(restore, "--set", "ON_ERROR_STOP=1", "--file", "backup.sql", restored)).exits(0)
	f.set("TROUPE_DATABASE_URL=" + restored)
	f.troupe(0, "approvals", "approve", "last", "--resume").says("done")
	f.troupe(0, "run", "-a", "echo", "x")
}

func TestFleetPreflightFindsAVolumeThatIsNotShared(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.troupe(0, "check")
	elsewhere := filepath.Join(t.TempDir(), "mount")
	if err := os.Symlink(f.dataDir, elsewhere); err != nil {
		t.Fatal(err)
	}
	f.troupe(0, "check", "--data-dir", elsewhere)
	f.troupe(2, "check", "--data-dir", f.write("a-file", "")).says("cannot be written")

	local := t.TempDir()
	marker := f.troupe(2, "check", "--data-dir", local).says("not on the volume").prints(`create the empty file (\S+)`)
	f.troupe(2, "serve", "--addr", "127.0.0.1:0", "--data-dir", local).says("not on the volume")
	f.node("api", "--data-dir", local).awaitHealth(http.StatusOK)
	if err := os.WriteFile(marker, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	f.troupe(0, "check", "--data-dir", local)
}
