package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe"
)

// BenchmarkThreadCost compares the CPU of one message on threads of 100 and of 5,000, which take turns.
// Run it with -benchtime 50x: that spans two snapshots, and leaves the short thread short.
func BenchmarkThreadCost(b *testing.B) {
	for _, size := range []struct {
		name   string
		window int
	}{{"compacted", 2000}, {"sent whole", 10_000_000}} {
		u := newUser(b)
		u.write("troupe.yaml", fmt.Sprintf(`
version: 1
models: {m: {provider: script, context_window: %d, replies: ["I have made a note of that."]}}
agents: {chat: {model: m}}
`, size.window))
		store := must(troupe.OpenSQLite(b.Context(), u.dataDir))(b)
		runtime := must(troupe.Load(u.dir, troupe.Options{Store: store}))(b)
		sent := 0
		message := func() string {
			sent++
			return fmt.Sprintf("This is message number %d.", sent)
		}
		inProcess := func(b *testing.B, thread string) time.Duration {
			before := ownCPU()
			must(runtime.Run(b.Context(), troupe.Input{Thread: thread, Text: message()}))(b)
			return ownCPU() - before
		}
		inNewProcess := func(_ *testing.B, thread string) time.Duration {
			state := u.troupe(0, "run", "--thread", thread, message()).cmd.ProcessState
			return state.UserTime() + state.SystemTime()
		}
		for range 5000 {
			inProcess(b, "long")
		}
		for i, send := range []func(*testing.B, string) time.Duration{inProcess, inNewProcess} {
			b.Run(size.name+"/"+[]string{"same process", "new process"}[i], func(b *testing.B) {
				fresh := fmt.Sprint("short", sent)
				for range 100 {
					inProcess(b, fresh)
				}
				var short, long time.Duration
				for b.Loop() {
					short += send(b, fresh)
					long += send(b, "long")
				}
				b.ReportMetric(short.Seconds()*1000/float64(b.N), "ms-at-100")
				b.ReportMetric(long.Seconds()*1000/float64(b.N), "ms-at-5000")
				b.ReportMetric(float64(long)/float64(short), "ratio")
			})
		}
		runtime.Close()
		store.Close()
	}
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it cannot fail with these arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
