package app

import (
	"slices"

	"github.com/troupe/troupe/internal/front/mcphost"
)

// HostConfig returns what offers the named agents and teams, or all of them, as MCP tools.
func (a *App) HostConfig(names ...string) (mcphost.Config, error) {
	config := mcphost.Config{Runner: a.Runner, Name: a.Pack.Name, Version: Version()}
	for _, name := range names {
		if _, err := a.Choose(name); err != nil {
			return config, err
		}
	}
	if a.Pack.Main != "" && len(names) == 0 {
		config.Name, names = a.Pack.Main, []string{a.Pack.Main}
	}
	for _, entry := range a.Entries() {
		if len(names) > 0 && !slices.Contains(names, entry.Name) {
			continue
		}
		if err := a.Buildable(entry.Name); err != nil {
			return config, err
		}
		agent := entry.Hosted()
		agent.PMCP = a.Pack.Main != ""
		config.Agents = append(config.Agents, agent)
	}
	return config, nil
}

// Hosted returns the entry as an MCP tool.
func (e Entry) Hosted() mcphost.Agent {
	return mcphost.Agent{Name: e.Name, Description: e.Description, Input: e.Input, Output: e.Output}
}
