package memstore

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/store"
)

// tree indexes the runs under a top-level run, so that reading its unfinished part costs nothing for the rest.
type tree struct {
	n        int // its top-level run's
	byStatus map[string]map[*run]bool
	open     []*store.Wait // oldest first
}

// file puts a run under its status, and takes it from under the one that it had.
func (t *tree) file(r *run, had string) {
	delete(t.byStatus[had], r)
	if t.byStatus[r.Status] == nil {
		t.byStatus[r.Status] = map[*run]bool{}
	}
	t.byStatus[r.Status][r] = true
}

// runs returns those with one of the statuses, or all if none is given, oldest first.
func (t *tree) runs(statuses []string) (runs []*run) {
	for status, filed := range t.byStatus {
		if among(statuses, status) {
			runs = slices.AppendSeq(runs, maps.Keys(filed))
		}
	}
	slices.SortFunc(runs, func(a, b *run) int { return cmp.Compare(a.n, b.n) })
	return runs
}

// busy is as in store.Filter.
func (t *tree) busy(b *store.Busy) bool {
	for _, filed := range t.byStatus {
		for r := range filed {
			timerCounts := !r.WakeAt.IsZero() && (r.Status == b.Status || !r.WakeAt.After(time.Now()))
			if r.State == store.Ready || r.State == store.Running || timerCounts {
				return true
			}
		}
	}
	return false
}
