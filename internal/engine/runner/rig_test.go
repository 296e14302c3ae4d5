package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fakeModel gives its steps in order, and then repeats the last. A step is a *model.Reply,
// an error, or a func(context.Context) that returns one of those.
type fakeModel struct {
	info     model.Info
	steps    []any
	mu       sync.Mutex
	requests []*model.Request
}

func plays(steps ...any) *fakeModel {
	info := model.Info{Name: "fake", Price: &model.Price{Input: 1000, Output: 1000}, Offline: true}
	return &fakeModel{info: info, steps: steps}
}

func (m *fakeModel) Info() model.Info { return m.info }

func (m *fakeModel) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	m.mu.Lock()
	step := m.steps[min(len(m.requests), len(m.steps)-1)]
	m.requests = append(m.requests, req)
	m.mu.Unlock()
	if f, ok := step.(func(context.Context) any); ok {
		step = f(ctx)
	}
	if err, ok := step.(error); ok {
		return nil, err
	}
	return step.(*model.Reply), nil
}

// heard returns the text of the latest request.
func (m *fakeModel) heard() string {
	var text strings.Builder
	for _, message := range m.requests[len(m.requests)-1].Messages {
		fmt.Fprintln(&text, model.TextOf(message.Parts))
	}
	return text.String()
}

var tenTokens = model.Usage{InputTokens: 8, OutputTokens: 2}

func says(text string) *model.Reply {
	return &model.Reply{Parts: []model.Part{model.Text(text)}, Stop: model.StopEnd, Usage: tenTokens}
}

// calls takes "NAME" or "NAME ARGUMENTS".
func calls(each ...string) *model.Reply {
	reply := &model.Reply{Stop: model.StopEnd, Usage: tenTokens}
	for _, call := range each {
		name, arguments, _ := strings.Cut(call, " ")
		reply.Parts = append(reply.Parts, model.Part{Type: model.CallPart, Name: name, Arguments: json.RawMessage(arguments)})
	}
	return reply
}

// rig is a runner over a memory store, with the tools read, write and destroy.
type rig struct {
	*Runner
	t       *testing.T
	store   *memstore.Store
	agents  map[string]*Agent
	specs   []tool.Spec
	servers []tool.Server
	handle  func(context.Context, *tool.Call) (*tool.Result, error)

	mu     sync.Mutex
	called []string
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, store: memstore.New(), agents: map[string]*Agent{}}
	r.specs = []tool.Spec{{Name: "read", ReadOnly: true}, {Name: "write"}, {Name: "destroy", Destructive: true}}
	r.restart()
	return r
}

// restart replaces the runner, as a new process would.
func (r *rig) restart() {
	r.Runner = New(Config{Store: r.store, Pack: "test", Agents: func(name string) (*Agent, error) {
		if a := r.agents[name]; a != nil {
			return a, nil
		}
		return nil, explain(ErrInvalid, "no agent %s", name)
	}})
}

type rigTools struct{ *rig }

func (r rigTools) List(context.Context) ([]tool.Spec, error) { return r.specs, nil }

func (r rigTools) ListWithServers(context.Context) ([]tool.Spec, []tool.Server, error) {
	return r.specs, r.servers, nil
}

func (r rigTools) Call(ctx context.Context, call *tool.Call) (*tool.Result, error) {
	r.mu.Lock()
	r.called = append(r.called, call.Name)
	r.mu.Unlock()
	if r.handle != nil {
		return r.handle(ctx, call)
	}
	return tool.Text("did " + call.Name), nil
}

// define adds an agent, by default named "main" and allowed every tool.
func (r *rig) define(definition loop.Agent, models ...model.Model) {
	if definition.Name == "" {
		definition.Name = "main"
	}
	if definition.ToolGlobs == nil {
		definition.ToolGlobs = []string{"*"}
	}
	r.agents[definition.Name] = must(NewAgent(definition, rigTools{r}, models...))
}

func task(text string) Input { return Input{Agent: "main", Parts: []model.Part{model.Text(text)}} }

func (r *rig) run(in Input) *Result { return must(r.Run(r.t.Context(), in)) }

func (r *rig) resume(id string, with Resumption) *Result {
	return must(r.Drive(r.t.Context(), must(r.Resume(r.t.Context(), id, with))))
}

// decide answers the run's first wait, and resumes it in a new process.
func (r *rig) decide(result *Result, d Decision) *Result {
	r.t.Helper()
	r.expect(result, journal.Waiting)
	check(r.Decide(r.t.Context(), result.Waiting[0], "ops", d))
	r.restart()
	return must(r.Drive(r.t.Context(), result.ID))
}

func (r *rig) expect(result *Result, status journal.Status) {
	r.t.Helper()
	if result.Status != status {
		r.t.Fatalf("the run is %s (error %+v, limit %q), want %s:\n%s", result.Status, result.Error, result.Limit, status, r.journal(result.ID))
	}
}

func (r *rig) expectCalls(want ...string) {
	r.t.Helper()
	if !slices.Equal(r.called, want) {
		r.t.Fatalf("called %v, want %v", r.called, want)
	}
}

func (r *rig) journal(id string) string {
	var text strings.Builder
	for _, e := range must(r.store.Events(context.Background(), id, 0, 0)) {
		fmt.Fprintf(&text, "%s %s\n", e.Type, e.Data)
	}
	return text.String()
}

func (r *rig) onlyRun() store.Run {
	return must(r.store.List(context.Background(), store.Filter{TopLevel: true, Limit: 1}))[0]
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("missing %q in:\n%s", want, text)
		}
	}
}

func check(err error) { must(0, err) }
