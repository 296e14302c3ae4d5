package runner

import (
	"context"
	"encoding/json"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/store"
)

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
