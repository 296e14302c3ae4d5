package service

import (
	"context"
	"sync"
	"time"

	"github.com/troupe/troupe/store"
)

// Hold takes a place among the requests that stay open for a run or a model. Drain waits for its release.
func (s *Service) Hold() (release func(), err error) {
	if s.Draining() {
		return nil, ErrDraining
	}
	select {
	case s.held <- struct{}{}:
		return func() { <-s.held }, nil
	default:
		return nil, Refuse(TooManyRuns,
			"%d requests are in flight, which is the limit: try again, or queue the run with POST /v1/runs", cap(s.held))
	}
}

// enqueue calls create, which stores the run with the given ID as queued, unless there is no room for it.
// It is the only way into the queue for a new run.
func (s *Service) enqueue(ctx context.Context, id string, create func() error) error {
	if s.Draining() {
		return ErrDraining
	}
	if err := s.backlog.reserve(ctx, s.config.MaxQueued, s.countQueued); err != nil {
		return err
	}
	defer s.backlog.stored()
	if err := create(); err != nil {
		return err
	}
	s.calledFor(id)
	return nil
}

// countQueued counts the runs that a new one would wait behind. It may stop at MaxQueued.
func (s *Service) countQueued(ctx context.Context) (int, error) {
	if s.config.Takes == TakesCalledFor {
		return s.worker.Backlog(), nil
	}
	ctx, stop := context.WithTimeout(ctx, storeTimeout)
	defer stop()
	ready := store.Filter{Pack: s.Pack(), States: []store.State{store.Ready}, Limit: s.config.MaxQueued}
	queued, err := s.config.Store.List(ctx, ready)
	return len(queued), err
}

// backlog estimates the queue's length, since counting it takes time in proportion. It
// errs high as far as this process goes, and is counted afresh before anyone is refused.
type backlog struct {
	mu       sync.Mutex
	length   int
	starting int // admitted, and not yet stored
	counted  time.Time
	full     bool // when last counted
}

// How long a count is trusted: other processes add to the queue, and workers take from it.
const (
	roomTrusted = time.Second
	fullTrusted = 50 * time.Millisecond
)

// reserve takes a place in the queue. Call stored once the run is in the store, or has failed to get there.
func (b *backlog) reserve(ctx context.Context, limit int, count func(context.Context) (int, error)) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	age := time.Since(b.counted)
	justSeenFull := b.full && age <= fullTrusted
	if age > roomTrusted || b.length >= limit && !justSeenFull {
		queued, err := count(ctx)
		if err != nil {
			return err
		}
		b.length = queued + b.starting
		b.full = queued >= limit
		b.counted = time.Now()
	}
	if b.length >= limit {
		return Refuse(QueueFull, "%d runs are queued, which is the limit: try again later", limit)
	}
	b.length++
	b.starting++
	return nil
}

func (b *backlog) stored() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.starting--
}
