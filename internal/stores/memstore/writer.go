package memstore

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

// writer owns its run for as long as run.writer points back at it.
type writer struct {
	store *Store
	run   *run
	row   store.Run
	wake  func()
}

func (w *writer) Run() store.Run { return w.row }

func (w *writer) Append(_ context.Context, c store.Change) error {
	w.store.mu.Lock()
	defer w.store.unlock()
	if w.run.writer != w {
		return store.ErrLost
	}
	return w.store.apply(w.run, c)
}

func (w *writer) Inbox(context.Context) (store.Inbox, error) {
	w.store.mu.Lock()
	defer w.store.unlock()
	if w.run.writer != w {
		return store.Inbox{}, store.ErrLost
	}
	return w.run.inbox(), nil
}

func (w *writer) Abandon() {
	w.store.mu.Lock()
	defer w.store.unlock()
	if w.run.writer == w {
		w.store.abandon(w.run)
	}
}

func (s *Store) abandon(r *run) {
	r.writer = nil
	r.Orphaned = true
	s.changed(r)
}

func (r *run) inbox() store.Inbox {
	in := store.Inbox{Cancel: r.Cancel, Messages: r.mailbox.read()}
	for _, w := range r.open {
		if w.Answer != nil {
			in.Answers = append(in.Answers, store.Answer{Wait: w.ID, Data: bytes.Clone(w.Answer)})
		}
	}
	return in
}

// apply makes a change, all or nothing.
func (s *Store) apply(r *run, c store.Change) error {
	if err := s.check(r, c); err != nil {
		return err
	}
	for _, e := range c.Events {
		r.Seq++
		r.Updated = storekit.Stamp(e.Time)
		r.events = append(r.events, store.Event{Seq: r.Seq, Time: r.Updated, Type: e.Type, Data: bytes.Clone(e.Data)})
	}
	s.putSnapshot(r, c.Snapshot)
	for up := r; up != nil; up = s.runs[up.Parent] {
		up.Usage = up.Usage.Add(storekit.Spent(c))
	}
	for _, charge := range c.Charges {
		if storekit.Books(charge) {
			s.ledger.book(s.payerOf(r), charge, 0)
		}
	}
	s.ledger.release(c.Release...)
	for _, w := range c.Open {
		s.openWait(r, w)
	}
	r.closeWaits(c.Close)
	r.mailbox.apply(c)
	for _, a := range c.Answers {
		_ = s.answer(a.Wait, a.Data) // a late answer is dropped
	}
	for _, record := range c.Records {
		s.put(record)
	}
	r.settle(c)
	s.changed(r)
	return nil
}

func (s *Store) check(r *run, c store.Change) error {
	for i, w := range c.Open {
		if s.waits[w.ID] != nil || slices.ContainsFunc(c.Open[:i], func(o store.Wait) bool { return o.ID == w.ID }) {
			return fmt.Errorf("wait %q: %w", w.ID, store.ErrExists)
		}
	}
	for i, rec := range c.Records {
		same := func(o store.Record) bool { return o.Scope == rec.Scope && o.Key == rec.Key }
		if s.record(rec.Scope, rec.Key) != nil || slices.ContainsFunc(c.Records[:i], same) {
			return fmt.Errorf("record %q: %w", rec.Key, store.ErrExists)
		}
	}
	if storekit.MustCatchUp(c) && len(r.mailbox.unread) > len(c.Taken) {
		return store.ErrUnread
	}
	return storekit.Check(c, r.Seq)
}

func (s *Store) openWait(r *run, given store.Wait) {
	w := &store.Wait{
		ID: given.ID, Run: r.ID, Root: r.Root, Pack: r.Pack, Owner: r.Owner,
		Kind: given.Kind, Role: given.Role, Data: bytes.Clone(given.Data), Opened: storekit.Stamp(given.Opened),
	}
	s.waits[w.ID] = w
	s.waitList = append(s.waitList, w)
	r.open = append(r.open, w)
	r.tree.open = append(r.tree.open, w)
}

func (r *run) closeWaits(ids []string) {
	r.open = slices.DeleteFunc(r.open, func(w *store.Wait) bool {
		if slices.Contains(ids, w.ID) {
			w.Closed = true
			w.Answer = nil
		}
		return w.Closed
	})
	if len(ids) > 0 {
		r.tree.open = slices.DeleteFunc(r.tree.open, func(w *store.Wait) bool { return w.Closed })
	}
}

// settle brings the index row to where a change leaves it.
func (r *run) settle(c store.Change) {
	r.State = c.State
	had := r.Status
	r.Status = c.Status
	r.tree.file(r, had)
	r.Unqueued = r.Unqueued || c.Unqueue
	r.Turns = c.Turns
	r.ToolCalls = c.ToolCalls
	r.WakeAt = time.Time{}
	if c.Summary != nil {
		r.Summary = bytes.Clone(c.Summary)
	}
	if c.State == store.Running {
		return
	}
	r.writer = nil
	r.Orphaned = false
	if c.State == store.Ended {
		r.Cancel = false
	}
	if c.State == store.Parked {
		if in := r.inbox(); in.Cancel || len(in.Answers)+len(in.Messages) > 0 {
			r.State = store.Ready
		} else {
			r.WakeAt = storekit.Stamp(c.WakeAt)
		}
	}
}
