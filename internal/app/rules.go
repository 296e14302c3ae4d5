package app

import (
	"errors"
	"maps"
	"slices"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/tools/mcpclient"
)

// CompileRules gives an agent its rules.
func CompileRules(agent *loop.Agent, approve, allow, deny pack.Rules) error {
	var failures error
	compile := func(rules pack.Rules) (compiled []policy.Rule) {
		for _, r := range rules {
			when, err := policy.NewCondition(r.When)
			failures = errors.Join(failures, err)
			compiled = append(compiled, policy.Rule{
				Tool: r.Tool, When: when, By: r.By, Timeout: r.Timeout, Source: r.Position.String(),
			})
		}
		return compiled
	}
	agent.Approve = compile(approve)
	agent.Allow = compile(allow)
	agent.Deny = compile(deny)
	if failures != nil {
		return runner.Invalid("agent %s: %v", agent.Name, failures)
	}
	return nil
}

// unlisted returns the planned agent's policy.Listing.Unlisted. States gives the servers' health.
func (a *App) unlisted(p *plan, states func() []mcpclient.Health) func(pattern string) bool {
	if p.agent == nil {
		return nil
	}
	return func(pattern string) bool {
		return a.OutOfReach(p.agent, pattern, states()) || a.onlyInAnotherTeam(p, pattern)
	}
}

func (a *App) serverStates() []mcpclient.Health { return a.Pool.States() }

// OutOfReach reports whether a pattern may name a tool of a server that has not listed its
// tools: one of the agent's that is down or disabled, or another that the pattern names outright.
func (a *App) OutOfReach(agent *pack.Agent, pattern string, states []mcpclient.Health) bool {
	globs := a.ToolGlobs(agent)
	for _, server := range a.Pack.Servers {
		if !policy.MayName(pattern, server.Name) {
			continue
		}
		used := slices.ContainsFunc(globs, func(glob string) bool { return policy.MayName(glob, server.Name) })
		up := slices.ContainsFunc(states, func(h mcpclient.Health) bool { return h.Name == server.Name && h.Err == nil })
		if used && !up || !used && policy.OnServer(pattern, server.Name) {
			return true
		}
	}
	return false
}

// onlyInAnotherTeam reports whether a pattern names a tool that a team gives the agent, but not in this plan.
func (a *App) onlyInAnotherTeam(p *plan, pattern string) bool {
	return slices.ContainsFunc(a.toolsFromTeams(p.agent), func(name string) bool {
		if !policy.Match(pattern, name) {
			return false
		}
		isMember := func(m loop.Member) bool { return m.Tool.Name == name }
		return !slices.Contains(p.shared, name) && !slices.ContainsFunc(p.definition.Members, isMember)
	})
}

// Definition returns what Agent would give the loop, without building models or tools, for
// servers in these states.
func (a *App) Definition(name string, states []mcpclient.Health) (*loop.Agent, error) {
	p, err := a.plan(name)
	if err != nil {
		return nil, err
	}
	p.definition.Unlisted = a.unlisted(p, func() []mcpclient.Health { return states })
	return &p.definition, nil
}

// CompilePins gives an agent its pins.
func CompilePins(agent *loop.Agent, pins pack.Pins) error {
	for _, tool := range slices.Sorted(maps.Keys(pins)) {
		if tool == "" || !policy.ValidGlob(tool) || len(pins[tool]) == 0 {
			return runner.Invalid("agent %s: the pin of %q needs a tool's name or a glob, and an argument", agent.Name, tool)
		}
		for _, argument := range slices.Sorted(maps.Keys(pins[tool])) {
			text := pins[tool][argument]
			value, err := policy.NewValue(text.Value)
			if err != nil {
				return runner.Invalid("agent %s: the pin of %s does not compile: %v", agent.Name, argument, err)
			}
			pin := policy.Pin{Tool: tool, Argument: argument, Value: value, Source: text.Position.String()}
			agent.Pins = append(agent.Pins, pin)
		}
	}
	return nil
}
