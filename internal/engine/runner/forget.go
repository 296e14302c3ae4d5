package runner

import (
	"context"
	"slices"

	"github.com/troupe/troupe/store"
)

// RunsOf returns the top-level runs that hold what an owner said, the latest first, as Prune takes them.
// Those are their own, and anyone's forks of them. Nothing indexes a fork of format 1, so it reads every row.
func (r *Retention) RunsOf(ctx context.Context, owner string) ([]store.Run, error) {
	var candidates []store.Run
	filter := store.Filter{Pack: r.pack, TopLevel: true, Limit: rowsPerRead, MaxBytes: bytesPerRead}
	for more := true; more; {
		page, err := r.store.List(ctx, filter)
		if err != nil {
			return nil, err
		}
		for _, run := range page {
			filter.Before = run.ID
			run.Original = summaryOf(run).Original
			run.Summary = nil
			if run.Owner == owner || run.Original != "" {
				candidates = append(candidates, run)
			}
		}
		more = len(page) > 0
		filter.Limit = min(2*len(page), rowsPerRead)
	}

	chosen := map[string]bool{}
	for _, run := range slices.Backward(candidates) { // an original is older than its fork
		reads := map[string]bool{}
		if err := r.noteOriginal(ctx, run, reads); err != nil {
			return nil, err
		}
		chosen[run.ID] = run.Owner == owner
		for root := range reads {
			chosen[run.ID] = chosen[run.ID] || chosen[root]
		}
	}
	return slices.DeleteFunc(candidates, func(run store.Run) bool { return !chosen[run.ID] }), nil
}
