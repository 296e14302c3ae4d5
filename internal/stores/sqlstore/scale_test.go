package sqlstore

import (
	"context"
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/troupe/troupe/internal/tests/pgtest"
	"github.com/troupe/troupe/store"
)

func runID(i int) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i)))[:24] }

// parkedStore holds n parked runs, each with a pending approval, after one run that differs
// in every way, so that a query that walks back from the newest finds it last.
func parkedStore(t testing.TB, place string, n int) *Store {
	s := open(t, place)
	rare := store.Change{State: store.Ready, Status: "queued", Open: []store.Wait{{ID: "rare", Kind: "input", Role: "legal"}}}
	_, err := s.Create(t.Context(), store.Run{ID: "rare", Pack: "rare", Owner: "dev", Thread: "rare"}, rare, nil)
	check(t, err)
	// These two are each rare only in a pair of columns.
	for id, agent := range map[string]string{"odd": "odd", "failed": "usual"} {
		run := store.Run{ID: id, Pack: pack, Owner: "ops", Agent: agent}
		_, err := s.Create(t.Context(), run, store.Change{State: store.Ended, Status: id}, nil)
		check(t, err)
	}
	check(t, s.write(t.Context(), callTimeout, func(t *tx) error {
		for i := range n {
			id := runID(i)
			insertRun(t, &runRow{due: time.Now().Add(time.Hour).UnixMicro(), Run: store.Run{
				ID: id, Pack: pack, Owner: "ops", Agent: "usual", Thread: id, Root: id, State: store.Parked, Status: "waiting",
			}})
			insertWait(t, store.Wait{ID: "appr-" + id, Run: id, Root: id, Pack: pack, Owner: "ops", Kind: "approval", Role: "manager"})
		}
		return nil
	}))
	return s
}

type lookup struct {
	name string
	do   func(context.Context, *Store) error
}

func lookups() []lookup {
	return append(listings(), lookup{"Answer and Next and Claim and park", answerCycle()})
}

func listings() []lookup {
	list := func(f store.Filter) func(context.Context, *Store) error {
		f.Limit = 20
		return func(ctx context.Context, s *Store) error { return found(s.List(ctx, f)) }
	}
	waits := func(f store.WaitFilter) func(context.Context, *Store) error {
		f.Limit = 20
		return func(ctx context.Context, s *Store) error { return found(s.Waits(ctx, f)) }
	}
	ops, dev := "ops", "dev"
	return []lookup{
		{"List", list(store.Filter{TopLevel: true})},
		{"List a later page", list(store.Filter{Pack: pack, Before: runID(50)})},
		{"List by pack", list(store.Filter{Pack: "rare"})},
		{"List by status", list(store.Filter{Statuses: []string{"queued"}})},
		{"List by statuses", list(store.Filter{Pack: pack, Statuses: []string{"queued", "waiting"}})},
		{"List by state", list(store.Filter{States: []store.State{store.Ready, store.Running}})},
		{"List by owner", list(store.Filter{Owner: &dev})},
		{"List by agent", list(store.Filter{Pack: pack, Agent: "odd"})},
		{"List by owner and agent", list(store.Filter{Pack: pack, Owner: &ops, Agent: "odd"})},
		{"List by owner and status", list(store.Filter{Pack: pack, Owner: &ops, Statuses: []string{"failed", "queued"}})},
		{"List by agent and status", list(store.Filter{Pack: pack, Agent: "usual", Statuses: []string{"failed"}})},
		{"List the busy", list(store.Filter{Pack: "rare", TopLevel: true, Busy: &store.Busy{Status: "running"}})},
		{"List by thread", list(store.Filter{Pack: pack, Owner: &ops, Thread: runID(1)})},
		{"List by root", list(store.Filter{Root: runID(1)})},
		{"List by prefix", list(store.Filter{Pack: pack, IDPrefix: runID(1)[:6]})},
		{"Waits", waits(store.WaitFilter{Pending: true})},
		{"Waits by pack", waits(store.WaitFilter{Pending: true, Pack: "rare"})},
		{"Waits by kind", waits(store.WaitFilter{Pending: true, Kinds: []string{"approval", "input"}})},
		{"Waits by user", waits(store.WaitFilter{Pending: true, For: &store.User{Name: "guest", Roles: []string{"legal"}}})},
		{"Waits by root", waits(store.WaitFilter{Root: runID(1)})},
		{"Waits by prefix", waits(store.WaitFilter{IDPrefix: "appr-" + runID(1)[:6]})},
	}
}

