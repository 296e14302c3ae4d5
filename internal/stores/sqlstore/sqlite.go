package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/ncruces/go-sqlite3"
)

const (
	sqliteFile      = "troupe.db"
	holdersFolder   = "holders"
	sqliteReaders   = 2
	sqlitePollEvery = 50 * time.Millisecond
	sqliteReapEvery = 250 * time.Millisecond
)

type sqlite struct {
	store   *Store
	path    string
	queue   commitQueue
	readers chan *liteConn // nil stands for one not yet opened
	polling sync.Once

	mu       sync.Mutex
	main     *liteConn    // makes all of this process's writes; nil once closed
	version  int64        // main's data_version, which only others' commits change
	liveLock *flock.Flock // held from the first claim until the process ends
}

// OpenSQLite opens the store in a folder, and creates both if need be. Any number of
// processes on one machine may share it.
func OpenSQLite(ctx context.Context, dir string) (*Store, error) {
	path, err := filepath.Abs(filepath.Join(dir, sqliteFile))
	if err != nil {
		return nil, err
	}
	s := newStore(sqliteReapEvery)
	d := &sqlite{store: s, path: path, readers: make(chan *liteConn, sqliteReaders)}
	for range sqliteReaders {
		d.readers <- nil
	}
	s.db = d
	if err := d.open(ctx); err != nil {
		_ = s.Close()
		return nil, d.explain(err)
	}
	return s, nil
}

func (d *sqlite) open(ctx context.Context) error {
	if err := os.MkdirAll(filepath.Dir(d.path), 0o700); err != nil {
		return err
	}
	d.drawOnReserve(roomToOpen)
	// SQLite would create the file readable by all, and fall back to reading one that it cannot write.
	file, err := os.OpenFile(d.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_ = file.Close()
	// SQLite does not wait when two processes put a new file in WAL mode at once.
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		err = d.connect()
		if !errors.Is(err, sqlite3.BUSY) || ctx.Err() != nil || time.Since(start) > busyTimeout {
			break
		}
	}
	for _, suffix := range []string{"-wal", "-shm"} {
		_ = os.Chmod(d.path+suffix, 0o600) // fails only for a file that is absent, or not ours
	}
	return err
}

func (d *sqlite) uri() string {
	return (&url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(d.path)}).String()
}

func (d *sqlite) connect() error {
	c, err := dialSQLite(d.uri())
	if err != nil {
		return err
	}
	pending, err := c.pendingMigrations()
	if err == nil {
		c.script(`PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608`)
	}
	if err == nil && len(pending) > 0 {
		err = c.transact(c.migrate)
	}
	c.query(`PRAGMA data_version`).first(&d.version)
	err = c.outcome(err)
	if err != nil {
		_ = c.close()
		return err
	}
	c.WALHook(checkpointer())
	d.main = c
	return nil
}

// read borrows the main connection if it is idle, so a quiet process never opens another.
func (d *sqlite) read(_ context.Context, _ time.Duration, op func(conn) error) error {
	if d.store.closed() {
		return errClosed
	}
	var c *liteConn
	if d.mu.TryLock() {
		defer d.mu.Unlock()
		c = d.main
	} else {
		var open bool
		c, open = <-d.readers
		if !open {
			return errClosed
		}
		defer func() { d.readers <- c }()
		if c == nil {
			var err error
			c, err = dialSQLite(d.uri())
			if err != nil {
				return d.explain(err)
			}
		}
	}
	if c == nil {
		return errClosed
	}
	err := op(c)
	if c.err != nil {
		return d.explain(c.outcome(nil))
	}
	return err
}

// follow polls one counter in shared memory, and does more only when another process has written.
func (d *sqlite) follow() {
	d.polling.Do(func() {
		d.store.spawn(func() {
			for d.store.pause(sqlitePollEvery) {
				if d.othersWrote() {
					d.store.catchUp()
				}
			}
		})
	})
}

func (d *sqlite) othersWrote() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	last := d.version
	d.main.query(`PRAGMA data_version`).first(&d.version)
	return d.main.outcome(nil) == nil && d.version != last
}

func (*sqlite) publish(news)                   {}
func (*sqlite) tickets(string) <-chan struct{} { return nil }

func (d *sqlite) holderPath(holder string) string {
	return filepath.Join(filepath.Dir(d.path), holdersFolder, holder)
}

// enlist locks a file that the system unlocks when the process dies, and clears away those
// of dead processes. Being in a transaction, it never meets a file that is not yet locked.
func (d *sqlite) enlist() error {
	if d.liveLock != nil {
		return nil
	}
	folder := d.holderPath("")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return d.explain(err)
	}
	others, _ := os.ReadDir(folder) // tidying is optional
	for _, other := range others {
		if alive, err := d.alive(nil, other.Name()); err == nil && !alive {
			_ = os.Remove(d.holderPath(other.Name()))
		}
	}
	liveLock := flock.New(d.holderPath(d.store.holder))
	if err := liveLock.Lock(); err != nil {
		return d.explain(err)
	}
	d.liveLock = liveLock
	return nil
}

func (d *sqlite) alive(_ conn, holder string) (bool, error) {
	probe := flock.New(d.holderPath(holder), flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	free, err := probe.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, d.explain(err)
	}
	return !free, nil
}

func (d *sqlite) close() error {
	var errs []error
	for range sqliteReaders {
		if c := <-d.readers; c != nil {
			errs = append(errs, c.close())
		}
	}
	close(d.readers)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.main != nil {
		errs = append(errs, d.main.close())
		d.main = nil
	}
	if d.liveLock != nil {
		errs = append(errs, d.liveLock.Close())
		_ = os.Remove(d.liveLock.Path()) // or else the next process does
	}
	return errors.Join(errs...)
}

// explain adds the file, and what to do, to an error from SQLite or the file system.
func (d *sqlite) explain(err error) error {
	is := func(targets ...error) bool {
		for _, target := range targets {
			if errors.Is(err, target) {
				return true
			}
		}
		return false
	}
	var advice string
	switch {
	case is(sqlite3.FULL, syscall.ENOSPC, syscall.EDQUOT):
		advice = "the disk is full: free some space and try again"
	case is(sqlite3.READONLY, sqlite3.CANTOPEN, sqlite3.PERM, fs.ErrPermission, syscall.EROFS, syscall.ENOTDIR):
		advice = "the folder cannot be written: make it writable, or choose another with --data-dir"
	case is(sqlite3.NOTADB):
		advice = "the file is not a troupe store: move it away, or choose another folder with --data-dir"
	case is(sqlite3.CORRUPT):
		advice = "the file is damaged: restore it from a backup, or move it away to start afresh"
	case is(sqlite3.IOERR):
		advice = "the disk may be full, or the file at a size limit: free some space and try again"
	case is(sqlite3.BUSY):
		return fmt.Errorf("store %s: %w: another process has kept it locked for %v: resume or end that process",
			d.path, errUnavailable, busyTimeout)
	default:
		return fmt.Errorf("store %s: %w", d.path, err)
	}
	return fmt.Errorf("store %s: %s (%w)", d.path, advice, err)
}
