// Package memstore keeps runs in memory. It starts no goroutine, and the same calls in the
// same order give the same results, so it also serves simulations.
package memstore

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

// Store is a store.Store that lasts as long as the process.
type Store struct {
	watchers storekit.Watchers

	mu       sync.Mutex
	runs     map[string]*run
	runList  []*run // oldest first
	threads  map[thread][]*run
	waits    map[string]*store.Wait
	waitList []*store.Wait         // oldest first
	messages map[string]messageSum // by ID, of all that have been sent
	scopes   map[string]*scope
	ledger   ledger
	queued   map[*run]bool     // the runs that are due, or have a WakeAt
	served   map[string]string // by pack, the owner whose turn was last
	created  int               // how many runs there have been
	due      chan struct{}     // closed when a run may have come due; nil while Next is not waiting
	calls    []func()          // callbacks owed once mu is released
}

type run struct {
	store.Run
	n         int // its place in the order of creation
	tree      *tree
	events    []store.Event
	snapshot  []byte
	open      []*store.Wait
	mailbox   mailbox
	children  []*run
	writer    *writer
	handedOut time.Time // when Next last returned it
}

type thread struct{ pack, owner, name string }

func threadOf(r *store.Run) thread { return thread{r.Pack, r.Owner, r.Thread} }

var _ store.Store = (*Store)(nil)

// New returns an empty store.
func New() *Store {
	return &Store{
		runs:     map[string]*run{},
		threads:  map[thread][]*run{},
		waits:    map[string]*store.Wait{},
		messages: map[string]messageSum{},
		scopes:   map[string]*scope{},
		queued:   map[*run]bool{},
		served:   map[string]string{},
		ledger:   ledger{byKey: map[lineKey]*line{}},
	}
}

// unlock releases the store before it runs callbacks, which may take locks of their own.
func (s *Store) unlock() {
	calls := s.calls
	s.calls = nil
	s.mu.Unlock()
	for _, call := range calls {
		call()
	}
}

// changed tells a run's watchers, and keeps the queue in step.
func (s *Store) changed(r *run) {
	s.calls = append(s.calls, func() { s.watchers.Call(r.Root) })
	if r.State != store.Ready && !r.Orphaned && r.WakeAt.IsZero() {
		delete(s.queued, r)
		return
	}
	s.queued[r] = true
	if s.due != nil {
		close(s.due)
		s.due = nil
	}
}

func (s *Store) find(id string) (*run, error) {
	r := s.runs[id]
	if r == nil {
		return nil, fmt.Errorf("run %q: %w", id, store.ErrNotFound)
	}
	return r, nil
}

// latest returns the last run of r's thread, or nil.
func (s *Store) latest(r *store.Run) *run {
	runs := s.threads[threadOf(r)]
	if len(runs) == 0 {
		return nil
	}
	return runs[len(runs)-1]
}

// Create implements store.Store.
func (s *Store) Create(_ context.Context, given store.Run, first store.Change, wake func()) (store.Writer, error) {
	s.mu.Lock()
	defer s.unlock()
	s.created++
	r := &run{Run: storekit.NewRun(given, first), n: s.created}
	if err := s.admit(r); err != nil {
		return nil, err
	}
	if err := s.apply(r, first); err != nil {
		return nil, err
	}
	s.runs[r.ID] = r
	s.runList = append(s.runList, r)
	if r.Parent != "" {
		parent := s.runs[r.Parent]
		parent.children = append(parent.children, r)
	} else {
		s.ledger.book(s.payerOf(r), store.Charge{Time: r.Created}, 1)
	}
	if r.Thread != "" {
		key := threadOf(&r.Run)
		s.threads[key] = append(s.threads[key], r)
	}
	if r.State != store.Running {
		return nil, nil
	}
	r.writer = &writer{store: s, run: r, row: r.row(), wake: wake}
	return r.writer, nil
}

