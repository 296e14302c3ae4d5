package service

import (
	"context"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/engine/share"
	"github.com/troupe/troupe/store"
)

const (
	// maxReaderBytes bounds the events that are on their way to readers, apart from small pages.
	maxReaderBytes = 32 << 20
	// smallPage is what any reader may hold, so that readers who have stalled on large events stop no others.
	smallPage = 32 << 10
	// readsAtOnce bounds the pages that are being read, whose size is not known yet.
	readsAtOnce = 4
)

// readers bounds the memory of those who read journals at their own pace, which may be not at all.
type readers struct{ reads, bytes *share.Pool }

func newReaders() readers {
	return readers{reads: share.NewPool(readsAtOnce), bytes: share.NewPool(maxReaderBytes)}
}

// isEvaluation reports whether a run is one that only readable gives.
func (s *Service) isEvaluation(run store.Run) bool { return run.Pack == s.evaluations.Pack() }

// readerOf returns the Reader that has a run.
func (s *Service) readerOf(run store.Run) *runner.Reader {
	if s.isEvaluation(run) {
		return s.evaluations
	}
	return s.runs
}

// throttled returns the Reader through which journals go out to a user.
func (s *Service) throttled(runs *runner.Reader, user User) *runner.Reader {
	if user.Operator {
		return runs
	}
	return runs.Throttled(func(ctx context.Context, read runner.ReadPage) ([]store.Event, func(), error) {
		return s.readers.page(ctx, user.owner(), read)
	})
}

// page reads a page and takes room for it. If there is none, it drops the page while it waits.
func (r readers) page(ctx context.Context, user string, read runner.ReadPage) ([]store.Event, func(), error) {
	room, release := smallPage, func() {}
	for {
		page, err := r.read(ctx, user, read)
		size := runner.DataBytes(page)
		if err == nil && size <= room {
			return page, release, nil
		}
		release() // the page has grown since the room was taken
		if err != nil {
			return nil, nil, err
		}
		release = r.bytes.TryTake(user, size)
		if release != nil {
			return page, release, nil
		}
		release, err = r.bytes.Take(ctx, user, size)
		if err != nil {
			return nil, nil, err
		}
		room = size
	}
}

func (r readers) read(ctx context.Context, user string, read runner.ReadPage) ([]store.Event, error) {
	done, err := r.reads.Take(ctx, user, 1)
	if err != nil {
		return nil, err
	}
	defer done()
	return read()
}
