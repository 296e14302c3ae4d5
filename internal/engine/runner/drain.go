package runner

import "context"

// Drain stops this process working on runs. Calls in flight finish and are journaled, and
// then each run is left queued for another process. Those still busy when ctx is done are
// left as a crash would leave them.
func (r *Runner) Drain(ctx context.Context) {
	r.mu.Lock()
	if !r.Draining() {
		close(r.draining)
	}
	r.mu.Unlock()
	defer context.AfterFunc(ctx, r.halt)()
	r.executions.Wait()
	r.endDrain()
}

// Drained returns a channel that is closed once Drain has given up the last run.
func (r *Runner) Drained() <-chan struct{} { return r.drained.Done() }

// Draining reports whether Drain has been called.
func (r *Runner) Draining() bool {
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
	if r.Draining() {
		return false
	}
	r.executions.Add(1)
	return true
}
