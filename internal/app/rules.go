package app

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/tool"
)

// idleRules finds rules that guard nothing, where a slip of the keyboard would let a call through.
// Those that name no one tool are only doubts, as they may be meant for tools to come.
func (a *App) idleRules(agent *pack.Agent, available []tool.Spec, states []mcpclient.Health) (faults, doubts pack.Problems) {
	for i, rule := range agent.Approve.Rules {
		pattern := patternOf(rule)
		if !a.allReached(pattern, states) || a.fromTeam(agent, pattern) {
			continue
		}
		list := &faults
		if isGlob(pattern) {
			list = &doubts
		}
		for _, slip := range ruleSlips(rule, available, a.toolsFromTeams(agent)) {
			list.Add(rule.Position, "approve: %s", slip)
		}
		if slip := overshadowed(rule, agent.Approve.Rules[:i], available); slip != "" {
			faults.Add(rule.Position, "approve: %s", slip)
		}
	}
	return faults, doubts
}

// WarnOfRules returns tools whose first listing warns of the rules that a pack's run would warn of.
func WarnOfRules(tools tool.Set, rules []pack.Rule, warn func(slip string)) tool.Set {
	return &lintedTools{Set: tools, lint: func(available []tool.Spec) {
		for i, rule := range rules {
			if !isGlob(patternOf(rule)) {
				for _, slip := range ruleSlips(rule, available, nil) {
					warn(slip)
				}
			}
			if slip := overshadowed(rule, rules[:i], available); slip != "" {
				warn(slip)
			}
		}
	}}
}

func patternOf(rule pack.Rule) string {
	if rule.Tool == pack.Writes {
		return "*"
	}
	return rule.Tool
}

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

func covers(rule pack.Rule, spec tool.Spec) bool {
	return loop.Match(patternOf(rule), spec.Name) && (rule.Tool != pack.Writes || !spec.ReadOnly)
}

// ruleSlips says what a rule names that is not there. It may suggest one of the other tools.
func ruleSlips(rule pack.Rule, available []tool.Spec, others []string) (slips []string) {
	var inputs []json.RawMessage
	for _, spec := range available {
		if loop.Match(patternOf(rule), spec.Name) {
			inputs = append(inputs, spec.Input)
		}
	}
	if inputs == nil && rule.Tool != pack.Writes {
		slips = append(slips, noTool(rule.Tool, append(toolNames(available), others...)))
	}
	if rule.When == "" {
		return slips
	}
	if stray := contract.FieldsOf(inputs...).Stray(rule.When, "args"); stray != "" {
		slips = append(slips, fmt.Sprintf("for %s, %s", rule.Tool, stray))
	}
	return slips
}

// overshadowed says so if a rule's role is never asked, because an earlier rule takes all its calls.
func overshadowed(rule pack.Rule, earlier []pack.Rule, available []tool.Spec) string {
	if rule.By == "" || !slices.ContainsFunc(available, func(spec tool.Spec) bool { return covers(rule, spec) }) {
		return ""
	}
	for _, first := range earlier {
		if isGlob(patternOf(rule)) && !loop.Match(patternOf(first), patternOf(rule)) {
			continue // a catch-all belongs last, even while it has nothing left to catch
		}
		escapes := func(spec tool.Spec) bool { return covers(rule, spec) && !covers(first, spec) }
		if first.By != rule.By && implies(rule.When, first.When) && !slices.ContainsFunc(available, escapes) {
			return fmt.Sprintf("%s is never asked, as the earlier entry for %s takes every call of this one: put this one first", rule.By, first.Tool)
		}
	}
	return ""
}

// implies reports whether it is plain that one condition holds only where another does,
// as between two thresholds on one argument.
func implies(narrow, wide string) bool {
	if wide == "" || narrow == wide {
		return true
	}
	threshold := regexp.MustCompile(`^([\w.]+) *>=? *([\d.]+)$`)
	n, w := threshold.FindStringSubmatch(narrow), threshold.FindStringSubmatch(wide)
	if n == nil || w == nil || n[1] != w[1] {
		return false
	}
	high, _ := strconv.ParseFloat(n[2], 64) // the condition has compiled
	low, _ := strconv.ParseFloat(w[2], 64)
	return high > low
}
