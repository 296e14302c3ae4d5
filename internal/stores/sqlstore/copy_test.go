package sqlstore

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/tests/pgtest"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

func contents(t *testing.T, s *Store) []any {
	t.Helper()
	var all []any
	keep := func(v any, err error) {
		check(t, err)
		all = append(all, v)
	}
	runs, err := s.List(t.Context(), store.Filter{})
	keep(runs, err)
	for _, r := range runs {
		keep(s.Events(t.Context(), r.ID, 0, 0))
	}
	keep(s.Waits(t.Context(), store.WaitFilter{}))
	keep(s.FindRecords(t.Context(), store.RecordQuery{Scope: "s"}))
	keep(s.FindRecords(t.Context(), store.RecordQuery{Scope: "s", Terms: []string{"tea"}}))
	keep(s.CountRecords(t.Context(), "s"))
	keep(s.Spending(t.Context(), store.Account{}, time.Now().Add(time.Hour)))
	return all
}

func TestCopyMovesAWholeStoreAndIsSafeToRepeat(t *testing.T) {
	t.Parallel()
	ctx, from, to := t.Context(), open(t, t.TempDir()), open(t, pgtest.Start(t).URL)
	parked := step(store.Parked, "pending", "closed")
	parked.Events = slices.Repeat(parked.Events, 2*copyPage+1)
	parked.Close, parked.WakeAt, parked.Summary = []string{"closed"}, time.Now().Add(time.Hour), []byte("\x00")
	parked.Records = []store.Record{
		{Scope: "s", Key: "gap"},
		{Scope: "s", Key: "once", Terms: []string{"tea", "x"}},
		{Scope: "s", Key: "twice", Terms: []string{"tea", "tea"}, Value: []byte("v")},
		{Scope: "s", Key: "last"},
	}
	create(t, from, "parked", parked)
	check(t, from.DeleteRecord(ctx, "s", "gap"))
	check(t, from.DeleteRecord(ctx, "s", "last"))
	spend := step(store.Running, "answered")
	spend.Charges = []store.Charge{{Time: time.Now(), Model: "smart", Usage: model.Usage{CostUSD: 0.1}}}
	held, err := from.Create(ctx, store.Run{ID: "child", Pack: pack, Parent: "parked"}, spend, nil)
	check(t, err)
	check(t, from.Answer(ctx, "answered", nil))
	unread := store.Message{ID: "m", Data: []byte("\x00")}
	_, err = from.Send(ctx, "child", unread)
	check(t, err)

	failsWith(t, Copy(ctx, from, to), store.ErrOwned)
	held.Abandon()
	for range 2 {
		check(t, Copy(ctx, from, to))
		if got, want := contents(t, to), contents(t, from); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
	}
	nextIs(t, to, "child")
	if r, err := to.PutRecord(ctx, store.Record{Scope: "s", Key: "new"}); r.Ordinal != 5 {
		t.Fatalf("the next ordinal is %d: %v", r.Ordinal, err)
	}

	copied, err := to.Claim(ctx, "child", nil)
	check(t, err)
	if inbox, err := copied.Inbox(ctx); !reflect.DeepEqual(inbox.Messages, []store.Message{unread}) {
		t.Fatalf("the copy's inbox is %+v: %v", inbox, err)
	}

	again, err := from.Claim(ctx, "child", nil)
	check(t, err)
	check(t, again.Append(ctx, step(store.Ready)))
	says(t, Copy(ctx, from, to), `run "child" has gone on since it was copied`)
}
