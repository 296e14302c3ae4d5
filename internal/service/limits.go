package service

import (
	"context"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// checkLimits keeps a user from spending more than the pack allows, unless they may raise its limits.
// Inherited are the limits that a run has from runs above it.
func (s *Service) checkLimits(user User, agentName string, asked, inherited journal.Limits, mayRaise bool) error {
	if asked == (journal.Limits{}) {
		return nil
	}
	if user.Guest {
		return Refuse(Forbidden, "a guest cannot set limits: leave them out")
	}
	agent, err := s.runner.Agents(agentName)
	if err != nil {
		return err
	}
	ceiling := s.config.Limits[agentName].Or(agent.LimitsInForce()).Within(inherited)
	millis := func(m journal.Millis) float64 { return float64(m) / float64(time.Millisecond) }
	for _, l := range []struct {
		name           string
		asked, ceiling float64
	}{
		{"turns", float64(asked.Turns), float64(ceiling.Turns)},
		{"tokens", float64(asked.Tokens), float64(ceiling.Tokens)},
		{"cost", asked.Cost, ceiling.Cost},
		{"time_ms", millis(asked.Time), millis(ceiling.Time)},
		{"output_tokens", float64(asked.OutputTokens), float64(ceiling.OutputTokens)},
		{"repeats", float64(asked.Repeats), float64(ceiling.Repeats)},
		{"depth", float64(asked.Depth), float64(ceiling.Depth)},
	} {
		if l.asked < 0 {
			return Refuse(Invalid, "limits.%s must be above zero", l.name)
		}
		if !mayRaise && l.ceiling > 0 && l.asked > l.ceiling {
			return Refuse(LimitTooHigh,
				"limits.%s may be at most %.10g, the limit of %s: only an admin can raise it, when resuming a run",
				l.name, l.ceiling, agentName)
		}
	}
	return nil
}

// checkResumption judges what a user changes in a run as they resume or fork it.
func (s *Service) checkResumption(ctx context.Context, user User, run store.Run, with Resumption) error {
	if err := checkAutoApprove(user, with.AutoApprove); err != nil {
		return err
	}
	if with.Limits == (journal.Limits{}) {
		return nil
	}
	inherited, err := s.runs.Inherited(ctx, run.ID)
	if err != nil {
		return err
	}
	return s.checkLimits(user, run.Agent, with.Limits, inherited, user.Admin())
}

func checkAutoApprove(user User, asked bool) error {
	if !asked {
		return nil
	}
	return user.checkOperator("approve calls in advance")
}
