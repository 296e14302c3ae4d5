package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/modelcall"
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

// claim takes a run and brings it to where the loop can go on. The execution that it
// returns has already released the run if that could go no further.
func (r *Runner) claim(ctx context.Context, id string, request *journal.RunResumed) (x *execution, err error) {
	x = r.newExecution()
	take := r.store.Claim
	if request != nil {
		take = r.store.Reopen
	}
	if x.writer, err = take(ctx, id, x.notify); err != nil {
		return nil, err
	}
	x.row = x.writer.Run()
	if err = x.restore(ctx, request); err != nil {
		if errors.Is(err, journal.ErrUnknownType) {
			sleep(ctx, time.Second) // or a worker would spin on it until a newer one takes it
		}
		x.writer.Abandon()
		return nil, err
	}
	return x, nil
}

func (x *execution) restore(ctx context.Context, request *journal.RunResumed) (err error) {
	if request == nil {
		if parked, err := x.parkAgain(ctx); parked {
			return err
		}
	}
	var damage *damageError
	x.folded, err = x.r.load(ctx, x.row)
	if errors.As(err, &damage) || errors.Is(err, journal.ErrUnknownType) && x.row.Cancel {
		return x.failDamaged(ctx, err)
	} else if err != nil {
		return err
	}

	switch end := x.state.Ended; {
	case end != nil && (!resumable(end.Status) || request == nil && !x.row.Cancel):
		return x.end(ctx)
	case request != nil:
		err = x.record(request)
	case x.row.Orphaned || end != nil:
		err = x.record(&journal.RunResumed{Requested: end != nil}) // one that has ended is here to be cancelled
	}
	if err != nil {
		return err
	}

	if x.row.Orphaned {
		if err := x.chargeLostHolds(ctx); err != nil {
			return err
		}
		// The takeover is stored by itself, so that it counts though the next write is what always fails.
		if err := x.commit(ctx, store.Running); err != nil {
			return err
		}
	}

	agent, err := x.r.agent(x.row.Agent)
	if err == nil {
		x.use(agent)
	} else if !x.row.Cancel {
		return x.stopWithoutAgent(ctx, err)
	}
	for _, wait := range x.state.Waits() {
		switch {
		case wait.Kind == journal.Retry && request != nil:
			if err := x.record(&journal.WaitClosed{ID: wait.ID, Decision: journal.Withdrawn}); err != nil {
				return err
			}
		case wait.Kind == journal.Child && (x.row.Orphaned || request != nil) && !x.row.Cancel:
			x.batch.children = append(x.batch.children, wait) // it may have died before creating them
		}
	}
	return x.collect(ctx)
}

func resumable(s journal.Status) bool { return s == journal.LimitReached || s == journal.RetryRequired }

// stopWithoutAgent ends a run whose agent the pack cannot build, so that it can be resumed.
func (x *execution) stopWithoutAgent(ctx context.Context, cause error) error {
	end := &journal.RunEnded{
		Status: journal.RetryRequired,
		Error:  &journal.Error{Code: "agent_unavailable", Message: cause.Error()},
	}
	if err := x.record(end); err != nil {
		return err
	}
	return x.end(ctx)
}

