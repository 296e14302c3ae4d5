package runner

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/store"
)

// damageError is a journal that cannot be folded, as opposed to a store that cannot be read.
type damageError struct {
	run   string
	cause error
}

func (e *damageError) Error() string {
	return fmt.Sprintf("the journal of run %s is damaged: %v (restore the store from a backup, or start a new run outside its thread)", e.run, e.cause)
}

// load folds a run's journal, after those of the runs whose conversation it continues.
func (r *Runner) load(ctx context.Context, row store.Run) (folded, error) {
	f := r.states.take(ctx, row.ID)
	var err error
	if f.isOf(row) {
		err = r.fold(ctx, &f, row.ID, f.state.Seq)
	} else {
		f, err = r.foldOwnThread(ctx, row)
	}
	if err == nil && f.state.Seq < row.Seq {
		err = &damageError{row.ID, fmt.Errorf("it has %d of %d events", f.state.Seq, row.Seq)}
	}
	return f, err
}

// isOf checks more than the ID, which can be used again once its run is pruned.
func (f folded) isOf(row store.Run) bool { return f.state != nil && f.state.Created.Equal(row.Created) }

// foldThread folds a conversation up to and including a run, which may be none.
func (r *Runner) foldThread(ctx context.Context, latest string) (folded, error) {
	f, runs, err := r.latestKnown(ctx, latest)
	for i := 0; i < len(runs) && err == nil; i++ {
		err = r.fold(ctx, &f, runs[i], 0)
	}
	return f, err
}

// foldOwnThread is foldThread for a run that this process is to write to, and so may store a snapshot with.
func (r *Runner) foldOwnThread(ctx context.Context, row store.Run) (folded, error) {
	f, runs, err := r.latestKnown(ctx, row.ID)
	for i := 0; i < len(runs) && err == nil; i++ {
		if runs[i] == row.ID && row.Thread != "" {
			f.takeSnapshot()
		}
		err = r.fold(ctx, &f, runs[i], 0)
	}
	return f, err
}

// latestKnown goes back from a run to the latest state of its conversation that the cache or a snapshot has.
// It returns that state, and the runs that have yet to be folded into it, oldest first.
func (r *Runner) latestKnown(ctx context.Context, latest string) (f folded, runs []string, err error) {
	f = r.cached(ctx, latest)
	if f.state == nil {
		runs, err = r.Runs.threadSince(ctx, latest, func(id string, started *journal.RunStarted) bool {
			f = r.cached(ctx, started.Previous)
			if f.state == nil && started.Thread != "" && started.Previous != "" {
				f = r.fromSnapshot(ctx, id)
			}
			return f.state != nil
		})
	}
	switch {
	case f.state == nil:
		f.state = new(loop.State)
	case f.state.ID != "":
		err = r.fold(ctx, &f, f.state.ID, f.state.Seq) // another process may have gone on with it
	}
	return f, runs, err
}

// cached takes the state whose latest run has an ID from the cache. Its state is nil if there is none.
func (r *Runner) cached(ctx context.Context, id string) folded {
	f := r.states.take(ctx, id)
	if f.state == nil {
		return f
	}
	if row, err := r.store.Get(ctx, id); err != nil || !f.isOf(row) {
		return folded{}
	}
	return f
}

func (r *Runner) fold(ctx context.Context, f *folded, id string, after int64) error {
	return r.Runs.weighedEvents(ctx, id, after, func(e journal.Event, weight int) error {
		if err := f.state.Apply(e); err != nil {
			return &damageError{id, err}
		}
		f.grow(weight)
		return nil
	})
}

// failDamaged ends a run without reading its journal, so that no worker takes it again.
func (x *execution) failDamaged(ctx context.Context, damage error) error {
	x.state, x.damaged = new(loop.State), true
	if err := x.state.Apply(journal.Event{Run: x.row.ID, Seq: 1, Body: &journal.RunStarted{}}); err != nil {
		return err
	}
	x.state.Seq, x.state.Turns, x.state.ToolCalls = x.row.Seq, x.row.Turns, x.row.ToolCalls
	x.state.Children = summaryOf(x.row).Children
	open, err := x.r.store.Waits(ctx, store.WaitFilter{Root: x.row.Root})
	if err != nil {
		return err
	}
	for _, w := range open {
		if w.Run == x.row.ID && !w.Closed {
			x.batch.Close = append(x.batch.Close, w.ID)
		}
	}
	if err := x.record(&journal.RunEnded{Status: journal.Failed, Error: &journal.Error{Code: "damaged", Message: damage.Error()}}); err != nil {
		return err
	}
	return x.end(ctx)
}
