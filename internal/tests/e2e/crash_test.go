//go:build unix

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
)

// inMidWrite starts a run, and returns once its write has taken effect but not been answered.
func (u *user) inMidWrite(args ...string) *process {
	p := u.start(append([]string{"run", "go"}, args...)...)
	eventually(u.t, p, func() bool { return u.read("ledger.txt") != "" })
	return p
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

// TestSoak kills serve at random moments. TROUPE_SOAK_KILLS=200 is its long form.
func TestSoak(t *testing.T) {
	kills, err := strconv.Atoi(os.Getenv("TROUPE_SOAK_KILLS"))
	if err != nil {
		kills = 8
	}
	u := newUser(t).set("TROUPE_TOKEN=" + soakToken).withLedger(`[
  {call: {tool: l__write, arguments: {text: "{{ input }} a", linger: 30}}, delay: 10ms},
  {when: failed, call: {tool: l__write, arguments: {text: "{{ input }} a"}}},
  {call: {tool: l__getenv, arguments: {text: HOME}}, delay: 10ms},
  {call: {tool: l__pay, arguments: {text: "{{ input }} b", linger: 30}}, delay: 10ms},
  done]`)
	random := rand.New(rand.NewPCG(1, 2))
	var accepted []string
	for range kills {
		server, url := u.serve()
		written := len(u.read("ledger.txt"))
		decideAll(t, url)
		for range 3 {
			status, body := request(t, "POST", url+"/v1/runs", soakToken, fmt.Sprintf(`{"agent": "a", "input": "job%d"}`, len(accepted)))
			if status != http.StatusAccepted {
				t.Fatalf("%d: %s", status, body)
			}
			accepted = append(accepted, decode[runner.Result](t, body).ID)
		}
		if random.IntN(4) > 0 { // on a slow machine every kill would otherwise come before the first call
			eventually(t, server, func() bool { return len(u.read("ledger.txt")) > written })
		}
		time.Sleep(time.Duration(random.IntN(80)) * time.Millisecond)
		server.kill()
	}

	_, url := u.serve()
	unknown := 0
	for job, id := range accepted {
		var body string
		eventually(t, &body, func() bool {
			decideAll(t, url)
			_, body = request(t, "GET", url+"/v1/runs/"+id, soakToken, "")
			return decode[runner.Result](t, body).Status == journal.Completed
		})
		_, events := request(t, "GET", url+"/v1/runs/"+id+"/events", soakToken, "")
		cutOff := strings.Count(events, `"outcome":"unknown"`)
		a, b := strings.Count(u.read("ledger.txt"), fmt.Sprintf("job%d a", job)), strings.Count(u.read("ledger.txt"), fmt.Sprintf("job%d b", job))
		if unknown += cutOff; a > 1 || b > 1 || a+b+cutOff < 2 {
			t.Errorf("job %d wrote %d and %d times:\n%s", job, a, b, events)
		}
	}
	t.Logf("%d kills, %d runs, %d writes cut off", kills, len(accepted), unknown)
}

const soakToken = "soak-token"

// decideAll approves each payment, and denies each wish to repeat a write.
func decideAll(t *testing.T, url string) {
	_, body := request(t, "GET", url+"/v1/approvals", soakToken, "")
	for _, w := range decode[struct{ Approvals []runner.Wait }](t, body).Approvals {
		decision := map[bool]string{true: "approve", false: "deny"}[w.Tool == "l__pay"]
		request(t, "POST", url+"/v1/approvals/"+w.ID, soakToken, `{"decision": "`+decision+`"}`)
	}
}
