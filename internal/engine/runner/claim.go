package runner

import (
	"context"
	"errors"
	"fmt"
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

	agent, err := x.agentHere()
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

// agentHere returns the run's agent as this process has it. Nobody has asked a server to move a run,
// so it refuses one that belongs elsewhere.
func (x *execution) agentHere() (*Agent, error) {
	if x.r.served.Load() {
		if err := x.r.checkOrigin(x.state.Started.Origin, x.row.Root); err != nil {
			return nil, err
		}
	}
	return x.r.agent(x.row.Agent)
}

// checkOrigin refuses a run whose calls would go astray in this process. What was approved for staging
// must not be done in production, and an approved call must not be lost for want of its tool.
func (r *Runner) checkOrigin(origin journal.Origin, root string) error {
	switch {
	case origin.GoTools && !r.Origin.GoTools:
		return fmt.Errorf("run %s began in a Go program that has tools of its own: "+
			"resume it there, and keep other servers off that program's store", root)
	case origin.Station != "" && origin.Station != r.Origin.Station:
		return fmt.Errorf("run %[1]s began in the station %[2]s, which this process is not in: "+
			"go on with `troupe runs resume %[1]s`, and give each station a store of its own", root, origin.Station)
	}
	return nil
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
