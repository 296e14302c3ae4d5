package pmcp

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/naming"
)

type teamPackage struct {
	Name       text      `json:"name" is:"required"`
	Version    text      `json:"version" is:"required"`
	EntryPoint reference `json:"entry_point" is:"required"`
	Members    []struct {
		Agent reference `json:"agent" is:"required"`
	} `json:"members" is:"required"`
	HumanRoles []*node `json:"human_roles"`
	Limits     struct {
		Depth   *node `json:"max_team_depth" is:"required"`
		Tokens  *node `json:"max_team_total_tokens" is:"required"`
		Seconds *node `json:"max_team_wall_clock_seconds" is:"required"`
	} `json:"limits" is:"required"`
	BuiltInServers  []reference  `json:"built_in_servers"`
	FinalizerAgents []reference  `json:"finalizer_agents"`
	BudgetDefaults  []configSlot `json:"budget_defaults"`
	ConfigSlots     []configSlot `json:"config_slots"`
}

func (t *translator) addTeam(file *node) {
	var p teamPackage
	if !t.decode(file, &p) {
		return
	}
	t.Main, t.MemberIDs = p.Name.Value, map[string]string{}
	at := p.Name.Position

	members := strictyaml.NewList(at)
	for _, m := range p.Members {
		members.Append(t.addMember(m.Agent))
	}
	humans := strictyaml.NewList(at)
	for _, human := range p.HumanRoles {
		human.Fields = slices.DeleteFunc(human.Fields, func(f strictyaml.Field) bool {
			return f.Key != "role" && f.Key != "description"
		})
		humans.Append(human)
	}
	builtins := strictyaml.NewList(at)
	for _, server := range p.BuiltInServers {
		builtins.Append(strictyaml.NewText(server.Position, server.Name))
	}
	for _, finalizer := range p.FinalizerAgents {
		t.Warnings.Add(finalizer.Position, "finalizer agents are not run")
	}

	seconds := clamped(p.Limits.Seconds)
	limits := strictyaml.NewMap(at).
		Set("depth", p.Limits.Depth).
		Set("tokens", p.Limits.Tokens).
		Set("time", strictyaml.NewText(seconds.Position, seconds.Text+"s"))
	team := strictyaml.NewMap(at).
		Set("description", strictyaml.NewText(at, "Run the "+t.Main+" team.")).
		Set("entry", t.entryPoint(p.EntryPoint)).
		Set("members", members).
		Set("humans", humans).
		Set("builtins", builtins).
		Set("limits", limits)
	t.requireSlots(team, slices.Concat(p.BudgetDefaults, p.ConfigSlots))
	t.Root.Get("teams").Set(t.Main, team)
}

// entryPoint prefers the member of the same name, whichever way each refers to it.
func (t *translator) entryPoint(ref reference) *node {
	if id, ok := t.MemberIDs[ref.Name]; ok && id != ref.id() && t.MemberIDs[naming.Slug(ref.id())] == "" {
		t.findMember(ref) // it must meet this reference too
		return strictyaml.NewText(ref.Position, ref.Name)
	}
	return t.addMember(ref)
}

// addMember adds the agent that a reference resolves to, and returns its name.
func (t *translator) addMember(ref reference) *node {
	name := ref.Name
	if id, taken := t.MemberIDs[name]; taken && id != ref.id() || name == t.Main {
		name = naming.Slug(ref.id())
	}
	if t.MemberIDs[name] != ref.id() {
		t.MemberIDs[name] = ref.id()
		if agent := t.findMember(ref); agent != nil {
			t.addAgent(agent, name)
		} else {
			t.Incomplete = true
		}
	}
	return strictyaml.NewText(ref.Position, name)
}

// findMember reads a member's package, and checks it against the reference.
func (t *translator) findMember(ref reference) *agentPackage {
	path, file, err := t.readMember(ref)
	if err != nil {
		t.Problems.Add(ref.Position, "agent package not found for reference: %s; %v", ref.Name, err)
		return nil
	}
	a := new(agentPackage)
	if file == nil || !t.decode(file, a) {
		return nil
	}
	switch version := a.Version.Value; {
	case a.Name.Value != ref.Name:
		t.Problems.Add(ref.Position, "%s holds the agent %q, not %q", path, a.Name.Value, ref.Name)
	case !ref.allows(version):
		t.Problems.Add(ref.Position, "%s has version %s, which does not meet %s", path, version, ref.id())
	case ref.pinned() && digestOf(file) != ref.Digest:
		t.Problems.Add(ref.Position, "%s is not the package that was pinned: its digest is %s", path, digestOf(file))
	}
	return a
}

func (t *translator) readMember(ref reference) (path string, file *node, err error) {
	if ref.Name == "" || strings.ContainsAny(ref.Name, "/\\\x00") || strings.Contains(ref.Name, "..") {
		return "", nil, errors.New("a name cannot be a path")
	}
	name := ref.Name + ".json"
	if t.Resolve != nil {
		data, err := t.Resolve(ref.Name, ref.wanted())
		if err != nil {
			return "", nil, err
		}
		return name, t.ReadBytes(name, data), nil
	}

	names := []string{name}
	if ref.pinned() {
		names = []string{ref.id() + ".json", name}
	}
	var tried []string
	for _, folder := range t.Folders {
		for _, name := range names {
			path := filepath.Join(folder, name)
			if _, err := os.Stat(path); err == nil {
				return path, t.ReadFile(path), nil
			}
			tried = append(tried, path)
		}
	}
	return "", nil, fmt.Errorf("there is no %s", strings.Join(tried, " or "))
}
