package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
)

func (u *user) overStdio(args ...string) *mcp.ClientSession {
	return connectToTeam(u.t.(*testing.T), &mcp.CommandTransport{Command: u.command("troupe", args...)})
}

func TestAHostedToolRefusesAMistypedArgument(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", `version: 1
name: desk
models: {m: {provider: script, replies: ["heard {{ input }}"]}}
agents:
  plain: {instructions: Help.}
  typed: {instructions: Help., input: {type: object, properties: {order: {type: integer}}}}
`)
	session := u.overStdio("mcp")
	for _, c := range []struct{ tool, arguments, want string }{
		{"plain", `{"message": "hi", "thred": "t"}`, `no argument "thred"`},
		{"plain", `{"message": "hi", "priority": 1}`, `no argument "priority"`},
		{"typed", `{"order": 1, "Thread": "t"}`, `no argument "Thread"`},
		{"typed", `{"order": 1, "thread_id": "t"}`, `no argument "thread_id"`},
	} {
		if got := callTeamTool(t, session, c.tool, c.arguments, nil); !got.isError {
			t.Errorf("%s %s gave %+v", c.tool, c.arguments, got)
		} else {
			contains(t, got.text, c.want, "thread")
		}
	}
	u.troupe(0, "runs", "list").says("No runs.")
	contains(t, callTeamTool(t, session, "typed", `{"order": 1, "note": "x", "thread": "t"}`, nil).text, `heard {"note":"x","order":1}`)
}

func TestAHostedAgentIsMarkedDestructiveWhenItCanBeSoUnasked(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
name: desk
models: {m: {provider: script, replies: [Done.]}}
servers:
  l: {command: %q, args: [ledger.txt]}
  down: {command: ./missing}
agents:
  no-tools: {approve: none}
  asks-by-default: {tools: [l__*]}
  asks-by-rule: {tools: [l__pay], approve: [{tool: l__pay, by: manager}]}
  only-adds: {tools: [l__write], approve: none}
  denies: {tools: [l__pay], approve: none, deny: [{tool: l__pay}]}
  never-asks: {tools: [l__*], approve: none}
  allows: {tools: [l__*], allow: [{tool: l__pay}]}
  asks-sometimes: {tools: [l__*], approve: [{tool: l__pay, when: "args.text == 'big'"}]}
  cannot-tell: {tools: [down__*], approve: none}
teams:
  careful-team: {entry: no-tools, members: [no-tools, asks-by-default]}
  bold-team: {entry: no-tools, members: [no-tools, never-asks]}
`, program(t, "./internal/tests/e2e/ledger")))
	listed, err := u.overStdio("mcp").ListTools(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	var destructive []string
	for _, tool := range listed.Tools {
		if *tool.Annotations.DestructiveHint {
			destructive = append(destructive, tool.Name)
		}
	}
	want := []string{"allows", "asks-sometimes", "bold-team", "cannot-tell", "never-asks", "run_status"}
	if !slices.Equal(destructive, want) || len(listed.Tools) != 12 {
		t.Errorf("of %d tools, %v are destructive, want %v", len(listed.Tools), destructive, want)
	}
}

func TestAnMCPClientWithoutATokenIsToldWhatToSend(t *testing.T) {
	u := newUser(t).withLedger(`[Done.]`).set("TROUPE_TOKEN=a-long-enough-token")
	_, served := u.serve()
	alone := u.start("mcp", "--transport", "http", "--addr", "127.0.0.1:0").prints(`at (http\S+)/mcp\n`)
	for _, url := range []string{served, alone} {
		for path, want := range map[string]int{"/mcp": 401, "/.well-known/oauth-protected-resource/mcp": 404} {
			status, body := request(t, "GET", url+path, "", "")
			if contains(t, body, "Authorization: Bearer TOKEN"); status != want {
				t.Errorf("%s got %d", path, status)
			}
		}
		session := teamOverHTTP(t, url+"/mcp", sendingHeaders{"Authorization": "Bearer a-long-enough-token"})
		contains(t, callTeamTool(t, session, "a", `{"message": "hi"}`, nil).text, "Done.")
	}
}

func TestAHostLeavesAloneTheRunsThatItsCallersDidNotAskFor(t *testing.T) {
	u := newUser(t).withLedger(`[{call: {tool: l__pay, arguments: {text: paid}}}, Done.]`)
	waiting := u.troupe(4, "run", "--json", "go").result()
	u.troupe(0, "approvals", "approve", "last")

	// Under this host's flags the queued run would fail, since it has no caller whose model it could use.
	session := u.overStdio("mcp", "--model", "sampling")
	callTeamTool(t, session, "a", `{"message": "hi"}`, nil)
	if status := u.troupe(0, "runs", "show", waiting.ID, "--json").result().Status; status != journal.Queued {
		t.Errorf("the other run is %s", status)
	}
}

func TestAClientCompletesItsTaskOnABuiltInServer(t *testing.T) {
	for server, name := range map[string]string{"team-fs": "fs__complete_task", "mem-mcp": "mem__complete_task"} {
		session := newUser(t).overStdio("tools", "serve", server)
		got := callTeamTool(t, session, name, `{"taskId": "t1", "relatedTaskId": "t2"}`, nil)
		if want := `{"ok":true,"taskId":"t1","relatedTaskId":"t2","status":"completed"}`; got.text != want || got.task != "t2" {
			t.Errorf("%s gave %+v", name, got)
		}
	}
}
