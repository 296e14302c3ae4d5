package sqlstore

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/ncruces/go-sqlite3"
)

// maxGroup bounds how long one transaction keeps other processes waiting.
const maxGroup = 128

// commitQueue groups the writes that arrive while a commit is under way into the next one,
// so that they share its sync. There is no timer: a lone write commits at once, on its own goroutine.
type commitQueue struct {
	mu      sync.Mutex
	waiting []*pendingWrite
	busy    bool // someone is committing, and will see to all that are waiting
	crowded bool // the last write had company
}

type pendingWrite struct {
	op   func(conn) error
	err  error
	done sync.WaitGroup
}

func (d *sqlite) write(_ context.Context, _ time.Duration, op func(conn) error) error {
	w := &pendingWrite{op: op}
	w.done.Add(1)
	q := &d.queue
	q.mu.Lock()
	q.waiting = append(q.waiting, w)
	lead, crowded := !q.busy, q.crowded
	q.busy = true
	q.mu.Unlock()
	if lead && (crowded || d.commitGroup()) {
		go d.drain()
	}
	w.done.Wait()
	return w.err
}

func (d *sqlite) drain() {
	for more := true; more; more = d.commitGroup() {
		runtime.Gosched() // lets runs that are about to write join the group
	}
}

// commitGroup commits the writes that are waiting, and says whether more have come.
func (d *sqlite) commitGroup() (more bool) {
	q := &d.queue
	q.mu.Lock()
	size := min(len(q.waiting), maxGroup)
	group := q.waiting[:size:size]
	q.waiting = append([]*pendingWrite(nil), q.waiting[size:]...)
	q.mu.Unlock()

	d.commit(group)

	q.mu.Lock()
	more = len(q.waiting) > 0
	q.busy = more
	q.crowded = more || size > 1
	q.mu.Unlock()
	for _, w := range group {
		w.done.Done()
	}
	return more
}

var errSpoiled = errors.New("a write failed halfway")

// commit needs no savepoints, which would copy pages. A write that is refused has nearly
// always changed nothing; if it has, the transaction starts again without it.
func (d *sqlite) commit(group []*pendingWrite) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c, err := d.main, errSpoiled
	if c == nil {
		err = errClosed
	}
	for errors.Is(err, errSpoiled) {
		err = c.transact(func() error {
			for i, w := range group {
				before := c.TotalChanges()
				w.err = w.op(c)
				broken := c.err != nil
				if broken {
					w.err = d.explain(c.outcome(nil))
				}
				if broken || w.err != nil && c.TotalChanges() != before {
					group = slices.Concat(group[:i], group[i+1:])
					return errSpoiled
				}
			}
			return nil
		})
	}
	if err != nil {
		err = d.explain(err)
		for _, w := range group {
			w.err = err
		}
	}
}

// checkpointer starts the log afresh at SQLite's usual 1,000 pages, and also every 64 commits:
// a sync that overwrites a file takes less CPU than one that extends it.
func checkpointer() func(*sqlite3.Conn, string, int) error {
	commits := 0
	return func(c *sqlite3.Conn, schema string, pages int) error {
		commits++
		if commits >= 64 || pages >= 1000 {
			commits = 0
			_, _, _ = c.WALCheckpoint(schema, sqlite3.CHECKPOINT_PASSIVE) // the commit stands, and the log keeps it
		}
		return nil
	}
}
