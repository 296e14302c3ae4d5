// Package drive is what every driver shares: its flags, and the pool of workers that does the runs.
// The peers' modules reach it through a symbolic link, so it imports only the standard library.
package drive

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"runtime/pprof"
	"sync"
	"sync/atomic"
)

// System is the system prompt of every run.
const System = "You are a careful assistant. Use the tools you are given, then answer briefly."

// Config is what a driver needs to set itself up.
type Config struct {
	URL      string // the mock's base URL
	MaxSteps int    // model calls that one run needs
	HTTP     *http.Client
	// Resume says that a killed driver left a run in Dir. Run is then to go on with it, and say how it ends.
	Resume bool
	dir    string
	// Defer has a function called after the last run, in the order of a defer statement.
	Defer func(func() error)
}

// Run executes one run, and returns the model's last text.
type Run func(ctx context.Context, prompt string) (string, error)

// Main calls setup once, and then does the runs. It exits 1 at the first wrong answer.
func Main(setup func(context.Context, Config) Run) {
	runs := flag.Int("runs", 1, "runs in all")
	concurrency := flag.Int("concurrency", 1, "runs in flight")
	turns := flag.Int("turns", 1, "tool calls in each run")
	delay := flag.Int("delay", 0, "the model's latency, in milliseconds")
	url := flag.String("url", "", "the mock's base URL (required)")
	dir := flag.String("dir", "", "the folder of the store (default: a temporary one)")
	resume := flag.Bool("resume", false, "go on with the run of a killed driver, and print how it ends")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	flag.Parse()
	if *url == "" {
		log.Fatal("-url is required: start bench/mock, which prints it")
	}
	if *profile != "" {
		Check(pprof.StartCPUProfile(Must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}

	var deferred []func() error
	ctx := context.Background()
	run := setup(ctx, Config{
		URL: *url, MaxSteps: *turns + 1, Resume: *resume, dir: *dir,
		// The default transport keeps two idle connections per host, and the rig would mostly measure dialling.
		HTTP:  &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 2 * *concurrency}},
		Defer: func(f func() error) { deferred = append(deferred, f) },
	})
	for _, f := range deferred {
		defer func() { Check(f()) }()
	}
	if *resume {
		fmt.Println(Must(run(ctx, "")))
		return
	}

	want := fmt.Sprintf("done %d", *turns)
	var next atomic.Int64
	var workers sync.WaitGroup
	for range *concurrency {
		workers.Go(func() {
			for i := next.Add(1); i <= int64(*runs); i = next.Add(1) {
				if got := Must(run(ctx, fmt.Sprintf("Job %d: turns=%d delay=%d", i, *turns, *delay))); got != want {
					log.Fatalf("run %d: got %q, want %q", i, got, want)
				}
			}
		})
	}
	workers.Wait()
}

// Dir returns the folder for a store. Without -dir it is a new one, which is removed after the last run.
func (c Config) Dir() string {
	if c.dir != "" {
		return c.dir
	}
	dir := Must(os.MkdirTemp("", "troupe-bench-"))
	c.Defer(func() error { return os.RemoveAll(dir) })
	return dir
}

// Check exits on an error.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Must returns v, or exits on an error.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}
