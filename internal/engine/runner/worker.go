package runner

import (
	"context"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/store"
)

// faultPause is how long a worker waits after a fault, so that it does not spin on one that lasts.
const faultPause = time.Second

// Worker is the scheduler: it works on queued runs in the background, as far as it has places.
// It takes all of the pack's under Work, or single trees through Adopt. A fault harms one run only.
type Worker struct {
	r      *Runner
	places *places
	report func(run string, err error)

	open  context.Context // until Close
	close context.CancelFunc

	mu       sync.Mutex
	adopted  map[string]*adoption // the trees that are being worked on
	adopting sync.WaitGroup
}

type adoption struct {
	owner string
	again bool // Adopt was called meanwhile, so the tree may have come due since it was last looked at
}

// NewWorker returns a Worker for up to limit runs at a time, which tells report of each fault. It starts no goroutine.
func (r *Runner) NewWorker(limit int, report func(run string, err error)) *Worker {
	w := &Worker{r: r, places: newPlaces(limit), report: report, adopted: map[string]*adoption{}}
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

	gate := store.Gate{Admits: w.places.admits, Changed: w.places.changed}
	for w.places.awaitAny(ctx) {
		due, err := w.r.store.Next(ctx, w.r.pack, gate)
		if err != nil {
			if ctx.Err() != nil {
				return
			}
			w.report("", err)
			_ = ctxtime.Sleep(ctx, faultPause)
			continue
		}
		place := w.places.take(due.Lane)
		wg.Go(func() {
			defer place.free()
			err := w.r.execute(detached, due.ID, nil, place, func() {})
			if err != nil && !beatenToIt(err) {
				w.report(due.ID, err)
			}
		})
	}
}

// Adopt has the tree under a top-level run worked on, until it has ended or waits. It does not block.
func (w *Worker) Adopt(root, owner string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open.Err() != nil {
		return
	}
	if tree := w.adopted[root]; tree != nil {
		tree.again = true
		return
	}
	w.adopted[root] = &adoption{owner: owner}
	w.adopting.Go(func() { w.workOn(root) })
}

func (w *Worker) workOn(root string) {
	for {
		_, err := w.r.help(w.open, root, w.places)
		if err != nil && w.open.Err() == nil {
			w.report(root, err)
			_ = ctxtime.Sleep(w.open, faultPause)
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
	if tree := w.adopted[root]; tree.again && w.open.Err() == nil {
		tree.again = false
		return false
	}
	delete(w.adopted, root)
	return true
}

// Backlog counts, by owner, the adopted trees for which there is no place.
func (w *Worker) Backlog() map[string]int {
	w.mu.Lock()
	defer w.mu.Unlock()
	byOwner := map[string]int{}
	for _, tree := range w.adopted {
		byOwner[tree.owner]++
	}
	w.places.mu.Lock()
	defer w.places.mu.Unlock()
	free := max(w.places.limit-w.places.taken, 0)
	for owner, trees := range byOwner {
		unplaced := max(trees-w.places.byOwner[owner], 0)
		starting := min(unplaced, free)
		free -= starting
		byOwner[owner] = unplaced - starting
	}
	return byOwner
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
