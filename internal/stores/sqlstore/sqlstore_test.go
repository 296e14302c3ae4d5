package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/tests/pgtest"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/store/storetest"
)

const (
	pack = "shop"
	soon = 30 * time.Second // bounds a wait for something that must happen
)

// onBoth runs a test on each database. newPlace returns a new folder or URL.
func onBoth(t *testing.T, test func(t *testing.T, newPlace func(testing.TB) string)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, testing.TB.TempDir) })
	t.Run("postgres", func(t *testing.T) { test(t, pgtest.Start(t).NewDatabase) })
}

func isURL(place string) bool { return strings.HasPrefix(place, "postgres://") }

func tryOpen(place string, lease time.Duration) (*Store, error) {
	if isURL(place) {
		return openPostgres(context.Background(), place, lease)
	}
	return OpenSQLite(context.Background(), place)
}

// open takes a long lease, so that nothing passes thanks to the catching up that follows a renewal.
func open(t testing.TB, place string) *Store {
	t.Helper()
	s, err := tryOpen(place, time.Hour)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func check(t testing.TB, err error) {
	t.Helper()
	failsWith(t, err, nil)
}

func failsWith(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func says(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), pgtest.Password) {
		t.Fatalf("got error %v, want one that says %q and has no password", err, want)
	}
}

func step(state store.State, waits ...string) store.Change {
	c := store.Change{State: state, Events: []store.Event{{Time: time.Now(), Type: "step", Data: []byte("{}")}}}
	for _, id := range waits {
		c.Open = append(c.Open, store.Wait{ID: id, Kind: "approval", Role: "manager"})
	}
	return c
}

func create(t testing.TB, s *Store, id string, first store.Change) store.Writer {
	t.Helper()
	w, err := s.Create(t.Context(), store.Run{ID: id, Pack: pack}, first, func() {})
	check(t, err)
	return w
}

func get(t testing.TB, s *Store, id string) store.Run {
	t.Helper()
	r, err := s.Get(t.Context(), id)
	check(t, err)
	return r
}

func nextIs(t testing.TB, s *Store, want string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), soon)
	defer cancel()
	if due, err := s.Next(ctx, pack, store.Gate{}); due.ID != want {
		t.Fatalf("Next = %q, %v; want %q", due.ID, err, want)
	}
}

func execute(t testing.TB, s *Store, sql string) {
	t.Helper()
	check(t, s.write(t.Context(), callTimeout, func(t *tx) error {
		t.send(sql)
		return nil
	}))
}

type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// until checks the condition each time the bell rings, and only then.
func (b bell) until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for timeout := time.After(soon); ; {
		select {
		case <-b:
			if condition() {
				return
			}
		case <-timeout:
			t.Fatalf("never heard of %s", what)
		}
	}
}

func TestKeepsTheContract(t *testing.T) {
	onBoth(t, func(t *testing.T, newPlace func(testing.TB) string) {
		storetest.Run(t, func(t *testing.T) store.Store { return open(t, newPlace(t)) })
	})
}

func TestStoresThatShareADatabase(t *testing.T) {
	onBoth(t, func(t *testing.T, newPlace func(testing.TB) string) {
		t.Run("can all create it at once", func(t *testing.T) { createAtOnce(t, newPlace(t)) })
		t.Run("hear of each other's writes", func(t *testing.T) { hearEachOther(t, newPlace(t)) })
		t.Run("take over from one that closed", func(t *testing.T) { takeOverAfterClose(t, newPlace(t)) })
		t.Run("refuse a newer format", func(t *testing.T) { refuseNewerFormat(t, newPlace(t)) })
	})
}

func createAtOnce(t *testing.T, place string) {
	var wg sync.WaitGroup
	for i := range 6 {
		wg.Go(func() {
			s, err := tryOpen(place, pgLease)
			if err == nil {
				_, err = s.Create(t.Context(), store.Run{ID: fmt.Sprint(i)}, step(store.Ended), nil)
				err = errors.Join(err, s.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if runs, err := open(t, place).List(t.Context(), store.Filter{}); len(runs) != 6 {
		t.Fatalf("found %d runs of 6: %v", len(runs), err)
	}
}

func hearEachOther(t *testing.T, place string) {
	ctx, here, there := t.Context(), open(t, place), open(t, place)
	woken, changed := make(bell, 1), make(bell, 1)
	defer there.Watch("a", changed.ring)()
	w, err := here.Create(ctx, store.Run{ID: "a", Pack: pack}, step(store.Running, "w"), woken.ring)
	check(t, err)
	inbox := func() store.Inbox {
		in, err := w.Inbox(ctx)
		check(t, err)
		return in
	}
	for seq := int64(2); seq < 5; seq++ {
		check(t, w.Append(ctx, step(store.Running)))
		changed.until(t, "an append", func() bool { return get(t, there, "a").Seq == seq })
	}
	check(t, there.Answer(ctx, "w", nil))
	woken.until(t, "the answer", func() bool { return len(inbox().Answers) == 1 })
	check(t, there.Cancel(ctx, "a"))
	woken.until(t, "the cancel", func() bool { return inbox().Cancel })
	check(t, w.Append(ctx, step(store.Parked)))
	nextIs(t, there, "a")
}

func takeOverAfterClose(t *testing.T, place string) {
	first, second := open(t, place), open(t, place)
	w := create(t, first, "a", step(store.Running))
	_, err := second.Claim(t.Context(), "a", nil)
	failsWith(t, err, store.ErrOwned)
	check(t, first.Close())
	failsWith(t, w.Append(t.Context(), step(store.Ended)), store.ErrLost)
	failsWith(t, readsNow(t.Context(), first), errClosed)
	if !get(t, second, "a").Orphaned {
		t.Fatal("the run is not orphaned")
	}
	nextIs(t, second, "a")
}

func refuseNewerFormat(t *testing.T, place string) {
	upgrade := `PRAGMA user_version = 99`
	if isURL(place) {
		upgrade = `UPDATE format SET version = 99`
	}
	execute(t, open(t, place), upgrade)
	_, err := tryOpen(place, pgLease)
	says(t, err, "has format 99, and this troupe reads formats up to 2: upgrade troupe")
}

// readsNow makes one read, and does not wait for a database that is away.
func readsNow(ctx context.Context, s *Store) error {
	return s.db.read(ctx, 0, func(c conn) error {
		c.query(`SELECT n FROM runs WHERE n = 0`).first(new(int64))
		return nil
	})
}
