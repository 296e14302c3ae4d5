package memstore

import (
	"cmp"
	"context"
	"time"

	"github.com/troupe/troupe/store"
)

// askAgain is how long Next waits before it returns again a run that nobody has claimed, or asks its gate again.
const askAgain = time.Second

// Next implements store.Queue.
func (s *Store) Next(ctx context.Context, pack string, gate store.Gate) (store.Due, error) {
	for ctx.Err() == nil {
		due, soonest, changed := s.handOut(pack, gate)
		if due.ID != "" {
			return due, nil
		}
		var alarm <-chan time.Time
		if !soonest.IsZero() {
			alarm = time.After(time.Until(soonest))
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-gate.Changed:
		case <-alarm:
		}
	}
	return store.Due{}, ctx.Err()
}

// handOut returns a due run, or else when and on what signal to look again.
func (s *Store) handOut(pack string, gate store.Gate) (due store.Due, soonest time.Time, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.unlock()
	now := time.Now()
	passes := map[store.Lane]bool{}
	var best *run
	for r := range s.queued {
		if r.Pack != pack || r.Unqueued {
			continue
		}
		at := r.handedOut.Add(askAgain)
		if r.WakeAt.After(at) {
			at = r.WakeAt
		}
		if !at.After(now) {
			if _, asked := passes[r.lane()]; !asked {
				passes[r.lane()] = gate.Passes(r.lane())
			}
			if passes[r.lane()] && (best == nil || s.ahead(r, best)) {
				best = r
			}
			at = now.Add(askAgain)
		}
		if soonest.IsZero() || at.Before(soonest) {
			soonest = at
		}
	}
	if best != nil {
		best.handedOut = now
		s.served[pack] = best.Owner
		return store.Due{ID: best.ID, Lane: best.lane()}, time.Time{}, nil
	}
	if s.due == nil {
		s.due = make(chan struct{})
	}
	return store.Due{}, soonest, s.due
}

func (r *run) lane() store.Lane { return store.Lane{Owner: r.Owner, Agent: r.Agent} }

// ahead orders two due runs of a pack. Owners go round in the order of their names, from the one served last.
func (s *Store) ahead(a, b *run) bool {
	last := s.served[a.Pack]
	if hadTurn := a.Owner <= last; hadTurn != (b.Owner <= last) {
		return !hadTurn
	}
	return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.tree.n, b.tree.n), cmp.Compare(a.n, b.n)) < 0
}

// Queued implements store.Queue.
func (s *Store) Queued(_ context.Context, pack string) (map[string]int, error) {
	s.mu.Lock()
	defer s.unlock()
	byOwner := map[string]int{}
	for r := range s.queued {
		if r.Pack == pack && r.State == store.Ready && r.Parent == "" && !r.Unqueued {
			byOwner[r.Owner]++
		}
	}
	return byOwner, nil
}
