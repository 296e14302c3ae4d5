package app

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/internal/tools/builtin/approval"
	"github.com/troupe/troupe/internal/tools/builtin/teamfs"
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
		attached = append(attached, Attachment{"team-mcp", itHas(n, "member")})
	}
	if n := len(team.Humans); n > 0 {
		attached = append(attached, Attachment{"approval-mcp", itHas(n, "human role")})
	}
	for _, name := range team.Builtins {
		attached = append(attached, Attachment{name, "the team asks for it"})
	}
	return attached
}

func itHas(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("it has %d %s", n, noun)
}

// planTeam plans a member at work in its team or, given no member, the team's lead.
func (a *App) planTeam(team *pack.Team, member string) (*plan, error) {
	if team.Unset != nil {
		return nil, team.Unset
	}
	if member == "" && len(team.Steps) > 0 {
		return a.planSteps(team)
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
	p.definition.Member = team.Members[i].ID
	p.definition.Members = a.roster(team, member != "" && a.Pack.Agents[name].ReadOnly)
	if hasStep(team.Steps, name) { // it is on no roster, and yet a call of itself is refused as that
		p.definition.Members = append(p.definition.Members, a.Member(team, team.Members[i]))
	}
	if member == "" {
		p.definition.Name, p.entry = team.Name, &team.Entry
		p.definition.Limits = a.LeadLimits(team, name)
	} else {
		p.definition.Team = team.Name
	}

	shared, err := a.TeamTools(team)
	if err != nil {
		return nil, err
	}
	specs, err := shared.List(context.Background()) // built-in, so it does no I/O
	p.shared = policy.Names(specs)
	p.definition.ToolGlobs = append(p.definition.ToolGlobs, p.shared...)
	p.tools = func() (tool.Set, error) {
		set, err := a.agentTools(p.agent, team)
		return tool.Join(set, shared), err
	}
	return p, err
}

// roster returns the members that may be handed work, or only those of them that are read-only.
// All of the team's members share the list, which would otherwise cost the square of their number.
func (a *App) roster(team *pack.Team, readOnly bool) []loop.Member {
	members, _ := a.rosters.get(fmt.Sprint(team.Name, " ", readOnly), func() (members []loop.Member, _ error) {
		for _, m := range team.Members {
			ordered := hasStep(team.Steps, m.Agent) // a fixed order is no model's to change
			if !ordered && (!readOnly || a.Pack.Agents[m.Agent].ReadOnly) {
				members = append(members, a.Member(team, m))
			}
		}
		return slices.Clip(members), nil
	})
	return members
}

const memberInput = `{"type":"object","properties":{"message":{"type":"string",` +
	`"description":"The work, with all that is needed to do it."}},"required":["message"]}`

// Member returns a member as the tool that hands it work.
func (a *App) Member(team *pack.Team, m pack.Member) loop.Member {
	agent := a.Pack.Agents[m.Agent]
	description := cmp.Or(agent.Description, fmt.Sprintf("Hands work to %s.", m.Agent))
	if agent.Input != nil {
		description += " The message must be JSON that meets this schema: " + string(agent.Input)
	}
	return loop.Member{ID: m.ID, Agent: team.Name + "/" + m.Agent, Tool: tool.Spec{
		Name: m.Tool(), Description: description,
		Input: json.RawMessage(memberInput),
	}}
}

// contracts returns a team's: those of its lead, or of its first and last steps.
func (l *Loaded) contracts(team *pack.Team) (input, output json.RawMessage) {
	first, last := team.Lead, team.Lead
	if n := len(team.Steps); n > 0 {
		first, last = team.Steps[0].Agent, team.Steps[n-1].Agent
	}
	if agent := l.Pack.Agents[first]; agent != nil {
		input = agent.Input
	}
	if agent := l.Pack.Agents[last]; agent != nil {
		output = agent.Output
	}
	return input, output
}

// LeadLimits returns the limits of a member at the top of a tree of runs: the tighter of
// its own budgets and its team's, since both cover the whole tree.
func (a *App) LeadLimits(t *pack.Team, agent string) journal.Limits {
	team, lead := t.Limits, a.Pack.Agents[agent].Limits
	return Limits(pack.Limits{
		Tokens: tighter(team.Tokens, lead.Tokens), Cost: tighter(team.Cost, lead.Cost), Time: tighter(team.Time, lead.Time),
		Turns: cmp.Or(team.Turns, lead.Turns), Depth: cmp.Or(team.Depth, lead.Depth),
		OutputTokens: cmp.Or(team.OutputTokens, lead.OutputTokens), Repeats: cmp.Or(team.Repeats, lead.Repeats),
	})
}

func tighter[T cmp.Ordered](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// TeamTools returns the tools that every member has, under the names of their contracts.
func (a *App) TeamTools(team *pack.Team) (tool.Set, error) {
	var sets []tool.Set
	if len(team.Humans) > 0 {
		sets = append(sets, approval.Members(Roles(team)))
	}
	for _, name := range team.Builtins {
		set, err := a.builtin(&pack.Server{Builtin: name}, a.Store)
		if err != nil {
			return nil, err
		}
		if name == "team-fs" && a.sharesFiles(team) {
			set = a.SharedFiles(team)
		}
		sets = append(sets, set)
	}
	return tool.Join(sets...), nil
}

// SharedFiles returns team-fs on a folder that outlasts runs: the team's workspace, or else
// the data folder. The team may be nil.
func (a *App) SharedFiles(team *pack.Team) tool.Set { return teamfs.New(a.sharedFiles(team)) }

func (a *App) sharesFiles(team *pack.Team) bool { return team.Workspace != "" || a.options.ShareFiles }

// scopedFiles places the files of each top-level run or thread in a folder of its own.
func (a *App) scopedFiles(own func(tool.User) string) teamfs.Options {
	return teamfs.Options{Root: Workspaces(a.options.DataDir), Own: own}
}

func (a *App) sharedFiles(team *pack.Team) teamfs.Options {
	root := a.options.DataDir
	if team != nil {
		root = cmp.Or(team.Workspace, root)
	}
	options := teamfs.Options{Root: root, Shared: true}
	if team == nil || !team.Shared {
		options.Own = a.ownFolder("team-fs")
	}
	if team != nil && !team.Shared && team.Workspace != "" {
		options.Own = a.ownPartOf(team.Workspace)
	}
	return options
}

// toolsFromTeams names the tools that an agent has in any of its teams, beside its own.
func (a *App) toolsFromTeams(agent *pack.Agent) (names []string) {
	for _, team := range pack.InOrder(a.Pack.Teams) {
		if slices.ContainsFunc(team.Members, func(m pack.Member) bool { return m.Agent == agent.Name }) {
			names = append(names, a.TeamToolNames(team)...)
		}
	}
	return names
}

// TeamToolNames names the tools of the servers that attach to a team.
func (a *App) TeamToolNames(team *pack.Team) (names []string) {
	if len(team.Members) > 1 {
		for _, m := range team.Members {
			names = append(names, m.Tool())
		}
	}
	if shared, err := a.TeamTools(team); err == nil { // planning the team reports the error
		specs, _ := shared.List(context.Background())
		names = append(names, policy.Names(specs)...)
	}
	return names
}

// Team returns the team of that name or, given none, the pack's only one.
func (l *Loaded) Team(name string) (*pack.Team, error) {
	names := slices.Sorted(maps.Keys(l.Pack.Teams))
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	switch team := l.Pack.Teams[name]; {
	case team != nil:
		return team, team.Unset.Err()
	case len(names) == 0:
		return nil, runner.Invalid("the pack has no team: add one under teams, or name a PMCP team package")
	case name == "":
		return nil, runner.Invalid("say which team to use (-a NAME): %s", strings.Join(names, ", "))
	}
	return nil, runner.Invalid("there is no team %q%s", name, suggest.Hint(name, names))
}

// Roles returns those that a team's members may ask.
func Roles(team *pack.Team) (roles []approval.Role) {
	for _, human := range team.Humans {
		roles = append(roles, approval.Role{Name: human.Role, Description: human.Description})
	}
	return roles
}
