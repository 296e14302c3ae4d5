//go:build unix

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/tests/oauthtest"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/tool"
)

var protocolVersions = []string{"2025-11-25", "2026-07-28"}

// depot is a server of the official SDK, which can be taken down.
type depot struct {
	url  string
	down atomic.Bool
}

// newDepot starts a depot that speaks one protocol version. Its tool find has rows only in its
// structured content, and its tool refund asks for the amount.
func newDepot(t *testing.T, version string) *depot {
	server := mcp.NewServer(&mcp.Implementation{Name: "depot"}, &mcp.ServerOptions{
		Instructions: "Dates are day first.\nDepots close at six.",
	})
	add := func(name string, handle func(*mcp.CallToolRequest) *mcp.CallToolResult) {
		spec := &mcp.Tool{
			Name: name, InputSchema: map[string]any{"type": "object"}, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
		}
		server.AddTool(spec, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return handle(req), nil
		})
	}
	add("find", func(*mcp.CallToolRequest) *mcp.CallToolResult {
		return &mcp.CallToolResult{
			Content:           []mcp.Content{&mcp.TextContent{Text: "2 depots found."}},
			StructuredContent: map[string]any{"rows": []string{"Leeds", "Porto"}},
		}
	})
	add("refund", func(req *mcp.CallToolRequest) *mcp.CallToolResult {
		if answer, ok := req.Params.InputResponses["amount"].(*mcp.ElicitResult); ok {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint("refunded ", answer.Content["amount"])}}}
		}
		schema := json.RawMessage(`{"type":"object","properties":{"amount":{"type":"number"}}}`)
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{
			"amount": &mcp.ElicitParams{Message: "How much?", RequestedSchema: schema},
		}}
	})

	d := new(depot)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: version == "2026-07-28"})
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if d.down.Load() {
			http.Error(w, "closed for repairs", http.StatusInternalServerError)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		site.CloseClientConnections()
		site.Close()
	})
	d.url = site.URL
	return d
}

// findingModel calls depot__find if it is offered, and then answers.
func findingModel(t *testing.T) *wiretest.Server {
	return wiretest.NewServer(t, wiretest.Chat, func(body []byte) wiretest.Answer {
		if strings.Contains(string(body), "depot__find") && !strings.Contains(string(body), "tool_call_id") {
			return callOf("depot__find", `{}`)
		}
		return allDone
	})
}

func (u *user) withDepot(d *depot, model *wiretest.Server) *user {
	u.write("troupe.yaml", fmt.Sprintf(`
name: depots
models: {m: {%s}}
servers: {depot: {url: %q}, toolbox: {builtin: toolbox}}
agents:
  only: {instructions: Be brief., tools: [depot__find]}
  both: {tools: [depot__find, toolbox__calculate]}
  other: {tools: [calculate]}
teams:
  desk: {steps: [both]}
`, alias(model), d.url))
	return u
}

func systemPrompt(model *wiretest.Server) string {
	return gjson.Get(lastSent(model), `messages.#(role=="system").content`).String()
}

func TestWhatAServerSaysReachesTheModel(t *testing.T) {
	for _, version := range protocolVersions {
		d, model := newDepot(t, version), findingModel(t)
		u := newUser(t).withDepot(d, model)
		u.troupe(0, "check").says(version)
		u.troupe(0, "run", "-a", "only", "Where?")
		contains(t, systemPrompt(model), "Be brief.\n\nThe server \"depot\" says", "> Dates are day first.\n> Depots close at six.")
		contains(t, lastSent(model), "2 depots found.", "Leeds", "Porto")
		live := lastSent(model)

		u.troupe(0, "runs", "save", "last", "tests/find.yaml")
		d.down.Store(true)
		u.troupe(0, "test")
		u.troupe(0, "test", "--live-model")
		if replayed := lastSent(model); replayed != live {
			t.Errorf("the saved test asks\n%s\nand the run asked\n%s", replayed, live)
		}

		d.down.Store(false)
		u.troupe(0, "run", "-a", "other", "Where?")
		if prompt := systemPrompt(model); prompt != "" {
			t.Errorf("an agent with none of its tools was told %q", prompt)
		}
	}
}

