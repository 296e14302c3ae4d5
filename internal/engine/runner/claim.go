package runner

import (
	"context"
	"errors"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// claim takes a run and brings it to where the loop can go on. The execution that it
// returns has already released the run if that could go no further.
func (r *Runner) claim(ctx context.Context, id string, request *journal.RunResumed) (x *execution, err error) {
	x = r.newExecution()
	take := r.store.Claim
	if request != nil {
		take = r.store.Reopen
	}
	x.writer, err = take(ctx, id, x.notify)
	if err != nil {
		return nil, err
	}
	x.row = x.writer.Run()
	err = x.restore(ctx, request)
	if err != nil {
		if errors.Is(err, journal.ErrUnknownType) {
			_ = ctxtime.Sleep(ctx, time.Second) // or a worker would spin on it until a newer one takes it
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

	end := x.state.Ended
	if end != nil && (!resumable(end.Status) || request == nil && !x.row.Cancel) {
		return x.end(ctx)
	}
	refusal := x.r.checkSettings(x.state.Origin().Settings, x.row.Root)
	works := request == nil && !x.row.Cancel // to queue a run or to stop it, a process needs none of its settings
	if works && refusal != nil && !x.stopsStray() {
		return x.giveBack(ctx, refusal)
	}

	switch {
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
	switch {
	case works && refusal != nil:
		return x.stopWithoutAgent(ctx, refusal)
	case err != nil && !x.row.Cancel:
		return x.stopWithoutAgent(ctx, err)
	case err == nil && (refusal == nil || !x.row.Cancel):
		x.use(agent)
	}
	if works {
		if err := x.moveHere(); err != nil {
			return err
		}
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
