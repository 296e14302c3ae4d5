//nolint:staticcheck // Sampling is deprecated in 2026-07-28, and still part of it.
package mcphost

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	protocol2025 = mcpwire.Protocol2025
	protocol2026 = mcpwire.Protocol2026
)

type modelFunc struct {
	name     string
	complete func(*model.Request) (*model.Reply, error)
}

func (m modelFunc) Info() model.Info { return model.Info{Name: m.name} }

func (m modelFunc) Complete(_ context.Context, req *model.Request) (*model.Reply, error) {
	return m.complete(req)
}

var borrowed = modelFunc{"sampling", func(*model.Request) (*model.Reply, error) { return nil, model.ErrAskCaller }}

// echo answers with all that it was told.
var echo = modelFunc{"echo", func(req *model.Request) (*model.Reply, error) {
	var heard []string
	for _, m := range req.Messages {
		if m.Role == model.User {
			heard = append(heard, model.TextOf(m.Parts))
		}
	}
	return says(strings.Join(heard, "|")), nil
}}

func says(text string) *model.Reply { return &model.Reply{Parts: []model.Part{model.Text(text)}} }

// uses calls a tool, and then answers with its result.
func uses(name, arguments string) model.Model {
	return modelFunc{"user-of-" + name, func(req *model.Request) (*model.Reply, error) {
		if last := req.Messages[len(req.Messages)-1]; last.Role == model.ToolResult {
			return says(model.TextOf(last.Parts)), nil
		}
		return &model.Reply{Parts: []model.Part{{Type: model.CallPart, Name: name, Arguments: json.RawMessage(arguments)}}}, nil
	}}
}

// rig is a host over a memory store. Its agents share the tools that List names.
type rig struct {
	*host
	runner  *runner.Runner
	load    service.Load
	faults  atomic.Int32
	t       testing.TB
	config  Config
	store   store.Store
	agents  map[string]*runner.Agent
	writes  atomic.Int32  // calls of count and refund
	blocked chan struct{} // gets a token when block is called
	release chan struct{}
	url     string
}

func newRig(t testing.TB) *rig {
	return &rig{t: t, store: memstore.New(), agents: map[string]*runner.Agent{}, blocked: make(chan struct{}, 100), release: make(chan struct{})}
}

func (r *rig) List(context.Context) ([]tool.Spec, error) {
	return []tool.Spec{{Name: "count"}, {Name: "refund", Destructive: true}, {Name: "block", ReadOnly: true}, {Name: "ask"}, {Name: "hold"}}, nil
}