func TestRealServersResultsReachTheModelOnce(t *testing.T) {
	u := newUser(t)
	u.write("city.txt", "Leeds\n")
	u.write("troupe.yaml", fmt.Sprintf(`
name: once
models:
  m:
    provider: script
    replies:
      - calls:
          - {tool: py__text}
          - {tool: py__names}
          - {tool: py__record}
          - {tool: py__summary}
          - {tool: files__read_text_file, arguments: {path: city.txt}}
      - Done.
servers:
  py: {command: %q, args: [%q], env: {FASTMCP_CHECK_FOR_UPDATES: "off"}}
  files: {command: %q, args: [.]}
agents: {a: {tools: [py__*, files__*], approve: none}}
`, testenv.Python(t), filepath.Join(checkout, "internal/tests/e2e/testdata/depots.py"),
		testenv.NodeProgram(t, "mcp-server-filesystem")))
	id := u.troupe(0, "run", "--json", "Go.").result().ID

	_, url := u.serve()
	_, events := request(t, http.MethodGet, url+"/v1/runs/"+id+"/events", "", "")
	var results int
	for line := range strings.Lines(events) {
		event := gjson.Parse(strings.TrimPrefix(line, "data: "))
		if event.Get("type").Str != "tool.finished" {
			continue
		}
		results++
		if strings.Count(event.Get("content").Raw, "Leeds") != 1 || !event.Get("structured").Exists() {
			t.Errorf("want Leeds once in the content of %s", event.Raw)
		}
	}
	if results != 5 {
		t.Errorf("there are %d results in:\n%s", results, events)
	}
}

func TestLoginUsesTheFixedClientOfClaudeCodesFile(t *testing.T) {
	var authority oauthtest.Authority
	tools := webTools(listsTools(1, 0), returnsText("signed in"))
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !authority.Serve(w, r, string(body)) {
			tools(w, r)
		}
	}))
	defer site.Close()
	_, port, _ := strings.Cut(testenv.FreeAddr(t), ":")
	u := newUser(t)
	u.write(".mcp.json", fmt.Sprintf(`{"mcpServers": {"s": {"type": "http", "url": "%s/mcp?project=demo",
		"oauth": {"clientId": "fixed-client", "callbackPort": %s}}}}`, site.URL, port))

	login := u.start("login", "s", "--no-browser", "--mcp-config", ".mcp.json")
	oauthtest.Browse(login.prints(`(http://\S+/authorize\S+)\s`))
	login.exits(0)
	u.troupe(0, "tools", "call", "s__t0", "--mcp-config", ".mcp.json").says("signed in")
	requests, _ := authority.Requests()
	if got := requests[0]; got.Get("client_id") != "fixed-client" || got.Get("redirect_uri") != "http://localhost:"+port+"/callback" {
		t.Error(got)
	}
}

func TestAServerThatIsDownIsNamedToTheModelAndInTheResult(t *testing.T) {
	const warning = `server "depot" is down`
	d, model := newDepot(t, "2026-07-28"), findingModel(t)
	d.down.Store(true)
	u := newUser(t).withDepot(d, model)
	warns := func(warnings []string) {
		t.Helper()
		if len(warnings) != 1 {
			t.Fatalf("the warnings are %q", warnings)
		}
		contains(t, warnings[0], warning, "closed for repairs")
		contains(t, systemPrompt(model), `"depot" is down`)
	}

	warns(u.troupe(0, "run", "-a", "desk", "--json", "Where?").result().Warnings)
	if out := u.troupe(0, "run", "-a", "both", "Where?").String(); strings.Count(out, warning) != 1 {
		t.Errorf("want one warning in:\n%s", out)
	}
	u.troupe(0, "runs", "show", "last").says(warning)
	warns(u.troupe(0, "runs", "show", "last", "--json").result().Warnings)

	_, url := u.serve()
	_, body := request(t, http.MethodPost, url+"/run", "", `{"agent": "both", "input": "Where?"}`)
	warns(decode[runner.Result](t, body).Warnings)

	if warnings := u.troupe(0, "run", "-a", "other", "--json", "Sum?").result().Warnings; warnings != nil {
		t.Errorf("an agent that has all its tools is warned: %q", warnings)
	}
}

func TestAGoProgramIsWarnedOfAServerThatIsDown(t *testing.T) {
	d, model := newDepot(t, "2026-07-28"), findingModel(t)
	d.down.Store(true)
	servers := troupe.Connect(troupe.Server{Name: "depot", URL: d.url, Optional: true})
	defer servers.Close()
	clock := tool.Func(tool.Spec{Name: "clock"}, func(context.Context, struct{}) (string, error) { return "noon", nil })
	agent := troupe.Agent{Name: "a", Model: must(provider.New(model.Config()))(t), Tools: tool.Join(servers, clock)}
	runtime := must(troupe.New(troupe.Options{}, agent))(t)
	defer runtime.Close()
	result := must(runtime.Run(t.Context(), troupe.Input{Text: "Where?"}))(t)
	contains(t, strings.Join(result.Warnings, "\n"), `server "depot" is down`)
	contains(t, systemPrompt(model), `"depot" is down`)
}

