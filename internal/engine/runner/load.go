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
		f, err = r.foldThread(ctx, row.ID)
	}
	if err == nil && f.state.Seq < row.Seq {
		err = &damageError{row.ID, fmt.Errorf("it has %d of %d events", f.state.Seq, row.Seq)}
	}
	return f, err
}

// isOf checks more than the ID, which can be used again once its run is pruned.
func (f folded) isOf(row store.Run) bool { return f.state != nil && f.state.Created.Equal(row.Created) }

// foldThread folds a conversation up to and including a run, which may be none.
// It reads only what has been written since the latest state that the cache has of it.
func (r *Runner) foldThread(ctx context.Context, latest string) (folded, error) {
	f := folded{state: new(loop.State)}
	runs, err := r.Runs.threadSince(ctx, latest, func(id string) bool {
		cached := r.states.take(ctx, id)
		if cached.state == nil {
			return false
		}
		row, err := r.store.Get(ctx, id)
		if err != nil || !cached.isOf(row) {
			return false
		}
		f = cached
		return true
	})
	if err == nil && f.state.ID != "" {
		err = r.fold(ctx, &f, f.state.ID, f.state.Seq) // another process may have gone on with it
	}
	for i := 0; i < len(runs) && err == nil; i++ {
		err = r.fold(ctx, &f, runs[i], 0)
	}
	return f, err
}

func (r *Runner) fold(ctx context.Context, f *folded, id string, after int64) error {
	return r.Runs.weighedEvents(ctx, id, after, func(e journal.Event, weight int) error {
		if err := f.state.Apply(e); err != nil {
			return &damageError{id, err}
		}
		f.bytes += weight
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
	return x.commit(ctx, store.Ended)
}
