package memstore

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

func (r *run) row() store.Run {
	row := r.Run
	row.Summary = bytes.Clone(row.Summary)
	return row
}

// Get implements store.Store.
func (s *Store) Get(_ context.Context, id string) (store.Run, error) {
	s.mu.Lock()
	defer s.unlock()
	r, err := s.find(id)
	if err != nil {
		return store.Run{}, err
	}
	return r.row(), nil
}

// Events implements store.Store.
func (s *Store) Events(_ context.Context, id string, after int64, limit int) ([]store.Event, error) {
	s.mu.Lock()
	defer s.unlock()
	r, err := s.find(id)
	if err != nil {
		return nil, err
	}
	var events []store.Event
	page := storekit.EventPage(limit)
	for _, e := range storekit.First(r.events[min(max(after, 0), r.Seq):], limit) {
		e.Data = bytes.Clone(e.Data)
		events = append(events, e)
		if page.Fills(e.Data) {
			break
		}
	}
	return events, nil
}

// List implements store.Store.
func (s *Store) List(_ context.Context, f store.Filter) ([]store.Run, error) {
	s.mu.Lock()
	defer s.unlock()
	var rows []store.Run
	page := storekit.Page{MaxBytes: f.MaxBytes}
	for _, r := range slices.Backward(s.runsFor(&f)) {
		if selectsRun(&f, &r.Run) && (f.Busy == nil || r.tree.busy(f.Busy)) {
			rows = append(rows, r.row())
			if len(rows) == f.Limit || page.Fills(r.Summary) {
				break
			}
		}
	}
	return rows, nil
}

// runsFor returns the runs among which a filter's are, oldest first.
func (s *Store) runsFor(f *store.Filter) []*run {
	if top := s.runs[f.Root]; top != nil && f.Before == "" {
		return top.tree.runs(f.Statuses)
	}
	if f.Thread != "" && f.Pack != "" && f.Owner != nil && f.Before == "" {
		return s.threads[thread{f.Pack, *f.Owner, f.Thread}]
	}
	return before(s.runList, s.runs, f.Before)
}

// Waits implements store.Store.
func (s *Store) Waits(_ context.Context, f store.WaitFilter) ([]store.Wait, error) {
	s.mu.Lock()
	defer s.unlock()
	among := before(s.waitList, s.waits, f.Before)
	if top := s.runs[f.Root]; top != nil && f.Pending && f.Before == "" {
		among = top.tree.open
	}
	var waits []store.Wait
	page := storekit.Page{MaxBytes: f.MaxBytes}
	for _, w := range slices.Backward(among) {
		if selectsWait(&f, w) {
			wait := *w
			wait.Data = bytes.Clone(w.Data)
			wait.Answer = bytes.Clone(w.Answer)
			waits = append(waits, wait)
			if len(waits) == f.Limit || page.Fills(w.Data) {
				break
			}
		}
	}
	return waits, nil
}

// before returns the items older than the one named id: all for no id, none for an unknown one.
func before[T any](list []*T, byID map[string]*T, id string) []*T {
	if id == "" {
		return list
	}
	return list[:max(slices.Index(list, byID[id]), 0)]
}

func selectsRun(f *store.Filter, r *store.Run) bool {
	return is(f.Pack, r.Pack) && is(f.Agent, r.Agent) && is(f.Thread, r.Thread) && is(f.Root, r.Root) &&
		(f.Owner == nil || *f.Owner == r.Owner) &&
		(!f.TopLevel || r.Parent == "") &&
		strings.HasPrefix(r.ID, f.IDPrefix) && among(f.States, r.State) && among(f.Statuses, r.Status)
}

func selectsWait(f *store.WaitFilter, w *store.Wait) bool {
	return is(f.Pack, w.Pack) && is(f.Root, w.Root) && strings.HasPrefix(w.ID, f.IDPrefix) && among(f.Kinds, w.Kind) &&
		(!f.Pending || !w.Closed && w.Answer == nil) &&
		(f.For == nil || f.For.Name == w.Owner || w.Role != "" && slices.Contains(f.For.Roles, w.Role))
}

func is(want, got string) bool { return want == "" || want == got }

func among[T comparable](want []T, got T) bool { return len(want) == 0 || slices.Contains(want, got) }
