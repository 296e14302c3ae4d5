package sqlstore

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/store"
)

// Snapshot implements store.Store.
func (s *Store) Snapshot(ctx context.Context, id string) (data []byte, err error) {
	err = s.db.read(ctx, callTimeout, func(c conn) error {
		if !c.query(`SELECT data FROM snapshots WHERE run = $1`, id).first(&data) {
			return fmt.Errorf("snapshot of run %q: %w", id, store.ErrNotFound)
		}
		return nil
	})
	return data, err
}

func putSnapshot(c conn, run store.Run, data []byte) {
	if data == nil || run.Thread == "" {
		return
	}
	c.send(`DELETE FROM snapshots WHERE thread = $1 AND owner = $2 AND pack = $3`, run.Thread, run.Owner, run.Pack)
	c.send(`INSERT INTO snapshots (run, thread, owner, pack, data) VALUES ($1, $2, $3, $4, $5)`,
		run.ID, run.Thread, run.Owner, run.Pack, data)
}
