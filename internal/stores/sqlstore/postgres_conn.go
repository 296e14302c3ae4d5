package sqlstore

import (
	"context"
	"encoding/hex"
	"hash/fnv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	roundTripTimeout = 30 * time.Second
	maxUnsent        = 256
)

// pgConn is a Postgres connection on loan. Statements given to send travel with the next
// one that needs an answer, so an ordinary append is two round trips.
type pgConn struct {
	ctx    context.Context
	db     *postgres
	raw    *pgx.Conn
	unsent pgx.Batch
	err    error
}

func (c *pgConn) queue(sql string, args []any) *pgx.QueuedQuery {
	escaped := make([]any, len(args))
	for i, arg := range args {
		if s, ok := arg.(string); ok {
			arg = escape(s)
		}
		escaped[i] = arg
	}
	return c.unsent.Queue(sql, escaped...)
}

func (c *pgConn) flush() {
	batch := c.unsent
	c.unsent = pgx.Batch{}
	if batch.Len() > 0 {
		c.roundTrip(func(ctx context.Context) error { return c.raw.SendBatch(ctx, &batch).Close() })
	}
}

func (c *pgConn) roundTrip(call func(context.Context) error) {
	if c.err == nil {
		ctx, cancel := context.WithTimeout(c.ctx, roundTripTimeout)
		defer cancel()
		c.err = call(ctx)
	}
}

func (c *pgConn) send(sql string, args ...any) {
	c.queue(sql, args)
	if c.unsent.Len() >= maxUnsent {
		c.flush()
	}
}

func (c *pgConn) exec(sql string, args ...any) (changed int64) {
	c.queue(sql, args).Exec(func(tag pgconn.CommandTag) error {
		changed = tag.RowsAffected()
		return nil
	})
	c.flush()
	return changed
}

func (c *pgConn) query(sql string, args ...any) rows {
	return func(yield func(scan) bool) {
		if strings.Contains(sql, "/*INDEXED BY") {
			// A plan cached for a common value would walk the whole table to find a rare one.
			c.send(`SELECT set_config('plan_cache_mode', 'force_custom_plan', TRUE)`)
		}
		c.queue(sql, args).Query(func(r pgx.Rows) (err error) {
			scan := func(dest ...any) {
				err = r.Scan(dest...)
				for _, d := range dest {
					if s, ok := d.(*string); ok {
						*s = unescape(*s)
					}
				}
			}
			for more := true; more; {
				more = r.Next() && yield(scan)
			}
			return err
		})
		c.flush()
	}
}

func (c *pgConn) failed() bool { return c.err != nil }

func (c *pgConn) lock(name string) {
	c.send(`SELECT pg_advisory_xact_lock($1)`, lockKey(name))
}

func lockKey(name string) int64 {
	h := fnv.New64a()
	h.Write([]byte("troupe " + name))
	return int64(h.Sum64())
}

// Postgres text holds neither NUL nor invalid UTF-8. Such a byte, and the mark itself, is
// stored as the mark and two hex digits; all other text is stored as it is.
const mark = "\x01"

func escape(s string) string {
	if utf8.ValidString(s) && !strings.ContainsAny(s, "\x00"+mark) {
		return s
	}
	var b []byte
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r <= 1 || r == utf8.RuneError && size == 1 {
			b = hex.AppendEncode(append(b, mark...), []byte(s[:1]))
		} else {
			b = append(b, s[:size]...)
		}
		s = s[size:]
	}
	return string(b)
}

func unescape(s string) string {
	plain, rest, marked := strings.Cut(s, mark)
	if !marked {
		return s
	}
	b := []byte(plain)
	for part := range strings.SplitSeq(rest, mark) {
		digits := min(2, len(part))
		b, _ = hex.AppendDecode(b, []byte(part[:digits])) // escape wrote them
		b = append(b, part[digits:]...)
	}
	return string(b)
}
