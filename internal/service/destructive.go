package service

import (
	"context"
	"slices"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
)

// MayDestroy reports whether a run of an agent, or of a member that it can reach, may make a destructive call
// that nobody is asked about. It may start the agent's servers. If it cannot tell before ctx is done, it says yes.
func (s *Service) MayDestroy(ctx context.Context, agentName string) bool {
	names := []string{agentName}
	for i := 0; i < len(names); i++ {
		agent, err := s.runner.Agents(names[i])
		if err != nil || s.destroysUnasked(ctx, agent) {
			return true
		}
		for _, member := range agent.Members {
			if !slices.Contains(names, member.Agent) {
				names = append(names, member.Agent)
			}
		}
	}
	return false
}

func (s *Service) destroysUnasked(ctx context.Context, agent *runner.Agent) bool {
	// By default a destructive call asks, so only a setting that lifts the default is worth starting servers for.
	namesOne := slices.ContainsFunc(agent.ToolGlobs, func(glob string) bool { return !policy.IsGlob(glob) })
	if !agent.NeverAsk && len(agent.Allow) == 0 && len(agent.Approve) == 0 && !namesOne {
		return false
	}
	tools, err := s.runner.Toolset(ctx, agent)
	if err != nil {
		return true
	}
	if !agent.ReadOnly && agent.Unlisted != nil && slices.ContainsFunc(agent.ToolGlobs, agent.Unlisted) {
		return true // a server is down, and its tools may be anything
	}
	mayHide := func(glob string) bool { return policy.AwaitsSignIn(glob, tools.Specs) }
	if !agent.ReadOnly && slices.ContainsFunc(agent.ToolGlobs, mayHide) {
		return true // a server lists its tools only to a user who has signed in
	}
	runs := func(c policy.Case) bool { return c.Effect == policy.Runs }
	for _, spec := range tools.Specs {
		destructive := spec.Destructive || spec.Unmarked && !spec.ReadOnly // MCP's default
		if destructive && slices.ContainsFunc(tools.Rules.Guard(spec).Explain(), runs) {
			return true
		}
	}
	return false
}
