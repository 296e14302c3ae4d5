// Package storetest is the suite that every store.Store must pass.
package storetest

import (
	"errors"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/store"
)

// Run tests each promise of package store. open returns an empty store, which the suite
// closes. The tests run in parallel, and some take a second or two of real time.
func Run(t *testing.T, open func(t *testing.T) store.Store) {
	promises := slices.Concat(
		journalPromises(), ownerPromises(), queuePromises(), waitPromises(), treePromises(),
		snapshotPromises(),
		deletePromises(), listPromises(), recordPromises(), ledgerPromises(),
		messagePromises(),
	)
	for _, p := range promises {
		t.Run(p.claim, func(t *testing.T) {
			t.Parallel()
			s := open(t)
			t.Cleanup(func() {
				if err := s.Close(); err != nil {
					t.Errorf("Close: %v", err)
				}
			})
			p.test(&fixture{T: t, s: s})
		})
	}
}

type promise struct {
	claim string
	test  func(*fixture)
}

// fixture is a test and its store. Its methods fail the test on any error.
type fixture struct {
	*testing.T
	s store.Store
}

const (
	pack = "shop"
	// soon bounds a wait for something that must happen, and briefly one for something that must not.
	soon    = 20 * time.Second
	briefly = 100 * time.Millisecond
)

func moment(second int) time.Time { return time.Date(2030, 1, 2, 3, 4, second, 123456000, time.UTC) }

// to returns a change of one event that leaves a run in the given state.
func to(state store.State) store.Change {
	return store.Change{State: state, Events: []store.Event{{Time: moment(0), Type: "step", Data: []byte("{}")}}}
}

// opening returns a change that opens waits.
func opening(state store.State, ids ...string) store.Change {
	c := to(state)
	for _, id := range ids {
		c.Open = append(c.Open, store.Wait{ID: id, Kind: "approval", Opened: moment(0)})
	}
	return c
}

func top(id string) store.Run { return store.Run{ID: id, Pack: pack, Root: id} }

func child(id, parent, root string) store.Run {
	return store.Run{ID: id, Pack: pack, Parent: parent, Root: root}
}

func (f *fixture) ok(err error) {
	f.Helper()
	f.fails(err, nil)
}

func (f *fixture) fails(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got error %v, want %v", err, want)
	}
}

func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	if !reflect.DeepEqual(got, want) {
		f.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func (f *fixture) create(r store.Run, first store.Change) store.Writer {
	f.Helper()
	w, err := f.s.Create(f.Context(), r, first, func() {})
	f.ok(err)
	return w
}

func (f *fixture) tryCreate(r store.Run, first store.Change) error {
	_, err := f.s.Create(f.Context(), r, first, func() {})
	return err
}

func (f *fixture) claim(id string) store.Writer {
	f.Helper()
	w, err := f.s.Claim(f.Context(), id, func() {})
	f.ok(err)
	return w
}

func (f *fixture) reopen(id string) store.Writer {
	f.Helper()
	w, err := f.s.Reopen(f.Context(), id, func() {})
	f.ok(err)
	return w
}

func (f *fixture) tryReopen(id string) error {
	_, err := f.s.Reopen(f.Context(), id, func() {})
	return err
}

func (f *fixture) tryClaim(id string) error {
	_, err := f.s.Claim(f.Context(), id, func() {})
	return err
}

func (f *fixture) append(w store.Writer, c store.Change) {
	f.Helper()
	f.ok(w.Append(f.Context(), c))
}

func (f *fixture) get(id string) store.Run {
	f.Helper()
	r, err := f.s.Get(f.Context(), id)
	f.ok(err)
	return r
}

func (f *fixture) inState(id string, want store.State) {
	f.Helper()
	f.equal("state of "+id, f.get(id).State, want)
}

func (f *fixture) events(id string, after int64, limit int) []store.Event {
	f.Helper()
	events, err := f.s.Events(f.Context(), id, after, limit)
	f.ok(err)
	return events
}

func (f *fixture) inbox(w store.Writer) store.Inbox {
	f.Helper()
	in, err := w.Inbox(f.Context())
	f.ok(err)
	return in
}

func (f *fixture) waits(filter store.WaitFilter) []store.Wait {
	f.Helper()
	waits, err := f.s.Waits(f.Context(), filter)
	f.ok(err)
	return waits
}

// race runs n calls at once. One must succeed, and the rest fail with loss. It returns the winner.
func (f *fixture) race(n int, loss error, call func(i int) error) int {
	f.Helper()
	errs := together(n, call)
	winner := slices.Index(errs, nil)
	if winner < 0 {
		f.Fatalf("nobody won: %v", errs)
	}
	for _, err := range slices.Delete(errs, winner, winner+1) {
		f.fails(err, loss)
	}
	return winner
}

func together(n int, call func(i int) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = call(i) })
	}
	wg.Wait()
	return errs
}

// bell is a callback that a test can wait for.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// rings checks that b rings after act begins.
func (f *fixture) rings(b bell, what string, act func()) {
	f.Helper()
	select {
	case <-b:
	default:
	}
	act()
	select {
	case <-b:
	case <-time.After(soon):
		f.Fatalf("no call after %s", what)
	}
}
