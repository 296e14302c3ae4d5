//go:build unix

package service

import (
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"
)

func cpuUsed() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkTenTimes does each job once on SQLite, at both of its sizes. Run it with -benchtime 1x.
func BenchmarkTenTimes(b *testing.B) {
	for _, g := range growths {
		for _, n := range []int{g.small, g.large} {
			b.Run(fmt.Sprint(g.name, "/", n), func(b *testing.B) {
				r, job := g.prepare(b, openSQLite(b), n)
				runtime.GC()
				reads, cpu := r.store.reads.Load(), cpuUsed()
				job()
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64((cpuUsed()-cpu).Microseconds())/1000, "cpu-ms")
				b.ReportMetric(float64(r.store.reads.Load()-reads), "reads")
			})
		}
	}
}
