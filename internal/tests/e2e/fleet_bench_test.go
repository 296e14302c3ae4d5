//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
)

const (
	turnsPerRun  = 10 // those of the counter
	runsPerBatch = 240
	submitters   = 8
)

// BenchmarkFleet times batches of runs whose model and tool answer at once, so that what is left
// is troupe's own cost. A turn is a model call and a tool call with 1 KB of arguments.
func BenchmarkFleet(b *testing.B) {
	f := newFleet(b)
	f.pg.Stop()
	f.pg.Sync = true
	f.pg.Start()
	api, worker := f.node("api"), f.node("worker")
	api.journal(api.submit("counter", kilobyte()))
	worker.stop()

	for _, stored := range []int{10_000, 100_000} {
		f.growTo(stored)
		for workers := 1; workers <= 3; workers++ {
			b.Run(fmt.Sprintf("runs=%d/workers=%d", stored, workers), func(b *testing.B) { f.measure(b, api, workers) })
		}
	}
}

// BenchmarkTakeover times how long a struck worker's run takes to move to another.
func BenchmarkTakeover(b *testing.B) {
	for _, strike := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		b.Run(strike.String(), func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				f := newFleet(b)
				api, worker := f.node("api"), f.node("worker")
				id := api.submit("thinker", "why")
				api.await(id, journal.Running)
				f.node("worker")
				worker.signal(strike)
				struck := time.Now()
				eventually(b, "a takeover", func() (moved bool) {
					f.sql(`SELECT count(*) > 0 FROM events WHERE type = 'run.resumed'`, &moved)
					return moved
				})
				slowest = max(slowest, time.Since(struck))
			}
			b.ReportMetric(slowest.Seconds(), "slowest-s")
		})
	}
}

func kilobyte() string { return strings.Repeat("word ", 200) }

// growTo fills the store with copies of its first run.
func (f *fleet) growTo(runs int) {
	var columns string
	f.sql(`SELECT string_agg(column_name, ',') FROM information_schema.columns
		WHERE table_name = 'runs' AND column_name NOT IN ('n', 'id', 'root')`, &columns)
	f.sql(fmt.Sprintf(`
		WITH copies AS (
			INSERT INTO runs (id, root, %[1]s)
			SELECT md5(i::text), md5(i::text), %[1]s FROM runs, generate_series((SELECT count(*) FROM runs) + 1, %[2]d) i WHERE n = 1
			RETURNING n)
		INSERT INTO events SELECT key + (n - 1) * 1000000000, time, type, data
		FROM copies, LATERAL (SELECT * FROM events WHERE key < 2000000000 OFFSET 0) first ORDER BY 1`, columns, runs))
	f.sql(`VACUUM ANALYZE`)
	f.sql(`CHECKPOINT`)
}

func (f *fleet) measure(b *testing.B, api *node, count int) {
	var workers []int
	for range count {
		worker := f.node("worker")
		defer worker.stop()
		workers = append(workers, worker.cmd.Process.Pid)
	}
	read := func() map[string]float64 {
		var wal float64
		f.sql(`SELECT (pg_current_wal_lsn() - '0/0')::float8`, &wal)
		return map[string]float64{
			"worker-ms": cpu(workers...), "api-ms": cpu(api.cmd.Process.Pid), "postgres-ms": cpu(f.pg.PID()), "WAL-B": wal,
		}
	}
	f.batch(api) // opens the connections
	before := read()
	for b.Loop() {
		f.batch(api)
	}
	turns := float64(b.N * runsPerBatch * turnsPerRun)
	b.ReportMetric(turns/b.Elapsed().Seconds(), "turns/s")
	for unit, after := range read() {
		b.ReportMetric((after-before[unit])/turns, unit+"/turn")
	}
	var size, unfinished float64
	f.sql(`SELECT pg_database_size(current_database())::float8 / sum(turns), count(*) FILTER (WHERE status <> 'completed') FROM runs`, &size, &unfinished)
	if b.ReportMetric(size, "stored-B/turn"); unfinished > 0 {
		b.Fatalf("%v runs did not complete", unfinished)
	}
}

func (f *fleet) batch(api *node) {
	var clients sync.WaitGroup
	for range submitters {
		clients.Go(func() {
			for range runsPerBatch / submitters {
				api.submit("counter", kilobyte())
			}
		})
	}
	clients.Wait()
	for strings.Contains(api.call("GET", "/v1/runs?limit=1&status=queued", "")+api.call("GET", "/v1/runs?limit=1&status=running", ""), `"id"`) {
		time.Sleep(25 * time.Millisecond)
	}
}

// cpu returns the milliseconds that processes and their children, dead or alive, have used.
func cpu(pids ...int) (ms float64) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		if err != nil {
			continue // it has just ended
		}
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		self, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		if parent, _ := strconv.Atoi(fields[1]); !slices.Contains(pids, self) && !slices.Contains(pids, parent) {
			continue
		}
		for _, field := range fields[11:15] { // user and system time, and the same of reaped children
			ticks, _ := strconv.Atoi(field)
			ms += 10 * float64(ticks)
		}
	}
	return ms
}
