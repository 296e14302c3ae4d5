package sqlstore

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/troupe/troupe/store"
)

// handOutAgain is how long Next waits before it returns again a run that nobody has claimed.
const handOutAgain = time.Second

// schedule is what Next remembers.
type schedule struct {
	reapEvery time.Duration
	grace     time.Duration // how long a due run is left to its ticket

	mu        sync.Mutex
	handedOut map[string]handout
	reaped    time.Time     // when dead holders were last looked for
	front     int64         // how far the queue has got: the latest due time of a run that a ticket led to
	swept     time.Time     // when sweep last found nothing
	changed   chan struct{} // closed when a run may have come due; nil while Next is not waiting
}

// handout is the last time that Next returned a run. A claim since then has changed the epoch.
type handout struct {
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
	from  time.Time // when it may be handed out; zero is now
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
		passed := front - d.grace.Microseconds()
		found = candidates(c.query(dueRuns+`AND due < $2 ORDER BY due LIMIT $3`, pack, passed, d.outstanding()+1), 0)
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
		s.due.advanceFront(found)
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

// pick hands out the first candidate whose time has come, or else shortens wait to the soonest.
func (d *schedule) pick(found []candidate, wait time.Duration) (string, time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	for _, c := range found {
		left := c.from.Sub(now)
		if last, ok := d.handedOut[c.id]; ok && last.epoch == c.epoch {
			left = max(left, handOutAgain-now.Sub(last.at))
		}
		if left <= 0 {
			d.handedOut[c.id] = handout{c.epoch, now}
			return c.id, 0
		}
		wait = min(wait, left)
	}
	return "", wait
}

// advanceFront notes how far the queue has got, by the run that a ticket led to. A run that has
// parked since its ticket was made is due at some later time, which says nothing of the queue.
func (d *schedule) advanceFront(found []candidate) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range found {
		if c.from.IsZero() {
			d.front = max(d.front, c.due)
		}
	}
}

// outstanding counts the runs that may be due and yet are not handed out again so soon.
func (d *schedule) outstanding() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.handedOut)
}

func (d *schedule) forget(id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.handedOut, id)
}

// timeToReap is true once in each reapEvery, when it also drops old handouts.
func (d *schedule) timeToReap() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if now.Sub(d.reaped) < d.reapEvery {
		return false
	}
	d.reaped = now
	maps.DeleteFunc(d.handedOut, func(_ string, o handout) bool { return now.Sub(o.at) >= handOutAgain })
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
