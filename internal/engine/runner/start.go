package runner

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// Limits on what starts a run.
const (
	MaxInputBytes  = 32 << 20
	maxThreadBytes = 200
)

// Input starts a run.
type Input struct {
	// ID is made up if empty. One that is taken fails with store.ErrExists.
	ID    string
	Agent string
	Parts []model.Part
	Owner string
	// Thread continues the owner's conversation of that name. While the thread has an
	// unfinished run, starting another fails with store.ErrThread, unless WaitForThread
	// is set and that run gets on by itself.
	Thread        string
	WaitForThread bool

	Limits      journal.Limits
	AutoApprove bool
	HasCaller   bool
	// Ask names tools to ask about as a fork does.
	Ask []string
	// Ancestry is what an outside caller says of the team members above it. It has no Runs.
	Ancestry journal.Ancestry
	// Traceparent is the caller's span, under which the run's are to stand.
	Traceparent string
}

// Start stores a run as queued, for a worker or Drive to take, and returns its ID.
func (r *Runner) Start(ctx context.Context, in Input) (string, error) {
	x, err := r.create(ctx, in, store.Ready)
	if err != nil {
		return "", err
	}
	return x.row.ID, nil
}

// Run starts a run and drives it here. See Drive. It cancels an interrupted run that
// stands in the way on its thread: whoever sends a new message has moved on from it.
func (r *Runner) Run(ctx context.Context, in Input) (*Result, error) {
	x, err := r.create(ctx, in, store.Running)
	if err != nil {
		return nil, err
	}
	return r.drive(ctx, x.row.ID, x)
}

func (r *Runner) create(ctx context.Context, in Input, state store.State) (*execution, error) {
	agent, err := r.agent(in.Agent)
	if err != nil {
		return nil, err
	}
	if err := checkInput(agent, in); err != nil {
		return nil, err
	}
	id := cmp.Or(in.ID, NewID())
	started := &journal.RunStarted{
		Agent: in.Agent, Input: in.Parts, Owner: in.Owner, Thread: in.Thread, Scope: id, Origin: r.Origin,
		Limits: in.Limits, AutoApprove: in.AutoApprove, HasCaller: in.HasCaller, Ancestry: in.Ancestry,
		Fork: journal.Fork{Ask: in.Ask}, Traceparent: in.Traceparent,
	}
	if in.Thread == "" {
		return r.begin(ctx, id, agent, started, state)
	}
	if _, err := r.Store.Get(ctx, id); err == nil {
		return nil, store.ErrExists // and not ErrThread, which the first request with this ID would cause
	}
	started.Scope = ScopeOf(store.Run{Pack: r.Pack, Owner: in.Owner, Thread: in.Thread})
	for {
		previous, err := r.freeThread(ctx, in, state == store.Running)
		if err != nil {
			return nil, err
		}
		started.Previous = previous.ID
		var x *execution
		started.Ancestry.Doubted, err = r.unreportedDoubts(ctx, previous)
		if err == nil {
			x, err = r.begin(ctx, id, agent, started, state)
		}
		// Meanwhile the thread may have gained a run, or been pruned while it was read.
		if err == nil || !errors.Is(err, store.ErrThread) && !r.isGone(ctx, previous.ID) {
			return x, err
		}
	}
}

// isGone reports whether a run that was there has been deleted.
func (r *Runner) isGone(ctx context.Context, id string) bool {
	if id == "" {
		return false
	}
	_, err := r.Store.Get(ctx, id)
	return errors.Is(err, store.ErrNotFound)
}

func checkInput(agent *Agent, in Input) error {
	size := 0
	for _, p := range in.Parts {
		size += len(p.Text) + len(p.Data)
	}
	if size > MaxInputBytes {
		return explain(ErrInvalid, "the input is %d bytes and the limit is %d: give the agent a tool that reads it in parts", size, MaxInputBytes)
	}
	if len(in.Thread) > maxThreadBytes || !utf8.ValidString(in.Thread) || strings.ContainsFunc(in.Thread, unicode.IsControl) {
		return explain(ErrInvalid, "a thread's name is up to %d bytes of text on one line", maxThreadBytes)
	}
	if _, err := loop.Conform(model.TextOf(in.Parts), agent.Input); err != nil {
		return explain(ErrInvalid, "the input does not meet the contract of agent %s: %v", agent.Name, err)
	}
	return agent.CheckCostLimit(in.Limits.Cost)
}

// begin stores a run's first event.
func (r *Runner) begin(ctx context.Context, id string, agent *Agent, started *journal.RunStarted, state store.State) (*execution, error) {
	started.Instructions, started.Origin.Digest = agent.Instructions, agent.Digest
	row := store.Run{ID: id, Root: id, Pack: r.Pack, Agent: started.Agent, Owner: started.Owner, Thread: started.Thread, Previous: started.Previous}
	if above := started.Ancestry.Runs; len(above) > 0 {
		row.Root, row.Parent = above[0], above[len(above)-1]
	}
	x := r.newExecution()
	x.row, x.state = row, new(loop.State)
	x.use(agent)
	if state == store.Running && started.Previous != "" {
		if err := r.foldThread(ctx, x.state, started.Previous); err != nil {
			return nil, err
		}
	}
	if err := x.record(started); err != nil {
		return nil, err
	}
	writer, err := r.Store.Create(ctx, row, x.change(state), x.notify)
	if err != nil {
		return nil, err
	}
	x.writer = writer
	x.committed()
	return x, nil
}

// startChild creates the run that a Child wait is for, unless it exists.
// If it cannot be started, that is the answer to the wait.
func (x *execution) startChild(ctx context.Context, wait *journal.WaitOpened) error {
	started := x.state.ChildStart(x.world.Agent, wait)
	agent, err := x.r.agent(started.Agent)
	if err == nil {
		err = checkInput(agent, Input{Parts: started.Input, Limits: journal.Limits{Cost: x.state.Limits(x.world.Agent).Cost}})
	}
	if err != nil {
		return ignore(x.r.answer(ctx, &journal.WaitClosed{ID: wait.ID, Decision: journal.Deny, Note: err.Error()}), store.ErrAnswered)
	}
	_, err = x.r.begin(ctx, wait.Child, agent, started, store.Ready)
	x.spawned()
	return ignore(err, store.ErrExists)
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
