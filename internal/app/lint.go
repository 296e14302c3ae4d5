package app

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/tool"
)

// checkTools returns the names of an agent's tools, or its patterns where it cannot know them.
func (c *checker) checkTools(ctx context.Context, agent *pack.Agent, fail func(error)) []string {
	var available []tool.Spec
	for _, h := range c.reached {
		if h.Err == nil {
			specs, _ := c.Pool.Only(h.Name).List(ctx) // it has just answered
			available = append(available, specs...)
		}
	}
	fail(c.missingTools(agent, available, c.reached).Err())

	names := []string{}
	var unmarked []string
	for _, spec := range loop.Select(c.allowed(agent), available) {
		if agent.ReadOnly && !spec.ReadOnly {
			continue
		}
		names = append(names, spec.Name)
		covered := slices.ContainsFunc(agent.Approve.Rules, func(r pack.Rule) bool { return covers(r, spec) })
		if spec.Unmarked && !spec.ReadOnly && !spec.Idempotent && !covered && !agent.Approve.None {
			unmarked = append(unmarked, spec.Name)
		}
	}
	for _, pattern := range c.allowed(agent) {
		if !c.allReached(pattern, c.reached) {
			names = append(names, pattern)
		}
	}
	if len(unmarked) > 0 {
		c.note(&c.report.Warnings, fmt.Errorf("agent %s calls these without asking, as they have no annotations: %s; list them under the server's read_only or the agent's approve",
			agent.Name, strings.Join(unmarked, ", ")))
	}
	faults, doubts := c.idleRules(agent, available, c.reached)
	fail(faults.Err())
	c.note(&c.report.Warnings, doubts.Err())
	return names
}

// fromTeam reports whether a pattern names a tool that one of the agent's teams gives it.
func (a *App) fromTeam(agent *pack.Agent, pattern string) bool {
	return slices.ContainsFunc(a.toolsFromTeams(agent), func(name string) bool { return loop.Match(pattern, name) })
}

// warnOfSlips tells a run what check would say of an agent's tools and rules.
func (a *App) warnOfSlips(agent *pack.Agent, available []tool.Spec) {
	started := a.serversFor(a.allowed(agent)...)
	states := slices.DeleteFunc(a.Pool.States(), func(h mcpclient.Health) bool { return !slices.Contains(started, h.Name) })
	faults, _ := a.idleRules(agent, available, states)
	for _, problem := range append(a.missingTools(agent, available, states), faults...) {
		a.warnOnce("%v", problem)
	}
}

// missingTools returns the entries of an agent's tools that allow nothing, though their servers are up.
func (a *App) missingTools(agent *pack.Agent, available []tool.Spec, states []mcpclient.Health) (problems pack.Problems) {
	for _, pattern := range agent.Tools {
		if !a.allReached(pattern.Value, states) || len(loop.Select([]string{pattern.Value}, available)) > 0 || a.fromTeam(agent, pattern.Value) {
			continue
		}
		names := toolNames(available)
		if same := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !loop.Match(pattern.Value, name) }); len(same) > 1 {
			problems.Add(pattern.Position, "several servers have the tool %q: write %s", pattern.Value, strings.Join(same, " or "))
		} else {
			problems.Add(pattern.Position, "%s", noTool(pattern.Value, names))
		}
	}
	return problems
}

func noTool(pattern string, names []string) string {
	return fmt.Sprintf("no server has a tool that matches %q%s", pattern, suggest.Hint(pattern, names))
}

// allReached reports whether every server that a pattern may name has listed its tools.
func (a *App) allReached(pattern string, states []mcpclient.Health) bool {
	if server, _, _ := strings.Cut(pattern, "__"); a.Pack.Servers[server] != nil && a.Pack.Servers[server].Disabled {
		return false
	}
	return !slices.ContainsFunc(a.serversFor(pattern), func(name string) bool {
		return !slices.ContainsFunc(states, func(h mcpclient.Health) bool { return h.Name == name && h.Err == nil })
	})
}

func toolNames(specs []tool.Spec) (names []string) {
	for _, spec := range specs {
		names = append(names, spec.Name)
	}
	return names
}
