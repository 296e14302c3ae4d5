// Package runner executes the loop's actions through the three seams.
//
// A [Runner] executes runs. While a process works on a run it has an execution: the run's one
// writer. A run that waits has none, and whichever process claims it next folds its journal and goes on.
//
// A run is seen through in one of two ways: by its caller, with [Runner.Run] or [Runner.Drive], or
// in the background, by a [Worker]. A [Reader] shows runs, and [Retention] deletes them.
// Nothing here asks who is calling: package service does.
package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// The errors that lie with the caller, beside those of package store.
var (
	ErrInvalid  = errors.New("invalid request")
	ErrFinished = fmt.Errorf("%w: the run has ended for good", ErrInvalid)
)

// Invalid returns an ErrInvalid with a message of its own.
func Invalid(format string, args ...any) error { return explain(ErrInvalid, format, args...) }

// explained gives a sentinel error a message of its own.
type explained struct {
	kind    error
	message string
}

func (e explained) Error() string { return e.message }
func (e explained) Unwrap() error { return e.kind }

func explain(kind error, format string, args ...any) error {
	return explained{kind, fmt.Sprintf(format, args...)}
}

// Config sets up a Runner. Only Store is required, though a runner without Agents can
// only answer and cancel.
type Config struct {
	Store store.Store
	// Pack scopes the runs that the runner starts, shows and takes. Empty shows all.
	Pack string
	// Agents finds an agent by name. It should return the same *Agent each time.
	Agents func(name string) (*Agent, error)
	// Origin is recorded in each run.
	Origin journal.Origin
	// Redactor is applied to all that enters the journal, and so to all that is derived from it.
	Redactor *redact.Redactor
	// Notify leaves a WebhookEvent in the store whenever a run waits for a person or ends.
	Notify bool
	// Budgets bound what the pack spends over time.
	Budgets []budget.Budget
	// RetryFor is how long a run tries to outlast an outage of a model or a server. See Runner.Serve.
	RetryFor time.Duration
	// StoreRetryFor is how long a failing write is retried before the run is abandoned.
	StoreRetryFor time.Duration
	// Clock is by default the wall clock.
	Clock Clock
}

// Runner runs agents on one store. It is safe for concurrent use.
type Runner struct {
	// These four are as in Config.
	Agents   func(name string) (*Agent, error)
	Origin   journal.Origin
	Redactor *redact.Redactor
	Notify   bool

	// Runs reads the runs of its pack.
	Runs *Reader
	// Calls is the path that every model call takes, in a run or outside one.
	Calls *modelcall.Path

	store     store.Store
	pack      string
	clock     Clock
	observers observers
	states    stateCache
	lastOffer atomic.Pointer[encodedOffer]

	retryFor      time.Duration
	storeRetryFor time.Duration
	served        atomic.Bool
	writeFault    atomic.Pointer[writeFault]

	mu         sync.Mutex
	executions sync.WaitGroup
	draining   chan struct{}
	drained    context.Context
	endDrain   context.CancelFunc
	alive      context.Context // until Drain runs out of time
	halt       context.CancelFunc
}

// New returns a Runner. It starts no goroutine.
func New(c Config) *Runner {
	r := &Runner{
		Agents:   withScripts(c.Agents),
		Origin:   c.Origin,
		Redactor: c.Redactor,
		Notify:   c.Notify,
		Runs:     NewReader(c.Store, c.Pack),
		Calls:    &modelcall.Path{Redactor: c.Redactor, Ledger: &modelcall.Ledger{Store: c.Store, Pack: c.Pack, Budgets: c.Budgets}},
		store:    c.Store,
		pack:     c.Pack,
		clock:    cmp.Or[Clock](c.Clock, wallClock{}),
		draining: make(chan struct{}),

		retryFor:      c.RetryFor,
		storeRetryFor: c.StoreRetryFor,
	}
	if c.Notify {
		r.Calls.Ledger.Alert = r.alert
	}
	r.drained, r.endDrain = context.WithCancel(context.Background())
	r.alive, r.halt = context.WithCancel(context.Background())
	return r
}

