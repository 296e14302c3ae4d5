//go:build unix

package e2e

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ncruces/go-sqlite3"
)

// inMidWrite starts a run, and returns once its write has taken effect but not been answered.
func (u *user) inMidWrite(args ...string) *process {
	p := u.start(append([]string{"run", "go"}, args...)...)
	eventually(u.t, p, func() bool { return u.read("ledger.txt") != "" })
	return p
}

// freeze stops a process at a moment when it is not writing to the user's SQLite store, which it would keep locked.
func (u *user) freeze(p *process) {
	u.t.Helper()
	db, err := sqlite3.Open(filepath.Join(u.dataDir, "troupe.db"))
	if err != nil {
		u.t.Fatal(err)
	}
	defer db.Close()
	if err := errors.Join(db.BusyTimeout(testTimeout), db.Exec("BEGIN IMMEDIATE")); err != nil {
		u.t.Fatal(err)
	}
	p.signal(syscall.SIGSTOP)
	eventually(u.t, p, func() bool {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(p.cmd.Process.Pid, &status, syscall.WUNTRACED|syscall.WNOHANG, nil)
		return err == nil && status.Stopped()
	})
}

const writesThenRetries = `[
  {call: {tool: l__write, arguments: {text: once, linger: 600000}}},
  {call: {tool: l__write, arguments: {text: again}}},
  done]`

func TestKilledWriteIsNotRepeatedAndOneResumerWins(t *testing.T) {
	u := newUser(t).withLedger(writesThenRetries)
	u.inMidWrite().kill()
	u.troupe(0, "runs", "list").says("interrupted")

	var racers []*process
	for range 4 {
		racers = append(racers, u.start("runs", "resume", "last"))
	}
	for _, p := range racers {
		if code := p.wait(); code != 4 && !strings.Contains(p.String(), "another process") {
			t.Errorf("a resumer exited with %d:\n%s", code, p)
		}
	}
	journaled := u.troupe(0, "runs", "show", "last", "--events").says("outcome is unknown").String()
	if got := u.read("ledger.txt"); got != "once\n" || strings.Count(journaled, `"model.replied"`) != 2 {
		t.Fatalf("the ledger has %q after:\n%s", got, journaled)
	}
	u.troupe(0, "approvals", "approve", "last", "--resume")
}

func TestCtrlCCancelsAndLeavesTheThreadUsable(t *testing.T) {
	u := newUser(t).withLedger(`[{call: {tool: l__write, arguments: {text: once, linger: 600000}}}, "I heard: {{ last }}"]`)
	p := u.inMidWrite("--thread", "t")
	p.signal(syscall.SIGINT)
	p.exits(130)
	u.troupe(0, "run", "--thread", "t", "and now?").says("I heard: The call was cut off")
}

func TestCancelReachesARunInAnotherProcess(t *testing.T) {
	u := newUser(t).withLedger(writesThenRetries)
	p := u.inMidWrite()
	u.troupe(0, "runs", "cancel", "last").says("is cancelled")
	p.exits(130)
}

func TestSIGTERMFinishesTheCallAndServeTakesTheRunOn(t *testing.T) {
	u := newUser(t).withLedger(`[{call: {tool: l__write, arguments: {text: "n{{ turn }}", linger: 2000}}, repeat: 3}, done]`)
	p := u.inMidWrite()
	p.signal(syscall.SIGTERM)
	id := p.exits(143).prints(`runs resume (\w+)`)
	_, url := u.serve()
	_, events := request(t, "GET", url+"/v1/runs/"+id+"/events", "", "")
	if got := u.read("ledger.txt"); got != "n1\nn2\nn3\n" || strings.Contains(events, "unknown") {
		t.Errorf("the ledger has %q after:\n%s", got, events)
	}
}

func TestFullDiskGivesAClearErrorAndHarmsNoRun(t *testing.T) {
	u := newUser(t).withLedger(`[done]`)
	u.troupe(0, "run", "first")
	u.stdin = strings.Repeat("long input ", 200_000)
	u.startCommand(u.command("sh", "-c", "ulimit -f 1000 && troupe run")).exits(1).says("disk")
	u.troupe(0, "runs", "show", "last").says("first", "completed")
	u.troupe(0, "run", "third")
}
