package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/tools/builtin/approval"
)

// sendingHeaders adds its headers to each request.
type sendingHeaders map[string]string

func (h sendingHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, value := range h {
		r.Header.Set(name, value)
	}
	return http.DefaultTransport.RoundTrip(r)
}

func connectToTeam(t *testing.T, transport mcp.Transport) *mcp.ClientSession {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	return session
}

func teamOverHTTP(t *testing.T, url string, headers sendingHeaders) *mcp.ClientSession {
	t.Helper()
	return connectToTeam(t, &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: headers}})
}

func (u *user) serveBuiltin(name string) (url string) {
	u.t.Helper()
	return u.start("tools", "serve", name, "--transport", "http", "--addr", "127.0.0.1:0").prints(`at (http\S+)\n`)
}

type teamReply struct {
	text, task string
	isError    bool
}

func callTeamTool(t *testing.T, session *mcp.ClientSession, name, arguments string, meta mcp.Meta) teamReply {
	t.Helper()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(arguments), Meta: meta})
	if err != nil {
		t.Fatal(name, err)
	}
	related, _ := result.Meta[mcpwire.RelatedTaskKey].(map[string]any)
	task, _ := related["taskId"].(string)
	return teamReply{result.Content[0].(*mcp.TextContent).Text, task, result.IsError}
}

func TestATeamIsAnMCPTool(t *testing.T) {
	u := newUser(t)
	session := connectToTeam(t, &mcp.CommandTransport{Command: u.command("troupe", "mcp", "report", "-f", example("pipeline"))})
	contains(t, callTeamTool(t, session, "report", `{"message":"How are we doing?"}`, nil).text, "rests on one customer")
}

