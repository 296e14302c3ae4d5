package runner

import (
	"cmp"
	"context"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// maxListPage bounds the rows that List reads at a time while it looks for a status.
const maxListPage = 1000

// List returns runs, the latest first. A status, if given, replaces f's States and Statuses.
func (r *Reader) List(ctx context.Context, f store.Filter, status journal.Status) ([]*Result, error) {
	f.Pack = cmp.Or(r.pack, f.Pack)
	if status != "" {
		f.States, f.Statuses = rowsThatMayBe(status)
	}
	wanted := f.Limit
	results := []*Result{}
	for {
		page, err := r.store.List(ctx, f)
		if err != nil {
			return nil, err
		}
		for _, row := range page {
			if status != "" && !mayBe(row, status) {
				continue
			}
			result, err := r.listed(ctx, row)
			if err != nil {
				return nil, err
			}
			if status != "" && result.Status != status {
				continue
			}
			results = append(results, result)
			if len(results) == wanted {
				return results, nil
			}
		}
		if f.Limit == 0 || len(page) < f.Limit {
			return results, nil
		}
		f.Before = page[len(page)-1].ID
		f.Limit = max(wanted, min(2*f.Limit, maxListPage))
	}
}

// rowsThatMayBe selects the rows among which the runs of a status are. The status in the row of an
// unfinished run does not settle it: a claim leaves it as it was, and descendants speak for their tree.
func rowsThatMayBe(status journal.Status) (states []store.State, statuses []string) {
	switch status {
	case journal.Queued, journal.Running, journal.Interrupted, journal.Waiting:
		return []store.State{store.Ready, store.Running, store.Parked}, nil
	case journal.RetryRequired:
		return nil, []string{string(status), string(journal.Running)}
	}
	return nil, []string{string(status)}
}

// mayBe rules out, from its row alone, a run that cannot have a status.
func mayBe(row store.Run, status journal.Status) bool {
	own := statusOf(row)
	timedOut := own == journal.Waiting && status == journal.Queued
	return own == status || timedOut || summaryOf(row).Children > 0
}
