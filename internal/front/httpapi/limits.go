package httpapi

import (
	"net/http"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/front/web"
)

// checkLimits keeps a caller from spending more than the pack allows.
func (s *Server) checkLimits(agentName string, asked journal.Limits, mayRaise bool) error {
	if asked == (journal.Limits{}) {
		return nil
	}
	agent, err := s.runner.Agents(agentName)
	if err != nil {
		return err
	}
	var fresh loop.State // of a run that overrides nothing, so that the defaults count
	fresh.Started = new(journal.RunStarted)
	own := fresh.Limits(&agent.Agent)
	for _, l := range []struct {
		name       string
		asked, own float64
	}{
		{"turns", float64(asked.Turns), float64(own.Turns)},
		{"tokens", float64(asked.Tokens), float64(own.Tokens)},
		{"cost", asked.Cost, own.Cost},
		{"time_ms", float64(asked.Time) / 1e6, float64(own.Time) / 1e6},
		{"output_tokens", float64(asked.OutputTokens), float64(own.OutputTokens)},
		{"repeats", float64(asked.Repeats), float64(own.Repeats)},
		{"depth", float64(asked.Depth), float64(own.Depth)},
	} {
		if l.asked < 0 {
			return web.Invalid("limits.%s must be above zero", l.name)
		}
		if !mayRaise && l.own > 0 && l.asked > l.own {
			return web.Errorf(http.StatusForbidden, "limit_too_high", "limits.%s may be at most %.10g, the limit of %s: only an admin can raise it, when resuming a run", l.name, l.own, agentName)
		}
	}
	return nil
}
