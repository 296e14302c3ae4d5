package app

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/builtin/approval"
	"github.com/troupe/troupe/internal/builtin/teamfs"
	"github.com/troupe/troupe/internal/loop"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/trace"
	"github.com/troupe/troupe/tool"
)

// Attachment is a team server that a team has, and why.
type Attachment struct {
	Server string `json:"server"`
	Why    string `json:"why"`
}

// Attachments returns the servers that attach to a team.
func Attachments(team *pack.Team) (attached []Attachment) {
	if n := len(team.Members); n > 1 {
		attached = append(attached, Attachment{"team-mcp", "it has " + trace.Count(n, "member")})
	}
	if n := len(team.Humans); n > 0 {
		attached = append(attached, Attachment{"approval-mcp", "it has " + trace.Count(n, "human role")})
	}
	for _, name := range team.Builtins {
		attached = append(attached, Attachment{name, "the team asks for it"})
	}
	return attached
}

// planTeam plans a member at work in its team or, given no member, the team's lead.
func (a *App) planTeam(team *pack.Team, member string) (*plan, error) {
	if team.Unset != nil {
		return nil, team.Unset
	}
	name := cmp.Or(member, team.Lead)
	i := slices.IndexFunc(team.Members, func(m pack.Member) bool { return m.Agent == name })
	if i < 0 {
		return nil, a.noSuchAgent(team.Name + "/" + member)
	}
	p, err := a.planAgent(a.Pack.Agents[name])
	if err != nil {
		return nil, err
	}
	p.policy.Member = team.Members[i].ID
	for _, other := range team.Members {
		if other.Agent != name {
			p.policy.Members = append(p.policy.Members, a.member(team, other))
		}
	}
	if member == "" {
		p.policy.Name, p.entry = team.Name, &team.Entry
		p.policy.Limits = Limits(teamLimits(team.Limits, a.Pack.Agents[name].Limits))
	}

	shared, err := a.teamTools(team)
	if err != nil {
		return nil, err
	}
	specs, err := shared.List(context.Background()) // built-in, so it does no I/O
	for _, spec := range specs {
		p.policy.Allow = append(p.policy.Allow, spec.Name)
	}
	own := p.tools
	p.tools = func() (tool.Set, error) {
		set, err := own()
		return tool.Join(set, shared), err
	}
	return p, err
}

func (a *App) member(team *pack.Team, m pack.Member) loop.Member {
	agent := a.Pack.Agents[m.Agent]
	description := cmp.Or(agent.Description, fmt.Sprintf("Hands work to %s.", m.Agent))
	if agent.Input != nil {
		description += " The message must be JSON that meets this schema: " + string(agent.Input)
	}
	return loop.Member{ID: m.ID, Agent: team.Name + "/" + m.Agent, Tool: tool.Spec{
		Name: "team_mcp__" + pack.Slug(m.ID), Description: description,
		Input: json.RawMessage(`{"type":"object","properties":{"message":{"type":"string","description":"The work, with all that is needed to do it."}},"required":["message"]}`),
	}}
}

// teamLimits gives the lead the tighter of its own budgets and its team's, since both cover the whole tree.
func teamLimits(team, lead pack.Limits) pack.Limits {
	return pack.Limits{
		Tokens: tighter(team.Tokens, lead.Tokens), Cost: tighter(team.Cost, lead.Cost), Time: tighter(team.Time, lead.Time),
		Turns: cmp.Or(team.Turns, lead.Turns), Depth: cmp.Or(team.Depth, lead.Depth),
		OutputTokens: cmp.Or(team.OutputTokens, lead.OutputTokens), Repeats: cmp.Or(team.Repeats, lead.Repeats),
	}
}

func tighter[T cmp.Ordered](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// teamTools returns the tools that every member has, under the names of their contracts.
func (a *App) teamTools(team *pack.Team) (tool.Set, error) {
	var sets []tool.Set
	if len(team.Humans) > 0 {
		sets = append(sets, approval.Members(roles(team)))
	}
	for _, name := range team.Builtins {
		set, err := a.builtin(name, nil, a.Runner.Store)
		if err != nil {
			return nil, err
		}
		if name == "team-fs" && team.Workspace != "" {
			set = teamfs.New(teamfs.Options{Root: team.Workspace, Shared: true})
		}
		sets = append(sets, set)
	}
	return tool.Join(sets...), nil
}

func roles(team *pack.Team) (roles []approval.Role) {
	for _, human := range team.Humans {
		roles = append(roles, approval.Role{Name: human.Role, Description: human.Description})
	}
	return roles
}