func (r *rig) Call(ctx context.Context, call *tool.Call) (*tool.Result, error) {
	var args struct{ Rounds [][]tool.Question }
	if err := json.Unmarshal(call.Arguments, &args); err != nil {
		return nil, err
	}
	switch call.Name {
	case "block":
		r.blocked <- struct{}{}
		select {
		case <-r.release:
			return tool.Text("released"), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	case "hold":
		answer, err := call.Host.Ask(ctx, args.Rounds[0][0])
		return tool.Text("heard " + string(answer.Content)), err
	case "ask":
		var heard []string
		if call.Resume != nil {
			_ = json.Unmarshal(call.Resume.State, &heard)
			heard = append(heard, string(encode(call.Resume.Answers)))
		}
		if len(heard) < len(args.Rounds) {
			return &tool.Result{Pending: &tool.Pending{Questions: args.Rounds[len(heard)], State: encode(heard)}}, nil
		}
		return tool.Text("heard " + strings.Join(heard, " ")), nil
	}
	return tool.Text(fmt.Sprintf("did %s %d", call.Name, r.writes.Add(1))), nil
}

func (r *rig) define(a service.Agent, definition loop.Agent, models ...model.Model) *rig {
	definition.Name, definition.ToolGlobs = a.Name, []string{"*"}
	definition.Limits = definition.Limits.Or(journal.Limits{Turns: 30})
	if a.Input != nil {
		definition.Input = must(contract.Compile(a.Input))
	}
	if a.Output != nil {
		definition.Output = must(contract.Compile(a.Output))
	}
	r.agents[a.Name] = must(runner.NewAgent(definition, r, models...))
	r.config.Agents = append(r.config.Agents, Agent{Agent: a})
	return r
}

func (r *rig) with(name string, models ...model.Model) *rig {
	return r.define(service.Agent{Name: name}, loop.Agent{}, models...)
}

// start makes a new runner and host on the same store, as a new process would.
func (r *rig) start() *rig {
	if r.host != nil {
		r.service.Close()
	}
	r.runner = runner.New(runner.Config{Store: r.store, Pack: "test", Agents: func(name string) (*runner.Agent, error) {
		return r.agents[name], nil
	}})
	config := service.Config{Runner: r.runner, Store: r.store, Load: r.load, Takes: service.TakesCalledFor}
	config.Models = func(string) ([]model.Model, error) { return []model.Model{borrowed, echo}, nil }
	config.Fault = func(string, error) { r.faults.Add(1) }
	for _, agent := range r.config.Agents {
		config.Agents = append(config.Agents, agent.Agent)
	}
	r.config.Service = service.New(config)
	r.t.Cleanup(r.config.Service.Close)
	r.host, r.url = must(newHost(r.config)), ""
	return r
}

func (r *rig) lastRun() *service.Result {
	return must(r.runner.Runs.List(r.t.Context(), store.Filter{Limit: 1}, ""))[0]
}

// serve returns the host's URL. A caller's bearer token is its name.
func (r *rig) serve() string {
	return r.serveNaming(func(req *http.Request) string { return strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ") })
}

func (r *rig) serveNaming(name func(*http.Request) string) string {
	if r.url == "" {
		handler := r.server.Handler(func(req *http.Request) (service.User, error) {
			return service.User{Name: name(req)}, nil
		}, 0)
		server := httptest.NewServer(handler)
		r.t.Cleanup(func() {
			handler.Close()
			server.CloseClientConnections()
			server.Close()
		})
		r.url = server.URL
	}
	return r.url
}

type bearer string

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	if b != "" {
		req.Header.Set("Authorization", "Bearer "+string(b))
	}
	return http.DefaultTransport.RoundTrip(req)
}

func (r *rig) overHTTP(user string) mcp.Transport {
	return &mcp.StreamableClientTransport{Endpoint: r.serve(), HTTPClient: &http.Client{Transport: bearer(user)}, MaxRetries: -1}
}

func (r *rig) overStdio() *mcp.IOTransport {
	in, toHost := io.Pipe()
	fromHost, out := io.Pipe()
	h := r.server
	go func() { out.CloseWithError(h.Stdio(r.t.Context(), in, out)) }()
	return &mcp.IOTransport{Reader: fromHost, Writer: toHost}
}

// client is a client of the Go SDK.
type client struct {
	*mcp.ClientSession
	t testing.TB
}

func (r *rig) connect(transport mcp.Transport, era string, opts mcp.ClientOptions) client {
	r.t.Helper()
	c := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &opts)
	if err := mcp.AddSendingCustomMethod[*mcp.CreateMessageWithToolsParams, *mcp.CreateMessageWithToolsResult](c, "sampling/createMessage"); err != nil {
		r.t.Fatal(err)
	}
	session, err := c.Connect(r.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: era})
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { session.Close() })
	return client{session, r.t}
}

// everyWay runs a test in both eras on both transports.
func everyWay(t *testing.T, test func(t *testing.T, r *rig, connect func(mcp.ClientOptions) client)) {
	for _, era := range []string{protocol2025, protocol2026} {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(era+"/"+transport, func(t *testing.T) {
				r := newRig(t)
				test(t, r, func(opts mcp.ClientOptions) client {
					if r.start(); transport == "stdio" {
						return r.connect(r.overStdio(), era, opts)
					}
					return r.connect(r.overHTTP("ann"), era, opts)
				})
			})
		}
	}
}

func (c client) call(name, arguments string) *mcp.CallToolResult {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(arguments)})
	if err != nil {
		c.t.Fatal(err)
	}
	return result
}

const hello = `{"message":"hello"}`

func runOf(result *mcp.CallToolResult) string {
	return result.Meta[mcpwire.RelatedTaskKey].(map[string]any)["taskId"].(string)
}

func expect(t *testing.T, result *mcp.CallToolResult, isError bool, wants ...string) {
	t.Helper()
	text := model.TextOf(mcpwire.Parts(result.Content))
	if result.IsError != isError {
		t.Errorf("isError is %v: %s", result.IsError, text)
	}
	contains(t, text, wants...)
}

func contains(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("missing %q in:\n%s", want, text)
		}
	}
}

func (r *rig) expectWrites(want int32) {
	r.t.Helper()
	if got := r.writes.Load(); got != want {
		r.t.Errorf("%d calls were made that write, want %d", got, want)
	}
}

// await returns once a run has the given status, without working on it.
func (r *rig) await(id string, status journal.Status) {
	must(r.runner.Runs.Until(r.t.Context(), id, func(run *service.Result) bool { return run.Status == status }))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
