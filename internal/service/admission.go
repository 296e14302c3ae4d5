package service

import (
	"context"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/share"
)

// heldKey is in the context of a request that has its place.
type heldKey struct{}

// Hold takes a place among the requests that stay open for a run or a model. Drain waits for its release.
// A request has one place, so under the context that Hold returns it takes no other.
func (s *Service) Hold(ctx context.Context, user User) (held context.Context, release func(), err error) {
	if ctx.Value(heldKey{}) != nil {
		return ctx, func() {}, nil
	}
	release = s.held.TryTake(user.owner(), 1)
	if s.Draining() { // asked second, so that Drain cannot miss this request
		if release != nil {
			release()
		}
		return nil, nil, ErrDraining
	}
	if release == nil {
		return nil, nil, Refuse(TooManyRuns,
			"too many requests are in flight (all users share a limit of %d): try again in a moment", s.config.MaxRunning)
	}
	return context.WithValue(ctx, heldKey{}, true), release, nil
}

// enqueue calls create, which stores the run with the given ID as queued, unless there is no room for it.
// It is the only way into the queue for a new run.
func (s *Service) enqueue(ctx context.Context, id, owner string, create func() error) error {
	if s.Draining() {
		return ErrDraining
	}
	if err := s.backlog.reserve(ctx, owner, s.config.MaxQueued, s.countQueued); err != nil {
		return err
	}
	defer s.backlog.stored(owner)
	if err := create(); err != nil {
		return err
	}
	s.calledFor(id, owner)
	return nil
}

// countQueued counts each owner's top-level runs that wait for a worker.
func (s *Service) countQueued(ctx context.Context) (map[string]int, error) {
	if s.config.Takes == TakesCalledFor {
		return s.worker.Backlog(), nil
	}
	ctx, stop := context.WithTimeout(ctx, storeTimeout)
	defer stop()
	return s.config.Store.Queued(ctx, s.Pack())
}

// backlog estimates each owner's part of the queue, since counting takes time in proportion. It
// errs high as far as this process goes, and is counted afresh before anyone is refused.
type backlog struct {
	mu       sync.Mutex
	total    int
	byOwner  map[string]int
	starting map[string]int // admitted, and not yet stored
	counted  time.Time
	exact    bool // nobody was starting at the count, and nobody has been admitted since
}

// How long a count is trusted: other processes add to the queue, and workers take from it.
const (
	roomTrusted = time.Second
	fullTrusted = 50 * time.Millisecond
)

type queueCounter func(context.Context) (map[string]int, error)

// reserve takes a place in the queue. Call stored once the run is in the store, or has failed to get there.
func (b *backlog) reserve(ctx context.Context, owner string, limit int, count queueCounter) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	hasRoom := func() bool { return share.Admits(limit, b.total, b.byOwner[owner], 1) }
	age := time.Since(b.counted)
	justCounted := b.exact && age <= fullTrusted
	if age > roomTrusted || !hasRoom() && !justCounted {
		if err := b.recount(ctx, limit, count); err != nil {
			return err
		}
	}
	if !hasRoom() {
		return Refuse(QueueFull, "%d runs are queued, which is the limit for this user just now (all share %d): try again later",
			b.byOwner[owner], limit)
	}
	b.total++
	b.byOwner[owner]++
	b.starting[owner]++
	b.exact = false
	return nil
}

func (b *backlog) recount(ctx context.Context, limit int, count queueCounter) error {
	byOwner, err := count(ctx)
	if err != nil {
		return err
	}
	for owner, n := range b.starting {
		byOwner[owner] += n
	}
	b.byOwner = byOwner
	b.total = 0
	for _, n := range byOwner {
		b.total += min(n, share.Most(limit)) // any more have come back from waits, and must not shut others out
	}
	b.counted = time.Now()
	b.exact = len(b.starting) == 0
	return nil
}

func (b *backlog) stored(owner string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	share.Add(b.starting, owner, -1)
}
