package pack

import (
	"cmp"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/naming"
	"github.com/troupe/troupe/internal/text/suggest"
)

const defaultRounds = 3

// Team is agents that work together. Once loaded, Members holds the lead and every
// agent of the steps too.
type Team struct {
	Entry
	Description string   `json:"description"` // What the team is for, as its callers see it.
	Public      bool     `json:"public"`      // Lets guests (your customers) start it.
	Lead        string   `json:"entry"`       // The agent that leads, and hands work to the others.
	Steps       []Step   `json:"steps"`       // A fixed order, in place of entry.
	Members     []Member `json:"members"`     // Its agents, beside the lead and those of the steps.
	Humans      []Human  `json:"humans"`      // The roles that members may ask.
	Builtins    []string `json:"builtins"`    // Any of team-fs and mem-mcp.
	Workspace   string   `json:"workspace"`   // A folder that a user's runs share through team-fs.
	Shared      bool     `json:"shared"`      // Gives all users the same files in workspace, in place of their own.
	Limits      Limits   `json:"limits"`      // Its tokens, cost, time and depth cover all members; the rest, only the lead.
	Examples    []string `json:"examples"`    // Prompts that the console offers.
}

// Member is an agent in a team.
type Member struct {
	Agent    string
	ID       string // the agent's name, or in a PMCP team its reference: reviewer@^1
	Position Position
}

// Tool returns the name of the tool that hands the member work.
func (m Member) Tool() string { return "team_mcp__" + naming.Slug(m.ID) }

// UnmarshalNode reads an agent's name.
func (m *Member) UnmarshalNode(d *strictyaml.Decoder, n *node) {
	d.Decode(n, &m.Agent)
	m.Position = n.Position
}

// Human is a role that members may ask.
type Human struct {
	Position    Position
	Role        string `json:"role" is:"required"` // The role's name.
	Description string `json:"description"`        // When to ask it, as members see it.
}

// UnmarshalNode also reads a bare role.
func (h *Human) UnmarshalNode(d *strictyaml.Decoder, n *node) {
	if n.Kind == strictyaml.Scalar {
		n = n.Under("role")
	}
	d.Struct(n, h)
}

// Step is one agent's turn, or several steps side by side.
type Step struct {
	Position Position
	Agent    string  `json:"agent"`    // Who does the step.
	Review   *Review `json:"review"`   // Has the step done again until a reviewer is content.
	Parallel []Step  `json:"parallel"` // Steps that run side by side, in place of agent.
}

// UnmarshalNode also reads an agent's name, and a list as parallel steps.
func (s *Step) UnmarshalNode(d *strictyaml.Decoder, n *node) {
	switch n.Kind {
	case strictyaml.Scalar:
		n = n.Under("agent")
	case strictyaml.List:
		n = n.Under("parallel")
	}
	before := len(d.Problems)
	d.Struct(n, s)
	single := !n.Get("agent").Absent()
	if len(d.Problems) == before && (single == (len(s.Parallel) > 0) || !single && s.Review != nil) {
		d.Problems.Add(n.Position, "a step is an agent, with or without a review, or else a list of parallel steps")
	}
}

// Review is a bounded loop around a step.
type Review struct {
	By     string `json:"by" is:"required"`     // The agent that reviews.
	Until  string `json:"until" is:"required"`  // An expression over the reviewer's output.
	Rounds int    `json:"rounds" is:"positive"` // The most reviews; 3 by default.
}

// UnmarshalNode also compiles until.
func (r *Review) UnmarshalNode(d *strictyaml.Decoder, n *node) {
	d.Struct(n, r)
	r.Rounds = cmp.Or(r.Rounds, defaultRounds)
	if until := n.Get("until"); until.Is(strictyaml.Scalar) && until.Text != "" {
		if _, err := contract.CompileCondition(until.Text); err != nil {
			reason, _, _ := strings.Cut(err.Error(), "\n")
			d.Problems.Add(until.Position, "the condition does not compile: %s", reason)
		}
	}
}

func teamBuiltins() []string { return []string{"team-fs", "mem-mcp"} }

func (l *loader) checkTeam(t *Team) {
	if l.Agents[t.Name] != nil {
		l.problems.Add(t.Position, "%q is the name of both an agent and a team", t.Name)
	}
	if t.has("entry") && t.has("steps") {
		l.problems.Add(t.At("steps"), "a team has entry or steps, not both")
	} else if !t.has("entry") && len(t.Steps) == 0 {
		l.missing(&t.Entry, "entry or steps")
	}
	l.gatherMembers(t)
	l.checkReviews(t.Steps)
	roles := slugs{}
	for _, h := range t.Humans {
		roles.add(h.Role, h.Position, &l.problems)
	}
	for i, name := range t.Builtins {
		if name != "" && !slices.Contains(teamBuiltins(), name) {
			at := t.node.Get("builtins").Items[i].Position
			l.problems.Add(at, "%q is not a server that a team can ask for%s", name, suggest.Hint(name, teamBuiltins()))
		}
	}
	t.Builtins = slices.DeleteFunc(t.Builtins, isBlank)
	if t.Workspace != "" {
		t.Workspace = l.Resolve(t.Workspace)
	}
}

// checkReviews finds an until that reads what its reviewer's contract lacks, before the rounds are paid for.
func (l *loader) checkReviews(steps []Step) {
	for _, s := range steps {
		l.checkReviews(s.Parallel)
		if s.Review == nil || l.Agents[s.Review.By] == nil || l.problems.Full() {
			continue
		}
		if stray := contract.StrayField(s.Review.Until, "output", l.Agents[s.Review.By].Output); stray != "" {
			l.problems.Add(s.Position, "until: for %s, %s", s.Review.By, stray)
		}
	}
}

// gatherMembers checks every agent that a team names, and makes each a member.
func (l *loader) gatherMembers(t *Team) {
	listed := len(t.Members)
	named := append(t.Members, Member{Agent: t.Lead, Position: t.At("entry")})
	named = appendSteps(named, t.Steps)
	t.Members = nil
	ids, joined := slugs{}, map[string]bool{}
	for i, m := range named {
		switch {
		case m.Agent == "" || l.problems.Full():
		case l.Agents[m.Agent] == nil:
			l.problems.Add(m.Position, "unknown agent %q%s", m.Agent, suggest.Hint(m.Agent, names(l.Agents)))
		case i < listed || !joined[m.Agent]:
			m.ID = cmp.Or(l.memberIDs[m.Agent], m.Agent)
			ids.add(m.ID, m.Position, &l.problems)
			joined[m.Agent] = true
			t.Members = append(t.Members, m)
		}
	}
}

func appendSteps(members []Member, steps []Step) []Member {
	for _, s := range steps {
		members = append(members, Member{Agent: s.Agent, Position: s.Position})
		if s.Review != nil {
			members = append(members, Member{Agent: s.Review.By, Position: s.Position})
		}
		members = appendSteps(members, s.Parallel)
	}
	return members
}

// slugs finds names that would give one tool.
type slugs map[string]string

func (s slugs) add(name string, at Position, problems *Problems) {
	switch other, taken := s[naming.Slug(name)]; {
	case name == "":
	case other == name:
		problems.Add(at, "%q is listed twice", name)
	case taken:
		problems.Add(at, "%q and %q are both %q in a tool's name; rename one", other, name, naming.Slug(name))
	}
	s[naming.Slug(name)] = name
}
