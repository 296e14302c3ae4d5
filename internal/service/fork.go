package service

import (
	"cmp"
	"context"

	"github.com/troupe/troupe/internal/app"
)

// Forked names a fork.
type Forked struct {
	ID string
	// Ask lists the tools that it asks about whatever its rules say: those that the original wrote with later.
	Ask []string
}

// Fork queues a new run that has another's history up to an event, and a copy of its team's files as they are now.
// It belongs to whoever makes it, so from there on it has their roles, logins, memories and budgets.
func (s *Service) Fork(ctx context.Context, user User, id string, f Forking) (Forked, error) {
	run, err := s.owned(ctx, user, id)
	if err != nil {
		return Forked{}, err
	}
	if err := s.checkResumption(ctx, user, run, f.Resumption); err != nil {
		return Forked{}, err
	}
	if err := user.checkNamed(); err != nil {
		return Forked{}, err
	}
	if !user.mayStart(run.Agent) {
		return Forked{}, Refuse(Forbidden, "this user may not start %s, and so cannot fork its runs", run.Agent)
	}
	f.Owner, f.Roles = user.owner(), user.Roles
	f.ID = cmp.Or(f.ID, NewID())
	f.Unqueued = s.config.Unqueued
	fork := Forked{ID: f.ID}
	if made, err := s.runs.Get(ctx, f.ID); err == nil && made.Original == id && made.Owner == f.Owner {
		return fork, nil // the request has come twice, under an ID from IDOfKey
	}
	create := func() (err error) {
		fork.Ask, err = s.createFork(ctx, id, f)
		return err
	}
	if user.Operator { // who goes on to Drive it, past the queue
		err = create()
	} else {
		err = s.enqueue(ctx, f.ID, f.Owner, create)
	}
	return fork, err
}

// createFork copies the files first, since a worker may take the fork as soon as it is stored.
func (s *Service) createFork(ctx context.Context, id string, f Forking) (ask []string, err error) {
	original, err := s.runs.Started(ctx, id)
	if err != nil {
		return nil, err
	}
	if err := app.CopyWorkspace(s.config.DataDir, original.Scope, f.ID); err != nil {
		return nil, err
	}
	ask, err = s.runner.Fork(ctx, id, f)
	if err != nil {
		_ = app.RemoveWorkspace(s.config.DataDir, f.ID) // the fork's error says more
	}
	return ask, err
}
