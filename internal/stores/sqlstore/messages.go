package sqlstore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

// Send implements store.Store. It locks the run first, as a change that parks or ends it does,
// so one of them sees the other.
func (s *Store) Send(ctx context.Context, id string, m store.Message) (repeat bool, err error) {
	if err := storekit.Fits(len(m.Data)); err != nil {
		return false, err
	}
	if m.Data == nil {
		m.Data = []byte{} // NULL would mean that it has been read
	}
	digest := sha256.Sum256(m.Data)
	taken := fmt.Errorf("message %q: %w", m.ID, store.ErrExists)
	err = s.write(ctx, callTimeout, func(t *tx) error {
		r, err := lockRun(t, id)
		if err != nil {
			return err
		}
		var first []byte
		known := t.query(`SELECT digest FROM messages WHERE id = $1`, m.ID).first(&first)
		repeat = bytes.Equal(first, digest[:])
		var sealed bool
		var sent int64
		t.query(`SELECT sealed, (SELECT count(*) FROM messages WHERE run = runs.id) FROM runs WHERE n = $1`, r.n).
			first(&sealed, &sent)
		switch {
		case repeat:
			return nil
		case known:
			return taken
		case sealed || r.Cancel || r.State == store.Ended: // a worker of format 1 ends a run without sealing it
			return store.ErrEnded
		case sent >= store.MaxMessages:
			return store.ErrNoRoom
		case !insertMessage(t, id, sent+1, digest[:], m):
			return taken
		}
		t.wake(r)
		return nil
	})
	return repeat && err == nil, err
}

// insertMessage stores m, unless the ID is taken. It is unread if it has Data.
func insertMessage(c conn, run string, place int64, digest []byte, m store.Message) (inserted bool) {
	inserted = c.exec(`INSERT INTO messages (id, run, place, digest, data)
		VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO NOTHING`, m.ID, run, place, digest, m.Data) == 1
	if inserted && m.Data != nil {
		c.send(`UPDATE runs SET unread = unread + 1 WHERE id = $1`, run)
	}
	return inserted
}

func unreadMessages(c conn, run string) (messages []store.Message) {
	for scan := range c.query(`SELECT id, data FROM messages WHERE run = $1 AND data IS NOT NULL ORDER BY place`, run) {
		var m store.Message
		scan(&m.ID, &m.Data)
		messages = append(messages, m)
	}
	return messages
}

func takeMessages(c conn, ids []string) {
	for _, id := range ids {
		c.send(`UPDATE messages SET data = NULL WHERE id = $1`, id)
	}
}
