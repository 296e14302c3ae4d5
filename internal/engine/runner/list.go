package runner

import (
	"cmp"
	"context"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// A list reads up to this many rows at a time, and this many bytes of their summaries.
const (
	rowsPerRead  = 1000
	bytesPerRead = 4 << 20
)

// List returns runs, the latest first. A status, if given, replaces f's Statuses and Busy.
// It stops at the run that brings the Bytes of the results to f.MaxBytes.
func (r *Reader) List(ctx context.Context, f store.Filter, status journal.Status) ([]*Result, error) {
	f.Pack = cmp.Or(r.pack, f.Pack)
	if status != "" {
		f.Statuses, f.Busy = rowsThatMayBe(status)
	}
	wanted, room := f.Limit, f.MaxBytes
	f.Limit = min(cmp.Or(wanted, rowsPerRead), rowsPerRead)
	f.MaxBytes = bytesPerRead
	results, size := []*Result{}, 0
	for {
		page, err := r.store.List(ctx, f)
		if err != nil {
			return nil, err
		}
		read := 0
		for _, row := range page {
			read += len(row.Summary)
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
			size += result.Bytes()
			if len(results) == wanted || room > 0 && size >= room {
				return results, nil
			}
		}
		if len(page) < f.Limit && read < bytesPerRead {
			return results, nil
		}
		f.Before = page[len(page)-1].ID
		f.Limit = min(2*len(page), rowsPerRead)
	}
}

// rowsThatMayBe selects the rows among which the runs of a status are. The status in the row of an
// unfinished run does not settle it: a claim leaves it as it was, and descendants speak for their tree.
// A run that is parked on its children has the status running.
func rowsThatMayBe(status journal.Status) (statuses []string, busy *store.Busy) {
	switch status {
	case journal.Queued, journal.Running, journal.Interrupted:
		return nil, &store.Busy{Status: string(journal.Running)}
	case journal.Waiting, journal.RetryRequired:
		return []string{string(status), string(journal.Running)}, nil
	}
	return []string{string(status)}, nil
}

// mayBe rules out, from its row alone, a run that cannot have a status.
func mayBe(row store.Run, status journal.Status) bool {
	own := statusOf(row)
	timedOut := own == journal.Waiting && status == journal.Queued
	return own == status || timedOut || summaryOf(row).Children > 0
}

// Bytes returns the size of those parts of a listed result that can be large.
func (r *Result) Bytes() int {
	size := len(r.Output) + len(r.RawOutput)
	for _, w := range r.Waiting {
		size += w.Bytes()
	}
	return size
}

// Bytes returns the size of the wait as it is stored.
func (w Wait) Bytes() int { return w.bytes }
