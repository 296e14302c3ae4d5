package sqlstore

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

// hintEvery batches hints. They are sent outside the commit that causes them, because
// Postgres lets only one transaction that notifies commit at a time.
const hintEvery = 25 * time.Millisecond

// A hint is "SENDER KIND ID".
const (
	rootHint  = "root"
	inboxHint = "inbox"
)

type hints struct {
	mu     sync.Mutex
	unsent map[string]bool // nil unless a send is on its way

	channel atomic.Pointer[string] // see messageChannel
}

func (d *postgres) publish(n news) {
	if len(n.roots) == 0 {
		return
	}
	d.hints.mu.Lock()
	defer d.hints.mu.Unlock()
	if d.hints.unsent == nil {
		d.hints.unsent = map[string]bool{}
		d.store.spawn(func() {
			if d.store.pause(hintEvery) {
				ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
				defer cancel()
				d.sendHints(ctx)
			}
		})
	}
	for _, root := range n.roots {
		d.hints.unsent[rootHint+" "+root] = true
	}
	for _, id := range n.inboxes {
		d.hints.unsent[inboxHint+" "+id] = true
	}
}

func (d *postgres) sendHints(ctx context.Context) {
	d.hints.mu.Lock()
	unsent := slices.Collect(maps.Keys(d.hints.unsent))
	d.hints.unsent = nil
	d.hints.mu.Unlock()
	if len(unsent) == 0 {
		return
	}
	for i, hint := range unsent {
		unsent[i] = escape(d.store.holder + " " + hint)
	}
	// Listeners make up for a lost hint when they next renew their lease.
	_ = d.borrow(ctx, func(c *pgConn) error {
		c.exec(`SELECT pg_notify('troupe', hint) FROM unnest($1::text[]) AS hint`, unsent)
		return nil
	})
}

func (d *postgres) follow() {
	d.listening.Do(func() {
		d.store.spawn(func() {
			for again := true; again; again = d.store.pause(retryEvery) {
				d.listen(d.store.life)
			}
		})
	})
}

// listen passes on hints and messages until its connection breaks.
func (d *postgres) listen(ctx context.Context) {
	channel, err := d.messageChannel(ctx)
	if err != nil {
		return
	}
	raw, err := pgx.ConnectConfig(ctx, d.pool.Config().ConnConfig)
	if err != nil {
		return
	}
	defer raw.Close(ctx)
	if _, err := raw.Exec(ctx, `LISTEN troupe; LISTEN `+pgx.Identifier{channel}.Sanitize()); err != nil {
		return
	}
	d.store.catchUp()
	for {
		notification, err := raw.WaitForNotification(ctx)
		if err != nil {
			return
		}
		if notification.Channel == channel {
			d.hearMessage(notification.Payload)
			continue
		}
		sender, hint, _ := strings.Cut(unescape(notification.Payload), " ")
		switch kind, id, _ := strings.Cut(hint, " "); {
		case sender == d.store.holder:
		case kind == rootHint:
			d.store.watchers.Call(id)
		case kind == inboxHint:
			d.store.wakers.Call(id)
		}
	}
}
