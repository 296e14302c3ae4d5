package runner

import (
	"context"
	"sync"
	"time"
)

// How many runs a serving process works on at once, and how many more may queue.
const (
	DefaultMaxRunning = 64
	DefaultMaxQueued  = 1000
)

// Slots caps the runs that are worked on at once at its capacity. A run that waits holds none.
type Slots chan struct{}

// take waits for a slot, and reports false if ctx ends first.
func (s Slots) take(ctx context.Context) bool {
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s Slots) free() { <-s }

// Work takes the pack's runs as they come due, up to limit at a time, until ctx is done
// or Drain is called. It returns once those that it took have been given up, so end it with
// Drain. A fault harms one run only: it goes to report, and that run is taken again.
func (r *Runner) Work(ctx context.Context, limit int, report func(run string, err error)) {
	detached := context.WithoutCancel(ctx)
	ctx, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		select {
		case <-r.draining:
			stop()
		case <-ctx.Done():
		}
	})

	for slots := make(Slots, limit); slots.take(ctx); {
		id, err := r.Store.Next(ctx, r.Pack)
		if err != nil {
			if ctx.Err() != nil {
				return
			}
			report("", err)
			sleep(ctx, time.Second)
			slots.free()
			continue
		}
		wg.Go(func() {
			defer slots.free()
			err := r.execute(detached, id, nil, func() {})
			if err != nil && !beatenToIt(err) {
				report(id, err)
			}
		})
	}
}

// Drain stops this process working on runs. Calls in flight finish and are journaled, and
// then each run is left queued for another process. Those still busy when ctx is done are
// left as a crash would leave them.
func (r *Runner) Drain(ctx context.Context) {
	r.mu.Lock()
	if !r.isDraining() {
		close(r.draining)
	}
	r.mu.Unlock()
	defer context.AfterFunc(ctx, r.halt)()
	r.executions.Wait()
	r.endDrain()
}

// Drained returns a channel that is closed once Drain has given up the last run.
func (r *Runner) Drained() <-chan struct{} { return r.drained.Done() }

// DrainTime is how long calls in flight usually get. Orchestrators commonly allow 30 s after SIGTERM.
const DrainTime = 25 * time.Second

// Shutdown is Drain within DrainTime.
func (r *Runner) Shutdown() {
	ctx, cancel := context.WithTimeout(context.Background(), DrainTime)
	defer cancel()
	r.Drain(ctx)
}

func (r *Runner) isDraining() bool {
	select {
	case <-r.draining:
		return true
	default:
		return false
	}
}

// enter counts an execution in, unless the runner is draining.
func (r *Runner) enter() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isDraining() {
		return false
	}
	r.executions.Add(1)
	return true
}
