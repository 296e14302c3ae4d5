//go:build unix

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/tests/pgtest"
)

const fleetPack = `version: 1
name: fleet
servers:
  l: {command: ledger, args: [ledger.txt]}
  toolbox: {builtin: toolbox}
models:
  payer: {provider: script, replies: [{call: {tool: l__pay, arguments: {text: "{{ input }} paid", linger: 30}}}, done]}
  writer: {provider: script, replies: [{call: {tool: l__write, arguments: {text: "{{ input }} {{ turn }}", linger: 2000}}, repeat: 3}, done]}
  thinker: {provider: script, replies: [{text: done, delay: 1h}]}
  echo: {provider: script, replies: [first, second]}
  counter: {provider: script, replies: [{call: {tool: toolbox__word_count, arguments: {text: "{{ turn }} {{ input }}"}}, repeat: 9}, done]}
  boss:
    provider: script
    replies:
      - {call: {tool: l__write, arguments: {text: "{{ input }} noted", linger: 30}}, delay: 20ms}
      - {when: failed, call: {tool: l__write, arguments: {text: "{{ input }} noted"}}}
      - {call: {tool: team_mcp__payer, arguments: {message: "{{ input }}"}}, delay: 20ms}
      - done
  keeper:
    provider: script
    replies:
      - when: input != "recall"
        calls: [{tool: mem__add, arguments: {text: "{{ input }}"}}, {tool: fs__write, arguments: {path: note, content: "file of {{ input }}"}}]
      - when: input == "recall"
        calls: [{tool: mem__list_recent, arguments: {}}, {tool: fs__read, arguments: {path: note}}]
      - "kept: {{ results }}"
agents:
  payer: {model: payer, tools: [l__pay]}
  writer: {model: writer, tools: [l__write]}
  thinker: {model: thinker}
  echo: {model: echo}
  counter: {model: counter, tools: [toolbox__word_count]}
  boss: {model: boss, tools: [l__write]}
  keeper: {model: keeper}
teams:
  office: {entry: boss, members: [boss, payer]}
  archive: {entry: keeper, members: [keeper], builtins: [team-fs, mem-mcp]}
`

// fleet is a user whose processes share a Postgres, a pack, a ledger and a data folder.
type fleet struct {
	*user
	pg *pgtest.Server
}

func newFleet(t testing.TB) *fleet {
	program(t, "./internal/tests/e2e/ledger")
	f := &fleet{newUser(t), pgtest.Start(t)}
	f.set("TROUPE_TOKEN="+soakToken, "TROUPE_DATABASE_URL="+f.pg.URL).write("troupe.yaml", fleetPack)
	return f
}

// sql runs a statement in troupe's schema, and scans its one row into dest, if any is given.
func (f *fleet) sql(statement string, dest ...any) {
	f.t.Helper()
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, f.pg.URL+"&search_path=troupe")
	if err != nil {
		f.t.Fatal(err)
	}
	defer conn.Close(ctx)
	if len(dest) == 0 {
		_, err = conn.Exec(ctx, statement)
	} else {
		err = conn.QueryRow(ctx, statement).Scan(dest...)
	}
	if err != nil {
		f.t.Fatalf("%s: %v", statement, err)
	}
}

func (f *fleet) awaitWrite(line string) {
	f.t.Helper()
	eventually(f.t, "a write of "+line, func() bool { return strings.Contains(f.read("ledger.txt"), line+"\n") })
}

// node is one troupe serve.
type node struct {
	*process
	url string
}

func (f *fleet) node(role string, args ...string) *node {
	f.t.Helper()
	return listening(f.launch(role, args...))
}

func (f *fleet) launch(role string, args ...string) *process {
	return f.start(append([]string{"serve", "--addr", "127.0.0.1:0", "--role", role}, args...)...)
}

func listening(p *process) *node {
	p.t.Helper()
	return &node{p, p.prints(`Serving \S+ at (http\S+)\n`)}
}

// stop drains the node, which must then exit cleanly.
func (n *node) stop() {
	n.t.Helper()
	n.signal(syscall.SIGTERM)
	n.exits(0)
}

// call makes a request that must succeed.
func (n *node) call(method, path, body string) string {
	n.t.Helper()
	status, answer := request(n.t, method, n.url+path, soakToken, body)
	if status >= http.StatusMultipleChoices {
		n.t.Fatalf("%s %s gave %d: %s\n%s", method, path, status, answer, n)
	}
	return answer
}

// submit queues a run, and returns its ID.
func (n *node) submit(agent, input string) string {
	n.t.Helper()
	return decode[runner.Result](n.t, n.call("POST", "/v1/runs", fmt.Sprintf(`{"agent": %q, "input": %q}`, agent, input))).ID
}

func (n *node) await(id string, status journal.Status) (result runner.Result) {
	n.t.Helper()
	eventually(n.t, &result, func() bool {
		result = decode[runner.Result](n.t, n.call("GET", "/v1/runs/"+id, ""))
		return result.Status == status || result.Status == journal.Failed
	})
	if result.Status != status {
		n.t.Fatalf("run %s failed: %+v", id, result.Error)
	}
	return result
}

// approveNext approves what a run next waits for.
func (n *node) approveNext(id string) {
	n.t.Helper()
	n.call("POST", "/v1/approvals/"+n.await(id, journal.Waiting).Waiting[0].ID, `{"decision": "approve"}`)
}

// journal follows a run to its end.
func (n *node) journal(id string) string {
	n.t.Helper()
	return n.call("GET", "/v1/runs/"+id+"/events", "")
}

func (n *node) awaitHealth(want int) {
	n.t.Helper()
	eventually(n.t, n, func() bool {
		status, _ := request(n.t, "GET", n.url+"/health", "", "")
		return status == want
	})
}

// open makes a request, and returns its body once the first of it has come.
func (n *node) open(path string) io.Reader {
	n.t.Helper()
	body := bufio.NewReader(n.send("GET", path, "", nil))
	if _, err := body.Peek(1); err != nil {
		n.t.Fatal(err)
	}
	return body
}

// mcp makes a request as a client that has tasks and no session.
func (n *node) mcp(method, name, params string) string {
	n.t.Helper()
	message := fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": %q, "params": {%s, "task": {}, "_meta": {%q: %q, %q: {"extensions": {%q: {}}}}}}`,
		method, params, mcp.MetaKeyProtocolVersion, mcpwire.Protocol2026, mcp.MetaKeyClientCapabilities, mcpwire.TasksExtension)
	data, _ := io.ReadAll(n.send("POST", "/mcp", message, http.Header{
		"Accept": {"application/json, text/event-stream"}, "Mcp-Protocol-Version": {mcpwire.Protocol2026}, "Mcp-Method": {method}, "Mcp-Name": {name},
	}))
	return string(data[max(0, bytes.IndexByte(data, '{')):])
}

func (n *node) send(method, path, body string, header http.Header) io.Reader {
	n.t.Helper()
	req, err := http.NewRequest(method, n.url+path, strings.NewReader(body))
	if err != nil {
		n.t.Fatal(err)
	}
	maps.Copy(req.Header, header)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+soakToken)
	resp, err := (&http.Client{Timeout: testTimeout}).Do(req)
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() { resp.Body.Close() })
	return resp.Body
}
