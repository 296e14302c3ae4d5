package app

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/models/code"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// Entry is an agent or a team, as its callers see it.
type Entry struct {
	Name        string          `json:"name"`
	Kind        string          `json:"kind"` // "agent" or "team"
	Description string          `json:"description"`
	Examples    []string        `json:"examples,omitempty"`
	Input       json.RawMessage `json:"input,omitempty"`
	Output      json.RawMessage `json:"output,omitempty"`
	Public      bool            `json:"public,omitempty"` // guests may start it
	Members     []string        `json:"-"`                // a team's agents
}

// Entries returns the agents and then the teams, in the pack's order.
func (l *Loaded) Entries() []Entry {
	var entries []Entry
	for _, agent := range pack.InOrder(l.Pack.Agents) {
		entries = append(entries, Entry{
			Name: agent.Name, Kind: "agent", Description: agent.Description, Examples: agent.Examples,
			Input: agent.Input, Output: agent.Output, Public: agent.Public,
		})
	}
	for _, team := range pack.InOrder(l.Pack.Teams) {
		entry := Entry{Name: team.Name, Kind: "team", Description: team.Description, Examples: team.Examples}
		entry.Public = team.Public
		for _, member := range team.Members {
			entry.Members = append(entry.Members, member.Agent)
		}
		entry.Input, entry.Output = l.contracts(team)
		entries = append(entries, entry)
	}
	return entries
}

// Choose checks the name of an agent or team. Given none, it picks the pack's obvious one.
func (l *Loaded) Choose(name string) (string, error) {
	name = cmp.Or(name, l.Pack.Main)
	if teams := pack.InOrder(l.Pack.Teams); name == "" && len(teams) == 1 && len(teams[0].Members) == len(l.Pack.Agents) {
		name = teams[0].Name
	}
	return Choose(l.Entries(), name)
}

// Choose checks a name against entries. Given none, it picks the only one.
func Choose(entries []Entry, name string) (string, error) {
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	switch {
	case slices.Contains(names, name):
		return name, nil
	case name != "":
		return "", runner.Invalid("there is no agent or team %q%s", name, suggest.Hint(name, names))
	case len(names) == 1:
		return names[0], nil
	case len(names) == 0:
		return "", runner.Invalid("there are no agents: define one")
	}
	return "", runner.Invalid("say which agent or team to use (-a NAME): %s", strings.Join(names, ", "))
}

func (a *App) noSuchAgent(name string) error {
	_, err := Choose(a.Entries(), cmp.Or(name, " "))
	return err
}

// Agent returns what runs under a name: AGENT, TEAM, or TEAM/MEMBER for a member at work in its team.
func (a *App) Agent(name string) (*runner.Agent, error) {
	return a.agents.get(name, func() (*runner.Agent, error) {
		p, err := a.plan(name)
		if err != nil {
			return nil, err
		}
		var summariser model.Model // whoever replaces an agent's models replaces this one too
		models, err := override(a.options.Models, name, func() (models []model.Model, err error) {
			summariser, err = a.summariser(p.agent)
			if err != nil {
				return nil, err
			}
			return p.models()
		})
		if err != nil {
			return nil, err
		}
		tools, err := override(a.options.Tools, name, p.tools)
		if err != nil {
			return nil, err
		}
		if tools != nil && a.options.NoWrites {
			tools = withoutWrites{tools}
		}
		p.definition.Unlisted = a.unlisted(p, a.serverStates)
		agent, err := NewAgent(p.definition, tools, models...)
		if err == nil && summariser != nil {
			err = agent.SummariseWith(summariser)
		}
		if err != nil && p.entry.Position.File != "" {
			err = pack.Problems{{Position: p.entry.At("limits", "cost"), Message: err.Error()}}
		}
		return agent, err
	})
}

// NewAgent is runner.NewAgent, with the interpreter that an agent's scripts need.
func NewAgent(definition loop.Agent, tools tool.Set, models ...model.Model) (*runner.Agent, error) {
	agent, err := runner.NewAgent(definition, tools, models...)
	if agent != nil {
		agent.Interpreter = code.Interpreter{}
	}
	return agent, err
}

func override[T any](with func(string, func() (T, error)) (T, error), name string, own func() (T, error)) (T, error) {
	if with == nil {
		return own()
	}
	return with(name, own)
}

