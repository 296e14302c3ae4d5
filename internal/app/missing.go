package app

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/tool"
)

// watchedTools passes its first listing to listed, so that a mistyped tool is not just silently absent.
type watchedTools struct {
	tool.Set
	once   sync.Once
	listed func([]tool.Spec)
}

func (t *watchedTools) List(ctx context.Context) ([]tool.Spec, error) {
	specs, _, err := t.ListWithServers(ctx)
	return specs, err
}

func (t *watchedTools) ListWithServers(ctx context.Context) ([]tool.Spec, []tool.Server, error) {
	specs, servers, err := tool.ListWithServers(ctx, t.Set)
	if err == nil {
		t.once.Do(func() { t.listed(specs) })
	}
	return specs, servers, err
}

// warnOfMissingTools tells a run what check would say of an agent's tools.
func (a *App) warnOfMissingTools(agent *pack.Agent, available []tool.Spec) {
	for _, problem := range a.MissingTools(agent, available, a.serverStates()) {
		a.warnOnce(problem)
	}
}

// MissingTools returns the entries of an agent's tools that give it nothing, though their servers are up.
func (a *App) MissingTools(agent *pack.Agent, available []tool.Spec, states []mcpclient.Health) (problems pack.Problems) {
	for _, entry := range agent.Tools {
		pattern := entry.Value
		matches := func(name string) bool { return policy.Match(pattern, name) }
		if len(policy.Select([]string{pattern}, available)) > 0 ||
			pattern == policy.LoadSkill && len(agent.Skills) > 0 ||
			a.OutOfReach(agent, pattern, states) ||
			policy.AwaitsSignIn(pattern, available) ||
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
