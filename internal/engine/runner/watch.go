package runner

import (
	"context"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// orphanPoll is how often a watcher looks unprompted. A dead owner, or a deadline that passes,
// changes nothing in the store.
const orphanPoll = time.Second

// Until looks at a top-level run whenever it changes, and returns once it is as wanted.
func (r *Reader) Until(ctx context.Context, root string, wanted func(*Result) bool) (*Result, error) {
	changed := make(chan struct{}, 1)
	defer r.store.Watch(root, func() { signal(changed) })()
	for {
		run, err := r.Result(ctx, root)
		if err != nil || wanted(run) {
			return run, err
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
		if row, err = r.Get(ctx, id); err != nil {
			return err
		}
		err = r.Events(ctx, id, after, func(e journal.Event) error {
			after = e.Seq
			return visit(e)
		})
		if err != nil || row.State == store.Ended {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