// run works on the run until it parks, ends or is handed back. After an error the run
// is as a crash would leave it.
func (x *execution) run(ctx context.Context) (err error) {
	effects := context.WithValue(context.WithoutCancel(ctx), runKey{}, x.row.ID)
	if !x.released { // a damaged run has no state
		effects = tool.WithUser(effects, x.state.Started.User())
	}
	x.effects, x.abort = context.WithCancelCause(effects)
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

// failTooLarge ends a run whose next step no store would take. It goes back to what is stored,
// as a takeover would, and keeps of the lost step only what it cost.
func (x *execution) failTooLarge(ctx context.Context, cause error) (err error) {
	x.abort(errRunOver)
	x.batch = batch{Change: store.Change{Charges: x.batch.Charges, Release: x.batch.Release}}
	if x.folded, err = x.r.load(ctx, x.row); err != nil {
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
		switch action := x.state.Next(&x.world).(type) {
		case loop.Record:
			if err := x.record(action.Body); err != nil {
				return err
			}
			if err := x.commitIfLarge(ctx); err != nil {
				return err
			}
		case loop.CallTool:
			if x.r.Draining() {
				return x.handBack(ctx)
			}
			x.batch.calls = append(x.batch.calls, action)
			if err := x.record(action.Started); err != nil {
				return err
			}
		case loop.AskModel:
			obstacle, err := x.beginTurn(ctx, action, waited)
			if obstacle == nil {
				return err
			}
			if err := x.record(x.state.UnlessAside(&x.world, obstacle...)...); err != nil {
				return err
			}
		case loop.NeedArchive:
			if err := x.restoreArchive(ctx); err != nil {
				return err
			}
		case loop.Idle:
			return x.rest(ctx)
		case loop.Done:
			return x.commit(ctx, store.Ended)
		}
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

// await blocks until there is news.
func (x *execution) await(ctx context.Context) error {
	var due <-chan time.Time
	if deadline := x.nextDeadline(); !deadline.IsZero() {
		due = time.After(time.Until(deadline))
	}
	var recheck <-chan time.Time
	if x.room.settled != nil {
		recheck = modelcall.Recheck(x.room.since)
	}
	var draining <-chan struct{}
	if !x.busy && len(x.calls) == 0 {
		draining = x.r.draining
	}
	select {
	case handle := <-x.outcomes:
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return handle()
	case <-x.wake:
		return x.collect(ctx)
	case <-due:
		return x.collect(ctx)
	case <-x.room.settled:
		return nil
	case <-recheck:
		return nil
	case <-draining:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (x *execution) nextDeadline() (next time.Time) {
	for _, w := range x.state.Waits() {
		if !w.Deadline.IsZero() && (next.IsZero() || w.Deadline.Before(next)) {
			next = w.Deadline
		}
	}
	return next
}

// collect journals what has come for the run: deadlines, answers and a request to stop.
// It only notes messages, since a turn may be in flight.
func (x *execution) collect(ctx context.Context) error {
	for _, w := range x.state.Waits() {
		if w.Deadline.IsZero() || time.Now().Before(w.Deadline) {
			continue
		}
		var err error
		switch expired := (&journal.WaitClosed{ID: w.ID, Decision: journal.Expired}); {
		case answerable(w.Kind):
			// Through the store, so that an answer given just in time stands.
			err = ignore(x.r.answer(ctx, expired), store.ErrAnswered)
		case w.ForOutage():
			err = x.beginTry(expired)
		default:
			err = x.record(expired)
		}
		if err != nil {
			return err
		}
	}

	inbox, err := x.readInbox(ctx)
	if err != nil {
		return err
	}
	if x.state.CrashLooping() {
		inbox.Answers = nil // one of them may be the cause, and they keep until the run is resumed
	}
	for _, a := range inbox.Answers {
		answer := &journal.WaitClosed{}
		if json.Unmarshal(a.Data, answer) != nil {
			answer = &journal.WaitClosed{Decision: journal.Deny, Note: "the stored answer is damaged"}
		}
		answer.ID = a.Wait
		// Whoever follows a cancelled run gathers the marks of its whole tree, once.
		if !inbox.Cancel {
			if err := x.completeReport(ctx, answer); err != nil {
				return err
			}
		}
		if err := x.record(x.state.Answered(&x.world, answer)...); err != nil {
			return err
		}
		if err := x.commitIfLarge(ctx); err != nil {
			return err
		}
	}
	if inbox.Cancel && !x.world.Cancel {
		x.world.Cancel = true
		x.cancelEffects(ctx)
	}
	return nil
}

// answerable reports whether anything but the clock closes a wait.
func answerable(k journal.WaitKind) bool { return k != journal.Retry && k != journal.Task }
