package httpapi

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/store"
)

var (
	errDraining  = web.Later(http.StatusServiceUnavailable, "draining", "this server is shutting down: send the request again")
	errStoreDown = web.Later(http.StatusServiceUnavailable, "store_unavailable", "the store cannot be reached: send the request again later")
)

// hold takes a place among the requests that stay open for a run or a model.
func (s *Server) hold() error {
	if s.draining.Load() {
		return errDraining
	}
	select {
	case s.held <- struct{}{}:
		return nil
	default:
		return web.Later(http.StatusTooManyRequests, "too_many_runs", "%d requests are in flight, which is the limit: try again, or queue the run with POST /v1/runs", cap(s.held))
	}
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

// Enqueue stores a run if there is room for it, and otherwise fails with runner.ErrBusy.
func (s *Server) Enqueue(ctx context.Context, in runner.Input) (id string, err error) {
	err = s.withRoom(ctx, func() (err error) {
		id, err = s.runner.Start(ctx, in)
		return err
	})
	return id, err
}

// withRoom calls create, which queues one run, unless the queue is full.
func (s *Server) withRoom(ctx context.Context, create func() error) error {
	if s.draining.Load() {
		return errDraining
	}
	if err := s.admit(ctx); err != nil {
		return err
	}
	defer func() {
		s.backlog.mu.Lock()
		defer s.backlog.mu.Unlock()
		s.backlog.starting--
	}()
	return create()
}

func (s *Server) admit(ctx context.Context) error {
	b, limit := &s.backlog, s.config.MaxQueued
	b.mu.Lock()
	defer b.mu.Unlock()
	if age := time.Since(b.counted); age > roomTrusted || b.length >= limit && (!b.full || age > fullTrusted) {
		ctx, stop := context.WithTimeout(ctx, storeTimeout)
		defer stop()
		queued, err := s.runner.Store.List(ctx, store.Filter{Pack: s.runner.Pack, States: []store.State{store.Ready}, Limit: limit})
		if err != nil {
			return err
		}
		b.length, b.full, b.counted = len(queued)+b.starting, len(queued) >= limit, time.Now()
	}
	if b.length >= limit {
		return web.Later(http.StatusTooManyRequests, "queue_full", "%d runs are queued, which is the limit: try again later", limit)
	}
	b.length++
	b.starting++
	return nil
}
