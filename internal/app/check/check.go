// Package check finds what would keep a pack from running: it backs `troupe check` and the health routes.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// checker gathers a Report.
type checker struct {
	app     *app.App
	report  Report
	found   findings
	reached []mcpclient.Health
	reaches map[string]*reach // by AGENT or TEAM/MEMBER
}

// Pack finds every problem that a run could meet. Unless offline, it starts the MCP servers,
// and asks each model's endpoint for its health.
func Pack(ctx context.Context, a *app.App, offline bool) *Report {
	return checkParts(a, probeAll(ctx, probesOf(a, offline))).checkAgents(ctx)
}

// checkParts begins a report with the models and servers. It reaches none of them.
func checkParts(a *app.App, found findings) *checker {
	c := &checker{app: a, found: found, report: *NewReport(), reaches: map[string]*reach{}}
	c.report.Pack, c.report.Station = a.Pack.Name, a.Pack.Station
	c.note(&c.report.Warnings, a.Pack.Warnings.Err())
	c.note(&c.report.Errors, c.unsetForServing())
	c.checkModels()
	c.checkServers()
	for _, m := range c.report.Models {
		if entry, err := a.Pack.Model(m.Name); err == nil {
			c.note(&c.report.Warnings, a.Retired(entry))
		}
		if m.Status == StateDown || m.Status == StateUnlisted {
			c.note(&c.report.Warnings, fmt.Errorf("model %s is %s: %s", m.Name, m.Status, m.Detail))
		}
	}
	return c
}

// checkAgents finishes a report.
func (c *checker) checkAgents(ctx context.Context) *Report {
	for _, entry := range c.app.Entries() {
		c.checkAgent(ctx, entry)
	}
	c.findExposures()
	c.report.OK = len(c.report.Errors) == 0
	return &c.report
}

// note adds an error to a list, a line for each of its problems, unless they are there already.
func (c *checker) note(list *[]string, err error) {
	if err == nil {
		return
	}
	lines := []string{c.clean(err)}
	if errors.As(err, new(pack.Problems)) {
		lines = strings.Split(lines[0], "\n")
	}
	for _, line := range lines {
		if !slices.Contains(*list, line) {
			*list = append(*list, line)
		}
	}
}

func (c *checker) clean(err error) string { return c.app.Options().Redactor.String(err.Error()) }

func (c *checker) checkModels() {
	all := c.app.AllModels()
	c.report.Models = make([]ModelState, len(all))
	for i, built := range all {
		entry, err := built.Entry, built.Err
		f, found := c.found[part{name: entry.Name}]
		state := &c.report.Models[i]
		*state = ModelState{Name: entry.Name, Provider: entry.Provider, Model: entry.Model, Status: StateUnchecked}
		var dropped *app.DroppedError
		switch {
		case errors.As(err, &dropped):
			state.Status, state.Detail = StateDropped, dropped.Cause
			c.note(&c.report.Warnings, err)
			c.note(&c.report.Warnings, entry.Unset.Err())
		case err != nil:
			state.Status = StateError
			c.note(&c.report.Errors, err)
		case found:
			state.Status, state.AgeMS = f.status, f.ageMS()
			if f.err != nil {
				state.Detail = c.clean(f.err)
			}
		}
	}
}

func (c *checker) checkServers() {
	states := c.app.Pool.States()
	for _, s := range pack.InOrder(c.app.Pack.Servers) {
		f, found := c.found[part{true, s.Name}]
		state := ServerState{Name: s.Name, Transport: s.Transport, Required: s.Required, Status: StateUnchecked, AgeMS: f.ageMS()}
		i := slices.IndexFunc(states, func(h mcpclient.Health) bool { return h.Name == s.Name })
		known := f.server
		if found {
			c.reached = append(c.reached, known)
		} else if i >= 0 {
			known = states[i]
		}
		if i >= 0 {
			state.Transport, state.Target = known.Transport, c.app.Options().Redactor.String(known.Target)
		}
		switch {
		case s.Disabled:
			state.Status = StateDisabled
		case i < 0:
			state.Status = StateError
			c.note(&c.report.Errors, c.app.ServerError(s.Name))
		case !found:
		case known.Err == nil:
			state.Status, state.Protocol, state.Tools = StateOK, known.Protocol, known.Tools
			for _, stray := range known.StrayLabels {
				c.note(&c.report.Errors, errors.New(stray))
			}
			for _, note := range known.LeftOut {
				c.note(&c.report.Warnings, fmt.Errorf("server %s: %s", s.Name, note))
			}
		default:
			state.Status, state.Detail = StateDown, c.clean(known.Err)
			list := &c.report.Warnings
			if s.Required {
				list = &c.report.Errors
			}
			c.note(list, fmt.Errorf("server %s is down: %s", s.Name, state.Detail))
		}
		c.report.Servers = append(c.report.Servers, state)
	}
}

