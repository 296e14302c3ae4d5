package check

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/tool"
)

// checkTools reports on an agent's tools and rules.
func (c *checker) checkTools(ctx context.Context, agent *pack.Agent, state *AgentState, fail func(error)) {
	available := c.listed(ctx, agent)
	fail(c.app.MissingTools(agent, available, c.reached).Err())
	available, leftOut := c.app.ListSkills(agent, available)
	c.note(&c.report.Warnings, leftOut.Err())

	if tools := c.checkRules(agent.Name, available, fail); tools != nil {
		for _, spec := range policy.Select(append(c.app.ToolGlobs(agent), policy.LoadSkill), available) {
			guard := tools.Rules.Guard(spec)
			cases := []policy.Case{{Effect: policy.Refused, Why: "the agent is read_only"}}
			if spec.ReadOnly || !agent.ReadOnly {
				cases = guard.Explain()
				state.Tools = append(state.Tools, spec.Name)
			}
			state.Guards = append(state.Guards, ToolGuard{agent.Name, spec.Name, cases, guard.Pins()})
		}
	}
	for _, pattern := range c.app.ToolGlobs(agent) {
		if c.app.OutOfReach(agent, pattern, c.reached) || policy.AwaitsSignIn(pattern, available) {
			state.Tools = append(state.Tools, pattern)
		}
	}
}

// checkTeamTools reports on each member's rules as they stand in the team. Of the tools
// that the team adds, it shows only those that do not simply run.
func (c *checker) checkTeamTools(ctx context.Context, team *pack.Team, state *AgentState, fail func(error)) {
	shared, err := c.app.TeamTools(team)
	if err != nil {
		return // building the team reports it
	}
	fromTeam, _ := shared.List(ctx) // built-in, so it cannot fail
	for _, member := range team.Members {
		name := team.Name + "/" + member.Agent
		agent := c.app.Pack.Agents[member.Agent]
		own, _ := c.app.ListSkills(agent, c.listed(ctx, agent)) // the agent's own check names what is left out
		tools := c.checkRules(name, slices.Concat(own, fromTeam), fail)
		if tools == nil {
			continue
		}
		ownNames := policy.Names(own)
		for _, spec := range tools.Specs {
			guard := tools.Rules.Guard(spec)
			cases, pins := guard.Explain(), guard.Pins()
			if (cases[0].Effect != policy.Runs || pins != nil) && !slices.Contains(ownNames, spec.Name) {
				state.Guards = append(state.Guards, ToolGuard{name, spec.Name, cases, pins})
			}
		}
	}
}

// checkRules binds an agent's rules to its tools just as a run would, and reports those
// that guard nothing. It returns nil for an agent that cannot be built, which checkAgent reports.
func (c *checker) checkRules(name string, available []tool.Spec, fail func(error)) *loop.Toolset {
	definition, err := c.app.Definition(name, c.reached)
	if err != nil {
		return nil
	}
	tools, err := loop.NewToolset(withRuledMembers(definition), available)
	if err == nil && len(tools.Rules.Faults)+len(tools.Rules.Warnings) > 0 {
		tools, err = loop.NewToolset(definition, available) // any member may be what a rule meant
	}
	if err != nil {
		fail(err)
		return nil
	}
	c.reaches[name] = reachOf(tools)
	for _, fault := range tools.Rules.Faults {
		fail(errors.New(fault))
	}
	for _, warning := range tools.Rules.Warnings {
		c.note(&c.report.Warnings, errors.New(warning))
	}
	return tools
}

// withRuledMembers leaves out the members that none of an agent's rules names. Work is simply handed
// to those, and binding each member to every other would cost the square of a team's size.
func withRuledMembers(agent *loop.Agent) *loop.Agent {
	narrowed := *agent
	narrowed.Members = nil
	rules := slices.Concat(agent.Approve, agent.Allow, agent.Deny)
	if len(rules) == 0 {
		return &narrowed
	}
	for _, m := range agent.Members {
		if slices.ContainsFunc(rules, func(r policy.Rule) bool { return policy.Match(r.Pattern(), m.Tool.Name) }) {
			narrowed.Members = append(narrowed.Members, m)
		}
	}
	return &narrowed
}

// listed returns all the tools of those of an agent's servers that have answered.
func (c *checker) listed(ctx context.Context, agent *pack.Agent) (available []tool.Spec) {
	used := c.app.ServersFor(c.app.ToolGlobs(agent)...)
	for _, h := range c.reached {
		if h.Err == nil && slices.Contains(used, h.Name) {
			specs, _ := c.app.Pool.Only(h.Name).List(ctx) // it has just answered
			available = append(available, specs...)
		}
	}
	return available
}
