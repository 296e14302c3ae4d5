package troupe

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/tools/skills"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// Agent is an agent defined in code. Only Model is required.
type Agent struct {
	Name         string // by default, "agent"
	Description  string // what it is for, as its MCP callers see it
	Instructions string
	Public       bool // guests may reach it through package troupehttp

	Model       model.Model
	Fallback    []model.Model // tried in order when Model fails; each needs a name of its own
	Temperature *float64

	// Tools is what the agent may call. See [tool.Func], [tool.Join] and [Connect].
	Tools tool.Set
	// Code lets the model call those tools from JavaScript too. A script runs in a process of this program's
	// own binary, where main does not run and there is no environment. See docs/code.md.
	Code bool
	// Skills are folders of Agent Skills: each is a skill, or holds some. The agent also has those that its
	// MCP servers offer. A broken skill is left out, and Options.Warn hears of it.
	Skills []string
	// Approve says which calls wait for a person. The first rule that applies decides.
	// A tool that is destructive, or has no annotations, waits too, unless a rule names it in full.
	// A rule of Approve or Deny that guards nothing makes Run fail with ErrInvalid.
	Approve []Rule
	// Allow says which calls run that would wait by default. It overrules no rule of Approve.
	Allow []Rule
	// Deny says which calls are refused, whoever approves.
	Deny []Rule
	// Pin sets arguments that the model neither sees nor chooses. It holds an expression over user, input
	// and tool, by tool and then by argument, as in {"get_order": {"customer": "user.name"}}.
	Pin map[string]map[string]string

	Limits Limits

	// Input and Output are JSON Schemas that the input and the answer must meet.
	Input, Output json.RawMessage
}

// Rule picks out calls, for Approve, Allow or Deny. Only Approve takes By and Timeout.
type Rule struct {
	Tool    string        // a glob, or "writes" for every tool that is not read-only
	When    string        // an expr-lang expression over args, tool, user and input; empty always holds
	By      string        // the role that must decide
	Timeout time.Duration // after which the call is denied; zero is never
}

// Limits bound a run, across restarts. Zero leaves the default.
type Limits struct {
	Turns        int           // model calls; 10 by default
	Tokens       int           // input and output, child runs included
	Cost         float64       // US dollars, child runs included
	Time         time.Duration // leaves out waiting
	OutputTokens int           // in one reply
	Repeats      int           // of the same call with the same result; 5 by default
	Depth        int           // of child runs; 3 by default
}

// internal converts the limits for a run. It refuses one below zero, as a caller may compute from
// an overspent budget, because a run would read that as no limit.
func (l Limits) internal() (journal.Limits, error) {
	if min(l.Turns, l.Tokens, l.OutputTokens, l.Repeats, l.Depth) < 0 || l.Cost < 0 || l.Time < 0 {
		return journal.Limits{}, runner.Invalid("a limit cannot be below zero: %+v", l)
	}
	return app.Limits(pack.Limits(l)), nil
}

func (a Agent) build(warn func(string)) (*runner.Agent, error) {
	models := append([]model.Model{a.Model}, a.Fallback...)
	if slices.Contains(models, nil) {
		return nil, runner.Invalid("agent %s has a nil model", a.Name)
	}
	approve, approveErr := packRules(a.Approve, true)
	allow, allowErr := packRules(a.Allow, false)
	deny, denyErr := packRules(a.Deny, false)
	if err := errors.Join(approveErr, allowErr, denyErr); err != nil {
		return nil, runner.Invalid("agent %s has %v", a.Name, err)
	}
	limits, err := a.Limits.internal()
	if err != nil {
		return nil, err
	}
	definition := loop.Agent{
		Name: a.Name, Instructions: a.Instructions, Temperature: a.Temperature, Limits: limits,
		ToolGlobs: []string{"*"}, Code: a.Code,
	}
	err = errors.Join(
		app.CompileRules(&definition, approve, allow, deny),
		app.CompilePins(&definition, packPins(a.Pin)),
		app.CompileContracts(&definition, a.Input, a.Output))
	if err != nil {
		return nil, err
	}
	tools, err := a.withSkills(definition.ToolGlobs, warn)
	if err != nil {
		return nil, err
	}
	return app.NewAgent(definition, tools, models...)
}

func (a Agent) withSkills(globs []string, warn func(string)) (tool.Set, error) {
	for _, folder := range a.Skills {
		if info, err := os.Stat(folder); err != nil || !info.IsDir() {
			return nil, runner.Invalid("agent %s: there is no folder of skills %q", a.Name, folder)
		}
	}
	folders, problems := skills.Find(a.Skills...)
	for _, problem := range problems {
		if warn != nil {
			warn(fmt.Sprintf("agent %s: %v", a.Name, problem))
		}
	}
	return skills.With(a.Tools, globs, folders), nil
}

func packRules(rules []Rule, asks bool) (converted pack.Rules, err error) {
	for _, r := range rules {
		if r.Tool == "" || !policy.ValidGlob(r.Tool) || r.Timeout < 0 {
			return nil, fmt.Errorf(`the rule %+v: Tool is a glob or "writes", and Timeout is zero or more`, r)
		}
		if !asks && (r.By != "" || r.Timeout != 0) {
			return nil, fmt.Errorf("the rule %+v: only Approve takes By and Timeout", r)
		}
		converted = append(converted, pack.Rule{Tool: r.Tool, When: r.When, By: r.By, Timeout: r.Timeout})
	}
	return converted, nil
}

func packPins(pins map[string]map[string]string) pack.Pins {
	converted := pack.Pins{}
	for tool, arguments := range pins {
		converted[tool] = map[string]pack.Text{}
		for argument, expression := range arguments {
			converted[tool][argument] = pack.Text{Value: expression}
		}
	}
	return converted
}
