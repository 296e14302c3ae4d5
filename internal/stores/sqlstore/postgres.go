package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	pgSchema       = "troupe"
	pgLease        = 15 * time.Second
	pgShards       = 8
	pgPoolSize     = 16
	pgReapEvery    = time.Second
	connectTimeout = 5 * time.Second
	closeTimeout   = 2 * time.Second
)

type postgres struct {
	store     *Store
	name      string // for errors, with no password
	pool      *pgxpool.Pool
	lanes     chan int
	lease     time.Duration
	queue     ticketQueue
	hints     hints
	listening sync.Once
}

// OpenPostgres opens the store in the schema "troupe" of a database, and creates or upgrades
// it if need be. Any number of processes on any machines may share it.
func OpenPostgres(ctx context.Context, url string) (*Store, error) {
	return openPostgres(ctx, url, pgLease)
}

func openPostgres(ctx context.Context, url string, lease time.Duration) (*Store, error) {
	config, err := poolConfig(url, lease)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	s, server := newStore(pgReapEvery), config.ConnConfig
	name := fmt.Sprintf("%s:%d/%s", server.Host, server.Port, server.Database)
	d := &postgres{store: s, name: name, pool: pool, lease: lease}
	s.db = d
	s.shards = pgShards
	// Writes leave a quarter of the pool to reads and to the lease.
	d.lanes = make(chan int, max(1, config.MaxConns*3/4))
	for lane := range cap(d.lanes) {
		d.lanes <- lane + 1
	}
	if err := d.open(ctx); err != nil {
		s.end()
		s.work.Wait()
		pool.Close()
		return nil, err
	}
	s.spawn(d.keepLease)
	return s, nil
}

func poolConfig(url string, lease time.Duration) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	// The parser's own message, or a host cut from the wrong @, may show part of the password.
	if err != nil || strings.TrimSpace(url) == "" || strings.Contains(config.ConnConfig.Host+config.ConnConfig.Database, "@") {
		return nil, errors.New("the database URL is not valid: write postgres://USER:PASSWORD@HOST:PORT/DATABASE, " +
			"percent-encode any @ : / ? # or % in the password, and check its options and the files they name")
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = pgPoolSize
	}
	server := config.ConnConfig
	server.ConnectTimeout = cmp.Or(server.ConnectTimeout, connectTimeout)
	params := server.RuntimeParams
	params["application_name"] = cmp.Or(params["application_name"], "troupe")
	delete(params, "search_path") // it is always pgSchema
	server.AfterConnect = setUpSession(lease, server.ConnectTimeout)
	return config, nil
}

func (d *postgres) open(ctx context.Context) error {
	inserter, err := d.riverClient(nil, nil)
	if err != nil {
		return err
	}
	d.queue.inserter = inserter
	if err := d.migrate(ctx); err != nil {
		return err
	}
	return d.renew(ctx)
}

// enlist has nothing to do: the lease is taken when the store opens.
func (*postgres) enlist() error { return nil }

// alive counts a lease from the server's start at the earliest, since none could be renewed while it was down.
func (*postgres) alive(c conn, holder string) (alive bool, _ error) {
	c.query(`SELECT greatest(renewed, pg_postmaster_start_time()) + length > clock_timestamp()
		FROM leases WHERE holder = $1`, holder).first(&alive)
	return alive, nil
}

// renew extends the one lease that covers all of this process's runs.
func (d *postgres) renew(ctx context.Context) error {
	return d.borrow(ctx, func(c *pgConn) error {
		c.exec(`INSERT INTO leases (holder, renewed, length) VALUES ($1, now(), $2)
			ON CONFLICT (holder) DO UPDATE SET renewed = now()`, d.store.holder, d.lease)
		return nil
	})
}

// keepLease also catches up each time, in case a process died between a commit and its hint.
func (d *postgres) keepLease() {
	for wait := d.lease / 3; d.store.pause(wait); {
		ctx, cancel := context.WithTimeout(d.store.life, d.lease/3)
		wait = retryEvery
		if d.renew(ctx) == nil {
			wait = d.lease / 3
			d.store.catchUp()
		}
		cancel()
	}
}

// close gives up the lease, and clears away those that have long run out.
func (d *postgres) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	d.sendHints(ctx)
	// If the database is away, the lease runs out by itself.
	_ = d.borrow(ctx, func(c *pgConn) error {
		c.exec(`WITH gone AS (DELETE FROM leases WHERE holder = $1 OR renewed < now() - interval '1 day' RETURNING holder)
			DELETE FROM receipts WHERE holder IN (SELECT holder FROM gone)`, d.store.holder)
		return nil
	})
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		d.queue.stop()
		d.pool.Close()
	}()
	select {
	case <-closed:
	case <-ctx.Done(): // River retries its last writes for as long as the database is away
	}
	return nil
}
