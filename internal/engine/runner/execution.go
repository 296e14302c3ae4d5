package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// execution is one process's turn at a run, from its claim until it parks or ends.
// One goroutine owns it. Effects run on others, and hand back what to do with their outcome.
type execution struct {
	r      *Runner
	row    store.Run
	writer store.Writer
	folded
	agent  *Agent
	world  loop.World
	batch  batch
	unread []store.Message // found in the inbox, and not yet journaled

	wake     chan struct{}
	outcomes chan func() error
	reuse    chan func() // read by the goroutines whose effect has returned
	over     chan struct{}
	place    *place
	spawned  func() // told of each child run that it creates

	effects  context.Context
	abort    context.CancelCauseFunc
	calls    map[string]*openCall // in flight, by ID
	busy     bool                 // an effect is in flight during which the loop must not be asked
	stale    bool                 // the tools and budgets are to be read again
	trying   bool                 // the batch is a try in an outage, which has got nowhere so far
	released bool
	damaged  bool         // its state is not the fold of its journal
	scratch  map[int]*any // by model
	topAgent string       // of the top-level run, to which its spending is booked
	room     roomWait
}

func (r *Runner) newExecution() *execution {
	return &execution{
		r: r, stale: true, spawned: func() {},
		wake: make(chan struct{}, 1), outcomes: make(chan func() error), reuse: make(chan func()), over: make(chan struct{}),
		calls: map[string]*openCall{}, scratch: map[int]*any{},
		world: loop.World{Served: r.served.Load(), RetryFor: r.retryFor},
	}
}

func (x *execution) notify() { signal(x.wake) }

func (x *execution) use(agent *Agent) {
	x.agent, x.world.Agent = agent, agent.policy()
}

// run works on the run until it parks, ends or is handed back. After an error the run
// is as a crash would leave it.
func (x *execution) run(ctx context.Context) (err error) {
	x.effects, x.abort = x.effectsContext(ctx)
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("run %s: internal error: %v", x.row.ID, p)
		}
		x.abort(tool.ErrLeaving)
		close(x.over)
		x.writer.Abandon()
	}()
	for err == nil && !x.released {
		if !x.busy {
			err = x.advance(ctx)
		}
		if errors.Is(err, store.ErrUnread) {
			err = x.catchUp(ctx)
			continue
		}
		if err == nil && !x.released {
			err = x.await(ctx)
		}
	}
	if errors.Is(err, store.ErrTooLarge) {
		return x.failTooLarge(ctx, err)
	}
	return err
}

// effectsContext names the run and its user to models and tools. It outlives ctx until it is aborted.
func (x *execution) effectsContext(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx = context.WithValue(context.WithoutCancel(ctx), runKey{}, x.row.ID)
	if !x.released { // a damaged run has no state
		ctx = tool.WithUser(ctx, x.state.Started.User())
	}
	return context.WithCancelCause(ctx)
}

// failTooLarge ends a run whose next step no store would take. It goes back to what is stored,
// as a takeover would, and keeps of the lost step only what it cost.
func (x *execution) failTooLarge(ctx context.Context, cause error) (err error) {
	x.abort(errRunOver)
	x.batch = batch{Change: store.Change{Charges: x.batch.Charges, Release: x.batch.Release}}
	x.folded, err = x.r.load(ctx, x.row)
	if err != nil {
		return err
	}
	end := &journal.RunEnded{Status: journal.Failed, Error: &journal.Error{Code: "too_large", Message: cause.Error()}}
	var next loop.Action = loop.Record{Body: &journal.RunResumed{}}
	for x.state.Ended == nil {
		if err := x.record(next.(loop.Record).Body); err != nil { // no call runs after a takeover, so it is never Idle
			return err
		}
		next = x.state.WindDown(end)
	}
	return x.end(ctx)
}

// advance does what the loop says, until it must wait for something.
// It fails with store.ErrUnread if a message has come before a turn or the end.
func (x *execution) advance(ctx context.Context) error {
	if err := x.takeNews(ctx); err != nil {
		return err
	}
	waited := x.room
	x.room = roomWait{}
	for {
		if x.stale && x.state.NeedsTools(&x.world) {
			x.batch.CaughtUp = x.state.BetweenTurns() // this may be the last write before a turn
			return x.unlessDraining(ctx, x.look)
		}
		x.world.Now = now()
		more, err := x.perform(ctx, x.state.Next(&x.world), waited)
		if err != nil || !more {
			return err
		}
	}
}

// perform does one action, and reports whether the loop may be asked for the next at once.
func (x *execution) perform(ctx context.Context, action loop.Action, waited roomWait) (more bool, _ error) {
	switch action := action.(type) {
	case loop.Record:
		if err := x.record(action.Body); err != nil {
			return false, err
		}
		return true, x.commitIfLarge(ctx)
	case loop.CallTool:
		if x.r.Draining() {
			return false, x.handBack(ctx)
		}
		x.batch.calls = append(x.batch.calls, action)
		return true, x.record(action.Started)
	case loop.AskModel:
		obstacle, err := x.beginTurn(ctx, action, waited)
		if obstacle == nil {
			return false, err
		}
		return true, x.record(x.state.UnlessAside(&x.world, obstacle...)...)
	case loop.NeedArchive:
		return true, x.restoreArchive(ctx)
	case loop.Done:
		return false, x.commit(ctx, store.Ended)
	default: // loop.Idle
		return false, x.rest(ctx)
	}
}

func (x *execution) unlessDraining(ctx context.Context, effect func()) error {
	if x.r.Draining() {
		return x.handBack(ctx)
	}
	err := x.commit(ctx, store.Running)
	if err == nil {
		effect()
	}
	return err
}

// handBack leaves the run for another process, once its calls have returned.
func (x *execution) handBack(ctx context.Context) error {
	if err := x.commit(ctx, store.Running); err != nil || len(x.calls) > 0 {
		return err
	}
	return x.commit(ctx, store.Ready)
}

// rest parks the run, unless a call is open or a retry is moments away.
func (x *execution) rest(ctx context.Context) error {
	if err := x.cancelWithdrawn(ctx); err != nil {
		return err
	}
	holding := len(x.calls) > 0 || len(x.batch.calls) > 0 ||
		!x.r.Draining() && slices.ContainsFunc(x.state.Waits(), shortRetry)
	if holding || len(x.batch.children) > 0 {
		if err := x.commit(ctx, store.Running); err != nil || holding {
			return err
		}
	}
	return x.commit(ctx, store.Parked)
}

func shortRetry(w *journal.WaitOpened) bool {
	return w.Kind == journal.Retry && !w.ForOutage() && time.Until(w.Deadline) <= loop.ShortRetry
}
