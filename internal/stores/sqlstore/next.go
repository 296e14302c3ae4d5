package sqlstore

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/troupe/troupe/store"
)

// reoffer is how long Next waits before it returns again a run that nobody has claimed.
const reoffer = time.Second

// schedule is what Next remembers.
type schedule struct {
	reapEvery time.Duration
	grace     time.Duration // how long a due run is left to its ticket

	mu      sync.Mutex
	offered map[string]offer
	reaped  time.Time
	front   int64 // the latest due time that a ticket has led to
	swept   time.Time
	changed chan struct{}
}

type offer struct {
	epoch int64
	at    time.Time
}

// Next implements store.Store. A ticket is only a hint: the runs table says what is due, and
// a look at it finds the timers, and any run whose ticket died with a worker.
func (s *Store) Next(ctx context.Context, pack string) (string, error) {
	s.db.follow()
	if id := s.sweep(ctx, pack); id != "" {
		return id, nil
	}
	var ticket string
	for ctx.Err() == nil {
		tickets, changed := s.db.tickets(pack), s.due.nextChange()
		if ticket == "" {
			select {
			case ticket = <-tickets:
			default:
			}
		}
		id, wait, err := s.look(ctx, pack, ticket)
		if id != "" {
			return id, nil
		}
		if err != nil && !errors.Is(err, errUnavailable) {
			return "", err
		}
		ticket = ""
		select {
		case ticket = <-tickets:
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
		case <-s.life.Done():
			return "", errClosed
		}
	}
	return "", ctx.Err()
}

// candidate is a run that is due, or will be.
type candidate struct {
	id    string
	epoch int64
	due   int64
	from  time.Time
}

const dueRuns = `SELECT id, epoch, due, state FROM runs WHERE pack = $1 AND due > 0 `

// sweep returns a run that the tickets have passed by, if there is one. A busy worker always
// has a ticket, so timers, takeovers and lost tickets would otherwise wait for an empty queue.
func (s *Store) sweep(ctx context.Context, pack string) string {
	d := &s.due
	d.mu.Lock()
	front, recent := d.front, time.Since(d.swept) < d.reapEvery
	d.mu.Unlock()
	if front == 0 || recent {
		return ""
	}
	var found []candidate
	_ = s.db.read(ctx, 0, func(c conn) error { // look reports a failure
		found = candidates(c.query(dueRuns+`AND due < $2 ORDER BY due LIMIT $3`, pack, front-d.grace.Microseconds(), d.outstanding()+1), 0)
		return nil
	})
	id, _ := d.pick(found, 0)
	if id == "" {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.swept = time.Now()
	}
	return id
}

// look returns a due run, or else how long to wait.
func (s *Store) look(ctx context.Context, pack, ticket string) (id string, wait time.Duration, err error) {
	wait = s.due.reapEvery
	if s.due.timeToReap() {
		if err := s.reap(ctx); err != nil {
			return "", wait, err
		}
	}
	var found []candidate
	err = s.db.read(ctx, 0, func(c conn) error {
		if ticket != "" {
			found = candidates(c.query(dueRuns+`AND id = $2`, pack, ticket), 0)
		} else {
			found = candidates(c.query(dueRuns+`ORDER BY due LIMIT $2`, pack, s.due.outstanding()+4), s.due.grace)
		}
		return nil
	})
	if err != nil {
		return "", wait, err
	}
	if ticket != "" {
		wait = 0 // if it is stale, look again at once
		s.due.reach(found)
	}
	id, wait = s.due.pick(found, wait)
	return id, wait, nil
}

func candidates(rows rows, grace time.Duration) []candidate {
	var found []candidate
	for scan := range rows {
		var c candidate
		var state string
		scan(&c.id, &c.epoch, &c.due, &state)
		if state == string(store.Parked) {
			c.from = fromMicros(c.due)
		} else if grace > 0 {
			c.from = fromMicros(c.due).Add(grace)
		}
		found = append(found, c)
	}
	return found
}

// pick offers the first candidate whose time has come, or else shortens wait to the soonest.
func (d *schedule) pick(found []candidate, wait time.Duration) (string, time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	for _, c := range found {
		left := c.from.Sub(now)
		if last, ok := d.offered[c.id]; ok && last.epoch == c.epoch {
			left = max(left, reoffer-now.Sub(last.at))
		}
		if left <= 0 {
			d.offered[c.id] = offer{c.epoch, now}
			return c.id, 0
		}
		wait = min(wait, left)
	}
	return "", wait
}

// reach moves the front up to what a ticket found, unless that has since parked until later.
func (d *schedule) reach(found []candidate) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range found {
		if c.from.IsZero() {
			d.front = max(d.front, c.due)
		}
	}
}

// outstanding counts the runs that may be due and yet not be offered.
func (d *schedule) outstanding() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.offered)
}

func (d *schedule) forget(id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.offered, id)
}

// timeToReap is true once in each reapEvery, when it also drops old offers.
func (d *schedule) timeToReap() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if now.Sub(d.reaped) < d.reapEvery {
		return false
	}
	d.reaped = now
	maps.DeleteFunc(d.offered, func(_ string, o offer) bool { return now.Sub(o.at) >= reoffer })
	return true
}

func (d *schedule) nextChange() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.changed == nil {
		d.changed = make(chan struct{})
	}
	return d.changed
}

func (d *schedule) signal() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.changed != nil {
		close(d.changed)
		d.changed = nil
	}
}

// queue announces that a run is due, and returns the value for its due column.
func (t *tx) queue(pack, id string) int64 {
	t.ticket(pack, id)
	t.due = true
	return time.Now().UnixMicro()
}

// reap makes the runs of dead processes due.
func (s *Store) reap(ctx context.Context) error {
	var dead []string
	err := s.db.read(ctx, 0, func(c conn) (err error) {
		dead, _, err = s.holders(c)
		return err
	})
	if err != nil || len(dead) == 0 {
		return err
	}
	return s.write(ctx, 0, func(t *tx) error {
		dead, _, err := s.holders(t) // a lease may have been renewed since
		for _, holder := range dead {
			t.orphan(`holder = $1`, holder)
		}
		return err
	})
}

// holders returns the processes that hold runs, with one step of the index for each.
func (s *Store) holders(c conn) (dead, live []string, err error) {
	var holder string
	for c.query(`SELECT holder FROM runs WHERE holder > $1 AND holder <> '' ORDER BY holder LIMIT 1`, holder).first(&holder) {
		switch alive, err := s.alive(c, holder); {
		case err != nil:
			return nil, nil, err
		case alive:
			live = append(live, holder)
		default:
			dead = append(dead, holder)
		}
	}
	return dead, live, nil
}

// orphan takes the runs that meet a condition from their holder, and makes them due.
// They have queued once, so they count as due since they were created.
func (t *tx) orphan(condition string, args ...any) {
	sql := `SELECT ` + runColumns + ` FROM runs WHERE holder <> '' AND ` + condition + ` ORDER BY n DESC FOR UPDATE`
	for _, r := range scanRuns(t.query(sql, args...)) {
		t.send(`UPDATE runs SET holder = '', due = $2 WHERE n = $1`, r.n, min(t.queue(r.Pack, r.ID), max(r.Created.UnixMicro(), 1)))
		t.roots, t.inboxes = append(t.roots, r.Root), append(t.inboxes, r.ID)
	}
}
