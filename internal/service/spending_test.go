package service

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/internal/stores/sqlstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

func serviceOn(s store.Store) *Service {
	return New(Config{Runner: runner.New(runner.Config{Store: s}), Store: s})
}

// spend stores a run of one call that used two tokens.
func spend(t testing.TB, s store.Store, id int, owner string, at time.Time) {
	first := store.Change{
		Events:  []store.Event{{Time: at, Type: "run.started", Data: []byte("{}")}},
		Charges: []store.Charge{{Time: at, Model: "smart", Usage: model.Usage{OutputTokens: 2}}},
		State:   store.Ended,
	}
	if _, err := s.Create(t.Context(), store.Run{ID: fmt.Sprint(id), Agent: "a", Owner: owner}, first, nil); err != nil {
		t.Error(err)
	}
}

var admin = User{Name: "root", Roles: []string{RoleAdmin}}

func TestSpendingFollowsTheDaysOfTheZoneAskedFor(t *testing.T) { synctest.Test(t, spendingFollowsDays) }

func spendingFollowsDays(t *testing.T) {
	time.Sleep(time.Until(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC))) // a report reaches back only ten years
	s := memstore.New()
	// New York is four hours behind in October, and five in December.
	for id, at := range []string{"2025-10-20T04:30:00Z", "2025-10-20T03:30:00Z", "2025-12-20T04:30:00Z"} {
		spend(t, s, id, []string{"ann", "bob"}[id%2], must(time.Parse(time.RFC3339, at)))
	}
	for want, q := range map[string]SpendingQuery{
		"2025-10-20 2;2025-12-20 1;":              {Since: "2025-10-01"},
		"2025-10-19 1;2025-10-20 1;2025-12-19 1;": {Since: "2025-10-01", Timezone: "America/New_York"},
		"2025-10-19 2;2025-12-19 1;":              {Since: "2025-10-01T00:00:00-05:00"},
		"2025-10-20 1;":                           {Since: "2025-10-20", Until: "2025-10-20", Timezone: "America/New_York"},
		"2025-10-20 1;2025-12-20 1;":              {Since: "2025-10-01", User: "ann"},
		" 2; 1;":                                  {Since: "2025-10-01", By: "User"},
	} {
		got := ""
		for _, line := range must(serviceOn(s).Spending(t.Context(), admin, q)).Days {
			got += fmt.Sprintf("%s %d;", line.Day, line.Runs)
		}
		if got != want {
			t.Errorf("%+v gives %q, want %q", q, got, want)
		}
	}
	for _, q := range []SpendingQuery{
		{By: "colour"}, {Timezone: "Mars/Olympus"}, {Until: "tomorrow"}, {Since: "2026-02-01", Until: "2026-01-01"},
	} {
		if _, err := serviceOn(s).Spending(t.Context(), admin, q); CodeOf(err) != Invalid {
			t.Errorf("%+v gives %v", q, err)
		}
	}
	if _, err := serviceOn(s).Spending(t.Context(), User{Name: "bob"}, SpendingQuery{User: "ann"}); CodeOf(err) != Forbidden {
		t.Errorf("another user's spending gives %v", err)
	}
}

// BenchmarkSpending reports on the same day among few runs and many.
func BenchmarkSpending(b *testing.B) {
	const writers = 50
	for _, runs := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(runs, " runs"), func(b *testing.B) {
			s := must(sqlstore.OpenSQLite(b.Context(), b.TempDir()))
			defer s.Close()
			var wg sync.WaitGroup
			for w := range writers {
				wg.Go(func() {
					for id := w; id < runs; id += writers {
						spend(b, s, id, fmt.Sprint("user", w), time.Now())
					}
				})
			}
			wg.Wait()
			for b.Loop() {
				must(serviceOn(s).Spending(b.Context(), admin, SpendingQuery{}))
			}
		})
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
