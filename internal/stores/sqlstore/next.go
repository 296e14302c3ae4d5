package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/store"
)

// The queue is the runs table. A run is in it if its due is set and it is neither parked nor unqueued.
// Then due is its rank: the time at which its top-level run was created. A parked run's is its timer.
//
// Next goes round the owners in the order of their names, from the one that it served last. Each step
// is one seek in an index, so the cost follows the lanes that the gate refuses, and not the queue's length.

const (
	// handOutAgain is how long Next waits before it returns again a run that nobody has claimed.
	handOutAgain = time.Second
	// rivalSpread is how many of a lane's first runs Next chooses among while other processes go for the same ones.
	rivalSpread  = 8
	timersAtOnce = 64
)

// schedule is what Next remembers.
type schedule struct {
	pollEvery time.Duration // how often it looks unprompted, for due runs and for dead holders

	mu        sync.Mutex
	handedOut map[string]handout
	served    map[string]string // by pack, the owner whose turn was last
	beaten    time.Time         // when another process last claimed a run that was handed out here
	reaped    time.Time         // when dead holders were last looked for
	changed   chan struct{}     // closed when a run may have come due; nil while Next is not waiting
}

// handout is the last time that Next returned a run. A claim since then has changed the epoch.
type handout struct {
	epoch int64
	at    time.Time
}

// Next implements store.Queue. A ticket only wakes it: the runs table says whose turn it is.
func (s *Store) Next(ctx context.Context, pack string, gate store.Gate) (store.Due, error) {
	s.db.follow()
	tickets := s.db.tickets(pack)
	select {
	case <-tickets: // a busy worker never waits for one, and they must not pile up
	default:
	}
	for ctx.Err() == nil {
		changed := s.due.nextChange()
		due, wait, err := s.look(ctx, pack, gate)
		if due.ID != "" {
			return due, nil
		}
		if err != nil && !errors.Is(err, errUnavailable) {
			return store.Due{}, err
		}
		select {
		case <-tickets:
		case <-changed:
		case <-gate.Changed:
		case <-time.After(wait):
		case <-ctx.Done():
		case <-s.life.Done():
			return store.Due{}, errClosed
		}
	}
	return store.Due{}, ctx.Err()
}

// look returns a due run, or else how long to wait.
func (s *Store) look(ctx context.Context, pack string, gate store.Gate) (store.Due, time.Duration, error) {
	if s.due.timeToReap() {
		if err := s.reap(ctx); err != nil {
			return store.Due{}, s.due.pollEvery, err
		}
	}
	wait, err := s.fireTimers(ctx, pack)
	if err != nil {
		return store.Due{}, s.due.pollEvery, err
	}
	var chosen candidate
	err = s.db.read(ctx, 0, func(c conn) error {
		search := laneSearch{conn: c, schedule: &s.due, pack: pack, gate: gate}
		chosen = search.whoseTurn()
		return nil
	})
	if err != nil || chosen.ID == "" || !s.due.handOut(pack, chosen) {
		return store.Due{}, wait, err
	}
	return chosen.Due, 0, nil
}

// fireTimers queues parked runs whose time has come, and returns how soon to call it again.
func (s *Store) fireTimers(ctx context.Context, pack string) (wait time.Duration, err error) {
	const timers = `FROM runs /* INDEXED BY runs_timer */ WHERE pack = $1 AND due > 0 AND state = 'parked' `
	now := time.Now().UnixMicro()
	var first int64
	var fired []int64
	err = s.db.read(ctx, 0, func(c conn) error {
		if c.query(`SELECT due `+timers+`ORDER BY due LIMIT 1`, pack).first(&first) && first <= now {
			fired = column[int64](c.query(`SELECT n `+timers+`AND due <= $2 ORDER BY due LIMIT $3`, pack, now, timersAtOnce))
		}
		return nil
	})
	switch {
	case err != nil || first == 0:
		return s.due.pollEvery, err
	case first > now:
		return min(s.due.pollEvery, time.Until(fromMicros(first))), nil
	}
	slices.Sort(fired)
	return 0, s.write(ctx, 0, func(t *tx) error {
		for _, n := range slices.Backward(fired) { // children first
			const stillDue = ` FROM runs WHERE n = $1 AND state = 'parked' AND due > 0 AND due <= $2 FOR UPDATE`
			for _, r := range scanRuns(t.query(`SELECT `+runColumns+stillDue, n, now)) {
				t.wake(r)
			}
		}
		return nil
	})
}

// candidate is a run in the queue.
type candidate struct {
	store.Due
	epoch, rank, n int64
}

func (c candidate) ahead(other candidate) bool {
	return cmp.Or(cmp.Compare(c.rank, other.rank), cmp.Compare(c.n, other.n)) < 0
}

// laneSearch is one walk over the lanes of a pack.
type laneSearch struct {
	conn     conn
	schedule *schedule
	pack     string
	gate     store.Gate
}

