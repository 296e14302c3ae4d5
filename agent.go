package troupe

import (
	"encoding/json"
	"path"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// Agent is an agent defined in code. Only Model is required.
type Agent struct {
	Name         string // by default, "agent"
	Description  string // what it is for, as its MCP callers see it
	Instructions string

	Model       model.Model
	Fallback    []model.Model // tried in order when Model fails; each needs a name of its own
	Temperature *float64

	// Tools is what the agent may call. See [tool.Func], [tool.Join] and [Connect].
	Tools tool.Set
	// Approve says which calls wait for a person. The first rule that applies decides.
	// A destructive tool that no rule names waits too.
	Approve []Rule
	Limits  Limits

	// Input and Output are JSON Schemas that the input and the answer must meet.
	Input, Output json.RawMessage
}

// Rule makes calls wait for an approval.
type Rule struct {
	Tool    string        // a glob, or "writes" for every tool that is not read-only
	When    string        // an expr-lang expression over args; empty always holds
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

// internal refuses a limit below zero, such as a budget that is overspent, which would be no limit at all.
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
	var rules []pack.Rule
	for _, r := range a.Approve {
		if _, err := path.Match(r.Tool, ""); r.Tool == "" || err != nil || r.Timeout < 0 {
			return nil, runner.Invalid(`agent %s has the rule %+v: Tool is a glob or "writes", and Timeout is zero or more`, a.Name, r)
		}
		rules = append(rules, pack.Rule{Tool: r.Tool, When: r.When, By: r.By, Timeout: r.Timeout})
	}
	if warn != nil && a.Tools != nil {
		a.Tools = app.WarnOfRules(a.Tools, rules, func(slip string) { warn("a rule of agent " + a.Name + ": " + slip) })
	}
	limits, err := a.Limits.internal()
	if err != nil {
		return nil, err
	}
	policy := loop.Agent{Name: a.Name, Instructions: a.Instructions, Temperature: a.Temperature, Limits: limits, Allow: []string{"*"}}
	if err := app.Compile(&policy, rules, a.Input, a.Output); err != nil {
		return nil, err
	}
	return runner.NewAgent(policy, a.Tools, models...)
}
