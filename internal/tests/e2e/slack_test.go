package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/slacktest"
)

const slackPack = `
models:
  writes: {provider: script, replies: [call: {tool: fs__append_file, arguments: {path: note, content: "{{ input }}"}}, "{{ failed }}"]}
  asks: {provider: script, replies: [
    call: {tool: team_approval__ask_manager, arguments: {question: "{{ input }}", options: [red, blue]}},
    "{{ last.resolvedBy }} chose {{ last.verdict }}"]}
agents:
  writer: {model: writes, approve: [{tool: writes, by: manager, timeout: "${TIMEOUT:1h}"}]}
  asker: {model: asks}
teams:
  write: {entry: writer, builtins: [team-fs]}
  ask: {entry: asker, humans: [manager]}
users:
  ana: {slack: UANA, roles: [manager]}
  bob: {slack: UBOB, token: token-of-bob}
  root: {token: token-of-root, roles: [admin]}
notify:
  url: ${HOOK_URL:}
  slack: {channel: ` + slacktest.Channel + `, bot_token: ` + slacktest.BotToken + `, app_token: ` + slacktest.AppToken + `,
    api_url: "${SLACK_URL}"}
`

// slackRig is a user whose pack posts to a stand-in for Slack.
type slackRig struct {
	*user
	*slacktest.Server
}

func newSlackRig(t *testing.T) slackRig {
	t.Parallel()
	slack := slacktest.Start(t)
	return slackRig{newUser(t).set("SLACK_URL=" + slack.URL).withPack(slackPack), slack}
}

// park leaves an approval open, with no help from a server.
func (r slackRig) park(team, input string) runner.Wait {
	return r.troupe(4, "run", "-a", team, "--json", input).result().Waiting[0]
}

// shows waits until the nth message that a user sees, or that the channel has, holds a text.
func (r slackRig) shows(user string, n int, text string) slacktest.Message {
	r.t.Helper()
	var seen []slacktest.Message
	eventually(r.t, &seen, func() bool {
		seen = r.Messages(user)
		return len(seen) > n && strings.Contains(seen[n].String(), text)
	})
	return seen[n]
}

func (r slackRig) connected(n int) {
	eventually(r.t, "connections to Slack", func() bool { return r.Connections() == n })
}

func (r slackRig) answers(run, want string) {
	r.t.Helper()
	var result *runner.Result
	eventually(r.t, &result, func() bool {
		result = r.troupe(0, "runs", "show", run, "--json").result()
		return result.Text() == want
	})
}

func TestAClickInSlackDecidesAsThePacksUserOnAnyNode(t *testing.T) {
	r := newSlackRig(t)
	var heard output
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&heard, r.Body) }))
	defer hook.Close()
	r.set("HOOK_URL="+hook.URL, "TROUPE_PUBLIC_URL=https://troupe.example")
	server, url := r.serve()
	r.serve()
	r.connected(2)
	_, body := request(t, http.MethodPost, url+"/run", "token-of-bob", `{"agent": "write", "input": "hello"}`)
	run := decode[runner.Result](t, body)

	m := r.shows("", 0, "[Approve]\n[Deny]\n[Open in the console]")
	contains(t, m.String(), "the role manager", "fs__append_file", `"content": "hello"`, "for bob")
	approve, deny := m.Buttons[0], m.Buttons[1]
	r.Click("USTRANGER", m, approve)
	r.shows("USTRANGER", 0, "no user in the pack has your Slack ID")
	r.Click("UBOB", m, approve) // who owns the run, and lacks the role
	r.shows("UBOB", 0, "this is up to the role manager")

	r.Disconnect()
	r.connected(2)
	r.Click("UANA", m, approve)
	if settled := r.shows("", 0, "Approved by ana"); len(settled.Buttons) > 0 {
		t.Errorf("the buttons stay: %v", settled)
	}
	r.answers(run.ID, "false")
	r.troupe(0, "runs", "show", run.ID, "--events").says(`"decision":"approve","by":"ana"`)
	r.Click("UANA", m, deny)
	r.shows("UANA", 0, "already been approved by ana")

	eventually(t, &heard, func() bool { return strings.Contains(heard.String(), "run.waiting") })
	eventually(t, "acknowledgements", func() bool { return r.Unacknowledged() == 0 })
	if all := r.Messages(""); len(all) != 1 {
		t.Errorf("two nodes posted %v", all)
	}
	server.signal(syscall.SIGTERM)
	if log := server.exits(0).String(); strings.Contains(log, slacktest.BotToken) || strings.Contains(log, "WARN") {
		t.Error(log)
	}
}

func TestSlackShowsWhatCameOfAnApprovalAcrossRestartsAndOutages(t *testing.T) {
	r := newSlackRig(t)
	denied, cancelled, clicked := r.park("write", "one"), r.park("write", "two"), r.park("ask", "Which?")
	r.Refuse("not_in_channel")
	server, _ := r.serve()
	server.prints("/invite the app")
	r.Refuse("")
	question := r.shows("", 2, "Which?")
	server.signal(syscall.SIGTERM)
	server.exits(0)
	r.connected(0)

	r.troupe(0, "approvals", "deny", denied.ID, "--note", "Too much")
	r.troupe(0, "runs", "cancel", cancelled.Root)
	_, url := r.set("TIMEOUT=8s").serve()
	contains(t, r.shows("", 0, "Denied by").String(), ": Too much")
	r.shows("", 1, "Withdrawn")
	r.connected(1)
	r.Click("UANA", question, question.Buttons[1])
	r.shows("", 2, `"blue" was chosen by ana`)
	r.answers(clicked.Root, "ana chose blue")

	request(t, http.MethodPost, url+"/run", "token-of-bob", `{"agent": "write", "input": "late"}`)
	r.shows("", 3, "Timed out")
	if all := r.Messages(""); len(all) != 4 {
		t.Errorf("posted %v", all)
	}
}

func TestAModelsTextStaysTextInSlack(t *testing.T) {
	r := newSlackRig(t)
	const sly = "<!channel> <@UANA> <https://evil.example|bank> *bold* :tada: &lt; a\u202eb\u200bc"
	r.park("write", sly)
	r.park("ask", sly)
	r.serve()
	for n := range 2 {
		m := r.shows("", n, `&lt;!channel&gt; &lt;@UANA&gt; &lt;https://evil.example|bank&gt; *bold* :tada: &amp;lt; a\u202eb\u200bc`)
		for _, text := range m.Texts {
			if text.Type != "plain_text" || text.Emoji == nil || *text.Emoji || strings.ContainsAny(text.Text, "<>") {
				t.Errorf("Slack would interpret %+v", text)
			}
		}
		if m.Title != "An approval is waiting" {
			t.Errorf("the title is %q", m.Title)
		}
	}
}

func TestWhatDoesNotFitASlackMessageCannotBeApprovedThere(t *testing.T) {
	r := newSlackRig(t)
	r.park("write", strings.Repeat("harmless ", 400)+"and the rest")
	r.park("ask", strings.Repeat("&", 700)) // short, until it is escaped
	r.serve()
	r.connected(1)
	for n, action := range []string{"approve", "option-0"} {
		m := r.shows("", n, "cannot be shown whole")
		if len(m.Buttons) != 1 || m.Buttons[0].Label != "Deny" {
			t.Fatalf("the buttons are %v", m.Buttons)
		}
		r.Click("UANA", m, slacktest.Button{Action: action, Value: m.Buttons[0].Value})
		r.shows("UANA", n, "cannot be shown whole")
		r.Click("UANA", m, m.Buttons[0])
		r.shows("", n, "Denied by ana")
	}
}
