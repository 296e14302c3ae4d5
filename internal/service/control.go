package service

import (
	"context"
	"errors"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/store"
)

// settleTimeout bounds the wait for a run that should be about to end.
const settleTimeout = 5 * time.Second

const guestCannotResume = "this run cannot go on: send a new message"

// Resume queues whatever has stalled in a run's tree, and returns the ID of the tree's top-level run.
// It also returns that ID with a refusal that wraps ErrFinished.
func (s *Service) Resume(ctx context.Context, user User, id string, with Resumption) (root string, err error) {
	defer user.conceal(&err)
	run, err := s.controlled(ctx, user, id)
	if err != nil {
		return "", err
	}
	if err := s.checkResumption(ctx, user, run, with); err != nil {
		return "", err
	}
	if err := s.checkTaken(user, run); err != nil {
		return "", err
	}
	with.Unqueued = s.config.Unqueued
	root, err = s.runner.Resume(ctx, id, with)
	if errors.Is(err, runner.ErrInvalid) {
		refusal := &Refusal{Code: NotResumable, Message: err.Error(), cause: err}
		if user.Guest {
			refusal.Message = guestCannotResume
		}
		return root, refusal
	}
	if err == nil {
		s.calledFor(root, run.Owner)
	}
	return root, err
}

// checkTaken refuses to queue a run that nothing would then take. An operator goes on to Drive it.
func (s *Service) checkTaken(user User, run store.Run) error {
	switch {
	case !run.Unqueued, user.Operator, s.config.Takes == TakesCalledFor:
		return nil
	case user.Guest:
		return Refuse(NotResumable, guestCannotResume)
	}
	return Refuse(NotResumable, "servers leave this run to the command that began it: use `troupe runs resume %s`", run.Root)
}

// Drive works on a stored run's tree in this process, and returns as Run does.
func (s *Service) Drive(ctx context.Context, user User, id string) (*Result, error) {
	if err := user.checkOperator("run past the queue"); err != nil {
		return nil, err
	}
	return s.runner.Drive(ctx, id)
}

// Cancel stops a run and its descendants, and returns once they have stopped.
func (s *Service) Cancel(ctx context.Context, user User, id string) (_ *Result, err error) {
	defer user.conceal(&err)
	if _, err := s.controlled(ctx, user, id); err != nil {
		return nil, err
	}
	run, err := s.runner.Cancel(ctx, id)
	return user.viewResult(run), err
}

// Abandon cancels the run of a caller who has hung up, so ctx may be done already.
// A caller who is cut off by a shutdown has not hung up, and their run goes on elsewhere.
func (s *Service) Abandon(ctx context.Context, user User, id string) error {
	if s.Drained() {
		return nil
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer stop()
	_, err := s.Cancel(ctx, user, id)
	return err
}