// plan is an agent whose models and tools are not built yet.
type plan struct {
	entry      *pack.Entry
	agent      *pack.Agent // nil for a team's steps
	definition loop.Agent
	shared     []string // the tools that its team gives every member
	models     func() ([]model.Model, error)
	tools      func() (tool.Set, error)
}

func (a *App) plan(name string) (*plan, error) {
	if ref, ok := strings.CutPrefix(name, JudgePrefix); ok {
		return a.planJudge(ref)
	}
	teamName, member, _ := strings.Cut(name, "/")
	if agent := a.Pack.Agents[name]; agent != nil {
		return a.planAgent(agent)
	}
	if team := a.Pack.Teams[teamName]; team != nil {
		return a.planTeam(team, member)
	}
	return nil, a.noSuchAgent(name)
}

func (a *App) planAgent(agent *pack.Agent) (*plan, error) {
	if agent.Unset != nil {
		return nil, agent.Unset
	}
	definition := loop.Agent{
		Name:         agent.Name,
		Digest:       a.Pack.Digest,
		Instructions: agent.Instructions,
		Temperature:  agent.Temperature,
		Limits:       Limits(agent.Limits),

		ToolGlobs: a.ToolGlobs(agent),
		ReadOnly:  agent.ReadOnly,
		Code:      agent.Code,
		NeverAsk:  agent.Approve.None,

		ResultBytes:     agent.Context.ResultBytes,
		SearchToolsOver: agent.Context.SearchToolsOver,
		NoCompaction:    agent.Context.Compact != nil && !*agent.Context.Compact,
	}
	err := errors.Join(
		CompileRules(&definition, agent.Approve.Rules, agent.Allow, agent.Deny),
		CompilePins(&definition, agent.Pin),
		CompileContracts(&definition, agent.Input, agent.Output))
	if err != nil {
		return nil, err
	}
	return &plan{
		entry: &agent.Entry, agent: agent, definition: definition,
		models: func() ([]model.Model, error) { return a.agentModels(agent) },
		tools:  func() (tool.Set, error) { return a.agentTools(agent, nil) },
	}, nil
}

// agentTools returns the tools of an agent's servers, less those that its team gives it anyway. The team may be nil.
func (a *App) agentTools(agent *pack.Agent, team *pack.Team) (tool.Set, error) {
	servers := slices.DeleteFunc(a.ServersFor(a.ToolGlobs(agent)...), func(name string) bool {
		return team != nil && givenByTeam(a.Pack.Servers[name], team)
	})
	set, err := a.toolsOf(servers)
	if err == nil && a.options.GoTools != nil {
		set = tool.Join(set, a.options.GoTools)
	}
	warn := func(available []tool.Spec) { a.warnOfMissingTools(agent, available) }
	return a.withSkills(agent, &watchedTools{Set: set, listed: warn}), err
}

// ToolGlobs returns an agent's tools, and all those of --mcp-config.
func (a *App) ToolGlobs(agent *pack.Agent) (patterns []string) {
	for _, pattern := range agent.Tools {
		patterns = append(patterns, pattern.Value)
	}
	for _, server := range a.added {
		patterns = append(patterns, policy.Join(server, "*"))
	}
	return patterns
}

// Limits returns a pack's limits as a run takes them.
func Limits(l pack.Limits) journal.Limits {
	return journal.Limits{
		Turns: l.Turns, Tokens: l.Tokens, Cost: l.Cost, Time: journal.Millis(l.Time),
		OutputTokens: l.OutputTokens, Repeats: l.Repeats, Depth: l.Depth,
	}
}

// CompileContracts gives an agent its contracts, either of which may be nil.
func CompileContracts(agent *loop.Agent, input, output json.RawMessage) error {
	var inputErr, outputErr error
	if input != nil {
		agent.Input, inputErr = contract.Compile(input)
	}
	if output != nil {
		agent.Output, outputErr = contract.Compile(output)
	}
	if err := errors.Join(inputErr, outputErr); err != nil {
		return runner.Invalid("agent %s: %v", agent.Name, err)
	}
	return nil
}

// Buildable returns why one of the named agents or teams cannot run, if one cannot.
func (a *App) Buildable(names ...string) error {
	for _, name := range names {
		agent, err := a.Agent(name)
		if err != nil {
			return err
		}
		for _, member := range agent.Members {
			if _, err := a.Agent(member.Agent); err != nil {
				return err
			}
		}
	}
	return nil
}
