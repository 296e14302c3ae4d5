package sqlstore

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

const waitColumns = `id, run, root, pack, owner, kind, role, state, opened, data, answer`

func scanWait(scan scan) store.Wait {
	var w store.Wait
	var state string
	var opened int64
	scan(&w.ID, &w.Run, &w.Root, &w.Pack, &w.Owner, &w.Kind, &w.Role, &state, &opened, &w.Data, &w.Answer)
	w.Opened = fromMicros(opened)
	w.Closed = state == "closed"
	return w
}

// insertWait stores w, unless the ID is taken.
func insertWait(c conn, w store.Wait) (inserted bool) {
	state := "pending"
	if w.Closed {
		state = "closed"
	} else if w.Answer != nil {
		state = "answered"
	}
	return c.exec(`INSERT INTO waits (`+waitColumns+`)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT (id) DO NOTHING`,
		w.ID, w.Run, w.Root, w.Pack, w.Owner, w.Kind, w.Role, state, w.Opened.UnixMicro(), w.Data, w.Answer) == 1
}

// Answer implements store.Store.
func (s *Store) Answer(ctx context.Context, waitID string, answer []byte) error {
	if err := storekit.Fits(len(answer)); err != nil {
		return err
	}
	return s.write(ctx, callTimeout, func(t *tx) error { return t.answer(waitID, answer) })
}

// answer locks the run first, as a change that parks it does, so one of them sees the other.
func (t *tx) answer(waitID string, answer []byte) error {
	runs := scanRuns(t.query(`SELECT `+runColumns+` FROM runs
		WHERE id = (SELECT run FROM waits WHERE id = $1) FOR UPDATE`, waitID))
	if len(runs) == 0 {
		return fmt.Errorf("wait %q: %w", waitID, store.ErrNotFound)
	}
	if answer == nil {
		answer = []byte{}
	}
	if t.exec(`UPDATE waits SET state = 'answered', answer = $2 WHERE id = $1 AND state = 'pending'`, waitID, answer) == 0 {
		return store.ErrAnswered
	}
	t.wake(runs[0])
	return nil
}

// wake gets someone to look at the inbox of a run that is locked.
func (t *tx) wake(r runRow) {
	t.roots = append(t.roots, r.Root)
	switch r.State {
	case store.Parked:
		t.send(`UPDATE runs SET state = 'ready', due = $2 WHERE n = $1`, r.n, t.queue(r.Run))
	case store.Running:
		t.inboxes = append(t.inboxes, r.ID)
	}
}