func (c *checker) checkAgent(ctx context.Context, entry app.Entry) {
	state := AgentState{Entry: entry, Contract: "text", Tools: []string{}, Status: StateOK}
	fail := func(err error) {
		if err != nil {
			c.note(&state.Problems, err)
			c.note(&c.report.Errors, err)
		}
	}
	defer func() {
		if len(state.Problems) > 0 {
			state.Status = StateError
		}
		c.report.Agents = append(c.report.Agents, state)
	}()
	if entry.Output != nil {
		state.Contract = "json"
	}
	definition := c.app.Pack.Agents[entry.Name]
	if team := c.app.Pack.Teams[entry.Name]; team != nil {
		state.Attached = app.Attachments(team)
		state.Tools = append(state.Tools, c.app.TeamToolNames(team)...)
		state.Problems = c.lostMembers(team) // the report has their causes among its errors already
		fail(c.checkMembers(team))
		c.checkTeamTools(ctx, team, &state, fail)
	} else {
		state.Model, state.Problems = definition.Model, c.lostServers(definition)
		c.checkTools(ctx, definition, &state, fail)
	}

	agent, err := c.app.Agent(entry.Name)
	if err != nil {
		if !errors.As(err, new(pack.Problems)) {
			err = fmt.Errorf("%s %s: %w", entry.Kind, entry.Name, err)
		}
		fail(err)
		return
	}
	state.Model, state.Limits = agent.Models[0].Name, agent.Limits
	fail(c.checkPrices(entry, agent.AllModels()))
	for _, m := range agent.Models[1:] {
		state.Fallback = append(state.Fallback, m.Name)
	}
	if !c.anyAnswers(agent.Models) {
		fail(fmt.Errorf("%s %s has no model that answers", entry.Kind, entry.Name))
	}
}

// checkPrices finds a model whose spending the pack's budgets could not count.
func (c *checker) checkPrices(entry app.Entry, models []model.Info) error {
	limits := budget.Limits(c.app.Budgets(), store.Payer{Agent: entry.Name}, time.Now())
	for _, m := range models {
		if err := budget.CheckPrice(m, limits); err != nil {
			return fmt.Errorf("%s %s: %w", entry.Kind, entry.Name, err)
		}
	}
	return nil
}

// checkMembers finds a member that cannot be built, or whose spending the team's limit could not count.
func (c *checker) checkMembers(team *pack.Team) error {
	for _, member := range team.Members {
		agent, err := c.app.Agent(team.Name + "/" + member.Agent)
		if err != nil {
			message := fmt.Sprintf("team %s cannot use its member %s, which has an error", team.Name, member.Agent)
			return pack.Problems{{Position: member.Position, Message: message}}
		}
		if err := agent.CheckCostLimit(team.Limits.Cost); err != nil {
			return pack.Problems{{Position: team.At("limits", "cost"), Message: err.Error()}}
		}
	}
	return nil
}

// unsetForServing names the variables that the pack's users, triggers and notify still need.
func (c *checker) unsetForServing() error {
	var unset pack.Problems
	for _, user := range pack.InOrder(c.app.Pack.Users) {
		unset = append(unset, user.Unset...)
	}
	for _, trigger := range pack.InOrder(c.app.Pack.Triggers) {
		unset = append(unset, trigger.Unset...)
	}
	if slack := c.app.Pack.Slack(); slack != nil {
		unset = append(unset, slack.Unset...)
	}
	if hook := c.app.Pack.Notify; hook != nil {
		unset = append(unset, hook.Unset...)
	}
	return unset.Err()
}
