package simulation

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// market is three workers that crash, trees of runs under limits, and a provider that keeps the bill.
type market struct {
	store  *memstore.Store
	budget budget.Budget
	limits journal.Limits // of each tree
	// forgetful plants a bug: a crash frees what was reserved.
	forgetful bool

	mu      sync.Mutex
	dice    dice
	crashes int // left to come
	billed  map[string]store.Amount
	busy    int
	met     map[string]int
	workers sync.WaitGroup
}

var (
	marketPrice = model.Price{Input: 3, Output: 15}
	levels      = []string{"lead", "manager", "leaf"}
)

func (m *market) roll(n int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.dice.IntN(n)
}

func (m *market) meet(what string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.met[what]++
}

// trader is one worker. Once dead it reaches nothing, and another takes its place.
type trader struct {
	*market
	store.Store
	world context.Context
	die   context.CancelFunc
	life  context.Context

	gate    sync.Mutex
	writers []store.Writer
}

func (m *market) newRunner(t *trader, s store.Store) *runner.Runner {
	agents := map[string]*runner.Agent{}
	for i, name := range levels {
		policy := loop.Agent{Name: name, Instructions: name, ToolGlobs: []string{"*"}}
		if i == 0 {
			policy.Limits = m.limits
		}
		if i+1 < len(levels) {
			policy.Members = []loop.Member{{ID: levels[i+1], Agent: levels[i+1], Tool: tool.Spec{Name: "delegate"}}}
		}
		agents[name] = must(runner.NewAgent(policy, samplingTool{}, billingModel{t}))
	}
	find := func(name string) (*runner.Agent, error) { return agents[name], nil }
	return runner.New(runner.Config{Store: s, Pack: pack, Agents: find, Budgets: []budget.Budget{m.budget}})
}

func (m *market) boot(world context.Context) {
	t := &trader{market: m, Store: m.store, world: world}
	t.life, t.die = context.WithCancel(world)
	r := m.newRunner(t, t)
	m.workers.Go(func() { r.NewWorker(4, func(string, error) {}).Work(t.life) })
	m.workers.Go(func() {
		<-t.life.Done()
		r.Drain(t.life)
	})
}

// step is a moment at which the worker may crash.
func (t *trader) step() error {
	t.gate.Lock()
	defer t.gate.Unlock()
	if t.life.Err() != nil {
		return errDead
	}
	t.mu.Lock()
	crashes := t.crashes > 0 && t.dice.oneIn(40)
	if crashes {
		t.crashes--
	}
	t.mu.Unlock()
	if !crashes {
		return nil
	}
	t.die()
	for _, w := range t.writers {
		w.Abandon()
	}
	t.boot(t.world)
	return errDead
}

func (t *trader) Claim(ctx context.Context, id string, wake func()) (store.Writer, error) {
	t.gate.Lock()
	defer t.gate.Unlock()
	if t.life.Err() != nil {
		return nil, errDead
	}
	w, err := t.Store.Claim(ctx, id, wake)
	if err != nil {
		return nil, err
	}
	t.writers = append(t.writers, w)
	return tradersWriter{w, t}, nil
}

type tradersWriter struct {
	store.Writer
	t *trader
}

func (w tradersWriter) Append(ctx context.Context, c store.Change) error {
	if err := w.t.step(); err != nil {
		return err
	}
	return w.Writer.Append(ctx, c)
}

func (w tradersWriter) Reserve(ctx context.Context, hold store.Hold, limits []store.Limit) error {
	if err := w.Writer.Reserve(ctx, hold, limits); err != nil {
		return err
	}
	return w.t.step()
}

func (w tradersWriter) Holds(ctx context.Context) ([]store.Hold, error) {
	holds, err := w.Writer.Holds(ctx)
	for i := range holds {
		w.t.meet("lost hold")
		if w.t.forgetful {
			holds[i].Usage = model.Usage{}
		}
	}
	return holds, err
}

// billingModel keeps to the cap on a reply, and bills every call, whether or not anyone hears the reply.
type billingModel struct{ *trader }

func (billingModel) Info() model.Info {
	return model.Info{Name: "paid", LongestReply: 40_000, Price: &marketPrice}
}

func (b billingModel) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	reply := b.write(req)
	run := must(b.store.Get(context.Background(), runner.RunOf(ctx)))
	paid := store.Amount{Tokens: store.AmountOf(reply.Usage).Tokens, CostUSD: marketPrice.Cost(reply.Usage)}
	b.mu.Lock()
	b.billed[run.Root] = b.billed[run.Root].Add(paid)
	b.billed[run.Owner] = b.billed[run.Owner].Add(paid)
	b.busy++
	b.met["side by side"] += b.busy - 1
	b.mu.Unlock()

	time.Sleep(time.Duration(b.roll(500)) * time.Millisecond)
	b.mu.Lock()
	b.busy--
	b.mu.Unlock()
	if err := b.step(); err != nil {
		return nil, err
	}
	if b.roll(12) == 0 {
		return nil, &model.Error{Fault: model.Transient, Message: "the stream broke", Usage: reply.Usage}
	}
	return reply, nil
}