func TestTeamMCPGuardsOutsideCallersAndPointsAtATaskThatCanBeFetched(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", `
models:
  passes: {provider: script, replies: [call: {tool: team_mcp__b, arguments: {message: go}}, "b said: {{ last }}"]}
agents:
  a: {model: passes}
  b: {model: fixed}
teams:
  desk: {entry: a, members: [b], limits: {depth: 2}}
`)
	url := u.serveBuiltin("team-mcp")
	session := teamOverHTTP(t, url, nil)
	for want, meta := range map[string]mcp.Meta{
		`malformed team depth: strict integer parse failed for "-1"`:  {"x-pmcp-team-depth": -1},
		`malformed team depth: strict integer parse failed for "1.5"`: {"x-pmcp-team-depth": 1.5},
		"malformed team ancestry":                                     {"x-pmcp-team-ancestors": "a"},
		"excessive team depth: 3 exceeds max_team_depth 2":            {"x-pmcp-team-depth": "3"},
		"self-call rejected: member a":                                {"x-pmcp-team-caller": "a"},
		"ancestor-cycle rejected: member a":                           {"x-pmcp-team-ancestors": []string{"a"}},
		// What the caller said binds the member's own dispatches too.
		"b said: excessive team depth: 3":           {"x-pmcp-team-depth": 1},
		"b said: ancestor-cycle rejected: member b": {"x-pmcp-team-caller": "b"},
	} {
		if got := callTeamTool(t, session, "team_mcp__a", `{"message":"go"}`, meta); !strings.HasPrefix(got.text, want) || got.isError == strings.HasPrefix(want, "b said") {
			t.Errorf("with %v got %+v, want %q", meta, got, want)
		}
	}
	deep := teamOverHTTP(t, url, sendingHeaders{"x-pmcp-team-depth": "9"})
	contains(t, callTeamTool(t, deep, "team_mcp__a", `{"message":"go"}`, mcp.Meta{"x-pmcp-team-depth": 0}).text, "excessive team depth: 9")

	task := callTeamTool(t, session, "team_mcp__a", `{"message":"go"}`, nil).task
	fetch, err := http.NewRequest(http.MethodPost, url, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tasks/get","params":{"taskId":"`+task+`","_meta":{
		"io.modelcontextprotocol/protocolVersion":"`+mcpwire.Protocol2026+`","io.modelcontextprotocol/clientInfo":{"name":"test","version":"1"},
		"io.modelcontextprotocol/clientCapabilities":{"extensions":{"`+mcpwire.TasksExtension+`":{}}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	resp, err := sendingHeaders{
		"Content-Type": "application/json", "Accept": "application/json, text/event-stream",
		"Mcp-Protocol-Version": mcpwire.Protocol2026, "Mcp-Method": "tasks/get", "Mcp-Name": task,
	}.RoundTrip(fetch)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	contains(t, string(body), `"status":"completed"`, "b said: This is the fixed model")
}

func TestApprovalMCPReachesAMembersWaitAndNeedsTheRolesToken(t *testing.T) {
	u := newUser(t).set("TROUPE_PUBLIC_URL=http://127.0.0.1:1")
	var heard output
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&heard, r.Body) }))
	defer hook.Close()
	u.write("troupe.yaml", threeLevels+"notify: {url: "+hook.URL+", secret: a-long-secret}")
	run := u.troupe(4, "run", "--json", "go").result()
	id := `{"approvalId":"` + run.Waiting[0].ID + `"`

	url := u.serveBuiltin("approval-mcp")
	if status, _ := request(t, http.MethodPost, url, "", "{}"); status != http.StatusUnauthorized {
		t.Errorf("without a token: %d", status)
	}
	ann, bob := teamOverHTTP(t, url, sendingHeaders{"Authorization": "Bearer token-of-ann"}), teamOverHTTP(t, url, sendingHeaders{"Authorization": "Bearer token-of-bob"})
	contains(t, callTeamTool(t, bob, "get_approval", id+"}", nil).text, `"question":"Which?"`, `"status":"pending"`)
	contains(t, callTeamTool(t, bob, "resolve_approval", id+`,"decision":"red"}`, nil).text, `needs a token with the role "boss"`)
	contains(t, callTeamTool(t, ann, "resolve_approval", id+`,"decision":"blue"}`, nil).text, `"verdict":"blue"`)
	contains(t, callTeamTool(t, ann, "resolve_approval", id+`,"decision":"red"}`, nil).text, "already resolved with verdict 'blue'")
	u.troupe(0, "runs", "resume", run.ID).says("ann chose blue")
	contains(t, callTeamTool(t, bob, "get_approval", id+"}", nil).text, `"verdict":"blue"`, `"resolvedBy":"ann"`)

	asked := decode[approval.Record](t, callTeamTool(t, bob, "team_approval__ask_boss", `{"question":"Lunch?","options":["yes"]}`, nil).text)
	eventually(t, &heard, func() bool { return strings.Contains(heard.String(), asked.ID) })
	contains(t, heard.String(), `"type":"approval.asked"`, "Lunch?")
	if strings.Contains(heard.String(), "inbox/"+asked.ID) || !strings.Contains(heard.String(), "inbox/"+run.Waiting[0].ID) {
		t.Errorf("only a member's question is in the inbox: %s", &heard)
	}
}

func TestTeamFSAloneWorksInTheDataFolderAndNoServerLeavesLoopbackWithoutAToken(t *testing.T) {
	u := newUser(t)
	session := connectToTeam(t, &mcp.CommandTransport{Command: u.command("troupe", "tools", "serve", "team-fs")})
	callTeamTool(t, session, "fs__write", `{"path":"a.txt","content":"hello"}`, nil)
	if data, err := os.ReadFile(filepath.Join(u.dataDir, "workspace", "a.txt")); string(data) != "hello" {
		t.Error(err)
	}
	u.troupe(2, "tools", "serve", "toolbox", "--transport", "http", "--addr", "0.0.0.0:0").says("set TROUPE_TOKEN")
	u.troupe(2, "tools", "serve", "approval-mcp").says("serves a team", "--pack")
	u.write("troupe.yaml", "agents: {a: {model: fixed}}\nteams: {one: {entry: a}, two: {entry: a}}")
	u.troupe(2, "tools", "serve", "team-mcp").says("say which team to use (-a NAME): one, two")
	u.troupe(0, "tools", "serve", "team-mcp", "-a", "two")
}
