package sqlstore

import "context"

// The life of a takeover, by which a run goes on after its process has died.
//
//  1. A process that claims a run writes its own name, the holder, and a new epoch into the run's
//     row (claim.go). It shows that it is alive by one thing for all its runs: on SQLite a lock
//     on a file, and on Postgres a lease that it renews.
//  2. The process dies. The system frees the lock at once, or the lease runs out. The row is
//     unchanged, and whoever reads it now sees it as Orphaned. A writer that cannot finish
//     reaches step 3 by itself, with Abandon.
//  3. Every worker that waits in Next looks for dead holders now and then (reap). It clears the
//     holder from their rows and makes them due, ahead of their owners' later runs.
//  4. Next hands the run out, and a worker claims it under a new epoch. A claim may also come
//     straight after step 2, as from `troupe runs resume`.
//  5. The runner folds the journal and records run.resumed. A model call that was under way is
//     made again. A tool call that started and has no result may have taken effect, so it is
//     repeated only if the tool is read-only or idempotent, and otherwise has an unknown outcome.
//     A run that is taken over many times in a row and gets no further fails as a crash loop.
//  6. If the old process was only frozen, its next append matches no row, since it names the old
//     epoch, and fails with store.ErrLost (writer.go). That fences its writes to the journal, but
//     not a tool call that it makes as it wakes, which is why step 5 is so careful.

// reap makes the runs of dead processes due.
func (s *Store) reap(ctx context.Context) error {
	var dead []string
	err := s.db.read(ctx, 0, func(c conn) (err error) {
		dead, _, err = s.holders(c)
		return err
	})
	if err != nil || len(dead) == 0 {
		return err
	}
	return s.write(ctx, 0, func(t *tx) error {
		dead, _, err := s.holders(t) // a lease may have been renewed since
		for _, holder := range dead {
			t.orphan(`holder = $1`, holder)
		}
		return err
	})
}

// holders returns the processes that hold runs, with one step of the index for each.
func (s *Store) holders(c conn) (dead, live []string, err error) {
	var holder string
	for c.query(`SELECT holder FROM runs WHERE holder > $1 AND holder <> '' ORDER BY holder LIMIT 1`, holder).first(&holder) {
		switch alive, err := s.alive(c, holder); {
		case err != nil:
			return nil, nil, err
		case alive:
			live = append(live, holder)
		default:
			dead = append(dead, holder)
		}
	}
	return dead, live, nil
}

// orphan takes the runs that meet a condition from their holder, and makes them due.
func (t *tx) orphan(condition string, args ...any) {
	sql := `SELECT ` + runColumns + ` FROM runs WHERE holder <> '' AND ` + condition + ` ORDER BY n DESC FOR UPDATE`
	for _, r := range scanRuns(t.query(sql, args...)) {
		t.send(`UPDATE runs SET holder = '', due = $2 WHERE n = $1`, r.n, t.queue(r.Run))
		t.roots = append(t.roots, r.Root)
		t.inboxes = append(t.inboxes, r.ID)
	}
}
