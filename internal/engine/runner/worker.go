package runner

import (
	"context"
	"sync"
	"time"
)

// faultPause is how long a worker waits after a fault, so that it does not spin on one that lasts.
const faultPause = time.Second

// slots caps the runs that are worked on at once at its capacity. A run that waits holds none.
type slots chan struct{}

// take waits for a slot, and reports false if ctx ends first.
func (s slots) take(ctx context.Context) bool {
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s slots) free() { <-s }

// Worker is the scheduler: it works on queued runs in the background, a limited number at a time.
// It takes all of the pack's under Work, or single trees through Adopt. A fault harms one run only.
type Worker struct {
	r      *Runner
	slots  slots
	report func(run string, err error)

	open  context.Context // until Close
	close context.CancelFunc

	mu sync.Mutex
	// adopted holds the trees that are being worked on. True says that Adopt was called again
	// meanwhile, so the tree may have come due since it was last looked at.
	adopted  map[string]bool
	adopting sync.WaitGroup
}

// NewWorker returns a Worker for up to limit runs at a time, which tells report of each fault. It starts no goroutine.
func (r *Runner) NewWorker(limit int, report func(run string, err error)) *Worker {
	w := &Worker{r: r, slots: make(slots, limit), report: report, adopted: map[string]bool{}}
	w.open, w.close = context.WithCancel(context.Background())
	return w
}

// Work takes the pack's runs as they come due, until ctx is done or the runner drains.
// It returns once those that it took have been given up, so end it with Drain.
func (w *Worker) Work(ctx context.Context) {
	detached := context.WithoutCancel(ctx)
	ctx, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		select {
		case <-w.r.draining:
			stop()
		case <-ctx.Done():
		}
	})

	for w.slots.take(ctx) {
		id, err := w.r.store.Next(ctx, w.r.pack)
		if err != nil {
			w.slots.free()
			if ctx.Err() != nil {
				return
			}
			w.report("", err)
			sleep(ctx, faultPause)
			continue
		}
		wg.Go(func() {
			defer w.slots.free()
			err := w.r.execute(detached, id, nil, func() {})
			if err != nil && !beatenToIt(err) {
				w.report(id, err)
			}
		})
	}
}

// Adopt has the tree under a top-level run worked on, until it has ended or waits. It does not block.
func (w *Worker) Adopt(root string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open.Err() != nil {
		return
	}
	_, already := w.adopted[root]
	w.adopted[root] = already
	if !already {
		w.adopting.Go(func() { w.workOn(root) })
	}
}

func (w *Worker) workOn(root string) {
	for {
		_, err := w.r.help(w.open, root, w.slots)
		if err != nil && w.open.Err() == nil {
			w.report(root, err)
			sleep(w.open, faultPause)
		}
		if w.release(root) {
			return
		}
	}
}

// release gives up an adopted tree, unless it was adopted again meanwhile.
func (w *Worker) release(root string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.adopted[root] && w.open.Err() == nil {
		w.adopted[root] = false
		return false
	}
	delete(w.adopted, root)
	return true
}

// Backlog returns how many more trees are adopted than there are slots.
func (w *Worker) Backlog() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return max(len(w.adopted)-cap(w.slots), 0)
}

// AfterStop calls do, perhaps twice, once the runner has drained or the worker is closed, unless cancel is called first.
func (w *Worker) AfterStop(do func()) (cancel func()) {
	onDrain := context.AfterFunc(w.r.drained, do)
	onClose := context.AfterFunc(w.open, do)
	return func() {
		onDrain()
		onClose()
	}
}

// Close stops the work on adopted trees, and leaves their runs as a crash would.
func (w *Worker) Close() {
	w.mu.Lock()
	w.close()
	w.mu.Unlock()
	w.adopting.Wait()
}