func (b billingModel) write(req *model.Request) *model.Reply {
	reply := &model.Reply{Stop: model.StopEnd, Parts: []model.Part{model.Text("done")}}
	reply.Usage = model.Usage{InputTokens: 10 + 5*len(req.Messages), OutputTokens: 1 + b.roll(1+b.roll(30_000))}
	if len(req.Messages) == 1 && len(req.Tools) > 0 {
		call := model.Part{Type: model.CallPart, Name: req.Tools[len(req.Tools)-1].Name, Arguments: []byte(`{"message":"go"}`)}
		reply.Parts = slices.Repeat([]model.Part{call}, 1+b.roll(4))
	}
	if req.MaxTokens > 0 && reply.Usage.OutputTokens > req.MaxTokens {
		reply.Stop, reply.Usage.OutputTokens = model.StopLength, req.MaxTokens
	}
	return reply
}

// samplingTool borrows the run's model.
type samplingTool struct{}

var samplingSpecs = []tool.Spec{{Name: "sample", ReadOnly: true}}

func (samplingTool) List(context.Context) ([]tool.Spec, error) { return samplingSpecs, nil }

func (samplingTool) Call(ctx context.Context, call *tool.Call) (*tool.Result, error) {
	question := &model.Message{Role: model.User, Parts: []model.Part{model.Text("?")}}
	if _, err := call.Host.Complete(ctx, &model.Request{Messages: []*model.Message{question}}); err != nil {
		return tool.Error(err.Error()), nil
	}
	return tool.Text("ok"), nil
}

// trade runs three trees for two users to their ends, and returns what was wrong.
func trade(t *testing.T, seed int, forgetful bool, met map[string]int) (violations []string) {
	synctest.Test(t, func(t *testing.T) {
		d := newDice(seed, "market")
		m := &market{store: memstore.New(), dice: d, forgetful: forgetful, met: met, billed: map[string]store.Amount{}}
		m.crashes = pick(d, 0, 3, 6)
		m.limits = journal.Limits{Cost: pick(d, 0.05, 0.25, 2, 100), Tokens: pick(d, 0, 0, 40_000)}
		m.budget = budget.Budget{Per: budget.Day, Each: budget.EachUser, Max: store.Amount{CostUSD: pick(d, 0.4, 3, 1000)}}

		desk := m.newRunner(&trader{}, m.store)
		var roots []string
		for _, owner := range []string{"ann", "ann", "bob"} {
			roots = append(roots, must(desk.Start(t.Context(), runner.Input{Agent: "lead", Owner: owner})))
		}
		world, end := context.WithCancel(t.Context())
		for range 3 {
			m.boot(world)
		}
		time.Sleep(10 * time.Minute)
		end()
		m.workers.Wait()
		violations = m.judge(desk, roots)
	})
	return violations
}

func (m *market) judge(desk *runner.Runner, roots []string) (violations []string) {
	const rounding = 1e-6
	violate := func(format string, args ...any) { violations = append(violations, fmt.Sprintf(format, args...)) }
	var counted float64
	for _, id := range roots {
		result, billed := must(desk.Runs.Result(context.Background(), id)), m.billed[id]
		m.met[string(result.Status)+" "+result.Limit]++
		counted += result.Usage.CostUSD
		used := store.AmountOf(result.Usage)
		switch {
		case !result.Settled():
			violate("%s is still %s", id, result.Status)
		case used.CostUSD < billed.CostUSD-rounding || used.Tokens < billed.Tokens:
			violate("%s counts %+v, and was billed %+v", id, used, billed)
		case used.CostUSD > m.limits.Cost+rounding, m.limits.Tokens > 0 && used.Tokens > m.limits.Tokens:
			violate("%s used %+v, under the limits %+v", id, used, m.limits)
		case result.Limit == "cost" && m.limits.Cost == 100, result.Limit == "budget" && m.budget.Max.CostUSD == 1000:
			violate("%s stopped at its %s with room to spare", id, result.Limit)
		}
	}
	for _, user := range []string{"ann", "bob"} {
		if billed := m.billed[user].CostUSD; billed > m.budget.Max.CostUSD+rounding {
			violate("%s was billed $%.4f, under a budget of %v", user, billed, m.budget)
		}
	}
	ledger := must(m.store.Balances(context.Background(), []store.Account{{Pack: pack}}))[0]
	if ledger.Held != (store.Amount{}) || ledger.Spent.CostUSD > counted+rounding || ledger.Spent.CostUSD < counted-rounding {
		violate("the ledger has %+v, and the runs count $%.4f", ledger, counted)
	}
	return violations
}

func TestNoLimitIsPassedByTreesThatCrashOnThreeWorkers(t *testing.T) {
	met := map[string]int{}
	for seed := range 150 {
		for _, violation := range trade(t, seed, false, met) {
			t.Errorf("seed %d: %s", seed, violation)
		}
	}
	t.Log(met)
	for _, what := range []string{"completed ", "limit_reached cost", "limit_reached tokens", "limit_reached budget", "lost hold", "side by side"} {
		if met[what] == 0 {
			t.Errorf("no seed met %q", what)
		}
	}
}

func TestACrashThatFreesItsReservationIsCaught(t *testing.T) {
	for seed := range 50 {
		if len(trade(t, seed, true, map[string]int{})) > 0 {
			return
		}
	}
	t.Error("no seed noticed")
}
