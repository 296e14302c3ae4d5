package pack

import (
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/suggest"
)

// Rule is an entry of approve, allow or deny.
type Rule struct {
	Position Position
	Tool     string        `json:"tool" is:"required"`    // A glob of tools, or writes for all that are not read-only.
	When     string        `json:"when"`                  // An expression over args, tool, user, input and marks.
	By       string        `json:"by"`                    // The role that must decide. Only under approve.
	Timeout  time.Duration `json:"timeout" is:"positive"` // After this long, the call is denied. Only under approve.
}

// UnmarshalNode also reads a bare glob.
func (r *Rule) UnmarshalNode(d *strictyaml.Decoder, n *node) {
	if n.Kind == strictyaml.Scalar {
		n = n.Under("tool")
	}
	d.Struct(n, r)
	if when := n.Get("when"); when.Is(strictyaml.Scalar) {
		if _, err := policy.NewCondition(when.Text); err != nil {
			d.Problems.Add(when.Position, "the condition does not compile: %v", err)
		}
	}
}

// Rules is a list of rules.
type Rules []Rule

// UnmarshalNode also reads one rule.
func (r *Rules) UnmarshalNode(d *strictyaml.Decoder, n *node) {
	if n.Kind != strictyaml.List {
		n = n.AsList()
	}
	d.Decode(n, (*[]Rule)(r))
}

// Approve says which calls ask a person.
type Approve struct {
	None  bool // not even a destructive tool asks
	Rules Rules
}

// UnmarshalNode reads none, or rules.
func (a *Approve) UnmarshalNode(d *strictyaml.Decoder, n *node) {
	if n.Kind != strictyaml.List {
		n = n.AsList()
	}
	a.None = len(n.Items) == 1 && n.Items[0].Text == "none"
	if !a.None {
		a.Rules.UnmarshalNode(d, n)
	}
}

func (l *loader) checkRules(a *Agent) {
	for _, rule := range a.Approve.Rules {
		l.checkRuleTool(rule, "approve is none, or")
		if l.nobodyHolds(rule.By) {
			l.Warnings.Add(rule.Position, "no user has the role %q, so it cannot decide over HTTP", rule.By)
		}
	}
	for list, rules := range map[string]Rules{"allow": a.Allow, "deny": a.Deny} {
		for _, rule := range rules {
			l.checkRuleTool(rule, list+" is")
			if rule.By != "" || rule.Timeout != 0 {
				l.problems.Add(rule.Position, "%s asks nobody, so it takes no by or timeout: those go under approve", list)
			}
		}
	}
}

// checkRuleTool refuses the words that look like a setting, but as globs would match nothing.
func (l *loader) checkRuleTool(rule Rule, listIs string) {
	switch strings.ToLower(rule.Tool) {
	case "none", "all", "always", "never", "true", "false", "yes", "no", "write":
		l.problems.Add(rule.Position, `%s a list of rules, globs and %q; "*" is every tool`, listIs, policy.Writes)
	default:
		l.checkTool(rule.Tool, rule.Position)
	}
}

func (l *loader) checkGlob(glob string, at Position) bool {
	valid := policy.ValidGlob(glob)
	if !valid {
		l.problems.Add(at, `%q is not a glob: close each [, and end with no \`, glob)
	}
	return valid
}

// checkTool checks the server in a glob. Its tools are known only once it runs.
func (l *loader) checkTool(glob string, at Position) {
	if glob == "" || l.problems.Full() || !l.checkGlob(glob, at) {
		return
	}
	server, _, hasServer := policy.Split(glob)
	if !hasServer || glob == policy.LoadSkill {
		if l.Servers[glob] != nil {
			l.Warnings.Add(at, "%q is a server; all its tools are %q", glob, policy.Join(glob, "*"))
		}
		return
	}
	teamServers := []string{"fs", "mem", "team_mcp", "team_approval"}
	named := func(name string) bool { return policy.MayName(glob, name) }
	if l.Servers[server] == nil && !slices.ContainsFunc(teamServers, named) && !slices.ContainsFunc(l.serverNames, named) {
		l.problems.Add(at, "unknown server %q in %q%s", server, glob, suggest.Hint(server, l.serverNames))
	}
}
