package e2e

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/tests/testenv"
)

// decisions returns what the loop decided in the latest run, without who or what was asked.
func (u *user) decisions() (lines []string) {
	approvals := map[string]bool{}
	for _, e := range u.troupe(0, "runs", "show", "last", "--events").events() {
		switch b := e.Body.(type) {
		case *journal.WaitOpened:
			if approvals[b.ID] = b.Kind == journal.Approval; approvals[b.ID] {
				lines = append(lines, fmt.Sprintf("ask %s %s", b.Tool, b.Arguments))
			}
		case *journal.WaitClosed:
			if approvals[b.ID] {
				lines = append(lines, string(b.Decision))
			}
		case *journal.ToolStarted:
			lines = append(lines, fmt.Sprintf("call %s %s", b.Tool, b.Arguments))
		case *journal.RunEnded:
			lines = append(lines, fmt.Sprintf("%s %s", b.Status, b.Output))
		}
	}
	return lines
}

func TestStandaloneAndHostedMakeTheSameDecisions(t *testing.T) {
	dir := example("standalone-vs-hosted")
	u := newUser(t).set("TROUPE_PACK=" + dir)
	u.troupe(0, "run", "--yes", "What is 6 * 7?").says("It is 42.")
	standalone := u.decisions()

	u.startCommand(u.command("node", testenv.TypeScript(t, filepath.Join(dir, "client.ts"))...)).exits(0).says("approving:", "task ", "It is 42.")
	u.troupe(0, "runs", "show", "last", "--events").says(`"model":"sampling"`)
	if hosted := u.decisions(); !slices.Equal(standalone, hosted) || len(hosted) != 4 {
		t.Errorf("standalone: %q\nhosted:     %q", standalone, hosted)
	}
}

func TestServerBorrowsTheAgentsModelInItsJournal(t *testing.T) {
	u := newUser(t)
	u.troupe(0, "run", "-f", example("sampling-host"), "the sea").says("The poet says: The tide goes out")
	u.troupe(0, "runs", "show", "last", "--events").says(`"type":"model.lent"`, "verse about the sea")
}

// taskRequest makes a request of the newer era, as a client that takes tasks.
func taskRequest(t *testing.T, url, method, name, params string) string {
	t.Helper()
	return mcpRequest(t, url, method, name, params, `{"extensions": {"io.modelcontextprotocol/tasks": {}}}`)
}

func mcpRequest(t *testing.T, url, method, name, params, capabilities string) string {
	t.Helper()
	body := fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": %q, "params": {%s, "_meta": {
		"io.modelcontextprotocol/protocolVersion": "2026-07-28",
		"io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
		"io.modelcontextprotocol/clientCapabilities": %s}}}`, method, params, capabilities)
	req, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {method}, "Mcp-Name": {name},
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body) // what was cut fails the caller's check
	return string(answer)
}

func TestHostedTaskSurvivesAKill(t *testing.T) {
	u := newUser(t).withLedger(`[{call: {tool: l__write, arguments: {text: once, linger: 600000}}}, "I heard: {{ last }}"]`)
	first := u.start("mcp", "--transport", "http", "--addr", "127.0.0.1:0")
	handle := taskRequest(t, first.prints(`http://\S+/mcp`), "tools/call", "a", `"name": "a", "arguments": {"message": "go"}`)
	eventually(t, handle, func() bool { return u.read("ledger.txt") != "" })
	first.kill()

	id := u.troupe(0, "runs", "show", "last", "--json").result().ID
	contains(t, handle, `"taskId":"`+id+`"`)
	_, url := u.serve()
	var task string
	eventually(t, &task, func() bool {
		task = taskRequest(t, url+"/mcp", "tasks/get", id, `"taskId": "`+id+`"`)
		return !strings.Contains(task, `"working"`)
	})
	contains(t, task, `"completed"`, "outcome is unknown")
	if got := u.read("ledger.txt"); got != "once\n" {
		t.Errorf("the ledger has %q", got)
	}
}

func TestTerminateHandsAHostedCallsRunBackAndTellsTheCaller(t *testing.T) {
	for _, command := range [][]string{{"serve"}, {"mcp", "--transport", "http"}} {
		u := newUser(t).withLedger(`[{call: {tool: l__write, arguments: {text: once, linger: 1500}}}, "I heard: {{ last }}"]`)
		release := u.holdLedger(1)
		first := u.start(append(command, "--addr", "127.0.0.1:0")...)
		url := first.prints(`(http://127\.0\.0\.1:\d+)\D`)
		go func() {
			for u.read("ledger.txt") == "" && t.Context().Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
			first.signal(syscall.SIGTERM)
			release() // the write lingers only from now
		}()
		answer := mcpRequest(t, url+"/mcp", "tools/call", "a", `"name": "a", "arguments": {"message": "go"}`, "{}")
		first.exits(0)

		id := u.troupe(0, "runs", "show", "last", "--json").result().ID
		contains(t, answer, "Run "+id+" is queued", "run_status")
		u.troupe(0, "runs", "resume", id).says(`I heard: {"`)
	}
}

