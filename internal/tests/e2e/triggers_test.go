package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/service/trigger"
	"github.com/troupe/troupe/internal/tests/pgtest"
	"github.com/troupe/troupe/internal/tests/testenv"
)

func (u *user) triggers() map[string]trigger.Status {
	all := map[string]trigger.Status{}
	for _, status := range decode[[]trigger.Status](u.t, u.troupe(0, "triggers", "list", "--json").stdout.String()) {
		all[status.Name] = status
	}
	return all
}

// triggeredRuns returns the latest runs of a server whose admin has the token root-token.
func triggeredRuns(t *testing.T, url string) []runner.Result {
	_, body := request(t, http.MethodGet, url+"/v1/runs?limit=100", "root-token", "")
	return decode[struct{ Runs []runner.Result }](t, body).Runs
}

const parrotPack = `
models: {parrot: {provider: script, replies: ["{{ input }}"]}}
agents: {parrot: {model: parrot}}
`

func TestServersThatShareAStoreStartOneRunForEachDueTime(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqlite", "postgres"} {
		t.Run(kind, func(t *testing.T) {
			u := newUser(t).set("TROUPE_TOKEN=root-token")
			u.withPack(parrotPack + "triggers: {tick: {agent: parrot, every: 1s, input: Go.}}")
			if kind == "postgres" {
				u.set("TROUPE_DATABASE_URL=" + pgtest.Start(t).NewDatabase(t))
			}
			began := time.Now().Truncate(time.Second)
			_, url := u.serve()
			u.serve("--role", "api")
			for n := range 3 {
				doomed, _ := u.serve("--role", "api")
				eventually(t, doomed, func() bool { return len(triggeredRuns(t, url)) > 2*n+2 })
				doomed.kill()
			}
			var runs []runner.Result
			eventually(t, &runs, func() bool {
				runs = triggeredRuns(t, url)
				unfinished := func(run runner.Result) bool { return run.Status != "completed" }
				return len(slices.DeleteFunc(slices.Clone(runs), unfinished)) >= 5
			})
			seen := map[string]bool{}
			for _, run := range runs {
				if run.Owner != "trigger:tick" || run.Status == "completed" && seen[run.Text()] {
					t.Errorf("a repeat, or not the trigger's: %+v", run)
				}
				if run.Status != "completed" {
					continue
				}
				seen[run.Text()] = true
				due, err := time.Parse("Go.\n\nThis run was due at "+time.RFC3339+".", run.Text())
				if err != nil || due.Before(began) || due.After(time.Now()) {
					t.Errorf("the input is %q: %v", run.Text(), err)
				}
			}
		})
	}
}

func TestTriggersAreListedAndFiredByHand(t *testing.T) {
	t.Parallel()
	u := newUser(t).withPack(parrotPack + `triggers:
  nightly: {agent: parrot, cron: "0 2 * * *", timezone: Asia/Kolkata, input: Audit.}
  issues: {agent: parrot, webhook: github, secret: "${HOOK_SECRET}", when: body.action == "opened", input: "{{ body.issue.title }}"}`)
	run := u.troupe(0, "triggers", "run", "nightly", "--json").result()
	contains(t, run.Text(), "Audit.", "+05:30.")
	u.write("opened.json", "\ufeff{\"action\": \"opened\",\r\n\"issue\": {\"title\": \"It crashes\"}}\r\n")
	u.write("closed.json", `{"action": "closed"}`)
	u.write("bare.json", `{"action": "opened", "issue": {}}`)
	u.troupe(0, "triggers", "run", "issues", "--body", "opened.json").says("It crashes")
	u.troupe(2, "triggers", "run", "issues", "--body", "closed.json").says("when does not hold")
	u.troupe(2, "triggers", "run", "issues", "--body", "bare.json").says("body.issue.title")
	u.troupe(2, "triggers", "run", "issues").says("--body FILE")
	u.troupe(2, "triggers", "run", "nighty").says(`did you mean "nightly"`)
	u.troupe(2, "serve", "--addr", "127.0.0.1:0").says("HOOK_SECRET")

	nightly := u.triggers()["nightly"]
	if len(nightly.Next) != 5 || nightly.Next[4].Format("15:04Z07:00") != "02:00+05:30" || nightly.Last[0].Run != run.ID {
		t.Errorf("%+v", nightly)
	}
	u.troupe(0, "triggers", "list").says("02:00:00 IST", "completed: "+run.ID, "issues was refused: {{ body.issue.title }}")
	u.withPack(parrotPack + "triggers: {nightly: {agent: parrot, cron: 0 25 * * *, input: Audit.}}")
	u.troupe(2, "check").says("troupe.yaml:7", `cron "0 25 * * *" is wrong`)
}

