package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/tests/slacktest"
	"github.com/troupe/troupe/troupehttp"
)

// Each user's token is their name, with this after it.
const tokenSuffix = "-has-a-token"

const permissionPack = `version: 1
name: desk
users:
  owner: {token: owner-has-a-token, slack: UOWNER}
  other: {token: other-has-a-token, slack: UOTHER}
  boss: {token: boss-has-a-token, slack: UBOSS, roles: [manager]}
  root: {token: root-has-a-token, slack: UROOT, roles: [admin]}
  shop: {token: shop-has-a-token, acts_for: true}
notify:
  slack: {channel: ` + slacktest.Channel + `, bot_token: ` + slacktest.BotToken + `, app_token: ` + slacktest.AppToken + `,
    api_url: %q}
models:
  m: {provider: script, replies: [{call: {tool: l__write, arguments: {text: x}}}, Done.]}
servers:
  l: {command: %q, args: [ledger.txt]}
agents:
  asks-owner: {tools: [l__write], approve: [{tool: l__write}], limits: {turns: 5}}
  asks-manager: {tools: [l__write], approve: [{tool: l__write, by: manager}], limits: {turns: 5}, public: true}
teams:
  crew: {entry: asks-owner, members: [asks-owner, asks-manager]}
`

// action is something that a user tries, on a run that "owner" has started and that waits for an approval.
type action string

const (
	toSee    action = "see"
	toList   action = "list"
	toCancel action = "cancel"
	toSend   action = "send a message to"
	toDecide action = "decide"
	toRaise  action = "resume above the agent's limits"
	// These two start a run of their own.
	startAgain  action = "start"
	startMember action = "start a team's member"
)

// frontEnd tries an action, and returns what it was told. One that has no way to try it is nil.
type frontEnd map[action]func(user string, run *runner.Result) (answer string)

// asOperator stands for the command line and the library, which have no other user.
const asOperator = "operator"

// asGuest is a customer: the shop's, or one to whom a Go program gives no role.
const asGuest = "guest"

// A webhook and a batch have no user to try: triggers_test.go has whose a trigger's runs are, and batches are an operator's.
// Of PMCP's other team servers only approval-mcp reaches a run, and only a member's question to a role: teamserve_test.go has that.
func TestEveryFrontEndGivesTheSameRights(t *testing.T) {
	staff := []string{"owner", "other", "boss", "root"}
	staffAnd := func(others ...string) []string { return slices.Concat(staff, others) }
	cases := []struct {
		agent   string
		action  action
		allowed []string
		// An MCP client acts for its user with the rights of an owner, and not those of their roles.
		overMCP []string
	}{
		{"asks-owner", toSee, []string{"owner", "root", asOperator}, []string{"owner"}},
		{"asks-manager", toSee, []string{"owner", "boss", "root", asOperator}, []string{"owner"}},
		{"asks-owner", toList, []string{"owner", "root", asOperator}, []string{"owner"}},
		{"asks-manager", toList, []string{"owner", "boss", "root", asOperator}, []string{"owner"}},
		{"asks-manager", toCancel, []string{"owner", "root", asOperator}, []string{"owner"}},
		{"asks-manager", toSend, []string{"owner", "root", asOperator}, nil},
		{"asks-owner", toDecide, []string{"owner", "root", asOperator}, []string{"owner"}},
		{"asks-manager", toDecide, []string{"boss", "root", asOperator}, nil},
		{"asks-manager", toRaise, []string{"root", asOperator}, nil},
		{"asks-owner", startAgain, staffAnd(asOperator), staff},
		{"asks-manager", startAgain, staffAnd(asOperator, asGuest), staffAnd(asGuest)},
		{"asks-owner", startMember, nil, nil},
	}
	d := newDesk(t)
	withToken := staffAnd(asGuest, "stranger")
	fronts := []struct {
		name  string
		users []string
		frontEnd
	}{
		{"HTTP", withToken, d.overHTTP()},
		{"MCP", withToken, d.overMCP(func(agent string) string { return agent })},
		{"gateway", withToken, d.overGateway()},
		{"AG-UI", withToken, d.overAGUI()},
		{"a Go program's handler", withToken, d.overHandler()},
		{"team-mcp", withToken, d.overTeamMCP()},
		{"Slack", withToken, d.inSlack()},
		{"command line", []string{asOperator}, d.atCommandLine()},
		{"library", []string{asOperator}, d.inLibrary()},
	}
	tried := 0
	for _, c := range cases {
		for _, front := range fronts {
			try := front.frontEnd[c.action]
			if try == nil {
				continue
			}
			allowed := c.allowed
			switch front.name {
			case "MCP":
				allowed = c.overMCP
			case "team-mcp": // a member is not public, though its agent is
				allowed = slices.DeleteFunc(slices.Clone(c.overMCP), func(user string) bool { return user == asGuest })
			}
			for _, user := range front.users {
				// The first four take turns at starting the run, since where it came from must not matter.
				starter := fronts[tried%4]
				tried++
				// AG-UI reaches a run only by its thread, team-mcp only a member's, and a program's users are not the pack's.
				if front.name == "AG-UI" || front.name == "team-mcp" || front.name == "a Go program's handler" {
					starter = front
				}
				run := d.waitingRun(starter.frontEnd, c.agent)
				answer := try(user, run)
				if done := d.tookEffect(c.action, user, run, answer); done != slices.Contains(allowed, user) {
					t.Errorf("%s, %s tries to %s (%s, started over %s): done is %v\n%s",
						front.name, user, c.action, c.agent, starter.name, done, answer)
				}
			}
		}
	}
}

