package service

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/internal/stores/sqlstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

var newYear = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func spend(t testing.TB, s store.Store, id int, at time.Time) {
	first := store.Change{
		Events: []store.Event{{Time: at, Type: "run.started", Data: []byte("{}")}},
		State:  store.Ended, Charges: []store.Charge{{Usage: model.Usage{OutputTokens: 2}}},
	}
	if _, err := s.Create(t.Context(), store.Run{ID: fmt.Sprint(id), Agent: "a"}, first, nil); err != nil {
		t.Error(err)
	}
}

func TestSpendingFollowsTheCallersDaysAndStopsAtItsLimit(t *testing.T) {
	s := memstore.New()
	defer s.Close()
	for minute := range 3000 {
		spend(t, s, minute, newYear.Add(time.Duration(minute)*time.Minute))
	}
	since := must(time.Parse(time.RFC3339, "2026-01-02T00:00:00+02:00"))
	for most, want := range map[int]string{
		1680: "2026-01-02:1440:2880 2026-01-03:240:480 false",
		1100: "2026-01-02:860:1720 2026-01-03:240:480 true",
	} {
		report, got := must(sumSpending(t.Context(), s, store.Filter{}, since, most)), ""
		for _, d := range report.Days {
			got += fmt.Sprintf("%s:%d:%d ", d.Day, d.Runs, d.Usage.OutputTokens)
		}
		if got += fmt.Sprint(report.Truncated); got != want {
			t.Errorf("counting up to %d: got %s, want %s", most, got, want)
		}
	}
}

func BenchmarkSpendingOver100000Runs(b *testing.B) {
	s := must(sqlstore.OpenSQLite(b.Context(), b.TempDir()))
	defer s.Close()
	const writers = 200 // whose commits are merged
	var filling sync.WaitGroup
	for w := range writers {
		filling.Go(func() {
			for id := w; id < maxSpendingRuns; id += writers {
				spend(b, s, id, newYear)
			}
		})
	}
	filling.Wait()
	for b.Loop() {
		must(sumSpending(b.Context(), s, store.Filter{TopLevel: true}, newYear, maxSpendingRuns))
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