func TestARunWithNoneOfItsToolsIsResumedOnceItsServerIsBack(t *testing.T) {
	d, model := newDepot(t, "2025-11-25"), findingModel(t)
	d.down.Store(true)
	u := newUser(t).withDepot(d, model)
	stopped := u.troupe(5, "run", "-a", "only", "--json", "Where?").result()
	if stopped.Status != "retry_required" || stopped.Error.Code != "tools_unavailable" || len(model.Requests()) > 0 {
		t.Fatalf("%+v, after %d requests", stopped, len(model.Requests()))
	}
	u.troupe(0, "runs", "save", "last", "tests/down.yaml")
	u.troupe(5, "runs", "resume", stopped.ID).says("closed for repairs")

	d.down.Store(false)
	resumed := u.troupe(0, "runs", "resume", stopped.ID, "--json").result()
	if resumed.ToolCalls != 1 || resumed.Warnings != nil || strings.Contains(lastSent(model), "is down") {
		t.Errorf("%+v, after the request %s", resumed, lastSent(model))
	}
	u.troupe(0, "runs", "save", "last", "tests/resumed.yaml")
	u.troupe(0, "test").says("2 passed")
}

func TestAServersQuestionsGoToTheRoleThatThePackNames(t *testing.T) {
	for _, version := range protocolVersions {
		u := newUser(t)
		u.write("troupe.yaml", fmt.Sprintf(`
name: refunds
models: {m: {provider: script, replies: [{call: {tool: depot__refund}}, "{{ last }}"]}}
servers: {depot: {url: %q, questions_by: finance}}
agents: {a: {tools: [depot__refund]}}
users:
  customer: {token: customer-token}
  clerk: {token: clerks-token, roles: [finance]}
`, newDepot(t, version).url))
		_, url := u.serve()
		_, body := request(t, http.MethodPost, url+"/run", "customer-token", `{"input": "Refund me."}`)
		run := decode[runner.Result](t, body)
		if len(run.Waiting) != 1 || run.Waiting[0].Role != "finance" || run.Waiting[0].Held != (version == "2025-11-25") {
			t.Fatalf("%s: %s", version, body)
		}

		answer := func(token, amount string) int {
			status, _ := request(t, http.MethodPost, url+"/v1/approvals/"+run.Waiting[0].ID, token,
				`{"decision": "approve", "content": {"amount": `+amount+`}}`)
			return status
		}
		if got := []int{answer("customer-token", "9999"), answer("clerks-token", "20")}; !slices.Equal(got, []int{403, 200}) {
			t.Fatalf("%s: the customer and the clerk got %v", version, got)
		}
		eventually(t, &body, func() bool {
			_, body = request(t, http.MethodGet, url+"/v1/runs/"+run.ID, "customer-token", "")
			return strings.Contains(body, "refunded 20")
		})
	}
}

func TestToolsCallHeedsATasksPollInterval(t *testing.T) {
	var polls, cancels atomic.Int32
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		const task = `{"taskId":"t","status":"working","pollInterval":30000}`
		method, id := gjson.GetBytes(body, "method").Str, gjson.GetBytes(body, "id").Raw
		result := map[string]string{
			"initialize": `{"protocolVersion":"2025-11-25","serverInfo":{"name":"s","version":"1"},` +
				`"capabilities":{"tools":{},"tasks":{"requests":{"tools":{"call":{}}}}}}`,
			"tools/list": `{"tools":[{"name":"slow","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}}]}`,
			"tools/call": `{"task":` + task + `}`, "tasks/get": task, "tasks/cancel": task,
		}[method]
		switch method {
		case "tasks/get":
			polls.Add(1)
		case "tasks/cancel":
			cancels.Add(1)
		}
		if result == "" {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, id, result)
	}))
	defer site.Close()

	u := newUser(t).standInPack("provider: fixed", fmt.Sprintf("url: %q, protocol: 2025-11-25", site.URL))
	p := u.start("tools", "call", "s__slow")
	const early = 9 // polls, from 20 ms apart to 2.5 s, after which the next is 30 s away
	eventually(t, p, func() bool { return polls.Load() >= early })
	time.Sleep(time.Second)
	p.signal(syscall.SIGINT)
	p.wait()
	if polls.Load() != early || cancels.Load() != 1 {
		t.Errorf("the task was polled %d times, and cancelled %d times", polls.Load(), cancels.Load())
	}
}