func found[T any](items []T, err error) error {
	if err == nil && len(items) == 0 {
		return store.ErrNotFound
	}
	return err
}

func answerCycle() func(context.Context, *Store) error {
	wait, cycle := "appr-"+runID(1), 0
	return func(ctx context.Context, s *Store) error {
		if err := s.Answer(ctx, wait, nil); err != nil {
			return err
		}
		due, err := s.Next(ctx, pack, store.Gate{})
		if err != nil {
			return err
		}
		w, err := s.Claim(ctx, due.ID, nil)
		if err != nil {
			return err
		}
		cycle++
		park := step(store.Parked, fmt.Sprint("appr-", cycle))
		park.Close, wait = []string{wait}, park.Open[0].ID
		return w.Append(ctx, park)
	}
}

// SQLite counts the steps of its virtual machine, which measures a plan without a clock.
func TestSQLiteLookupsTakeNoMoreStepsInALargeStore(t *testing.T) {
	t.Parallel()
	steps := func(runs int) (all []int) {
		s := parkedStore(t, t.TempDir(), runs)
		d := s.db.(*sqlite)
		d.polling.Do(func() {})
		take := func() (n int) {
			for stmt := range d.main.Stmts() {
				n += stmt.Status(sqlite3.STMTSTATUS_VM_STEP, true)
			}
			return n
		}
		for _, l := range lookups() {
			take()
			check(t, l.do(t.Context(), s))
			all = append(all, take())
		}
		return all
	}
	small, large := steps(100), steps(3000)
	for i, l := range lookups() {
		if small[i] == 0 || large[i] > small[i] {
			t.Errorf("%s: %d steps among 100 runs, %d among 3,000", l.name, small[i], large[i])
		}
	}
}

func TestSQLiteTakesNoMoreStepsToPassALongLane(t *testing.T) {
	t.Parallel()
	steps := func(flood int) (n int) {
		s := open(t, t.TempDir())
		d := s.db.(*sqlite)
		d.polling.Do(func() {})
		check(t, s.write(t.Context(), callTimeout, func(t *tx) error {
			for i := range flood {
				insertRun(t, &runRow{due: 1, Run: store.Run{ID: runID(i), Pack: pack, Owner: "flood", State: store.Ready}})
			}
			insertRun(t, &runRow{due: 2, Run: store.Run{ID: "late", Pack: pack, Owner: "other", State: store.Ready}})
			return nil
		}))
		for stmt := range d.main.Stmts() {
			stmt.Status(sqlite3.STMTSTATUS_VM_STEP, true)
		}
		due, err := s.Next(t.Context(), pack, store.Gate{Admits: func(l store.Lane) bool { return l.Owner != "flood" }})
		if due.ID != "late" {
			t.Fatalf("Next = %+v, %v", due, err)
		}
		for stmt := range d.main.Stmts() {
			n += stmt.Status(sqlite3.STMTSTATUS_VM_STEP, true)
		}
		return n
	}
	if short, long := steps(10), steps(1000); short == 0 || long > short {
		t.Errorf("%d steps past 10 runs, and %d past 1,000", short, long)
	}
}

// Postgres counts the rows that a transaction reads. Each listing runs often enough for its plan to be cached.
func TestPostgresListingsReadFewRowsOfALargeStore(t *testing.T) {
	t.Parallel()
	s := parkedStore(t, pgtest.Start(t).URL, 1500)
	execute(t, s, `ANALYZE runs, waits`) // as autovacuum would
	check(t, s.write(t.Context(), callTimeout, func(tx *tx) error {
		rowsRead := func() (n int) {
			tx.query(`SELECT sum(seq_tup_read + idx_tup_fetch)::bigint FROM pg_stat_xact_user_tables`).first(&n)
			return n
		}
		inside := &Store{db: within{conn: tx}}
		for _, l := range listings() {
			const repeats = 8
			before := rowsRead()
			for range repeats {
				check(t, l.do(t.Context(), inside))
			}
			if n := (rowsRead() - before) / repeats; n == 0 || n > 100 {
				t.Errorf("%s reads %d rows", l.name, n)
			}
		}
		return nil
	}))
}

// within is a backend that reads in a transaction that is already open.
type within struct {
	backend
	conn conn
}

func (w within) read(_ context.Context, _ time.Duration, op func(conn) error) error {
	return op(w.conn)
}
