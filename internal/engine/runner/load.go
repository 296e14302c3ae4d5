package runner

import (
	"context"
	"fmt"
	"sync"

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
func (r *Runner) load(ctx context.Context, row store.Run) (*loop.State, error) {
	state := r.parked.take(row.ID)
	var err error
	if state != nil && state.Created.Equal(row.Created) { // an ID can be used again once its run is pruned
		err = r.fold(ctx, state, row.ID, state.Seq)
	} else {
		state = new(loop.State)
		err = r.foldThread(ctx, state, row.ID)
	}
	if err == nil && state.Seq < row.Seq {
		err = &damageError{row.ID, fmt.Errorf("it has %d of %d events", state.Seq, row.Seq)}
	}
	return state, err
}

func (r *Runner) foldThread(ctx context.Context, state *loop.State, latest string) error {
	runs, err := r.Runs.Thread(ctx, latest)
	if err != nil {
		return err
	}
	for _, id := range runs {
		if err := r.fold(ctx, state, id, 0); err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) fold(ctx context.Context, state *loop.State, id string, after int64) error {
	return r.Runs.Events(ctx, id, after, func(e journal.Event) error {
		if err := state.Apply(e); err != nil {
			return &damageError{id, err}
		}
		return nil
	})
}

// failDamaged ends a run without reading its journal, so that no worker takes it again.
func (x *execution) failDamaged(ctx context.Context, damage error) error {
	x.state = new(loop.State)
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

// stateCache keeps the states of the runs that parked last. Without it a run that waits
// on every turn, as one on its caller's model does, would cost the square of its length.
type stateCache struct {
	mu     sync.Mutex
	states [64]*loop.State
	next   int
}

func (c *stateCache) put(s *loop.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.states[c.next] = s
	c.next = (c.next + 1) % len(c.states)
}

func (c *stateCache) take(id string) *loop.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, s := range c.states {
		if s != nil && s.ID == id {
			c.states[i] = nil
			return s
		}
	}
	return nil
}
