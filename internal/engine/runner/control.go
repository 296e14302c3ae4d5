package runner

import (
	"context"
	"errors"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// Resumption changes a run as it is resumed.
type Resumption struct {
	Limits      journal.Limits
	AutoApprove bool
	// Move gives the run this process's settings from now on. A fork always has them.
	Move bool
	// Unqueued is as in Input, for a fork or a run that moves.
	Unqueued bool
}

// Resume queues whatever has stalled in a run's tree, for a worker or Drive to take, and
// returns the ID of the tree's top-level run. It fails with store.ErrOwned if that is
// being worked on, and with ErrFinished if it has ended for good.
func (r *Runner) Resume(ctx context.Context, id string, with Resumption) (string, error) {
	row, err := r.Runs.Get(ctx, id)
	if err == nil && row.Parent != "" {
		if with.Limits != (journal.Limits{}) {
			return row.Root, explain(ErrInvalid,
				"run %s is a child, whose own limits come from the pack: to change its team's, resume run %s", id, row.Root)
		}
		row, err = r.Runs.Get(ctx, row.Root)
	}
	if err != nil {
		return "", err
	}
	if row.State == store.Ended && !resumable(journal.Status(row.Status)) {
		return row.ID, explain(ErrFinished,
			"run %s is %s and cannot be resumed: start a new run, or fork this one", row.ID, row.Status)
	}
	agent, err := r.agent(row.Agent)
	if err == nil {
		err = agent.CheckCostLimit(with.Limits.Cost)
	}
	if err != nil {
		return row.ID, err
	}
	tree, err := r.Runs.subtree(ctx, row)
	if err != nil {
		return row.ID, err
	}
	for _, run := range tree {
		if err := r.requeue(ctx, run, with); err != nil {
			return row.ID, err
		}
		with.Limits = journal.Limits{} // they are for the first, which is the top-level run
	}
	return row.ID, nil
}

// requeue journals the request in a run that has stalled or that it changes, and leaves that run queued.
// A run that is held counts as stalled here: the claim succeeds only if its owner is dead.
func (r *Runner) requeue(ctx context.Context, run store.Run, with Resumption) (err error) {
	moves := false
	if with.Move {
		moves, err = r.wouldMove(ctx, run)
		if err != nil {
			return err
		}
	}
	stalled := run.State == store.Running ||
		run.Status == string(journal.RetryRequired) ||
		run.State == store.Ended && run.Parent == ""
	changes := run.State != store.Ended && (moves || with.AutoApprove || with.Limits != journal.Limits{})
	if !stalled && !changes {
		return nil
	}
	x, err := r.claim(ctx, run.ID, &journal.RunResumed{Requested: true, Limits: with.Limits, AutoApprove: with.AutoApprove})
	switch {
	case errors.Is(err, store.ErrOwned) && run.Parent != "" && !moves:
		return nil // a child that is being worked on has not stalled
	case errors.Is(err, store.ErrOwned) && !changes && summaryOf(run).Outage != nil:
		return nil // it is making a try just now
	case errors.Is(err, store.ErrOwned):
		return explain(err, "run %s is being worked on by another process", run.ID)
	case errors.Is(err, store.ErrThread):
		return explain(err, "run %s cannot be resumed, because its thread %q has gone on without it", run.ID, run.Thread)
	case err != nil || x.released:
		return err
	}
	defer x.writer.Abandon()
	if moves {
		x.batch.Unqueue = with.Unqueued
		if err := x.moveHere(); err != nil {
			return err
		}
	}
	return x.handBack(ctx)
}

// Cancel stops a run and its descendants, and returns once they have stopped.
// It needs no agent, and does nothing to a run that has ended, unless that needs a retry.
func (r *Runner) Cancel(ctx context.Context, id string) (*Result, error) {
	if err := r.askToStop(ctx, id); err != nil {
		return nil, err
	}
	return r.help(ctx, id, nil)
}

// askToStop is Store.Cancel that also reaches the runs which need a retry. The store passes
// over what has ended, so those are held meanwhile, and then left for anyone to wind down.
func (r *Runner) askToStop(ctx context.Context, id string) error {
	row, err := r.Runs.Get(ctx, id)
	if err != nil {
		return err
	}
	tree, err := r.Runs.subtree(ctx, row)
	if err != nil {
		return err
	}
	for _, run := range tree {
		if !awaitsRetry(run) {
			continue
		}
		if writer, err := r.store.Reopen(ctx, run.ID, func() {}); err == nil {
			defer writer.Abandon()
		} else if !beatenToIt(err) {
			return err
		}
	}
	return r.store.Cancel(ctx, id)
}

// awaitsRetry reports whether a run has ended in a way that leaves it unfinished.
func awaitsRetry(run store.Run) bool {
	return run.State == store.Ended && run.Status == string(journal.RetryRequired)
}

// ScopeOf returns the tool.Call.Scope of a top-level run.
func ScopeOf(run store.Run) string {
	if run.Thread == "" {
		return run.ID
	}
	return HashID(run.Pack, run.Owner, run.Thread)
}
