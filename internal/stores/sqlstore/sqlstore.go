// Package sqlstore keeps runs in SQLite or in Postgres. The logic and its SQL are written
// once, against backend and conn; the files named for a database hold all that differs.
//
// A transaction locks a run's row before anything that belongs to the run, and a child's
// row before its parent's. takeover.go tells how a run outlives its process.
package sqlstore

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

// How long a call waits for a database that is out of reach. An append waits longer,
// because it may hold the only copy of a tool's result.
const (
	callTimeout   = 5 * time.Second
	appendTimeout = 2 * time.Minute
)

var (
	errClosed      = errors.New("the store is closed")
	errUnavailable = errors.New("the database is unavailable")
)

// backend is a database.
type backend interface {
	// read and write retry while the database is out of reach, until retryFor has passed.
	read(ctx context.Context, retryFor time.Duration, op func(conn) error) error
	// write runs op in a transaction. It may run op again after rolling back, but commits
	// once at most. It does not stop halfway for ctx, which only ends its retries.
	write(ctx context.Context, retryFor time.Duration, op func(conn) error) error

	// enlist, called in a transaction, lets others see that this process is alive.
	enlist() error
	// alive says whether another process still holds its runs.
	alive(c conn, holder string) (bool, error)

	// follow makes sure that news from other processes reaches the Store.
	follow()
	// publish passes committed news to other processes.
	publish(news)
	// tickets yields once, in one process, for each run that was made due. It may be nil.
	tickets(pack string) <-chan struct{}
	// broadcast sends messages to other processes, and receive makes theirs reach the Store's listeners.
	broadcast(ctx context.Context, messages []string) error
	receive()

	close() error
}

// conn runs SQL in Postgres's spelling. After a failure it does nothing and finds nothing,
// and read or write returns that failure whatever their op returns.
type conn interface {
	// exec returns the number of rows changed.
	exec(sql string, args ...any) int64
	// send is exec with no result, which saves a round trip.
	send(sql string, args ...any)
	// query yields once for each row. The loop's body must not use the same conn.
	query(sql string, args ...any) rows
	// failed reports whether a statement has failed, so that what was read since means nothing.
	failed() bool
	// lock excludes other transactions that lock the same name.
	lock(name string)
	// ticket wakes a worker for a run that the transaction makes due.
	ticket(pack, id string)
}

// scan copies a row into *string, *[]byte, *int, *int64, *float64 and *bool.
type scan func(dest ...any)

type rows iter.Seq[scan]

// first scans the first row, and says whether there was one.
func (r rows) first(dest ...any) (found bool) {
	for scan := range r {
		scan(dest...)
		return true
	}
	return false
}

// Store is a store.Store on SQLite or Postgres.
type Store struct {
	db     backend
	holder string // names this process in the runs that it holds

	watchers storekit.Watchers // by root
	wakers   storekit.Watchers // by run, for the runs held here
	due      schedule

	listeners listeners

	shards     int64 // rows that one line of the ledger is spread over
	closedSums closedSums

	life context.Context // ends at Close
	end  context.CancelFunc
	mu   sync.Mutex // orders spawn and Close
	work sync.WaitGroup
}

var _ store.Store = (*Store)(nil)

func newStore(pollEvery time.Duration) *Store {
	s := &Store{
		holder: rand.Text(),
		shards: 1,
		due:    schedule{pollEvery: pollEvery, handedOut: map[string]handout{}, served: map[string]string{}},
	}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

func (s *Store) closed() bool { return s.life.Err() != nil }

// spawn runs background work, which must return soon after s.life ends.
func (s *Store) spawn(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed() {
		s.work.Go(f)
	}
}

// pause sleeps, and returns false if the store closes first.
func (s *Store) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.life.Done():
		return false
	}
}

// Close implements store.Store.
func (s *Store) Close() error {
	s.mu.Lock()
	closed := s.closed()
	s.end()
	s.mu.Unlock()
	if closed {
		return nil
	}
	s.work.Wait()
	return s.db.close()
}

// tx is a transaction, and the news to tell once it commits.
type tx struct {
	conn
	news
}

type news struct {
	roots   []string // trees that changed
	inboxes []string // held runs that should look at their inbox
	due     bool     // a run became due, or got a time to
}

func (s *Store) write(ctx context.Context, retryFor time.Duration, op func(*tx) error) error {
	var t tx
	err := s.db.write(ctx, retryFor, func(c conn) error {
		t = tx{conn: c}
		return op(&t)
	})
	if err == nil {
		s.db.publish(t.news)
		s.announce(t.news)
	}
	return err
}

// keepTrying makes a write now or, if that fails, in the background until it succeeds or the store closes.
func (s *Store) keepTrying(op func(*tx)) {
	try := func() error {
		return s.write(s.life, 0, func(t *tx) error {
			op(t)
			return nil
		})
	}
	if try() == nil {
		return
	}
	s.spawn(func() {
		for s.pause(time.Second) {
			if try() == nil {
				return
			}
		}
	})
}

func (s *Store) announce(n news) {
	for _, root := range n.roots {
		s.watchers.Call(root)
	}
	for _, id := range n.inboxes {
		s.wakers.Call(id)
	}
	if n.due {
		s.due.signal()
	}
}

// catchUp is for when other processes may have written anything. It calls every watcher,
// and wakes the writers that have something in their inbox or have lost their run.
func (s *Store) catchUp() {
	n := news{roots: s.watchers.Keys(), due: true}
	if held := s.wakers.Keys(); len(held) > 0 {
		quiet := map[string]bool{}
		// On a failure all are woken, and each finds out for itself.
		_ = s.db.read(s.life, 0, func(c conn) error {
			for _, id := range column[string](c.query(`SELECT id FROM runs WHERE holder = $1 AND holder <> '' AND NOT cancel
				AND NOT EXISTS (SELECT 1 FROM waits WHERE run = runs.id AND state = 'answered')`, s.holder)) {
				quiet[id] = true
			}
			return nil
		})
		for _, id := range held {
			if !quiet[id] {
				n.inboxes = append(n.inboxes, id)
			}
		}
	}
	s.announce(n)
}

// Watch implements store.Store.
func (s *Store) Watch(root string, changed func()) (stop func()) {
	s.db.follow()
	return s.watchers.Add(root, changed)
}

// column collects the results of a query that selects one value.
func column[T any](r rows) []T {
	var values []T
	for scan := range r {
		var v T
		scan(&v)
		values = append(values, v)
	}
	return values
}

func fromMicros(us int64) time.Time { return time.UnixMicro(us).UTC() }
