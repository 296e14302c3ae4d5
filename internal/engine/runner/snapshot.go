package runner

import (
	"context"
	"errors"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
)

// The life of a snapshot:
//
//  1. A run of a thread is about to begin, and much has been folded since the last snapshot. What the
//     run inherits is encoded, and goes to the store with its next write, in place of the last one.
//  2. A process that lacks the thread's state goes back through its runs as far as the one that has the
//     snapshot, and folds from there. If the snapshot is gone or unreadable, it goes back to the first.
//  3. The archive of what compaction has removed is no part of it. That is folded if the model asks for it.
//  4. The store deletes it with its run.

const (
	// snapshotEvery is the weight of journal after which a snapshot is due: about twenty short runs.
	snapshotEvery = 32 << 10
	// maxSnapshotRatio bounds the bytes of snapshot that are written for each byte of journal.
	maxSnapshotRatio = 32
	maxSnapshotBytes = 64 << 20
)

// takeSnapshot is called just before a run of a thread begins.
func (f *folded) takeSnapshot() {
	if f.unsaved < max(snapshotEvery, f.snapshotBytes/maxSnapshotRatio) {
		return
	}
	data, err := f.state.Snapshot()
	f.unsaved, f.snapshotBytes = 0, len(data)
	if err == nil && len(data) <= maxSnapshotBytes {
		f.snapshot = data
	}
}

// fromSnapshot returns what a run has inherited. Its state is nil if the run has no snapshot that can be read.
func (r *Runner) fromSnapshot(ctx context.Context, id string) folded {
	data, err := r.store.Snapshot(ctx, id)
	if err != nil {
		return folded{}
	}
	state, err := loop.Restore(data)
	if err != nil {
		return folded{}
	}
	return folded{state: state, bytes: len(data), snapshotBytes: len(data)}
}

// restoreArchive folds the thread's earlier runs from the first, for what their compactions removed.
func (x *execution) restoreArchive(ctx context.Context) error {
	earlier := folded{state: new(loop.State)}
	runs, err := x.r.Runs.Thread(ctx, x.state.Started.Previous)
	for i := 0; i < len(runs) && err == nil; i++ {
		err = x.r.fold(ctx, &earlier, runs[i], 0)
	}
	if _, damaged := errors.AsType[*damageError](err); damaged {
		return x.record(&journal.RunEnded{Status: journal.Failed, Error: &journal.Error{Code: "damaged", Message: err.Error()}})
	}
	if err != nil {
		return err
	}
	x.state.RestoreArchive(earlier.state)
	x.bytes += earlier.bytes
	return nil
}
