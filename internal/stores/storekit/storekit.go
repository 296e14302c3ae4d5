// Package storekit holds what every store does alike: checking a change or a delete, summing
// the ledger, and calling watchers.
package storekit

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/store"
)

// Check refuses a change that cannot follow event number seq.
func Check(c store.Change, seq int64) error {
	switch c.State {
	case store.Ready, store.Running, store.Parked, store.Ended:
	default:
		return fmt.Errorf("a change needs a state, and %q is not one", c.State)
	}
	size := len(c.Summary) + len(c.Snapshot)
	for _, w := range c.Open {
		size += len(w.Data)
	}
	for _, a := range c.Answers {
		size += len(a.Data)
	}
	for _, r := range c.Records {
		size += len(r.Value)
	}
	for _, e := range c.Events {
		seq++
		size += len(e.Data)
		if e.Seq != 0 && e.Seq != seq {
			return fmt.Errorf("event %d is out of order: the next is %d", e.Seq, seq)
		}
	}
	return Fits(size)
}

// Fits refuses a write of more than 128 MiB.
func Fits(size int) error {
	const limit = 128 << 20
	if size > limit {
		return fmt.Errorf("%w: cannot store %d bytes at once: the limit is %d MiB", store.ErrTooLarge, size, limit>>20)
	}
	return nil
}

// CheckDeletable refuses to delete a stored run of the tree under listed, unless it has ended
// and, if it is listed itself, has not changed since.
func CheckDeletable(stored, listed store.Run) error {
	if stored.State != store.Ended {
		return fmt.Errorf("run %q has not ended: %w", stored.ID, store.ErrInUse)
	}
	if stored.ID == listed.ID && (stored.Seq != listed.Seq || !stored.Created.Equal(listed.Created)) {
		return fmt.Errorf("run %q has changed since it was listed: %w", stored.ID, store.ErrInUse)
	}
	return nil
}

// MustCatchUp reports whether a change fails if it would leave a message unread.
func MustCatchUp(c store.Change) bool { return c.CaughtUp || c.State == store.Ended }

// NeededBy is the error for a run that cannot be deleted, because one that stays needs it.
func NeededBy(id, reader string) error {
	return fmt.Errorf("run %q cannot go without run %q: %w", id, reader, store.ErrInUse)
}

// Watchers is a set of callbacks by key. The zero value is empty and ready.
type Watchers struct {
	mu    sync.Mutex
	byKey map[string][]*func() // replaced, never changed, so that Call needs no lock while calling
}

// Add registers f under key until stop is called.
func (w *Watchers) Add(key string, f func()) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byKey == nil {
		w.byKey = map[string][]*func(){}
	}
	w.byKey[key] = append(slices.Clip(w.byKey[key]), &f)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.byKey[key] = slices.DeleteFunc(slices.Clone(w.byKey[key]), func(g *func()) bool { return g == &f })
		if len(w.byKey[key]) == 0 {
			delete(w.byKey, key)
		}
	}
}

// Call calls the callbacks under key, in the order they were added.
func (w *Watchers) Call(key string) {
	w.mu.Lock()
	fs := w.byKey[key]
	w.mu.Unlock()
	for _, f := range fs {
		(*f)()
	}
}

// Keys returns the keys that have a callback.
func (w *Watchers) Keys() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	keys := make([]string, 0, len(w.byKey))
	for key := range w.byKey {
		keys = append(keys, key)
	}
	return keys
}

// First returns at most limit items. Zero is no limit.
func First[T any](items []T, limit int) []T {
	if limit > 0 && len(items) > limit {
		return items[:limit]
	}
	return items
}

// Page counts the bytes of a list as it is read.
type Page struct {
	MaxBytes int // zero is no limit
	bytes    int
}

// Fills adds an item, and reports whether it is to be the last.
func (p *Page) Fills(item []byte) bool {
	p.bytes += len(item)
	return p.MaxBytes > 0 && p.bytes >= p.MaxBytes
}

// EventPage returns the Page for a call of Events.
func EventPage(limit int) Page {
	if limit <= 0 {
		return Page{}
	}
	return Page{MaxBytes: store.EventPageBytes}
}

// NewRun returns the index row of a run before its first change. A child's Root is the
// store's to fill in.
func NewRun(r store.Run, first store.Change) store.Run {
	created := time.Now()
	if len(first.Events) > 0 {
		created = first.Events[0].Time
	}
	return store.Run{
		ID: r.ID, Pack: r.Pack, Agent: r.Agent, Team: r.Team, Owner: r.Owner, Thread: r.Thread, Previous: r.Previous,
		Parent: r.Parent, Root: r.ID, Original: r.Original, Unqueued: r.Unqueued,
		Created: Stamp(created), Updated: Stamp(created),
	}
}

// Stamp returns t as a store keeps it: in UTC, to the microsecond.
func Stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Microsecond) }
