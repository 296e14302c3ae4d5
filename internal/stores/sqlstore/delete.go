package sqlstore

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

// Delete implements store.Store.
//
// It locks every row before it looks for readers. Whatever could revive a run, or start to read
// one, locks that run's row too: a claim, a new child, the next run of a thread, a fork. So each
// of those has either committed, and is seen here, or will find the run gone.
func (s *Store) Delete(ctx context.Context, runs ...store.Run) error {
	s.makeRoomToDelete()
	return s.write(ctx, callTimeout, func(t *tx) error {
		var rows []runRow
		for _, listed := range runs {
			tree, err := lockEndedTree(t, listed)
			if err != nil {
				return err
			}
			rows = append(rows, tree...)
		}
		if err := checkNoReaderStays(t, rows); err != nil {
			return err
		}
		for _, r := range rows {
			t.send(`DELETE FROM events WHERE key > $1 AND key < $2`, eventKey(r.n, 0), eventKey(r.n+1, 0))
			t.send(`DELETE FROM messages WHERE run = $1`, r.ID)
		}
		for _, listed := range runs {
			t.send(`DELETE FROM waits WHERE root = $1`, listed.ID)
			t.send(`DELETE FROM snapshots WHERE run = $1`, listed.ID)
			t.send(`DELETE FROM runs WHERE root = $1`, listed.ID)
			t.roots = append(t.roots, listed.ID)
		}
		return nil
	})
}

// lockEndedTree locks and returns the tree under a top-level run, if it is still as it was listed.
func lockEndedTree(t *tx, listed store.Run) ([]runRow, error) {
	// With the tree locked it can gain no run, and the next query sees all of it.
	t.send(`SELECT n FROM runs WHERE root = $1 ORDER BY n DESC FOR UPDATE`, listed.ID)
	tree := scanRuns(t.query(`SELECT `+runColumns+` FROM runs WHERE root = $1`, listed.ID))
	if len(tree) == 0 {
		return nil, fmt.Errorf("top-level %w", noRun(listed.ID))
	}
	for i, r := range tree {
		if err := storekit.CheckDeletable(r.Run, listed); err != nil {
			return nil, err
		}
		tree[i].Summary = nil // a long thread's would add up
	}
	return tree, nil
}

// checkNoReaderStays fails if a run that is not among rows shares a thread with one, or is a fork of one.
func checkNoReaderStays(c conn, rows []runRow) error {
	going := map[string]bool{}
	for _, r := range rows {
		going[r.ID] = true
	}
	threadSeen := map[[3]string]bool{}
	for _, r := range rows {
		readers := column[string](c.query(`SELECT id FROM runs WHERE original = $1 AND original <> ''`, r.ID))
		thread := [3]string{r.Pack, r.Owner, r.Thread}
		if r.Thread != "" && !threadSeen[thread] {
			threadSeen[thread] = true
			readers = append(readers, column[string](c.query(`SELECT id `+fromThread, r.Thread, r.Owner, r.Pack))...)
		}
		for _, reader := range readers {
			if !going[reader] {
				return storekit.NeededBy(r.ID, reader)
			}
		}
	}
	return nil
}