// whoseTurn returns the best run of the first owner, after the one served last, who has any to give.
func (s laneSearch) whoseTurn() candidate {
	last := s.schedule.lastServed(s.pack)
	for lane := s.firstLane(`owner > $3`, last); lane != nil; lane = s.firstLane(`owner > $3`, lane[0].Owner) {
		if best := s.bestOfOwner(lane); best.ID != "" {
			return best
		}
	}
	for lane := s.firstLane(`owner >= $3`, ""); lane != nil; lane = s.firstLane(`owner > $3`, lane[0].Owner) {
		if best := s.bestOfOwner(lane); best.ID != "" || lane[0].Owner >= last {
			return best
		}
	}
	return candidate{}
}

// bestOfOwner looks at the lanes of one owner, given the first of them.
func (s laneSearch) bestOfOwner(lane []candidate) (best candidate) {
	for ; lane != nil; lane = s.firstLane(`owner = $3 AND agent > $4`, lane[0].Owner, lane[0].Agent) {
		if !s.gate.Passes(lane[0].Lane) {
			continue
		}
		if head, ok := s.schedule.head(lane); ok && (best.ID == "" || head.ahead(best)) {
			best = head
		}
	}
	return best
}

// firstLane returns the first runs of the first lane that meets a condition, or nil.
// The space in its hint keeps Postgres from planning the query anew each time.
func (s laneSearch) firstLane(condition string, args ...any) (lane []candidate) {
	sql := `SELECT id, owner, agent, epoch, due, n FROM runs /* INDEXED BY runs_queue */
		WHERE pack = $1 AND due > 0 AND state <> 'parked' AND NOT unqueued AND ` + condition + `
		ORDER BY owner, agent, due, n LIMIT $2`
	for scan := range s.conn.query(sql, append([]any{s.pack, s.schedule.lookahead()}, args...)...) {
		var c candidate
		scan(&c.ID, &c.Owner, &c.Agent, &c.epoch, &c.rank, &c.n)
		if lane != nil && c.Lane != lane[0].Lane {
			break
		}
		lane = append(lane, c)
	}
	return lane
}

func (d *schedule) lastServed(pack string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.served[pack]
}

// lookahead is how many runs of a lane to read, so as to get past those that were just handed out.
func (d *schedule) lookahead() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.handedOut) + d.spread()
}

// spread keeps processes from all going for the head of a lane. The caller holds d.mu.
func (d *schedule) spread() int {
	if time.Since(d.beaten) < time.Second {
		return rivalSpread
	}
	return 1
}

// justHandedOut is called with d.mu held.
func (d *schedule) justHandedOut(c candidate) bool {
	last, ok := d.handedOut[c.ID]
	return ok && last.epoch == c.epoch && time.Since(last.at) < handOutAgain
}

// head returns the run to take from a lane, if it has one that was not just handed out.
func (d *schedule) head(lane []candidate) (candidate, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	free := slices.DeleteFunc(slices.Clone(lane), d.justHandedOut)
	if len(free) == 0 {
		return candidate{}, false
	}
	return free[rand.IntN(min(len(free), d.spread()))], true
}

// handOut notes that a run is returned. It refuses if another caller of Next has just had it.
func (d *schedule) handOut(pack string, c candidate) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.justHandedOut(c) {
		return false
	}
	d.handedOut[c.ID] = handout{c.epoch, time.Now()}
	d.served[pack] = c.Owner
	return true
}

// claimed notes that a run has left the queue, to this process or to a rival.
func (d *schedule) claimed(id string, byRival bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, wasHandedOut := d.handedOut[id]; wasHandedOut && byRival {
		d.beaten = time.Now()
	}
	delete(d.handedOut, id)
}

// timeToReap is true once in each pollEvery, when it also drops old handouts.
func (d *schedule) timeToReap() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if now.Sub(d.reaped) < d.pollEvery {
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

// queue announces that a run is due, and returns its rank, for its due column.
func (t *tx) queue(r store.Run) int64 {
	t.ticket(r.Pack, r.ID)
	t.due = true
	created := r.Created.UnixMicro()
	if r.Parent != "" {
		t.query(`SELECT created FROM runs WHERE id = $1`, r.Root).first(&created)
	}
	// Zero would mean that it is not due, and a worker of format 1 would wait for a time in the future.
	return max(min(created, time.Now().UnixMicro()), 1)
}

// Queued implements store.Queue.
func (s *Store) Queued(ctx context.Context, pack string) (byOwner map[string]int, err error) {
	err = s.db.read(ctx, callTimeout, func(c conn) error {
		byOwner = map[string]int{}
		for scan := range c.query(`SELECT owner, count(*) FROM runs /*INDEXED BY runs_state*/
			WHERE state = 'ready' AND pack = $1 AND parent = '' AND NOT unqueued GROUP BY owner`, pack) {
			var owner string
			var n int
			scan(&owner, &n)
			byOwner[owner] = n
		}
		return nil
	})
	return byOwner, err
}