func TestWhatATriggeredRunAsksGoesToItsRoleOrElseToAdmins(t *testing.T) {
	t.Parallel()
	u := newUser(t).set("TROUPE_TOKEN=root-token").withPack(`
models: {m: {provider: script, replies: [call: {tool: fs__append_file, arguments: {path: note, content: x}}, done]}}
agents:
  ruled: {model: m, approve: [{tool: writes, by: manager}]}
  plain: {model: m, approve: writes}
teams: {a: {entry: ruled, builtins: [team-fs]}, b: {entry: plain, builtins: [team-fs]}}
users:
  ana: {token: token-of-ana, roles: [manager]}
  plain: {token: token-of-plain}
triggers:
  ruled: {agent: a, cron: "@yearly", input: Go.}
  plain: {agent: b, cron: "@yearly", input: Go.}`)
	ruled := u.troupe(4, "triggers", "run", "ruled", "--json").result().Waiting[0].ID
	plain := u.troupe(4, "triggers", "run", "plain", "--json").result().Waiting[0].ID
	_, url := u.serve()
	for _, c := range []struct {
		wait, token string
		allowed     bool
	}{
		{ruled, "token-of-plain", false}, {ruled, "token-of-ana", true},
		{plain, "token-of-plain", false}, {plain, "token-of-ana", false}, {plain, "root-token", true},
	} {
		status, body := request(t, http.MethodPost, url+"/v1/approvals/"+c.wait, c.token, `{"decision": "approve"}`)
		if status < 300 != c.allowed {
			t.Errorf("%+v: %d %s", c, status, body)
		}
	}
}

// signInNode prints the headers of a delivery, as its maker's library signs them.
const signInNode = `
const [modules, sender, secret, body, id, age] = process.argv.slice(1);
const load = require("module").createRequire(modules + "/");
const timestamp = Math.floor(Date.now() / 1000) - Number(age);
const signers = {
  async github() {
    const {sign} = await import(modules + "/@octokit/webhooks-methods/dist-node/index.js");
    return {"X-Hub-Signature-256": await sign(secret, body), "X-GitHub-Delivery": require("crypto").randomUUID()};
  },
  async stripe() {
    return {"Stripe-Signature": load("stripe").webhooks.generateTestHeaderString({payload: body, secret, timestamp})};
  },
  async standard() {
    const signature = new (load("standardwebhooks").Webhook)(secret).sign(id, new Date(timestamp * 1000), body);
    return {"webhook-id": id, "webhook-timestamp": String(timestamp), "webhook-signature": signature};
  },
};
signers[sender]().then(headers => console.log(JSON.stringify(headers)));`

// signInPython does the same for Slack, whose library for Node only verifies.
const signInPython = `
import json, sys, time
from slack_sdk.signature import SignatureVerifier
secret, body, age = sys.argv[1:]
timestamp = str(int(time.time()) - int(age))
signature = SignatureVerifier(secret).generate_signature(timestamp=timestamp, body=body)
print(json.dumps({"X-Slack-Signature": signature, "X-Slack-Request-Timestamp": timestamp}))`

const hookSecret = "whsec_q83vEjRWeJCrze8SNFZ4kKvN7xI0VniQq83vEjRWeJA="

// sender delivers to the trigger that has its name.
type sender struct {
	*user
	name, url string
}

func (s sender) sign(secret, body, id string, age time.Duration) map[string]string {
	seconds := fmt.Sprint(age.Seconds())
	var signer *exec.Cmd
	if s.name == "slack" {
		signer = s.command(testenv.Python(s.t), "-c", signInPython, secret, body, seconds)
	} else {
		modules := testenv.NodeModules(s.t)
		signer = s.command("node", "--input-type=commonjs", "-e", signInNode, modules, s.name, secret, body, id, seconds)
	}
	return decode[map[string]string](s.t, s.startCommand(signer).exits(0).stdout.String())
}

