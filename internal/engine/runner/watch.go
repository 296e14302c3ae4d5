package runner

import (
	"context"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// orphanPoll is how often a watcher looks unprompted. A dead owner, or a deadline that passes,
// changes nothing in the store.
const orphanPoll = time.Second

// pauseAfter returns how long to leave a tree alone after reading so many of its runs. A large tree changes
// all the time, and reading it at each change would cost the square of its size.
func pauseAfter(runs int) time.Duration {
	const small, perRun = 32, 200 * time.Microsecond
	if runs <= small {
		return 0
	}
	return min(time.Duration(runs)*perRun, orphanPoll)
}

// Until looks at a top-level run whenever it changes, and returns once it is as wanted.
func (r *Reader) Until(ctx context.Context, root string, wanted func(*Result) bool) (*Result, error) {
	changed := make(chan struct{}, 1)
	defer r.store.Watch(root, func() { signal(changed) })()
	for {
		run, err := r.Result(ctx, root)
		if err != nil || wanted(run) {
			return run, err
		}
		if pause := pauseAfter(run.runsRead); pause > 0 && ctxtime.Sleep(ctx, pause) != nil {
			return nil, ctx.Err()
		}
		select {
		case <-changed:
		case <-time.After(orphanPoll):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Follow calls visit for each event of a run with Seq above after, as any process writes
// them, until the run has ended. It reads the store, so a slow visit holds up no run.
func (r *Reader) Follow(ctx context.Context, id string, after int64, visit func(journal.Event) error) error {
	row, err := r.Get(ctx, id)
	if err != nil {
		return err
	}
	changed := make(chan struct{}, 1)
	defer r.store.Watch(row.Root, func() { signal(changed) })()
	for {
		// The row is read first: if it says that the run has ended, every event is there to be read.
		row, err := r.Get(ctx, id)
		if err != nil {
			return err
		}
		ended := row.State == store.Ended // so that a slow visit does not keep the row's output in memory
		err = r.Events(ctx, id, after, func(e journal.Event) error {
			after = e.Seq
			return visit(e)
		})
		if err != nil || ended {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
