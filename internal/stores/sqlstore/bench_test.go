//go:build unix

package sqlstore

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/tests/pgtest"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// reportCPU reports this process's CPU time per operation, from now until it is called.
func reportCPU(b *testing.B) func() {
	cpu := func() int64 {
		var usage syscall.Rusage
		check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	b.ResetTimer()
	start := cpu()
	return func() { b.ReportMetric(float64(cpu()-start)/1e3/float64(b.N), "cpu-µs/op") }
}

// An operation is a model turn: two appends, of three 200-byte events in all.
func BenchmarkTurn(b *testing.B) {
	event := store.Event{Time: time.Now(), Type: "model.replied", Data: make([]byte, 200)}
	replied := store.Change{State: store.Running, Events: []store.Event{event, event}}
	replied.Charges = []store.Charge{{Time: time.Now(), Usage: model.Usage{InputTokens: 1000}}}
	finished := store.Change{State: store.Running, Events: []store.Event{event}}
	benchmarkBoth(b, func(b *testing.B, newPlace func(testing.TB) string) {
		for _, runs := range []int{1, 50, 1000} {
			b.Run(fmt.Sprint(runs), func(b *testing.B) {
				s := open(b, newPlace(b))
				writers := make([]store.Writer, runs)
				for i := range writers {
					writers[i] = create(b, s, runID(i), step(store.Running))
				}
				b.ReportAllocs()
				defer reportCPU(b)()
				var wg sync.WaitGroup
				for i, w := range writers {
					wg.Go(func() {
						for turn := i; turn < b.N; turn += runs {
							if err := errors.Join(w.Append(b.Context(), replied), w.Append(b.Context(), finished)); err != nil {
								b.Error(err)
							}
						}
					})
				}
				wg.Wait()
			})
		}
	})
}

// An operation opens a SQLite store, writes one run and closes it.
func BenchmarkColdStart(b *testing.B) {
	existing := b.TempDir()
	check(b, open(b, existing).Close())
	runs := 0
	for name, dir := range map[string]func() string{"new": b.TempDir, "existing": func() string { return existing }} {
		b.Run(name, func(b *testing.B) {
			defer reportCPU(b)()
			for range b.N {
				s := open(b, dir())
				runs++
				check(b, create(b, s, runID(runs), step(store.Running)).Append(b.Context(), step(store.Ended)))
				check(b, s.Close())
			}
		})
	}
}

func benchmarkBoth(b *testing.B, bench func(b *testing.B, newPlace func(testing.TB) string)) {
	b.Run("sqlite", func(b *testing.B) { bench(b, testing.TB.TempDir) })
	b.Run("postgres", func(b *testing.B) { bench(b, pgtest.Start(b).NewDatabase) })
}

func BenchmarkLookups(b *testing.B) {
	benchmarkBoth(b, func(b *testing.B, newPlace func(testing.TB) string) {
		for _, runs := range []int{100, 100_000} {
			s := parkedStore(b, newPlace(b), runs)
			if _, ok := s.db.(*postgres); ok {
				execute(b, s, `ANALYZE runs, waits`) // as autovacuum would
			}
			for _, l := range lookups() {
				b.Run(fmt.Sprintf("%s/%d", l.name, runs), func(b *testing.B) {
					defer reportCPU(b)()
					for b.Loop() {
						check(b, l.do(b.Context(), s))
					}
				})
			}
		}
	})
}
