package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/store"
)

const eventsPerRead = 256

// damageError is a journal that cannot be folded, as opposed to a store that cannot be read.
type damageError struct {
	run   string
	cause error
}

func (e *damageError) Error() string {
	return fmt.Sprintf("the journal of run %s is damaged: %v (restore the store from a backup, or start a new run outside its thread)", e.run, e.cause)
}

// Events calls visit for each stored event of a run with Seq above after.
func (r *Runner) Events(ctx context.Context, id string, after int64, visit func(journal.Event) error) error {
	for {
		page, err := r.Store.Events(ctx, id, after, eventsPerRead)
		if err != nil {
			return err
		}
		for _, stored := range page {
			event, err := journal.Decode(id, stored)
			if errors.Is(err, journal.ErrUnknownType) {
				return fmt.Errorf("run %s was written by a later version of troupe, so upgrade this one: %w", id, err)
			} else if err != nil {
				return &damageError{id, err}
			}
			if err := visit(event); err != nil {
				return err
			}
			after = stored.Seq
		}
		if len(page) < eventsPerRead {
			return nil
		}
	}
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

// Thread returns the runs whose conversation a run continues, oldest first, and then the run itself.
func (r *Runner) Thread(ctx context.Context, latest string) (runs []string, err error) {
	for id, seen := latest, map[string]bool{}; id != ""; {
		started, err := r.Started(ctx, id)
		if err != nil {
			return nil, err
		}
		if seen[id] {
			return nil, &damageError{id, errors.New("it continues itself")}
		}
		runs, seen[id], id = append(runs, id), true, started.Previous
	}
	slices.Reverse(runs)
	return runs, nil
}

func (r *Runner) foldThread(ctx context.Context, state *loop.State, latest string) error {
	runs, err := r.Thread(ctx, latest)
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
	return r.Events(ctx, id, after, func(e journal.Event) error {
		if err := state.Apply(e); err != nil {
			return &damageError{id, err}
		}
		return nil
	})
}

// Started returns a run's first event, which says where its pack is.
func (r *Runner) Started(ctx context.Context, id string) (*journal.RunStarted, error) {
	first, err := r.Store.Events(ctx, id, 0, 1)
	if ignore(err, store.ErrNotFound) != nil {
		return nil, err
	}
	if len(first) == 0 {
		return nil, &damageError{id, errors.New("it has no events")}
	}
	event, err := journal.Decode(id, first[0])
	started, ok := event.Body.(*journal.RunStarted)
	if !ok {
		return nil, &damageError{id, errors.Join(errors.New("it does not begin with run.started"), err)}
	}
	return started, nil
}

// failDamaged ends a run without reading its journal, so that no worker takes it again.
func (x *execution) failDamaged(ctx context.Context, damage error) error {
	x.state = new(loop.State)
	if err := x.state.Apply(journal.Event{Run: x.row.ID, Seq: 1, Body: &journal.RunStarted{}}); err != nil {
		return err
	}
	x.state.Seq, x.state.Turns, x.state.ToolCalls = x.row.Seq, x.row.Turns, x.row.ToolCalls
	x.state.Children = summaryOf(x.row).Children
	open, err := x.r.Store.Waits(ctx, store.WaitFilter{Root: x.row.Root})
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
