package service

import (
	"context"
	"errors"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// Await returns once a top-level run has ended or waits. If the process drains first, it returns the run
// as it was handed back, which may not be settled. The run goes on if ctx is cancelled.
func (s *Service) Await(ctx context.Context, user User, id string) (*Result, error) {
	run, err := s.Until(ctx, user, id, (*Result).AtRest)
	if err == nil || !s.Draining() {
		return run, err
	}
	<-s.runner.Drained() // the call in flight may be the run's last
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer stop()
	return s.Result(ctx, user, id)
}

// Until looks at a top-level run whenever it changes, and returns once it is as wanted.
// It fails with ErrDraining if the process has drained or closed first.
func (s *Service) Until(ctx context.Context, user User, id string, wanted func(*Result) bool) (_ *Result, err error) {
	defer user.conceal(&err)
	if !user.Admin() {
		if _, err := s.reachable(ctx, user, id); err != nil {
			return nil, err
		}
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer s.worker.AfterStop(func() { stop(ErrDraining) })()
	run, err := s.runs.Until(ctx, id, func(run *Result) bool {
		if !run.AtRest() {
			s.calledFor(id, run.Owner)
		}
		return wanted(user.viewResult(run))
	})
	if err != nil && errors.Is(context.Cause(ctx), ErrDraining) {
		return nil, ErrDraining
	}
	return user.viewResult(run), err
}

// Follow calls visit for each event of a run with Seq above after, as any process writes them,
// until the run has ended. It reads the store, so a slow visit holds up no run.
func (s *Service) Follow(
	ctx context.Context, user User, id string, after int64, visit func(journal.Event) error,
) (err error) {
	defer user.conceal(&err)
	row, err := s.readable(ctx, user, id)
	if err != nil {
		return err
	}
	return s.throttled(s.readerOf(row), user).Follow(ctx, id, after, user.viewEvents(visit))
}

// Observe tells o what this process does in the tree under a top-level run, until stop is called.
// The run may be one that is yet to be started under an ID from NewID. An admin may leave root empty, to hear of all.
func (s *Service) Observe(ctx context.Context, user User, root string, o Observer) (stop func(), err error) {
	defer user.conceal(&err)
	if user.Admin() {
		return s.runner.Observe(root, o), nil
	}
	if _, err := s.runs.Get(ctx, root); root == "" || !errors.Is(err, store.ErrNotFound) {
		if _, err := s.reachable(ctx, user, root); err != nil {
			return nil, err
		}
	}
	return s.runner.Observe(root, user.viewObserver(root, o)), nil
}
