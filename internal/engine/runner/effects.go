package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

var (
	errTimeLimit = errors.New("the run reached its time limit")
	errCancelled = errors.New("the run was cancelled")
	errRunOver   = errors.New("the run has moved on")
	errDisowned  = errors.New("a run above it has ended for good")
)

// launch runs an effect on the goroutine of an earlier one, if that is free: growing a new
// stack for each takes 7% of a turn's CPU.
func (x *execution) launch(effect func()) {
	select {
	case x.reuse <- effect:
	default:
		go func() {
			for {
				effect()
				select {
				case effect = <-x.reuse:
				case <-x.over:
					return
				}
			}
		}()
	}
}

// post has the execution's goroutine call handle, and reports whether it will.
func (x *execution) post(handle func() error) bool {
	select {
	case x.outcomes <- handle:
		return true
	case <-x.over:
		return false
	}
}

type runKey struct{}

// RunOf returns the ID of the run that has called a model or a tool with ctx.
func RunOf(ctx context.Context) string {
	id, _ := ctx.Value(runKey{}).(string)
	return id
}

// took returns the time that counts for an effect which has just returned.
func (x *execution) took(call string, measured journal.Millis) journal.Millis {
	return x.r.clock.Took(x.row.ID, call, measured)
}

// guarded keeps a fault in a tool set from taking the process with it.
func guarded[T any](call func() (*T, error)) (result *T, err error) {
	defer func() {
		if p := recover(); p != nil {
			result, err = nil, fmt.Errorf("panic: %v", p)
		}
	}()
	if result, err = call(); result == nil && err == nil {
		err = errors.New("it returned neither a result nor an error")
	}
	return result, err
}

// look reads what may have changed between turns: the tools, and what the ancestors allow.
func (x *execution) look() {
	x.busy, x.stale = true, false
	ancestors := x.state.Started.Ancestry.Runs
	listing := x.effects
	if x.state.HasApprovedCall() {
		listing = tool.WithFreshList(listing)
	}
	x.launch(func() {
		returned := x.place.calling()
		tools, toolsErr := guarded(func() (*loop.Toolset, error) { return x.r.Toolset(listing, x.agent) })
		returned()
		above, err := x.r.ancestors(x.effects, ancestors)
		x.post(func() error {
			x.busy, x.world.Tools = false, tools
			x.useAncestors(above)
			switch {
			case x.world.Cancel:
				return nil
			case errors.Is(err, errDisowned):
				if err := x.r.store.Cancel(x.effects, x.row.ID); err != nil {
					return err
				}
				return x.collect(x.effects)
			case toolsErr != nil:
				x.world.Now = now()
				return x.record(x.state.ListingFailed(&x.world, toolsErr))
			}
			return err
		})
	})
}

// ancestors returns the rows of the runs above a child.
func (r *Runner) ancestors(ctx context.Context, runs []string) ([]store.Run, error) {
	var rows []store.Run
	for _, id := range runs {
		row, err := r.store.Get(ctx, id)
		if err != nil {
			return nil, err
		}
		// A crash, or a parent that had lost its lease, can leave a child behind.
		if row.State == store.Ended && !resumable(journal.Status(row.Status)) {
			return nil, errDisowned
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (x *execution) useAncestors(rows []store.Run) {
	x.topAgent, x.world.Ancestors = store.PayerOf(x.row).Agent, nil
	for _, row := range rows {
		x.world.Ancestors = append(x.world.Ancestors, loop.Allowance{Limits: summaryOf(row).Limits, Used: row.Usage})
	}
	if len(rows) > 0 {
		x.topAgent = store.PayerOf(rows[0]).Agent
	}
}

// caller returns who makes the run's model calls.
func (x *execution) caller() modelcall.Payer {
	return modelcall.Payer{User: x.row.Owner, Agent: x.row.Agent, Run: x.row.ID}
}

func (x *execution) callTool(action loop.CallTool) {
	ctx, stop := context.WithCancelCause(x.effects)
	call := &openCall{x: x, id: action.Started.Call, after: x.state.Seq, ctx: ctx}
	call.clock.start(action.Timeout, func() { stop(errTimeLimit) })
	x.calls[call.id], action.Call.Host = call, call
	x.launch(func() {
		returned := x.place.calling()
		result, err := guarded(func() (*tool.Result, error) { return x.agent.Tools.Call(ctx, action.Call) })
		returned()
		took := call.clock.stop()
		if err != nil && ctx.Err() != nil && !errors.Is(err, tool.ErrNotStarted) {
			err = context.Cause(ctx)
		}
		if err == nil {
			err = x.r.checkParkable(result)
		}
		stop(nil)
		call.awaitSampling()
		x.post(func() error {
			delete(x.calls, call.id)
			call.hangUp()
			return x.record(x.state.ToolReturned(&x.world, call.id, result, err, x.took(call.id, took))...)
		})
	})
}

// farewellTime bounds telling a server that its task is no longer wanted.
const farewellTime = 10 * time.Second

// cancelEffects stops what is in flight, and does its best to stop the remote tasks of parked calls.
func (x *execution) cancelEffects(ctx context.Context) {
	if x.abort != nil {
		x.abort(errCancelled)
	}
	calls := x.state.Cancellations()
	if len(calls) == 0 || x.agent == nil {
		return
	}
	ctx, stop := context.WithTimeout(ctx, farewellTime)
	defer stop()
	if _, err := x.r.Toolset(tool.WithUser(ctx, calls[0].User), x.agent); err != nil {
		return
	}
	for _, call := range calls {
		_, _ = guarded(func() (*tool.Result, error) { return x.agent.Tools.Call(ctx, call) }) // the run ends either way
	}
}
