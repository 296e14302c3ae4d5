package policy

import "slices"

// Effect is what becomes of a call.
type Effect string

// The effects.
const (
	Runs    Effect = "runs"
	Asks    Effect = "asks"
	Refused Effect = "refused"
)

// Case is one line of a guard's explanation.
type Case struct {
	Effect Effect `json:"effect"`
	When   string `json:"when,omitempty"` // empty is every call that no earlier case took
	Role   string `json:"role,omitempty"` // who is asked, if not the run's owner
	Why    string `json:"why"`
}

// Explain returns the cases in the order in which Judge tries them. The last has no When.
func (g *Guard) Explain() (cases []Case) {
	// add reports whether the entries leave no call for later cases.
	add := func(effect Effect, list string, rules []boundRule) bool {
		for _, r := range rules {
			c := Case{Effect: effect, When: r.When.String(), Role: r.By, Why: list + ": " + r.Tool}
			if r.fit.missing != "" {
				c.Why += ", though the tool lists no argument " + r.fit.missing
			}
			if r.broken() {
				c.When = ""
				c.Why += " guards nothing, and may have meant this tool"
			}
			cases = append(cases, c)
			if c.When == "" {
				return true
			}
		}
		return false
	}
	switch {
	case g.brokenPin != "":
		cases = append(cases, Case{Effect: Refused, Why: g.brokenPin})
	case add(Refused, "deny", g.deny):
	case add(Asks, "approve", g.approve):
	case g.byDefault == nil:
		cases = append(cases, Case{Effect: Runs, Why: g.runs})
	case add(Runs, "allow", g.allow):
	default:
		cases = append(cases, Case{Effect: Asks, Why: g.byDefault.Reason})
	}
	return cases
}

// MaySendUnasked reports whether the rules let some call run with no approval, though the run
// has read untrusted text and private data. It trusts an entry of deny or approve that reads marks.
func (g *Guard) MaySendUnasked() bool {
	guards := func(r boundRule) bool { return r.When == nil || r.When.Reads("marks") }
	return (!g.sends || len(g.allow) > 0) && !slices.ContainsFunc(slices.Concat(g.deny, g.approve), guards)
}