// admit checks a new run's place in its thread and its tree.
func (s *Store) admit(r *run) error {
	if s.runs[r.ID] != nil {
		return fmt.Errorf("run %q: %w", r.ID, store.ErrExists)
	}
	if r.Thread != "" {
		last := s.latest(&r.Run)
		if last == nil && r.Previous != "" || last != nil && (last.ID != r.Previous || last.State != store.Ended) {
			return store.ErrThread
		}
	}
	if r.Original != "" {
		if _, err := s.find(r.Original); err != nil {
			return err
		}
	}
	if r.Parent != "" {
		parent, err := s.find(r.Parent)
		if err != nil {
			return err
		}
		r.Root = parent.Root
		r.Unqueued = parent.Unqueued
		r.Cancel = parent.Cancel
		r.tree = parent.tree
	} else {
		r.tree = &tree{n: r.n, byStatus: map[string]map[*run]bool{}}
	}
	return nil
}

// Claim implements store.Store.
func (s *Store) Claim(_ context.Context, id string, wake func()) (store.Writer, error) {
	return s.claim(id, wake, false)
}

// Reopen implements store.Store.
func (s *Store) Reopen(_ context.Context, id string, wake func()) (store.Writer, error) {
	return s.claim(id, wake, true)
}

func (s *Store) claim(id string, wake func(), reopen bool) (store.Writer, error) {
	s.mu.Lock()
	defer s.unlock()
	r, err := s.find(id)
	switch {
	case err != nil:
		return nil, err
	case r.State == store.Running && !r.Orphaned:
		return nil, store.ErrOwned
	case r.State == store.Ended && !reopen:
		return nil, store.ErrEnded
	case r.Thread != "" && s.latest(&r.Run) != r:
		return nil, store.ErrThread
	}
	if r.writer != nil {
		s.wake(r) // so that the old owner learns of its loss
	}
	r.writer = &writer{store: s, run: r, row: r.row(), wake: wake}
	r.State = store.Running
	r.Orphaned = false
	r.WakeAt = time.Time{}
	r.handedOut = time.Time{}
	s.changed(r)
	return r.writer, nil
}

// Expire makes a held run Orphaned, as when its lease runs out. Its Writer goes on
// working until someone else claims the run.
func (s *Store) Expire(id string) {
	s.mu.Lock()
	defer s.unlock()
	if r := s.runs[id]; r != nil && r.State == store.Running {
		r.Orphaned = true
		s.changed(r)
	}
}

// Watch implements store.Store.
func (s *Store) Watch(root string, changed func()) (stop func()) {
	return s.watchers.Add(root, changed)
}

// Answer implements store.Store.
func (s *Store) Answer(_ context.Context, waitID string, answer []byte) error {
	if err := storekit.Fits(len(answer)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.unlock()
	return s.answer(waitID, answer)
}

func (s *Store) answer(waitID string, answer []byte) error {
	w := s.waits[waitID]
	if w == nil {
		return fmt.Errorf("wait %q: %w", waitID, store.ErrNotFound)
	}
	if w.Closed || w.Answer != nil {
		return store.ErrAnswered
	}
	w.Answer = append([]byte{}, answer...)
	if r := s.runs[w.Run]; r != nil {
		s.wake(r)
		s.changed(r)
	}
	return nil
}

// wake gets someone to look at a run's inbox.
func (s *Store) wake(r *run) {
	if r.State == store.Parked {
		r.State = store.Ready
		r.WakeAt = time.Time{}
	}
	if r.writer != nil && r.writer.wake != nil {
		s.calls = append(s.calls, r.writer.wake)
	}
}

// Cancel implements store.Store.
func (s *Store) Cancel(_ context.Context, id string) error {
	s.mu.Lock()
	defer s.unlock()
	top, err := s.find(id)
	if err != nil {
		return err
	}
	for _, r := range top.subtree() {
		if r.State != store.Ended {
			r.Cancel = true
			s.wake(r)
			s.changed(r)
		}
	}
	return nil
}

func (r *run) subtree() []*run {
	runs := []*run{r}
	for i := 0; i < len(runs); i++ {
		runs = append(runs, runs[i].children...)
	}
	return runs
}

// Close abandons the runs that are held. The store stays usable, as its file would for
// the next process.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.unlock()
	for _, r := range s.runList {
		if r.writer != nil {
			s.abandon(r)
		}
	}
	return nil
}
