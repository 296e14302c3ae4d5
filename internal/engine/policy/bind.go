package policy

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/tool"
)

// Rules is all that an agent says about its calls.
type Rules struct {
	Approve, Allow, Deny []Rule
	NeverAsk             bool // approve: none
	Pins                 []Pin

	// Tools is the agent's own patterns. A tool with no annotations runs if one names it in full.
	Tools []string
	// Input is the schema of the agent's input. Nil is text.
	Input json.RawMessage
}

// Listing is the tools that rules are bound to.
type Listing struct {
	Available []tool.Spec // all that the agent's servers have
	Offered   []tool.Spec // those that the agent may call
	// Unlisted, if set, reports whether a pattern may name a tool that exists but is not
	// in Available, as when its server is down. Such a rule is not taken to be broken.
	Unlisted func(pattern string) bool
}

// Bound is rules, fitted to one listing of tools.
type Bound struct {
	// Faults describes the entries of approve, deny and pin that guard nothing. Each is a line with its fix.
	Faults []string
	// Warnings describes the idle entries that leave nothing unguarded.
	Warnings []string

	rules                Rules
	approve, allow, deny []boundRule
	pins                 []boundPin
}

// boundRule is a rule, and what is wrong with it under a listing.
type boundRule struct {
	Rule
	flaw    flaw
	problem string // the flaw, in words

	meansReads bool // with noTool: it may also have meant a read-only tool
	fit        fit  // once it is part of one tool's guard
}

type flaw int

const (
	sound    flaw = iota
	noTool        // it matches no tool
	noField       // its condition reads a field, or looks for a value, that is not there
	shadowed      // an earlier entry takes all its calls, so its role is never asked
)

// Bind fits the rules to a listing.
func (r Rules) Bind(l Listing) *Bound {
	b := &Bound{rules: r}
	for i, rule := range r.Approve {
		bound := r.bind(rule, l)
		if bound.flaw == sound {
			bound = findShadow(rule, r.Approve[:i], l.Available)
		}
		b.approve = append(b.approve, bound)
		b.report("approve", bound, l)
	}
	for _, rule := range r.Deny {
		bound := r.bind(rule, l)
		// A read may be denied for what it shows. A glob that is only a warning refuses nothing.
		bound.meansReads = !IsGlob(rule.Pattern()) || slices.ContainsFunc(l.Offered, bound.mayMean)
		b.deny = append(b.deny, bound)
		b.report("deny", bound, l)
	}
	for _, rule := range r.Allow {
		bound := r.bind(rule, l)
		b.allow = append(b.allow, bound)
		if bound.flaw != sound {
			b.Warnings = append(b.Warnings, bound.describe("allow"))
		}
	}
	b.bindPins(l)
	return b
}

func (r Rules) bind(rule Rule, l Listing) boundRule {
	if problem := r.strayInput(rule.When); problem != "" {
		return rule.flawed(noField, problem)
	}
	if problem := strayTool(rule.When, l); problem != "" {
		return rule.flawed(noField, problem)
	}
	var schemas []json.RawMessage
	for _, spec := range l.Available {
		if rule.covers(spec) {
			schemas = append(schemas, spec.Input)
		}
	}
	// While part of the listing is absent, what the rule names may be in that part.
	complete := l.Unlisted == nil || !l.Unlisted(rule.Pattern())
	switch {
	case !complete && (schemas == nil || IsGlob(rule.Pattern())):
	case schemas == nil && rule.Tool != Writes:
		return rule.flawed(noTool, NoSuchTool(rule.Tool, Names(l.Available)))
	case rule.When.Reads("args"):
		if stray := contract.StrayField(rule.When.source, "args", schemas...); stray != "" {
			return rule.flawed(noField, fmt.Sprintf("for %s, %s", rule.Tool, stray))
		}
	}
	return boundRule{Rule: rule}
}

func (r Rule) flawed(f flaw, problem string) boundRule {
	return boundRule{Rule: r, flaw: f, problem: problem}
}