func TestHostedCallsShareTheLimitOnTheQueue(t *testing.T) {
	u := newUser(t).withLedger(`[done]`)
	_, url := u.serve("--role", "api", "--max-queued", "1")
	call := func() string {
		return taskRequest(t, url+"/mcp", "tools/call", "a", `"name": "a", "arguments": {"message": "go"}`)
	}
	contains(t, call(), `"taskId"`)
	contains(t, call(), `"isError":true`, "which is the limit", "try again later")
}

func TestMCPTakesTheLimitsOnRunsThatServeDoes(t *testing.T) {
	u := newUser(t).withLedger(`[{text: done, delay: 1h}]`)
	limits := []string{"--max-running", "1", "--max-queued", "2"}
	url := u.start(append([]string{"mcp", "--transport", "http", "--addr", "127.0.0.1:0"}, limits...)...).prints(`http://\S+/mcp`)
	for _, want := range []string{`"taskId"`, `"taskId"`, `"taskId"`, "2 runs are queued, which is the limit"} {
		contains(t, taskRequest(t, url, "tools/call", "a", `"name": "a", "arguments": {"message": "go"}`), want)
	}
	u.troupe(0, append([]string{"mcp", "--print-config", "cursor"}, limits...)...).says(limits...)
	u.troupe(2, "mcp", "--max-running", "-1").says("cannot be negative")
}

func TestOneLimitOnBodiesHoldsWhereverMCPIsServed(t *testing.T) {
	const limit = 17 << 20 // more than the SDK takes, and than a message on stdio
	const greeting = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`
	for _, command := range [][]string{{"serve"}, {"mcp", "--transport", "http"}} {
		p := newUser(t).withLedger(`[done]`).start(append(command, "--addr", "127.0.0.1:0", "--max-body-bytes", fmt.Sprint(limit))...)
		url := p.prints(`(http://127\.0\.0\.1:\d+)\D`) + "/mcp"
		for size, want := range map[int]string{limit: `"serverInfo"`, limit + 1: `413 {"error":{"code":"too_large","message":"the body is over the limit of 17825792 bytes"}}`} {
			// Of a MultiReader, the server is not told the length beforehand.
			req, _ := http.NewRequest(http.MethodPost, url, io.MultiReader(strings.NewReader(strings.Repeat(" ", size-len(greeting))+greeting)))
			req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			answer, _ := io.ReadAll(resp.Body)
			resp.Body.Close()
			contains(t, fmt.Sprint(resp.StatusCode, " ", string(answer)), want)
		}
	}
}

func TestServeEndsARunWhoseCallerIsSilentForTheAliasesIdleTimeout(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", "version: 1\nmodels: {theirs: {provider: sampling, idle_timeout: 50ms}}\nagents: {a: {model: theirs}}\n")
	_, url := u.serve()
	mcpRequest(t, url+"/mcp", "tools/call", "a", `"name": "a", "arguments": {"message": "go"}`, `{"sampling": {}}`)
	var runs string
	eventually(t, &runs, func() bool {
		_, runs = request(t, http.MethodGet, url+"/v1/runs", "", "")
		return strings.Contains(runs, "no reply in time: raise the alias's idle_timeout")
	})
}

func TestPrintedConfigWorksFromAnyFolder(t *testing.T) {
	u := newUser(t)
	u.troupe(0, "init", "pack")
	printed := u.troupe(0, "mcp", "-f", "pack", "--print-config", "claude-code").stdout.String()
	other := newUser(t)
	other.write("mcp.json", printed)
	other.troupe(0, "tools", "call", "--mcp-config", "mcp.json", "assistant", `{"message": "one two"}`).says("has 2 words")
}

func TestPrintedConfigKeepsRunsWhereTheShellLooksForThem(t *testing.T) {
	u := newUser(t).withLedger(`[done]`)
	u.set("TROUPE_DATA_DIR=", "XDG_STATE_HOME="+u.dataDir)
	u.troupe(0, "mcp", "--print-config", "cursor").says("--data-dir", u.dataDir)
}

func TestPrintedConfigSaysWhatItCannotRepeat(t *testing.T) {
	u := newUser(t).withLedger(`[done]`)
	u.troupe(2, "mcp", "--print-config", "cursor", "--transport", "http").says("leave out --transport")
	u.troupe(0, "mcp", "--print-config", "cursor", "--database-url", "postgres://127.0.0.1:1/runs").says("set TROUPE_DATABASE_URL")
}
