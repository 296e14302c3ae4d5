package memstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

// Delete implements store.Store.
func (s *Store) Delete(_ context.Context, runs ...store.Run) error {
	s.mu.Lock()
	defer s.unlock()
	going, err := s.endedTrees(runs)
	if err != nil {
		return err
	}
	if err := s.checkNoReaderStays(going); err != nil {
		return err
	}
	for _, listed := range runs {
		s.changed(s.runs[listed.ID])
	}
	for id := range going {
		for _, message := range s.runs[id].mailbox.sent {
			delete(s.messages, message)
		}
		delete(s.threads, threadOf(&s.runs[id].Run))
		delete(s.runs, id)
	}
	for _, w := range s.waitList {
		if going[w.Run] {
			delete(s.waits, w.ID)
		}
	}
	s.runList = slices.DeleteFunc(s.runList, func(r *run) bool { return going[r.ID] })
	s.waitList = slices.DeleteFunc(s.waitList, func(w *store.Wait) bool { return going[w.Run] })
	return nil
}

// endedTrees returns the IDs of top-level runs and their descendants, if all are still as they were listed.
func (s *Store) endedTrees(runs []store.Run) (map[string]bool, error) {
	ids := map[string]bool{}
	for _, listed := range runs {
		top := s.runs[listed.ID]
		if top == nil || top.Parent != "" {
			return nil, fmt.Errorf("top-level run %q: %w", listed.ID, store.ErrNotFound)
		}
		for _, r := range top.subtree() {
			if err := storekit.CheckDeletable(r.row(), listed); err != nil {
				return nil, err
			}
			ids[r.ID] = true
		}
	}
	return ids, nil
}

// checkNoReaderStays fails if a run that stays shares a thread with one that goes, or is a fork of one.
func (s *Store) checkNoReaderStays(going map[string]bool) error {
	goingOfThread := map[thread]string{}
	for _, r := range s.runList {
		if going[r.ID] && r.Thread != "" {
			goingOfThread[threadOf(&r.Run)] = r.ID
		}
	}
	for _, r := range s.runList {
		if going[r.ID] {
			continue
		}
		if going[r.Original] {
			return storekit.NeededBy(r.Original, r.ID)
		}
		if id, ok := goingOfThread[threadOf(&r.Run)]; ok {
			return storekit.NeededBy(id, r.ID)
		}
	}
	return nil
}
