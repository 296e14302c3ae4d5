package policy

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/tool"
)

// Guard is the rules that bear on one tool.
type Guard struct {
	approve, allow, deny []boundRule
	// byDefault is what a call needs when no entry of approve or allow applies. Nil is nothing.
	byDefault *Approval
	// runs says why there is no byDefault.
	runs string
	// sends says that a call asks, unless allow lifts that, once the run has read untrusted text and private data.
	sends bool

	pinned    []string // arguments
	values    []*Value // of each of them
	brokenPin string   // why every call is refused, if a pin that pins nothing may have meant this tool
}

// Guard returns a tool's guard.
func (b *Bound) Guard(spec tool.Spec) *Guard {
	g := &Guard{deny: bearingOn(spec, b.deny)}
	b.pinsOf(spec, g)
	if b.rules.NeverAsk {
		g.runs = "the agent has approve: none"
		return g
	}
	g.sends = spec.Sends
	g.approve = bearingOn(spec, b.approve)
	g.allow = slices.DeleteFunc(bearingOn(spec, b.allow), func(r boundRule) bool { return r.flaw != sound })

	// Only a name in full lifts the default. A glob or Writes may be meant for other tools.
	inFull := func(pattern string) bool { return !IsGlob(pattern) && Match(pattern, spec.Name) }
	hasOwnRule := slices.ContainsFunc(g.approve, func(r boundRule) bool { return inFull(r.Pattern()) })
	switch {
	case spec.ReadOnly && !spec.Destructive:
		g.runs = "it is read-only"
	case !spec.Destructive && !spec.Unmarked:
		g.runs = "it is not destructive"
	case hasOwnRule:
		g.runs = "approve names it"
	case spec.Destructive:
		g.byDefault = &Approval{Cause: Destructive, Reason: destructiveReason(spec, g.approve)}
	case slices.ContainsFunc(b.rules.Tools, inFull):
		g.runs = "it has no annotations, and tools names it in full"
	default:
		g.byDefault = &Approval{Cause: Unannotated, Reason: unannotatedReason}
	}
	return g
}

const unannotatedReason = "the tool has no annotations, so it may be destructive; to let it run, " +
	"name it in full under the agent's tools or allow, or under its server's read_only"

func destructiveReason(spec tool.Spec, approve []boundRule) string {
	reason := "its server marks the tool as destructive"
	if spec.Unmarked {
		reason = "the tool's annotations do not rule out that it is destructive"
	}
	if slices.ContainsFunc(approve, func(r boundRule) bool { return r.flaw == sound }) {
		reason += "; to ask only when a rule holds, name the tool in full there, or list it under allow"
	}
	return reason
}

func bearingOn(spec tool.Spec, rules []boundRule) (bearing []boundRule) {
	for _, r := range rules {
		if r.mayMean(spec) {
			bearing = append(bearing, r.fittedTo(spec))
		}
	}
	return bearing
}

// Conditions returns the text of those that a call's arguments may be judged by, a line each.
func (g *Guard) Conditions() string {
	var sources []string
	for _, r := range slices.Concat(g.deny, g.approve, g.allow) {
		if r.When.Reads("args") && !r.broken() {
			sources = append(sources, r.When.source)
		}
	}
	return strings.Join(sources, "\n")
}

// Judge returns the verdict on a call. Deny comes first, then approve, and then the defaults,
// which are all that allow lifts.
//
// Readings is the ways in which a server may read the call's arguments, if that is not just
// as they stand. An entry of deny or approve applies if it holds for any, and of allow, for all.
func (g *Guard) Judge(call Call, readings ...json.RawMessage) Verdict {
	if len(readings) == 0 {
		readings = []json.RawMessage{call.Arguments}
	}
	if refusal := g.refusal(call, readings); refusal != "" {
		return Verdict{Refusal: refusal}
	}
	approvals := g.approvals(call, readings)
	if approvals == nil && g.byDefault != nil && !g.allows(call, readings) {
		approvals = []Approval{*g.byDefault}
	}
	exposed := g.sends && call.Marks.Untrusted && call.Marks.Private && !g.allows(call, readings)
	return Verdict{Approvals: approvals, Exposed: exposed}
}

// refusal also refuses what it cannot judge. If it asked, --yes or the run's owner could get round deny.
func (g *Guard) refusal(call Call, readings []json.RawMessage) string {
	for _, r := range g.deny {
		if r.broken() {
			return "an entry of the agent's deny may have meant it, and must be corrected: " + r.problem
		}
		some, _, err := r.holdsFor(call, readings)
		switch {
		case some && r.When == nil:
			return "the agent's rules deny " + r.Tool
		case some:
			return fmt.Sprintf("the agent's rules deny %s when %s", r.Tool, r.When)
		case err != nil:
			return fmt.Sprintf("the agent's rules deny %s when %s, which could not be evaluated: %v", r.Tool, r.When, err)
		}
	}
	return ""
}

// approvals returns that of the first entry that applies. An entry that only may apply does not
// end the search, or a malformed call could choose its approver. No flawed entry is passed over.
func (g *Guard) approvals(call Call, readings []json.RawMessage) (approvals []Approval) {
	settled := false
	for _, r := range g.approve {
		if settled && r.flaw == sound {
			continue
		}
		if r.broken() {
			reason := "an entry of approve may have meant this call, and must be corrected: " + r.problem
			approvals = append(approvals, r.approval(BrokenRule, reason))
			continue
		}
		some, all, err := r.holdsFor(call, readings)
		switch {
		case some:
			approvals = append(approvals, r.approval(RuleApplies, r.reason(call, readings)))
			settled = settled || all
		case err != nil:
			reason := fmt.Sprintf("the condition `%s` could not be evaluated: %v", r.When, err)
			approvals = append(approvals, r.approval(CannotJudge, reason))
		}
	}
	return approvals
}

func (g *Guard) allows(call Call, readings []json.RawMessage) bool {
	return slices.ContainsFunc(g.allow, func(r boundRule) bool {
		_, all, _ := r.When.holdsFor(call, readings)
		return all
	})
}

// holdsFor reports whether a condition holds for some of the readings, and for all of them.
// A reading that it cannot judge counts as one for which it does not.
func (c *Condition) holdsFor(call Call, readings []json.RawMessage) (some, all bool, failure error) {
	all = true
	for _, reading := range readings {
		call.Arguments = reading
		holds, err := c.Holds(call)
		if err != nil {
			failure = err
		}
		some = some || holds
		all = all && holds
	}
	return some, all, failure
}

// broken reports whether a rule cannot tell which calls it was meant for.
func (r boundRule) broken() bool { return r.flaw == noTool || r.flaw == noField }

func (r Rule) approval(cause Cause, reason string) Approval {
	return Approval{Cause: cause, Reason: reason, Role: r.By, Timeout: r.Timeout}
}

// reason says why a rule applies. If the arguments as they stand do not show it, as when
// a default makes the condition hold, it gives the approver the reading that does.
func (r Rule) reason(call Call, readings []json.RawMessage) string {
	switch {
	case r.When == nil && r.Tool == Writes:
		return "the tool may write"
	case r.When == nil:
		return "the agent asks before " + r.Tool
	}
	for i, reading := range slices.Concat([]json.RawMessage{call.Arguments}, readings) {
		call.Arguments = reading
		holds, _ := r.When.Holds(call)
		if holds && i == 0 {
			break
		}
		if holds {
			return fmt.Sprintf("%s, as the server may read the arguments as %.500s", r.When, reading)
		}
	}
	return r.When.source
}