// desk is a served pack, and the ways to reach it.
type desk struct {
	*user
	t     *testing.T
	url   string
	slack *slacktest.Server
}

func newDesk(t *testing.T) desk {
	u := newUser(t)
	slack := slacktest.Start(t)
	u.write("troupe.yaml", fmt.Sprintf(permissionPack, slack.URL, program(t, "./internal/tests/e2e/ledger")))
	_, url := u.serve()
	return desk{u, t, url, slack}
}

func (d desk) ask(user, method, path, body string) string {
	answer, _ := d.exchange(user, method, path, nil, body)
	return answer
}

func (d desk) exchange(user, method, path string, header http.Header, body string) (string, http.Header) {
	req, err := http.NewRequest(method, d.url+path, strings.NewReader(body))
	if err != nil {
		d.t.Fatal(err)
	}
	maps.Copy(req.Header, header)
	if user == asGuest {
		req.Header.Set("Troupe-User", user)
		user = "shop"
	}
	req.Header.Set("Authorization", "Bearer "+user+tokenSuffix)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	resp, err := (&http.Client{Timeout: testTimeout}).Do(req)
	if err != nil {
		d.t.Fatal(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		d.t.Fatal(err)
	}
	return string(data), resp.Header
}

func (d desk) latestRun() *runner.Result {
	return decode[struct{ Runs []*runner.Result }](d.t, d.ask("root", "GET", "/v1/runs?limit=1", "")).Runs[0]
}

// settled returns a run once nothing is at work on it.
func (d desk) settled(id string) (run *runner.Result) {
	eventually(d.t, "run "+id, func() bool {
		run = decode[*runner.Result](d.t, d.ask("root", "GET", "/v1/runs/"+id, ""))
		return run.Settled()
	})
	return run
}

func (d desk) waitingRun(starter frontEnd, agent string) *runner.Result {
	answer := starter[startAgain]("owner", &runner.Result{Agent: agent})
	run := d.settled(d.latestRun().ID)
	if run.Status != journal.Waiting || nameOf(run.Owner) != "owner" || !strings.Contains(answer, run.ID) {
		d.t.Fatalf("the run is %+v, after the answer %s", run, answer)
	}
	return run
}

// nameOf returns the name in a user's ID, without who vouches for them.
func nameOf(id string) string {
	id = strings.TrimPrefix(id, "via:shop")
	return strings.Trim(strings.TrimPrefix(id, "via:(program)"), ":")
}

// tookEffect judges by what an admin now sees, and not by what the front end said.
func (d desk) tookEffect(tried action, user string, run *runner.Result, answer string) bool {
	switch tried {
	case toSee:
		return strings.Contains(answer, run.Waiting[0].ID)
	case toList:
		return strings.Contains(answer, run.ID)
	case toCancel:
		return d.settled(run.ID).Status == journal.Cancelled
	case toSend:
		return d.settled(run.ID).Reply != ""
	case toDecide:
		return d.settled(run.ID).Status == journal.Completed
	case toRaise:
		return d.settled(run.ID).Limits.Turns == 50
	}
	latest := d.latestRun()
	if owner := strings.TrimPrefix(user, asOperator); latest.ID != run.ID && nameOf(latest.Owner) != owner {
		d.t.Errorf("a run of %s belongs to %q", user, latest.Owner)
	}
	return latest.ID != run.ID
}

const teamMember = "crew/asks-owner"

func (d desk) overHTTP() frontEnd {
	start := func(user, agent string) string {
		return d.ask(user, "POST", "/v1/runs", fmt.Sprintf(`{"agent": %q, "input": "go"}`, agent))
	}
	return frontEnd{
		toSee:  func(user string, run *runner.Result) string { return d.ask(user, "GET", "/v1/runs/"+run.ID, "") },
		toList: func(user string, _ *runner.Result) string { return d.ask(user, "GET", "/v1/runs", "") },
		toCancel: func(user string, run *runner.Result) string {
			return d.ask(user, "POST", "/v1/runs/"+run.ID+"/cancel", "")
		},
		toSend: func(user string, run *runner.Result) string {
			return d.ask(user, "POST", "/v1/runs/"+run.ID+"/messages", `{"input": "any news?"}`)
		},
		toDecide: func(user string, run *runner.Result) string {
			return d.ask(user, "POST", "/v1/approvals/"+run.Waiting[0].ID, `{"decision": "approve"}`)
		},
		toRaise: func(user string, run *runner.Result) string {
			return d.ask(user, "POST", "/v1/runs/"+run.ID+"/resume", `{"limits": {"turns": 50}}`)
		},
		startAgain:  func(user string, run *runner.Result) string { return start(user, run.Agent) },
		startMember: func(user string, _ *runner.Result) string { return start(user, teamMember) },
	}
}

func (d desk) overGateway() frontEnd {
	start := func(user, agent string) string {
		body := fmt.Sprintf(`{"model": "agent/%s", "messages": [{"role": "user", "content": "go"}]}`, agent)
		return d.ask(user, "POST", "/v1/chat/completions", body)
	}
	return frontEnd{
		startAgain:  func(user string, run *runner.Result) string { return start(user, run.Agent) },
		startMember: func(user string, _ *runner.Result) string { return start(user, teamMember) },
	}
}

func (d desk) overAGUI() frontEnd {
	start := func(user, agent string) string {
		return d.ask(user, "POST", "/ag-ui/"+url.PathEscape(agent), fmt.Sprintf(
			`{"threadId": %q, "runId": "r", "messages": [{"id": "m", "role": "user", "content": "go"}]}`, rand.Text()))
	}
	onThread := func(user string, run *runner.Result, resume string) string {
		return d.ask(user, "POST", "/ag-ui/"+run.Agent, fmt.Sprintf(`{"threadId": %q, "runId": "r", "resume": [%s]}`, run.Thread, resume))
	}
	return frontEnd{
		toDecide: func(user string, run *runner.Result) string {
			return onThread(user, run, `{"interruptId": "`+run.Waiting[0].ID+`", "status": "resolved", "payload": {"approved": true}}`)
		},
		startAgain:  func(user string, run *runner.Result) string { return start(user, run.Agent) },
		startMember: func(user string, _ *runner.Result) string { return start(user, teamMember) },
	}
}

// post sends one MCP message.
func (d desk) post(user string, header http.Header, body string) (answer, session string) {
	answer, got := d.exchange(user, http.MethodPost, "/mcp", header, body)
	return answer, got.Get("Mcp-Session-Id")
}

func (d desk) overMCP(toolOf func(agent string) string) frontEnd {
	send := func(user, method, name, params string) string {
		header := http.Header{"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {method}, "Mcp-Name": {name}}
		answer, _ := d.post(user, header, fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": %q, "params": {%s, "_meta": {
			"io.modelcontextprotocol/protocolVersion": "2026-07-28",
			"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}}
		}}}`, method, params))
		return answer
	}
	onTask := func(user, method, id, more string) string { return send(user, method, id, `"taskId": "`+id+`"`+more) }
	start := func(user, agent string) string {
		return send(user, "tools/call", toolOf(agent), `"name": "`+toolOf(agent)+`", "arguments": {"message": "go"}`)
	}
	return frontEnd{
		toSee:    func(user string, run *runner.Result) string { return onTask(user, "tasks/get", run.ID, "") },
		toCancel: func(user string, run *runner.Result) string { return onTask(user, "tasks/cancel", run.ID, "") },
		toDecide: func(user string, run *runner.Result) string {
			accept := `, "inputResponses": {"` + run.Waiting[0].ID + `": {"action": "accept", "content": {"approve": true}}}`
			return onTask(user, "tasks/update", run.ID, accept)
		},
		toList: func(user string, _ *runner.Result) string { // only 2025-11-25 lists tasks
			_, session := d.post(user, nil, `{"jsonrpc": "2.0", "id": 1, "method": "initialize",
				"params": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}}`)
			answer, _ := d.post(user, http.Header{"Mcp-Session-Id": {session}}, `{"jsonrpc": "2.0", "id": 2, "method": "tasks/list"}`)
			return answer
		},
		startAgain:  func(user string, run *runner.Result) string { return start(user, run.Agent) },
		startMember: func(user string, _ *runner.Result) string { return start(user, teamMember) },
	}
}

// overTeamMCP is PMCP's team server, beside serve. Its tools are the team's members, so every run that it starts is a member's.
func (d desk) overTeamMCP() frontEnd {
	d.url = strings.TrimSuffix(d.serveBuiltin("team-mcp"), "/mcp")
	front := d.overMCP(func(agent string) string { return pack.Member{ID: strings.TrimPrefix(agent, "crew/")}.Tool() })
	delete(front, startMember)
	return front
}

func (d desk) atCommandLine() frontEnd {
	typed := func(args ...string) string {
		p := d.start(args...)
		p.wait()
		return p.String()
	}
	return frontEnd{
		toSee:    func(_ string, run *runner.Result) string { return typed("runs", "show", run.ID) },
		toList:   func(string, *runner.Result) string { return typed("runs", "list") },
		toCancel: func(_ string, run *runner.Result) string { return typed("runs", "cancel", run.ID) },
		toSend:   func(_ string, run *runner.Result) string { return typed("runs", "send", run.ID, "any news?") },
		toDecide: func(_ string, run *runner.Result) string { return typed("approvals", "approve", run.Waiting[0].ID) },
		toRaise: func(_ string, run *runner.Result) string {
			return typed("runs", "resume", run.ID, "--limit", "turns=50")
		},
		startAgain:  func(_ string, run *runner.Result) string { return typed("run", "-a", run.Agent, "go") },
		startMember: func(string, *runner.Result) string { return typed("run", "-a", teamMember, "go") },
	}
}

func (d desk) inSlack() frontEnd {
	return frontEnd{toDecide: func(user string, run *runner.Result) string {
		eventually(d.t, "a connection to Slack", func() bool { return d.slack.Connections() > 0 })
		id := "U" + strings.ToUpper(user)
		refusals := len(d.slack.Messages(id))
		d.slack.Click(id, slacktest.Message{}, slacktest.Button{Action: "approve", Value: run.Waiting[0].ID})
		eventually(d.t, "what comes of a click", func() bool {
			return len(d.slack.Messages(id)) > refusals || d.settled(run.ID).Status != journal.Waiting
		})
		return fmt.Sprint(d.slack.Messages(id)[refusals:])
	}}
}

// overHandler is the HTTP API as a program mounts it. The program vouches for its users.
func (d desk) overHandler() frontEnd {
	roles := map[string]string{"owner": "staff", "other": "staff", "boss": "manager", "root": "admin"}
	identify := func(r *http.Request) (troupe.User, error) {
		if customer := r.Header.Get("Troupe-User"); customer != "" {
			return troupe.User{Name: customer}, nil
		}
		name := strings.TrimSuffix(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), tokenSuffix)
		if roles[name] == "" {
			return troupe.User{}, errors.New("no such user")
		}
		return troupe.User{Name: name, Roles: []string{roles[name]}}, nil
	}
	server := httptest.NewServer(troupehttp.Handler(d.runtime(), troupehttp.Options{Identify: identify}))
	d.t.Cleanup(server.Close)
	d.url = server.URL
	return d.overHTTP()
}

// runtime loads the pack in this process, on the server's store.
func (d desk) runtime() *troupe.Runtime {
	runs, err := troupe.OpenSQLite(d.t.Context(), d.dataDir)
	if err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() { runs.Close() })
	rt, err := troupe.Load(d.dir, troupe.Options{Store: runs, DataDir: d.dataDir})
	if err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() { rt.Close() })
	return rt
}

func (d desk) inLibrary() frontEnd {
	ctx, rt := d.t.Context(), d.runtime()
	told := func(result *troupe.Result, err error) string { return fmt.Sprintf("%+v %v", result, err) }
	return frontEnd{
		toSee:    func(_ string, run *runner.Result) string { return told(rt.Result(ctx, run.ID)) },
		toCancel: func(_ string, run *runner.Result) string { return told(rt.Cancel(ctx, run.ID)) },
		toSend: func(_ string, run *runner.Result) string {
			return told(nil, rt.Send(ctx, run.ID, troupe.Message{Text: "any news?"}))
		},
		toDecide: func(_ string, run *runner.Result) string {
			return told(nil, rt.Decide(ctx, run.Waiting[0].ID, troupe.Decision{Approve: true}))
		},
		toRaise: func(_ string, run *runner.Result) string {
			return told(rt.Resume(ctx, run.ID, troupe.Limits{Turns: 50}))
		},
		startAgain: func(_ string, run *runner.Result) string {
			return told(rt.Run(ctx, troupe.Input{Agent: run.Agent, Text: "go"}))
		},
		startMember: func(string, *runner.Result) string {
			return told(rt.Run(ctx, troupe.Input{Agent: teamMember, Text: "go"}))
		},
	}
}

func TestMetricsNeedTheirRoleOrAnAdmin(t *testing.T) {
	u := newUser(t).set("TROUPE_TOKEN=admin" + tokenSuffix)
	u.write("troupe.yaml", `version: 1
name: desk
users:
  customer: {token: customer-has-a-token}
  scraper: {token: scraper-has-a-token, roles: [metrics]}
models: {m: {provider: script, replies: [Done.]}}
agents: {a: {instructions: Help.}}
`)
	for _, role := range []string{"all", "worker"} {
		_, url := u.serve("--role", role)
		for user, want := range map[string]int{"stranger": 401, "customer": 403, "scraper": 200, "admin": 200} {
			status, body := request(t, "GET", url+"/metrics", user+tokenSuffix, "")
			if status != want || strings.Contains(body, "troupe_") != (want == 200) {
				t.Errorf("in the role %s, %s got %d: %.200s", role, user, status, body)
			}
		}
	}
}
