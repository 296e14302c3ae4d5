package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, run store.Run, first store.Change, wake func()) (store.Writer, error) {
	if err := storekit.Check(first, 0); err != nil {
		return nil, err
	}
	w, err := s.hold(ctx, run.ID, wake, func(t *tx, w *writer) error {
		r := runRow{Run: storekit.NewRun(run, first), holder: s.holder, epoch: w.epoch}
		r.State = store.Running
		r.Status = first.Status
		if err := admit(t, &r); err != nil {
			return err
		}
		w.begin(t, r)
		if err := w.apply(t, first); err != nil {
			return err
		}
		if r.Parent == "" {
			book(t, w.payer, w.n%s.shards, store.Charge{Time: r.Created}, 1)
		}
		w.advance(first)
		w.row.Seq = w.seq
		w.row.Updated = w.updated
		w.row.Turns = first.Turns
		w.row.ToolCalls = first.ToolCalls
		w.row.Usage = storekit.Spent(first)
		w.row.Summary = first.Summary
		return nil
	})
	if err != nil {
		return nil, err
	}
	if first.State != store.Running {
		w.leave()
		return nil, nil
	}
	return w, nil
}

// admit inserts a new run, if it has a place in its thread and its tree.
func admit(t *tx, r *runRow) error {
	exists := fmt.Errorf("run %q: %w", r.ID, store.ErrExists)
	if r.Thread != "" && !threadAwaits(t, r.Run) {
		if _, err := getRun(t, r.ID); err == nil {
			return exists
		}
		return store.ErrThread
	}
	if r.Original != "" {
		// The lock keeps a delete from removing the original until this fork can be seen.
		if _, err := lockRun(t, r.Original); err != nil {
			return err
		}
	}
	if r.Parent != "" {
		parent, err := lockRun(t, r.Parent)
		if err != nil {
			return err
		}
		r.Root = parent.Root
		r.Unqueued = parent.Unqueued
		r.Cancel = parent.Cancel
	}
	if !insertRun(t, r) {
		return exists
	}
	return nil
}

// threadAwaits says whether r may come next in its thread, and keeps it so until the commit.
func threadAwaits(t *tx, r store.Run) bool {
	t.lock("thread " + r.Pack + r.Owner + r.Thread)
	latest := latestInThread(t, r)
	if latest == "" || latest != r.Previous {
		return latest == r.Previous
	}
	previous, err := lockRun(t, latest)
	return err == nil && previous.State == store.Ended
}

// fromThread selects the runs of a thread, given its name, owner and pack.
const fromThread = `FROM runs /*INDEXED BY runs_thread*/ WHERE thread = $1 AND owner = $2 AND pack = $3 AND thread <> ''`

func latestInThread(c conn, r store.Run) (id string) {
	c.query(`SELECT id `+fromThread+` ORDER BY n DESC LIMIT 1`, r.Thread, r.Owner, r.Pack).first(&id)
	return id
}

// Claim implements store.Store.
func (s *Store) Claim(ctx context.Context, id string, wake func()) (store.Writer, error) {
	return s.claim(ctx, id, wake, false)
}

// Reopen implements store.Store.
func (s *Store) Reopen(ctx context.Context, id string, wake func()) (store.Writer, error) {
	return s.claim(ctx, id, wake, true)
}

func (s *Store) claim(ctx context.Context, id string, wake func(), reopen bool) (store.Writer, error) {
	w, err := s.hold(ctx, id, wake, func(t *tx, w *writer) error {
		r, err := lockRun(t, id)
		if err != nil {
			return err
		}
		switch held, err := s.alive(t, r.holder); {
		case err != nil:
			return err
		case held:
			return store.ErrOwned
		case r.State == store.Ended && !reopen:
			return store.ErrEnded
		case r.Thread != "" && latestInThread(t, r.Run) != id:
			return store.ErrThread
		}
		r.Orphaned = r.State == store.Running
		t.send(`UPDATE runs SET state = 'running', holder = $2, epoch = $3, due = 0 WHERE n = $1`, r.n, s.holder, w.epoch)
		t.roots = append(t.roots, r.Root)
		w.begin(t, r)
		return nil
	})
	beaten := errors.Is(err, store.ErrOwned) || errors.Is(err, store.ErrEnded)
	if err == nil || beaten {
		s.due.claimed(id, beaten)
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}

// hold runs a transaction that makes w the writer of a run.
func (s *Store) hold(ctx context.Context, id string, wake func(), take func(*tx, *writer) error) (*writer, error) {
	// The epoch is random so that a claim that was rolled back shares it with no later one.
	w := &writer{store: s, epoch: rand.Int64(), unwatch: func() {}}
	if wake != nil {
		s.db.follow()
		w.unwatch = s.wakers.Add(id, wake) // before the commit, after which an answer may come
	}
	taken := false
	err := s.write(ctx, callTimeout, func(t *tx) error {
		if err := s.db.enlist(); err != nil {
			return err
		}
		err := take(t, w)
		taken = err == nil
		return err
	})
	if err != nil && taken {
		w.Abandon() // the commit may have gone through
	} else if err != nil {
		w.leave()
	}
	return w, err
}