// strayTool describes a name that a condition compares tool with and that no tool has, or returns "".
func strayTool(when *Condition, l Listing) string {
	if when == nil {
		return ""
	}
	names := Names(l.Available)
	for _, name := range when.reads.tools {
		if !slices.Contains(names, name) && (l.Unlisted == nil || !l.Unlisted(name)) {
			return fmt.Sprintf("tool is never %q%s", name, suggest.Hint(name, names))
		}
	}
	return ""
}

// strayInput describes a field that a condition reads and the agent's input lacks, or returns "".
func (r Rules) strayInput(when *Condition) string {
	if r.Input == nil || !when.Reads("input") {
		return ""
	}
	return contract.StrayField(when.source, "input", r.Input)
}

// NoSuchTool says that a pattern matches none of the names, and suggests one.
func NoSuchTool(pattern string, names []string) string {
	return fmt.Sprintf("no server has a tool that matches %q%s", pattern, suggest.Hint(pattern, names))
}

// report files a flawed entry of approve or deny. A glob may be meant for tools to come,
// so it is only a warning while the agent has no tool that it could have meant.
func (b *Bound) report(list string, rule boundRule, l Listing) {
	switch {
	case rule.flaw == sound:
	case IsGlob(rule.Pattern()) && !slices.ContainsFunc(l.Offered, rule.mayMean):
		b.Warnings = append(b.Warnings, rule.describe(list))
	case rule.flaw == shadowed:
		b.Faults = append(b.Faults, rule.describe(list))
	default:
		b.Faults = append(b.Faults, rule.describe(list)+" (the entry guards nothing: correct it, or remove it)")
	}
}

func (r boundRule) describe(list string) string {
	if r.Source == "" {
		return list + ": " + r.problem
	}
	return r.Source + ": " + list + ": " + r.problem
}

// mayMean reports whether a rule bears on a tool. One that matches no tool may
// have meant any write of the servers that it could name, and under deny any read too.
func (r boundRule) mayMean(spec tool.Spec) bool {
	if r.flaw != noTool {
		return r.covers(spec)
	}
	if spec.ReadOnly && !r.meansReads {
		return false
	}
	server, _, _ := Split(spec.Name)
	named, _, _ := Split(r.Tool)
	return MayName(r.Tool, server) || OnServer(spec.Name, named)
}

// findShadow notes that a rule's role is never asked, if an earlier rule plainly takes all its calls.
func findShadow(rule Rule, earlier []Rule, available []tool.Spec) boundRule {
	if rule.By == "" || !slices.ContainsFunc(available, rule.covers) {
		return boundRule{Rule: rule}
	}
	for _, first := range earlier {
		if IsGlob(rule.Pattern()) && !Match(first.Pattern(), rule.Pattern()) {
			continue // a catch-all belongs last, even while it has nothing left to catch
		}
		escapes := func(spec tool.Spec) bool { return rule.covers(spec) && !first.covers(spec) }
		if first.By == rule.By || !implies(rule.When, first.When) || slices.ContainsFunc(available, escapes) {
			continue
		}
		const problem = "%s is never asked, as the earlier entry for %s takes every call of this one: put this one first"
		return rule.flawed(shadowed, fmt.Sprintf(problem, rule.By, first.Tool))
	}
	return boundRule{Rule: rule}
}

// implies reports whether it is plain that one condition holds only where another does,
// as between two thresholds on one argument.
func implies(narrow, wide *Condition) bool {
	if wide == nil || narrow.String() == wide.String() {
		return true
	}
	threshold := regexp.MustCompile(`^([\w.]+) *>=? *([\d.]+)$`)
	n, w := threshold.FindStringSubmatch(narrow.String()), threshold.FindStringSubmatch(wide.String())
	if n == nil || w == nil || n[1] != w[1] {
		return false
	}
	high, _ := strconv.ParseFloat(n[2], 64) // the condition has compiled
	low, _ := strconv.ParseFloat(w[2], 64)
	return high > low
}
