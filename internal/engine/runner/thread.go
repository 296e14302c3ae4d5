package runner

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// freeThread returns the thread's latest run, if it has one, once that has ended.
// Only a caller who drives its own run waits for that, and helps it along meanwhile.
func (r *Runner) freeThread(ctx context.Context, in Input, driving bool) (store.Run, error) {
	for {
		rows, err := r.store.List(ctx, store.Filter{Pack: r.pack, Owner: &in.Owner, Thread: in.Thread, Limit: 1})
		if err != nil || len(rows) == 0 {
			return store.Run{}, err
		}
		if rows[0].State == store.Ended {
			return r.leaveBehind(ctx, rows[0])
		}
		id := rows[0].ID
		latest, err := r.Runs.ResultOf(ctx, rows[0])
		if err != nil {
			return store.Run{}, err
		}
		switch {
		case latest.Status == journal.RetryRequired, driving && latest.Status == journal.Interrupted:
			_, err = r.Cancel(ctx, id)
		case !driving || latest.AtRest() || r.Draining():
			err = explain(store.ErrThread, "thread %q has run %s, which is %s: let it finish, or cancel it. "+
				"To give it a message, use `troupe runs send` or POST /v1/runs/ID/messages", in.Thread, id, latest.Status)
		default:
			err = r.helpAlong(ctx, id, in.Thread)
		}
		if err != nil {
			return store.Run{}, err
		}
	}
}

// helpAlong works on the run that holds up a thread, unless that run belongs elsewhere.
func (r *Runner) helpAlong(ctx context.Context, id, thread string) error {
	_, err := r.help(ctx, id, nil)
	if errors.Is(err, errElsewhere) {
		return explain(store.ErrThread, "thread %q has an unfinished run: %v", thread, err)
	}
	return err
}

// leaveBehind cancels a run that stalled with a person or a child still to hear from.
// Once its thread has gone on, nothing could act on their answers.
func (r *Runner) leaveBehind(ctx context.Context, run store.Run) (store.Run, error) {
	if !awaitsRetry(run) {
		return run, nil
	}
	waits, err := r.store.Waits(ctx, store.WaitFilter{Root: run.ID})
	if err != nil || !slices.ContainsFunc(waits, func(w store.Wait) bool { return !w.Closed }) {
		return run, err
	}
	if _, err := r.Cancel(ctx, run.ID); err != nil {
		return run, err
	}
	return r.Runs.Get(ctx, run.ID)
}

// unreportedMarks returns the marks of a cancelled run's children. Such a run does not
// wait for their reports, so its own journal does not know of them.
func (r *Runner) unreportedMarks(ctx context.Context, run store.Run) (marks []journal.Mark, err error) {
	if run.Status != string(journal.Cancelled) || summaryOf(run).Children == 0 {
		return nil, nil
	}
	if _, err := r.help(ctx, run.ID, nil); err != nil { // they may still be stopping
		return nil, err
	}
	children, err := r.store.List(ctx, store.Filter{Root: run.Root, Statuses: []string{string(journal.Cancelled)}})
	if err != nil {
		return nil, err
	}
	for _, child := range children {
		if child.ID == run.ID {
			continue
		}
		loaded, err := r.foldThread(ctx, child.ID)
		if err != nil {
			return nil, err
		}
		under := slices.Contains(loaded.state.Started.Ancestry.Runs, run.ID)
		if end := loaded.state.Ended; under && end != nil && end.Status == journal.Cancelled {
			marks = append(marks, loaded.state.Marks()...)
		}
	}
	return marks, nil
}

// completeReport adds to a cancelled child's report the unknown outcomes of the runs under it.
func (x *execution) completeReport(ctx context.Context, report *journal.WaitClosed) error {
	wait := x.state.Wait(report.ID)
	if wait == nil || wait.Kind != journal.Child || report.Decision != journal.Deny {
		return nil
	}
	child, err := x.r.store.Get(ctx, wait.Child)
	if err != nil {
		return ignore(err, store.ErrNotFound) // it could not be started
	}
	marks, err := x.r.unreportedMarks(ctx, child)
	report.AddUnknownOutcomes(marks)
	return err
}