// Agent is an agent's policy, with the models and tools that it runs on.
type Agent struct {
	loop.Agent
	models     []model.Model
	summariser model.Model
	Tools      tool.Set                   // all that its servers have; see Runner.Toolset
	listed     atomic.Pointer[[]*listing] // the latest first

	// Interpreter takes the model's seat in the agent's scripts. An agent with Code needs one.
	Interpreter model.Model
	scripts     atomic.Pointer[Agent] // as they run under it
	author      model.Model           // in such an agent, the model that writes the scripts
}

// NewAgent joins a policy to its tools, which may be nil, and to its model and fallbacks.
func NewAgent(policy loop.Agent, tools tool.Set, models ...model.Model) (*Agent, error) {
	if len(models) == 0 {
		return nil, explain(ErrInvalid, "agent %s has no model", policy.Name)
	}
	a := &Agent{Agent: policy, Tools: tools}
	a.Models = nil
	seen := map[string]bool{}
	for _, m := range models {
		info := m.Info()
		if seen[info.Name] {
			continue
		}
		seen[info.Name] = true
		a.models, a.Models = append(a.models, m), append(a.Models, info)
	}
	if a.Digest == "" {
		a.Digest = HashID(a.Instructions)
	}
	return a, a.CheckCostLimit(a.Limits.Cost)
}

// With returns the same policy on other tools and, if one is given, another model.
func (a *Agent) With(tools tool.Set, m model.Model) *Agent {
	other := &Agent{Agent: a.Agent, models: a.models, summariser: a.summariser, Tools: tools, Interpreter: a.Interpreter}
	if m != nil {
		other.summariser, other.Summariser = nil, nil
		other.models, other.Models = []model.Model{m}, []model.Info{m.Info()}
	}
	return other
}

// SummariseWith has m write the summaries of the agent's compactions. It comes before the agent's first run.
func (a *Agent) SummariseWith(m model.Model) error {
	a.summariser, a.Summariser = m, new(m.Info())
	return a.CheckCostLimit(a.Limits.Cost)
}

// modelAt returns the model that a loop.AskModel names.
func (a *Agent) modelAt(i int) model.Model {
	if i == loop.SummaryModel {
		return a.summariser
	}
	return a.models[i]
}

// AllModels describes every model that the agent may call, its first model first.
func (a *Agent) AllModels() []model.Info {
	if a.Summariser == nil {
		return a.Models
	}
	return append(slices.Clip(a.Models), *a.Summariser)
}

// policy returns the agent's policy, with any context window that a server has named since it was built.
func (a *Agent) policy() *loop.Agent {
	policy := &a.Agent
	for i, m := range a.models {
		if window := m.Info().ContextWindow; window != a.Models[i].ContextWindow {
			policy = new(*policy)
			policy.Models = slices.Clone(policy.Models)
			policy.Models[i].ContextWindow = window
		}
	}
	return policy
}

// LimitsInForce returns the agent's limits, with the defaults for those that it leaves out.
func (a *Agent) LimitsInForce() journal.Limits { return a.Limits.Or(loop.DefaultLimits) }

// Model returns the agent's first model.
func (a *Agent) Model() model.Model { return a.models[0] }

// CheckCostLimit refuses a cost limit that could not be enforced.
func (a *Agent) CheckCostLimit(limit float64) error {
	for _, m := range a.AllModels() {
		if limit > 0 && m.Price == nil {
			return explain(ErrInvalid, "agent %s has a cost limit, but the price of model %s is not known: run `troupe models update`, set the model's price, or drop the limit", a.Name, m.Name)
		}
	}
	return nil
}

func redacted(r *redact.Redactor, specs []tool.Spec) (clean []tool.Spec, changed bool, err error) {
	data, err := plainjson.Marshal(specs)
	if err != nil {
		return nil, false, err
	}
	data, changed = r.JSON(data)
	if !changed {
		return specs, false, nil
	}
	err = json.Unmarshal(data, &clean)
	return clean, true, err
}

func (r *Runner) agent(name string) (*Agent, error) {
	if r.Agents == nil {
		return nil, explain(ErrInvalid, "no pack is loaded that has the agent %s", name)
	}
	return r.Agents(name)
}

// NewID returns an ID for a run.
func NewID() string {
	var random [13]byte
	rand.Read(random[:])
	return loop.ID(random[:])
}

// HashID returns the same run ID for the same parts, as an idempotency key needs.
func HashID(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return loop.ID(sum[:])
}

// signal leaves a token in a channel of capacity one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
