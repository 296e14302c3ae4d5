package service

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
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
	values, ceilings := limitsByKey(asked), limitsByKey(s.ceiling(agentName, agent, inherited))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] < 0 {
			return Refuse(Invalid, "limits.%s must be above zero", name)
		}
		if !mayRaise && ceilings[name] > 0 && values[name] > ceilings[name] {
			return Refuse(LimitTooHigh,
				"limits.%s may be at most %.10g, the limit of %s: only an admin can raise it, when resuming a run",
				name, ceilings[name], agentName)
		}
	}
	return nil
}

// ceiling returns the highest limits that someone who may not raise them can ask for.
func (s *Service) ceiling(name string, agent *runner.Agent, inherited journal.Limits) journal.Limits {
	return s.config.Limits[name].Or(agent.LimitsInForce()).Within(inherited)
}

// limitsByKey returns limits under the names and in the units of their JSON.
func limitsByKey(l journal.Limits) map[string]float64 {
	return map[string]float64{
		"turns":         float64(l.Turns),
		"tokens":        float64(l.Tokens),
		"cost":          l.Cost,
		"time_ms":       float64(l.Time) / float64(time.Millisecond),
		"output_tokens": float64(l.OutputTokens),
		"repeats":       float64(l.Repeats),
		"depth":         float64(l.Depth),
	}
}

// checkResumption judges what a user changes in a run as they resume or fork it.
func (s *Service) checkResumption(ctx context.Context, user User, run store.Run, with Resumption) error {
	if err := user.checkAutoApprove(with.AutoApprove); err != nil {
		return err
	}
	if err := user.checkOperator("move a run to other settings"); with.Move && err != nil {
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
