package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/troupe/troupe/store"
)

// Retention chooses and deletes old runs.
type Retention struct {
	store store.Store
	pack  string
}

// NewRetention returns the Retention of one pack's runs, or of all if pack is empty.
func NewRetention(s store.Store, pack string) *Retention { return &Retention{store: s, pack: pack} }

// Prunable returns the top-level runs that finished before the given time, the latest first.
// A thread goes whole or not at all, since each of its runs reads those before it. A fork that
// stays keeps its original, whose thread and children it reads.
func (r *Retention) Prunable(ctx context.Context, before time.Time) ([]store.Run, error) {
	var prunable []store.Run
	threadStays := map[string]bool{} // by scope; it has an entry for each thread seen so far
	forked := map[string]bool{}      // the trees that a fork which stays reads
	filter := store.Filter{Pack: r.pack, TopLevel: true, Limit: rowsPerRead, MaxBytes: bytesPerRead}
	for {
		page, err := r.store.List(ctx, filter)
		if err != nil {
			return nil, err
		}
		if len(page) == 0 {
			return slices.DeleteFunc(prunable, func(run store.Run) bool { return threadStays[ScopeOf(run)] }), nil
		}
		for _, run := range page {
			// The row of a fork stored in format 1 does not name its original, but every summary does.
			run.Original = summaryOf(run).Original
			run.Summary = nil // there may be very many

			// A run that needs a retry is unfinished, unless its thread has gone on without it.
			scope := ScopeOf(run)
			_, followed := threadStays[scope]
			finished := run.State == store.Ended && (followed || !awaitsRetry(run))
			goes := finished && run.Updated.Before(before) && !forked[run.ID]
			if run.Thread != "" {
				threadStays[scope] = threadStays[scope] || !goes
			}
			if goes {
				prunable = append(prunable, run)
			} else if err := r.noteOriginal(ctx, run, forked); err != nil {
				return nil, err
			}
		}
		filter.Before = page[len(page)-1].ID
		filter.Limit = min(2*len(page), rowsPerRead)
	}
}

// noteOriginal adds to forked the root of the tree that a run reads, if the run is a fork.
// A fork is always dealt with before its original, which is older.
func (r *Retention) noteOriginal(ctx context.Context, run store.Run, forked map[string]bool) error {
	if run.Original == "" {
		return nil
	}
	original, err := r.store.Get(ctx, run.Original)
	if err != nil {
		return ignore(err, store.ErrNotFound)
	}
	forked[original.Root] = true
	return nil
}

// Pruned says what Prune did.
type Pruned struct {
	Deleted int
	Kept    []string // the runs that are in use again
}

// Prune deletes the runs that Prunable returned. Each thread, and each run outside one, goes in one
// transaction, so Prune is safe beside live workers and may be killed at any point. What has been
// resumed, continued or forked since it was listed stays. deleted is told each scope that is gone.
func (r *Retention) Prune(ctx context.Context, runs []store.Run, deleted func(scope string) error) (Pruned, error) {
	var pruned Pruned
	forked := map[string]bool{}
	for _, group := range groupByScope(runs) {
		err := store.ErrInUse
		if !slices.ContainsFunc(group, func(run store.Run) bool { return forked[run.ID] }) {
			err = r.store.Delete(ctx, group...)
		}
		switch {
		case err == nil:
			pruned.Deleted += len(group)
			err = deleted(ScopeOf(group[0]))
		case errors.Is(err, store.ErrInUse):
			for _, run := range group {
				pruned.Kept = append(pruned.Kept, run.ID)
			}
			err = r.noteOriginal(ctx, group[0], forked) // a fork is on no thread, so it is alone in its group
		case errors.Is(err, store.ErrNotFound):
			err = nil // another prune was first
		}
		if err != nil {
			return pruned, err
		}
	}
	return pruned, nil
}

// groupByScope gathers the runs of each thread. It takes runs the latest first, and places a
// thread where its first run was, so that every fork comes before the group of its original.
func groupByScope(runs []store.Run) [][]store.Run {
	var groups [][]store.Run
	place := map[string]int{}
	for _, run := range slices.Backward(runs) {
		scope := ScopeOf(run)
		if _, seen := place[scope]; !seen {
			place[scope] = len(groups)
			groups = append(groups, nil)
		}
		groups[place[scope]] = append(groups[place[scope]], run)
	}
	slices.Reverse(groups)
	return groups
}
