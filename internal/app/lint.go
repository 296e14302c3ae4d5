package app

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/tool"
)

// ToolGuard says what becomes of the calls of one tool.
type ToolGuard struct {
	Agent string        `json:"agent"` // TEAM/MEMBER for a tool that a team gives
	Tool  string        `json:"tool"`
	Cases []policy.Case `json:"cases"` // the first that applies decides
}

// checkTools reports on an agent's tools and rules.
func (c *checker) checkTools(ctx context.Context, agent *pack.Agent, state *AgentState, fail func(error)) {
	available := c.listed(ctx, agent)
	fail(c.missingTools(agent, available, c.reached).Err())

	if tools := c.checkRules(agent.Name, available, fail); tools != nil {
		for _, spec := range policy.Select(c.toolGlobs(agent), available) {
			cases := []policy.Case{{Effect: policy.Refused, Why: "the agent is read_only"}}
			if spec.ReadOnly || !agent.ReadOnly {
				cases = tools.Rules.Guard(spec).Explain()
				state.Tools = append(state.Tools, spec.Name)
			}
			state.Guards = append(state.Guards, ToolGuard{agent.Name, spec.Name, cases})
		}
	}
	for _, pattern := range c.toolGlobs(agent) {
		if c.outOfReach(agent, pattern, c.reached) {
			state.Tools = append(state.Tools, pattern)
		}
	}
}

// checkTeamTools reports on each member's rules as they stand in the team. Of the tools
// that the team adds, it shows only those that do not simply run.
func (c *checker) checkTeamTools(ctx context.Context, team *pack.Team, state *AgentState, fail func(error)) {
	shared, err := c.teamTools(team)
	if err != nil {
		return // building the team reports it
	}
	fromTeam, _ := shared.List(ctx) // built-in, so it cannot fail
	for _, member := range team.Members {
		name := team.Name + "/" + member.Agent
		own := c.listed(ctx, c.Pack.Agents[member.Agent])
		tools := c.checkRules(name, slices.Concat(own, fromTeam), fail)
		if tools == nil {
			continue
		}
		ownNames := policy.Names(own)
		for _, spec := range tools.Specs {
			cases := tools.Rules.Guard(spec).Explain()
			if cases[0].Effect != policy.Runs && !slices.Contains(ownNames, spec.Name) {
				state.Guards = append(state.Guards, ToolGuard{name, spec.Name, cases})
			}
		}
	}
}

// checkRules binds an agent's rules to its tools just as a run would, and reports those
// that guard nothing. It returns nil for an agent that cannot be built, which checkAgent reports.
func (c *checker) checkRules(name string, available []tool.Spec, fail func(error)) *loop.Toolset {
	p, err := c.plan(name)
	if err != nil {
		return nil
	}
	p.definition.Unlisted = c.unlisted(p, func() []mcpclient.Health { return c.reached })
	tools, err := loop.NewToolset(&p.definition, available)
	if err != nil {
		fail(err)
		return nil
	}
	for _, fault := range tools.Rules.Faults {
		fail(errors.New(fault))
	}
	for _, warning := range tools.Rules.Warnings {
		c.note(&c.report.Warnings, errors.New(warning))
	}
	return tools
}

// listed returns all the tools of those of an agent's servers that have answered.
func (c *checker) listed(ctx context.Context, agent *pack.Agent) (available []tool.Spec) {
	used := c.serversFor(c.toolGlobs(agent)...)
	for _, h := range c.reached {
		if h.Err == nil && slices.Contains(used, h.Name) {
			specs, _ := c.Pool.Only(h.Name).List(ctx) // it has just answered
			available = append(available, specs...)
		}
	}
	return available
}

// lintedTools shows its first listing to lint, so that a mistyped tool is not just silently absent.
type lintedTools struct {
	tool.Set
	once sync.Once
	lint func([]tool.Spec)
}

func (t *lintedTools) List(ctx context.Context) ([]tool.Spec, error) {
	specs, _, err := t.ListWithServers(ctx)
	return specs, err
}

func (t *lintedTools) ListWithServers(ctx context.Context) ([]tool.Spec, []tool.Server, error) {
	specs, servers, err := tool.ListWithServers(ctx, t.Set)
	if err == nil {
		t.once.Do(func() { t.lint(specs) })
	}
	return specs, servers, err
}

// warnOfMissingTools tells a run what check would say of an agent's tools.
func (a *App) warnOfMissingTools(agent *pack.Agent, available []tool.Spec) {
	for _, problem := range a.missingTools(agent, available, a.serverStates()) {
		a.warnOnce("%v", problem)
	}
}

// missingTools returns the entries of an agent's tools that give it nothing, though their servers are up.
func (a *App) missingTools(agent *pack.Agent, available []tool.Spec, states []mcpclient.Health) (problems pack.Problems) {
	for _, entry := range agent.Tools {
		pattern := entry.Value
		matches := func(name string) bool { return policy.Match(pattern, name) }
		if len(policy.Select([]string{pattern}, available)) > 0 ||
			a.outOfReach(agent, pattern, states) ||
			slices.ContainsFunc(a.toolsFromTeams(agent), matches) {
			continue
		}
		same := slices.DeleteFunc(policy.Names(available), func(name string) bool { return !matches(name) })
		if len(same) > 1 {
			problems.Add(entry.Position, "several servers have the tool %q: write %s", pattern, strings.Join(same, " or "))
		} else {
			problems.Add(entry.Position, "%s", policy.NoSuchTool(pattern, policy.Names(available)))
		}
	}
	return problems
}
