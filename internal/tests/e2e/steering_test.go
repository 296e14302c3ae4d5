//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/pgtest"
	"github.com/troupe/troupe/internal/tests/wiretest"
)

const steeredPack = `version: 1
users:
  shop: {token: shop-has-a-token, acts_for: true}
  root: {token: root-has-a-token, roles: [admin]}
models: {m: {%s}}
servers: {toolbox: {builtin: toolbox}}
agents:
  support:
    public: true
    input: {type: string, maxLength: 40}
    tools: [toolbox__calculate]
    approve: [{tool: toolbox__calculate, by: manager}]
teams:
  fixed: {steps: [support]}
`

var calculates = callOf("toolbox__calculate", `{"expression":"6*7"}`)

func steeredDesk(t *testing.T, s *wiretest.Server) desk {
	u := newUser(t)
	u.write("troupe.yaml", fmt.Sprintf(steeredPack, alias(s)))
	return desk{user: u, t: t}
}

// asGuest makes a customer's request, which must get the given status.
func (d desk) asGuest(status int, route, key, body string) string {
	d.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req, _ := http.NewRequestWithContext(d.t.Context(), method, d.url+path, strings.NewReader(body))
	req.Header = http.Header{"Authorization": {"Bearer shop" + tokenSuffix}, "Troupe-User": {"ann"}, "Idempotency-Key": {key}}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		d.t.Fatal(err)
	}
	defer resp.Body.Close()
	var answer output
	if _, err := answer.buf.ReadFrom(resp.Body); err != nil || resp.StatusCode != status {
		d.t.Fatalf("%s gave %d, want %d: %v %s", route, resp.StatusCode, status, err, &answer)
	}
	return answer.String()
}

func TestAGuestAsksForNewsInEachFormat(t *testing.T) {
	t.Parallel()
	inEachFormat(t, func(t *testing.T, format wiretest.Format) {
		notYet := wiretest.Answer{Thinking: "Private.", Text: "Not yet."}
		s := wiretest.NewServer(t, format, wiretest.InOrder(calculates, notYet, notYet, allDone))
		d := steeredDesk(t, s)
		_, d.url = d.serve()
		run := decode[*runner.Result](t, d.asGuest(200, "POST /run", "", `{"input": "go", "thread": "t"}`))
		send := "POST /v1/runs/" + run.ID + "/messages"

		first := decode[struct{ Message string }](t, d.asGuest(202, send, "k", `{"input": "any news?"}`))
		d.settled(run.ID)
		contains(t, d.asGuest(200, "GET /v1/runs/"+run.ID, "", ""), `"reply":"Not yet."`, `"status":"waiting"`, run.Waiting[0].ID)
		contains(t, d.asGuest(422, send, "k", `{"input": "other"}`), "new key")
		contains(t, d.asGuest(400, send, "", `{}`), "input is missing")
		contains(t, d.asGuest(400, send, "", `{"input": "`+strings.Repeat("long ", 20)+`"}`), "contract")

		d.ask("root", "POST", "/v1/runs/"+run.ID+"/messages", `{"input": "STAFF ONLY"}`)
		d.settled(run.ID)
		d.ask("root", "POST", "/v1/approvals/"+run.Waiting[0].ID, `{"decision": "approve"}`)
		if done := d.settled(run.ID); done.Text() != "All done." || strings.Count(lastSent(s), "any news?") != 1 {
			t.Errorf("got %+v after the request %s", done, lastSent(s))
		}
		contains(t, d.asGuest(202, send, "k", `{"input": "any news?"}`), first.Message)
		contains(t, d.asGuest(409, send, "", `{"input": "late"}`), "run_ended")
		thread := d.asGuest(200, "GET /v1/threads/t", "", "")
		if contains(t, thread, "any news?", "Not yet."); strings.Contains(thread, "STAFF ONLY") {
			t.Errorf("the guest is shown %s", thread)
		}
	})
}

func TestAMessageOutlivesAKillBeforeAndAfterItIsJournaled(t *testing.T) {
	t.Parallel()
	for _, database := range []string{"SQLite", "Postgres"} {
		t.Run(database, func(t *testing.T) {
			asked, release := make(chan struct{}), make(chan struct{})
			defer close(release)
			var requests atomic.Int32
			s := wiretest.NewServer(t, wiretest.Chat, func([]byte) wiretest.Answer {
				if requests.Add(1) <= 2 {
					asked <- struct{}{}
					<-release
				}
				return allDone
			})
			d := steeredDesk(t, s)
			if database == "Postgres" {
				d.set("TROUPE_DATABASE_URL=" + pgtest.Start(t).URL)
			}
			working := d.start("run", "-a", "support", "go")
			<-asked
			d.troupe(0, "runs", "send", "last", "no peanuts").says("sent to run")
			working.kill()

			resumed := func() *process {
				eventually(t, "the run to be interrupted", func() bool {
					return d.troupe(0, "runs", "show", "last", "--json").result().Status == journal.Interrupted
				})
				return d.start("runs", "resume", "last")
			}
			working = resumed()
			<-asked
			working.kill()
			resumed().exits(0)

			events := d.troupe(0, "runs", "show", "last", "--events").String()
			if strings.Count(lastSent(s), "no peanuts") != 1 || strings.Count(events, "message.received") != 1 {
				t.Errorf("the last request was %s after:\n%s", lastSent(s), events)
			}
			d.troupe(1, "runs", "send", "last", "late").says("has ended", "new run")
		})
	}
}

func TestATeamWithStepsPointsAMessageToItsMember(t *testing.T) {
	t.Parallel()
	d := steeredDesk(t, wiretest.NewServer(t, wiretest.Chat, wiretest.InOrder(calculates, wiretest.Answer{Text: "Not yet."}, allDone)))
	run := d.troupe(4, "run", "-a", "fixed", "go", "--json").result()
	d.troupe(1, "runs", "send", run.ID, "any news?").says("fixed steps", "member")
	d.troupe(4, "runs", "send", run.Waiting[0].Run, "any news?", "--resume")
	d.troupe(0, "runs", "show", run.Waiting[0].Run).says("any news?", "Not yet.")
	d.troupe(0, "runs", "send", run.Waiting[0].Run, "--withdraw", "--resume").says("All done.")
}

func TestWhatIsTypedDuringAReplyReachesTheSameRun(t *testing.T) {
	u, release := newUser(t), make(chan struct{})
	requests := u.talksTo(func(r reply, request string) {
		if strings.Contains(request, "in French") {
			r.say("Bonjour.")
		} else {
			r.say("Hello.\n\n")
			r.pause(release)
		}
		r.end()
	})
	y := u.onTerminal("chat").enters("greet me").shows("Hello.\r\n").types("in French\r")
	y.types("/cost\r")
	eventually(t, y, func() bool { return strings.Contains(historyOf(u), "/cost") }) // so the line before it is stored
	close(release)
	y.shows("Bonjour.", "1 message · 2 turns").leaves()
	contains(t, lastLine(requests), "greet me", "Hello.", "in French")
}

func historyOf(u *user) string {
	data, _ := os.ReadFile(filepath.Join(u.dataDir, "chat_history")) // it is empty until it is there
	return string(data)
}
