package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const retryEvery = 200 * time.Millisecond

var errDeadlock = errors.New("deadlock")

// borrow runs op on a connection of the pool, and rolls back what op leaves open.
func (d *postgres) borrow(ctx context.Context, op func(*pgConn) error) error {
	c := &pgConn{ctx: ctx, db: d}
	var release func()
	c.roundTrip(func(ctx context.Context) error {
		loan, err := d.pool.Acquire(ctx)
		if err == nil {
			c.raw = loan.Conn()
			release = loan.Release
		}
		return err
	})
	if c.err != nil {
		return d.explain(c.err, true)
	}
	defer release()
	err := op(c)
	if c.err != nil {
		err = d.explain(c.err, c.raw.IsClosed())
	}
	if c.raw.PgConn().TxStatus() != 'I' {
		c.unsent.QueuedQueries = nil
		c.err = nil
		c.exec(`ROLLBACK`) // if this fails, the pool drops the connection
	}
	return err
}

// retry repeats an attempt that lost a deadlock or the database. A caller that gives it time
// to retry wants to know the outcome, so its ctx ends the retries but not an attempt.
func (d *postgres) retry(ctx context.Context, retryFor time.Duration, attempt func(context.Context) error) error {
	attemptCtx, start := ctx, time.Now()
	if retryFor > 0 {
		attemptCtx = context.WithoutCancel(ctx)
	}
	for !d.store.closed() {
		err := attempt(attemptCtx)
		if errors.Is(err, errDeadlock) {
			continue
		}
		if !errors.Is(err, errUnavailable) || ctx.Err() != nil || time.Since(start) >= retryFor {
			return err
		}
		d.store.pause(retryEvery)
	}
	return errClosed
}

func (d *postgres) read(ctx context.Context, retryFor time.Duration, op func(conn) error) error {
	return d.retry(ctx, retryFor, func(ctx context.Context) error {
		return d.borrow(ctx, func(c *pgConn) error { return op(c) })
	})
}

func (d *postgres) write(ctx context.Context, retryFor time.Duration, op func(conn) error) error {
	t := pgWrite{db: d, op: op, receipt: rand.Int64()}
	defer t.leaveLane()
	return d.retry(ctx, retryFor, t.attempt)
}

// pgWrite is a transaction that commits once, however often it is attempted. A connection
// may break after COMMIT is sent, so each transaction leaves a receipt in a row, its lane,
// which no other uses until this one knows its fate.
type pgWrite struct {
	db        *postgres
	op        func(conn) error
	receipt   int64
	lane      int  // from 1
	ambiguous bool // COMMIT was sent, and nothing says whether it took effect
}

// fileReceipt waits for an earlier attempt that is still open, and changes no row if that committed.
const fileReceipt = `INSERT INTO receipts (holder, lane, receipt) VALUES ($1, $2, $3)
	ON CONFLICT (holder, lane) DO UPDATE SET receipt = $3 WHERE receipts.receipt <> $3`

func (t *pgWrite) attempt(ctx context.Context) error {
	if t.lane == 0 {
		select {
		case t.lane = <-t.db.lanes:
		case <-time.After(roundTripTimeout):
			return t.db.explain(context.DeadlineExceeded, true)
		}
	}
	err := t.db.borrow(ctx, func(c *pgConn) error {
		c.send(`BEGIN ISOLATION LEVEL READ COMMITTED`)
		if !t.ambiguous {
			c.send(fileReceipt, t.db.store.holder, t.lane, t.receipt)
		} else if c.exec(fileReceipt, t.db.store.holder, t.lane, t.receipt) == 0 {
			return nil
		}
		t.ambiguous = false
		if err := t.op(c); err != nil || c.err != nil {
			return err
		}
		c.exec(`COMMIT`)
		t.ambiguous = c.err != nil
		return nil
	})
	if !t.ambiguous {
		t.leaveLane()
	}
	return err
}

func (t *pgWrite) leaveLane() {
	if t.lane != 0 {
		t.db.lanes <- t.lane
		t.lane = 0
	}
}

// explain adds the server, and what to do, to an error from Postgres or the network.
func (d *postgres) explain(err error, disconnected bool) error {
	var code string
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		code = pgErr.Code
	}
	is := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(code, prefix) })
	}
	var advice string
	switch {
	case is("40P01"):
		return errDeadlock
	case is("28"):
		advice = "the login was refused: check the user and password in the database URL"
	case is("3D"):
		advice = "there is no such database: create it, or correct the database URL"
	case is("42501"):
		advice = "the user lacks a privilege: it needs CREATE on the database, or to own its schema " + pgSchema
	case is("53100"):
		advice = "the server's disk is full: free some space and try again"
	case is("25006"):
		advice = "the server is read-only: point the database URL at the primary"
	case is("54000"):
		advice = "a name or key is too long to index: keep it under 2,000 bytes"
	case is("42704", "22023") && errors.As(err, new(*pgconn.ConnectError)),
		is("08P01") && strings.Contains(err.Error(), "unsupported startup parameter"): // PgBouncer has only that code
		advice = "the server does not take one of the settings after the ? in the database URL: remove or correct it"
	case errors.Is(err, errNoFreeSession):
		err = fmt.Errorf("%w: %w", errUnavailable, err)
		advice = "the pooler has no free session: raise its pool size, or lower pool_max_conns in the database URL"
	case is("08P01"):
		err = fmt.Errorf("%w: %w", errUnavailable, err)
		advice = "the pooler refused the connection: check the database URL, and the pooler's log"
	// pgx has no error value for this. If it then tried without TLS, what the server said there is the cause.
	case code == "" && strings.Contains(err.Error(), "server refused TLS"):
		advice = "the server has no TLS: turn it on there, or lower sslmode in the database URL"
	case is("53300"):
		err = fmt.Errorf("%w: %w", errUnavailable, err)
		advice = "too many connections: raise max_connections, or lower pool_max_conns in the database URL"
	case disconnected:
		err = fmt.Errorf("%w: %w", errUnavailable, err)
		advice = "no answer: check that it is running and that the database URL is right"
	default:
		return fmt.Errorf("store on Postgres %s: %w", d.name, err)
	}
	return fmt.Errorf("store on Postgres %s: %s (%w)", d.name, advice, err)
}
