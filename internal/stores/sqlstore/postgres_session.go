package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// The store needs each connection to be a session of its own: for its settings, for prepared
// statements, for LISTEN, and for the lock that it migrates under.
var errTransactionPooling = errors.New("the database URL leads to a pooler in transaction or statement mode, " +
	"and troupe needs a session for each connection: connect directly, or give troupe a pool with pool_mode = session")

// A pooler accepts a connection at once, and makes its first statement wait for a free session.
var errNoFreeSession = errors.New("the connection was accepted, but its first statement got no answer")

// setUpSession returns what runs on each new connection. The settings are sent as statements,
// because a pooler refuses or silently drops those that come with the login.
func setUpSession(lease, timeout time.Duration) pgconn.AfterConnectFunc {
	settings := `SET search_path = ` + pgSchema + `;` +
		// A process frozen in a transaction would otherwise keep its runs locked.
		fmt.Sprintf(`SET idle_in_transaction_session_timeout = %d;`, (lease/3).Milliseconds()) +
		// Plans are cached, and one made while a table was small must not scan it once it is large.
		`SET enable_seqscan = off; SET jit = off`
	return func(ctx context.Context, c *pgconn.PgConn) error {
		_, err := firstStatement(ctx, c, timeout, settings)
		return err
	}
}

// firstStatement runs sql on a connection that may not have a session yet.
func firstStatement(ctx context.Context, c *pgconn.PgConn, timeout time.Duration, sql string) ([]*pgconn.Result, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	results, err := c.Exec(limited, sql).ReadAll()
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return nil, errNoFreeSession
	}
	return results, err
}

// connectAlone returns a connection outside the pool, once it is sure that this is a session of its
// own. Until then it changes no setting that could harm whoever else a pooler gives the session to.
func (d *postgres) connectAlone(ctx context.Context) (*pgx.Conn, error) {
	config := d.pool.Config().ConnConfig
	setUp := config.AfterConnect
	config.AfterConnect = nil
	raw, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	err = checkOwnSession(ctx, raw.PgConn(), &config.Config)
	if err == nil {
		err = setUp(ctx, raw.PgConn())
	}
	if err != nil {
		_ = raw.Close(ctx)
		return nil, err
	}
	return raw, nil
}

// checkOwnSession fails if a pooler shares sessions between connections.
func checkOwnSession(ctx context.Context, first *pgconn.PgConn, config *pgconn.Config) error {
	backendOf := func(c *pgconn.PgConn) (string, error) {
		// The SET means nothing to Postgres. Some proxies give a connection its own session only after one.
		results, err := firstStatement(ctx, c, config.ConnectTimeout, `SET troupe.probe = on; SELECT pg_backend_pid()`)
		if err != nil {
			return "", err
		}
		return string(results[1].Rows[0][0]), nil
	}
	backend, err := backendOf(first)
	if err != nil {
		return err
	}
	if backend == strconv.Itoa(int(first.PID())) {
		return nil // there is no pooler, which would have made up the process ID that came with the login
	}
	second, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer second.Close(ctx)

	// Each must keep to one backend, and not the other's. A pooler that reuses the session freed last
	// fails where they take turns, and one that rotates its sessions fails where one asks twice.
	backends := map[*pgconn.PgConn]string{first: backend}
	for _, c := range []*pgconn.PgConn{second, second, first, first, second, first, second, first} {
		backend, err := backendOf(c)
		if err != nil {
			return err
		}
		if before, known := backends[c]; known && before != backend {
			return errTransactionPooling
		}
		backends[c] = backend
		if backends[first] == backends[second] {
			return errTransactionPooling
		}
	}
	return nil
}
