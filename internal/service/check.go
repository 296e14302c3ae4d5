package service

import (
	"context"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
)

// CheckInput says what would be wrong with a request itself, and starts nothing.
func (s *Service) CheckInput(user User, req Request) error {
	in, err := s.tryInput(user, req)
	if err != nil {
		return err
	}
	return s.runner.CheckInput(in)
}

// LimitsOf returns the limits that a request's run would have.
func (s *Service) LimitsOf(user User, req Request) (journal.Limits, error) {
	in, err := s.tryInput(user, req)
	if err != nil {
		return journal.Limits{}, err
	}
	agent, err := s.runner.Agents(in.Agent)
	if err != nil {
		return journal.Limits{}, err
	}
	return in.Limits.Or(agent.LimitsInForce()), nil
}

func (s *Service) tryInput(user User, req Request) (runner.Input, error) {
	if err := user.checkOperator("try a request without starting it"); err != nil {
		return runner.Input{}, err
	}
	return s.input(user, req)
}

// Obstacle says what would keep a run of an owner's from starting now, whatever its input.
func (s *Service) Obstacle(ctx context.Context, owner, agent string) error {
	if s.Draining() {
		return ErrDraining
	}
	return s.runner.Obstacle(ctx, owner, agent)
}

// CheckPriced refuses a limit on cost that could not be enforced on an agent, or on one that it hands work to.
func (s *Service) CheckPriced(name string, limit float64) error {
	agent, err := s.runner.Agents(name)
	if err != nil {
		return err
	}
	for _, m := range agent.Members {
		if member, err := s.runner.Agents(m.Agent); err == nil && member.CheckCostLimit(limit) != nil {
			return member.CheckCostLimit(limit)
		}
	}
	return agent.CheckCostLimit(limit)
}