func (s sender) deliver(want int, headers map[string]string, body io.Reader) string {
	s.t.Helper()
	req, _ := http.NewRequest(http.MethodPost, s.url+"/hooks/"+s.name, body)
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		s.t.Error(err)
		return ""
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body)
	if resp.StatusCode != want {
		s.t.Errorf("%s: got %d %s, want %d", s.name, resp.StatusCode, answer, want)
	}
	return string(answer)
}

func (s sender) send(want int, body, id string) string {
	s.t.Helper()
	return s.deliver(want, s.sign(hookSecret, body, id, 0), strings.NewReader(body))
}

func TestASignedDeliveryStartsOneRunAndAnyOtherNone(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"github", "stripe", "slack", "standard"} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t).set("TROUPE_TOKEN=root-token").withPack(parrotPack + fmt.Sprintf(
				`triggers: {%s: {agent: parrot, webhook: %[1]s, secret: %q, when: body.action == "opened", input: "{{ body.title }}"}}`,
				name, hookSecret))
			_, url := u.serve()
			_, otherURL := u.serve()
			s, other := sender{u, name, url}, sender{u, name, otherURL}
			const body = "{\"id\": \"e1\", \"event_id\": \"e1\",\r\n \"action\": \"opened\", \"title\": \"café <b>\"}\n"
			headers := s.sign(hookSecret, body, "e1", 0)

			s.deliver(401, nil, strings.NewReader(body))
			s.deliver(401, map[string]string{"Authorization": "Bearer root-token"}, strings.NewReader(body))
			s.deliver(401, headers, strings.NewReader(body+" "))
			s.deliver(401, s.sign(strings.Replace(hookSecret, "q", "r", 1), body, "e1", 0), strings.NewReader(body))
			if name != "github" {
				s.deliver(401, s.sign(hookSecret, body, "e1", 6*time.Minute), strings.NewReader(body))
			}
			s.deliver(413, headers, io.MultiReader(bytes.NewReader(make([]byte, 2<<20+1)))) // of no stated length
			sender{u, "nothing", url}.deliver(404, headers, strings.NewReader(body))
			contains(t, s.send(200, `{"action": "closed"}`, "e0"), `"ignored"`)
			switch name {
			case "slack":
				contains(t, s.send(200, `{"type": "url_verification", "challenge": "abc"}`, ""), `"challenge":"abc"`)
			case "github":
				contains(t, s.send(200, `{"zen": "Hello.", "hook_id": 1, "action": "opened"}`, ""), "tests the address")
			}
			if last, runs := u.triggers()[name].Last, triggeredRuns(t, url); len(last)+len(runs) > 0 {
				t.Fatalf("stored %+v and %+v", last, runs)
			}

			var all sync.WaitGroup
			for range 4 {
				all.Go(func() { s.deliver(202, headers, strings.NewReader(body)) })
				all.Go(func() { other.deliver(202, headers, strings.NewReader(body)) })
			}
			all.Wait()
			retry := body // GitHub's gets a new delivery ID, and the others' may differ in all but theirs
			if name != "github" {
				retry = strings.Replace(body, "{", `{"attempt": 2, `, 1)
			}
			contains(t, s.send(202, retry, "e1"), `"repeat":true`)
			var runs []runner.Result
			eventually(t, &runs, func() bool {
				runs = triggeredRuns(t, url)
				return len(runs) == 1 && runs[0].Text() == "café <b>"
			})

			u.troupe(0, "runs", "prune", "--older-than", "1ms", "--yes")
			contains(t, s.deliver(202, headers, strings.NewReader(body)), runs[0].ID, `"repeat":true`)
			s.send(202, strings.ReplaceAll(body, "e1", "e2"), "e2")
			if now := triggeredRuns(t, url); len(now) != 1 || now[0].ID == runs[0].ID {
				t.Errorf("after pruning: %+v", now)
			}
		})
	}
}
