package service

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// countingStore counts the work of reading: one for each call, and one for each row that it returns.
type countingStore struct {
	store.Store
	reads atomic.Int64
}

func counted[T any](s *countingStore, rows []T, err error) ([]T, error) {
	s.reads.Add(int64(1 + len(rows)))
	return rows, err
}

func (s *countingStore) Get(ctx context.Context, id string) (store.Run, error) {
	s.reads.Add(1)
	return s.Store.Get(ctx, id)
}

func (s *countingStore) List(ctx context.Context, f store.Filter) ([]store.Run, error) {
	rows, err := s.Store.List(ctx, f)
	return counted(s, rows, err)
}

func (s *countingStore) Waits(ctx context.Context, f store.WaitFilter) ([]store.Wait, error) {
	rows, err := s.Store.Waits(ctx, f)
	return counted(s, rows, err)
}

func (s *countingStore) Events(ctx context.Context, id string, after int64, limit int) ([]store.Event, error) {
	rows, err := s.Store.Events(ctx, id, after, limit)
	return counted(s, rows, err)
}

// routine is an agent that makes its calls in one reply, and then answers. Each reply takes a while.
type routine struct {
	calls  []string
	takes  time.Duration
	answer string
}

func (routine) Info() model.Info { return model.Info{Name: "routine", ContextWindow: 1 << 20} }

func (s routine) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	if err := pass(ctx, s.takes); err != nil {
		return nil, err
	}
	reply := &model.Reply{Usage: model.Usage{InputTokens: 1 << 18, OutputTokens: 1}}
	if len(s.calls) == 0 || len(req.Messages) > 1 {
		reply.Parts = []model.Part{model.Text("Done." + s.answer)}
		return reply, nil
	}
	for i, name := range s.calls {
		arguments := json.RawMessage(fmt.Sprintf(`{"message":"job %d"}`, i))
		reply.Parts = append(reply.Parts, model.Part{Type: model.CallPart, Name: name, Arguments: arguments})
	}
	return reply, nil
}

func pass(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

const slowToolTime = 15 * time.Second

// loadTools are slow, large, which returns 10 MiB, and risky, which needs an approval.
type loadTools struct{ slow, mostSlow atomic.Int64 }

var loadSpecs = []tool.Spec{{Name: "slow"}, {Name: "large"}, {Name: "risky", Destructive: true}}

func (*loadTools) List(context.Context) ([]tool.Spec, error) { return loadSpecs, nil }

func (l *loadTools) Call(ctx context.Context, call *tool.Call) (*tool.Result, error) {
	if call.Name == "large" {
		return tool.Text(strings.Repeat("x", 10<<20)), nil
	}
	n := l.slow.Add(1)
	defer l.slow.Add(-1)
	for most := l.mostSlow.Load(); n > most && !l.mostSlow.CompareAndSwap(most, n); {
		most = l.mostSlow.Load()
	}
	return tool.Text("done"), pass(ctx, slowToolTime)
}

// loadRig is a service whose agents are routines. A call that names an agent hands it work.
type loadRig struct {
	*Service
	t     testing.TB
	store *countingStore
	tools loadTools
}

func newLoadRig(t testing.TB, s store.Store, c Config, routines map[string]routine) *loadRig {
	r := &loadRig{t: t, store: &countingStore{Store: s}}
	agents := map[string]*runner.Agent{}
	for name, routine := range routines {
		definition := loop.Agent{Name: name, ToolGlobs: []string{"*"}}
		for other := range routines {
			definition.Members = append(definition.Members, loop.Member{ID: other, Agent: other, Tool: tool.Spec{Name: other}})
		}
		agents[name] = must(runner.NewAgent(definition, &r.tools, routine))
		c.Agents = append(c.Agents, Agent{Name: name})
	}
	c.Store, c.DataDir = r.store, t.TempDir()
	c.Fault = func(run string, err error) { t.Errorf("run %s: %v", run, err) }
	c.Runner = runner.New(runner.Config{
		Store: r.store, Pack: "load", Agents: func(name string) (*runner.Agent, error) { return agents[name], nil },
	})
	r.Service = New(c)

	var work sync.WaitGroup
	work.Go(func() { r.Work(context.Background()) })
	t.Cleanup(func() {
		r.Shutdown()
		r.Close()
		work.Wait()
	})
	return r
}

func ask(agent string) Request { return Request{Agent: agent, Parts: []model.Part{model.Text("Go.")}} }

func (r *loadRig) start(user string, req Request) string {
	return must(r.Start(r.t.Context(), User{Name: user}, req)).ID
}

// finish starts a run through the queue, and waits for it to have a status.
func (r *loadRig) finish(user string, req Request, want journal.Status) *Result {
	r.t.Helper()
	result := must(r.Await(r.t.Context(), User{Name: user}, r.start(user, req)))
	if result.Status != want {
		r.t.Fatalf("the run is %s (%+v), want %s", result.Status, result.Error, want)
	}
	return result
}

func (r *loadRig) timed(user, agent string) time.Duration {
	began := time.Now()
	r.finish(user, ask(agent), journal.Completed)
	return time.Since(began)
}

// flood starts runs until it has started the most, or is refused.
func (r *loadRig) flood(user, agent string, most int) (started int) {
	for ; started < most; started++ {
		if _, err := r.Start(r.t.Context(), User{Name: user}, ask(agent)); CodeOf(err) == QueueFull {
			break
		} else if err != nil {
			r.t.Fatal(err)
		}
	}
	return started
}

func liveMB() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc >> 20)
}
