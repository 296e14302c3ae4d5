package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/tools/mcpclient"
)

const modelProbeTime = 10 * time.Second

// The states of an agent, model or server in a Report.
const (
	StateOK        = "ok"
	StateError     = "error"
	StateDown      = "down"
	StateUnlisted  = "unlisted"
	StateDropped   = "dropped"
	StateDisabled  = "disabled"
	StateUnchecked = "unchecked"
)

// Report is how a pack is wired, and how its parts are.
type Report struct {
	OK       bool          `json:"ok"`
	Pack     string        `json:"pack"`
	Station  string        `json:"station,omitempty"`
	Agents   []AgentState  `json:"agents"`
	Models   []ModelState  `json:"models"`
	Servers  []ServerState `json:"servers"`
	Errors   []string      `json:"errors"`
	Warnings []string      `json:"warnings"`
}

// NewReport returns a Report of only these errors. None of its lists is null in JSON.
func NewReport(errs ...string) *Report {
	return &Report{Agents: []AgentState{}, Models: []ModelState{}, Servers: []ServerState{}, Errors: append([]string{}, errs...), Warnings: []string{}}
}

// AgentState is a row of the wiring table.
type AgentState struct {
	Entry
	Model    string         `json:"model"`
	Fallback []string       `json:"fallback,omitempty"`
	Contract string         `json:"contract"` // "json" or "text"
	Tools    []string       `json:"tools"`    // names, or patterns where the server was not reached
	Guards   []ToolGuard    `json:"guards,omitempty"`
	Limits   journal.Limits `json:"limits"`
	Attached []Attachment   `json:"attached,omitempty"`
	Status   string         `json:"status"`
}

// ModelState is the health of an alias.
type ModelState struct {
	Name     string `json:"name"`
	Provider string `json:"provider"`
	Model    string `json:"model,omitempty"`
	Status   string `json:"status"`
	Detail   string `json:"detail,omitempty"`
}

// ServerState is the health of a server.
type ServerState struct {
	Name      string `json:"name"`
	Transport string `json:"transport"`
	Target    string `json:"target,omitempty"`
	Protocol  string `json:"protocol,omitempty"`
	Tools     int    `json:"tools"`
	Required  bool   `json:"required,omitempty"`
	Status    string `json:"status"`
	Detail    string `json:"detail,omitempty"`
}

// checker gathers a Report.
type checker struct {
	*App
	report  Report
	offline bool
	reached []mcpclient.Health
}

// Check finds every problem that a run could meet. Unless offline, it starts the servers and asks each model's for its health.
func (a *App) Check(ctx context.Context, offline bool) *Report {
	c := &checker{App: a, offline: offline, report: *NewReport()}
	c.report.Pack, c.report.Station = a.Pack.Name, a.Pack.Station
	c.note(&c.report.Warnings, a.Pack.Warnings.Err())
	c.note(&c.report.Errors, a.unsetForServing())
	var probes sync.WaitGroup
	c.checkModels(ctx, &probes)
	c.checkServers(ctx)
	probes.Wait()
	for _, m := range c.report.Models {
		if entry, err := a.Pack.Model(m.Name); err == nil {
			c.note(&c.report.Warnings, a.retired(entry))
		}
		if m.Status == StateDown || m.Status == StateUnlisted {
			c.note(&c.report.Warnings, fmt.Errorf("model %s is %s: %s", m.Name, m.Status, m.Detail))
		}
	}
	for _, entry := range a.Entries() {
		c.checkAgent(ctx, entry)
	}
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

func (c *checker) clean(err error) string { return c.options.Redactor.String(err.Error()) }

func (c *checker) checkModels(ctx context.Context, probes *sync.WaitGroup) {
	entries := pack.InOrder(c.Pack.Models)
	endpoints := map[string]string{}
	for _, agent := range pack.InOrder(c.Pack.Agents) {
		ref, _ := c.modelRef(agent) // checkAgent reports it
		if all, err := c.withFallbacks(entries, ref); err == nil {
			entries, endpoints[ref] = all, c.options.Endpoint
		}
	}
	c.report.Models = make([]ModelState, len(entries))
	for i, entry := range entries {
		state := &c.report.Models[i]
		*state = ModelState{Name: entry.Name, Provider: entry.Provider, Model: entry.Model, Status: StateUnchecked}
		m, err := c.model(entry, endpoints[entry.Name])
		var dropped *droppedError
		switch {
		case errors.As(err, &dropped):
			state.Status, state.Detail = StateDropped, dropped.cause
			c.note(&c.report.Warnings, err)
			c.note(&c.report.Warnings, entry.Unset.Err())
		case err != nil:
			state.Status = StateError
			c.note(&c.report.Errors, err)
		case !c.offline:
			probes.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, modelProbeTime)
				defer cancel()
				switch err := provider.Check(ctx, m); {
				case err == nil:
					state.Status = StateOK
				case errors.As(err, new(*provider.UnlistedError)):
					state.Status, state.Detail = StateUnlisted, c.clean(err)
				default:
					state.Status, state.Detail = StateDown, c.clean(err)
				}
			})
		}
	}
}

func (c *checker) checkServers(ctx context.Context) {
	var reach []string
	for _, s := range pack.InOrder(c.Pack.Servers) {
		if !s.Disabled && c.broken[s.Name] == nil && (!c.offline || s.Builtin != "") {
			reach = append(reach, s.Name)
		}
	}
	if len(reach) > 0 {
		c.reached = c.Pool.Health(ctx, reach...)
	}
	known := slices.Concat(c.reached, c.Pool.States())
	for _, s := range pack.InOrder(c.Pack.Servers) {
		state := ServerState{Name: s.Name, Transport: s.Transport, Required: s.Required, Status: StateUnchecked}
		i := slices.IndexFunc(known, func(h mcpclient.Health) bool { return h.Name == s.Name })
		if i >= 0 {
			state.Transport, state.Target = known[i].Transport, c.options.Redactor.String(known[i].Target)
		}
		switch {
		case s.Disabled:
			state.Status = StateDisabled
		case i < 0:
			state.Status = StateError
			c.note(&c.report.Errors, c.broken[s.Name])
		case i >= len(c.reached):
		case known[i].Err == nil:
			state.Status, state.Protocol, state.Tools = StateOK, known[i].Protocol, known[i].Tools
		default:
			state.Status, state.Detail = StateDown, c.clean(known[i].Err)
			list := &c.report.Warnings
			if s.Required {
				list = &c.report.Errors
			}
			c.note(list, fmt.Errorf("server %s is down: %s", s.Name, state.Detail))
		}
		c.report.Servers = append(c.report.Servers, state)
	}
}

func (c *checker) checkAgent(ctx context.Context, entry Entry) {
	state := AgentState{Entry: entry, Contract: "text", Tools: []string{}, Status: StateOK}
	fail := func(err error) {
		if err != nil {
			state.Status = StateError
			c.note(&c.report.Errors, err)
		}
	}
	defer func() { c.report.Agents = append(c.report.Agents, state) }()
	if entry.Output != nil {
		state.Contract = "json"
	}
	definition := c.Pack.Agents[entry.Name]
	if team := c.Pack.Teams[entry.Name]; team != nil {
		state.Attached = Attachments(team)
		state.Tools = append(state.Tools, c.teamToolNames(team)...)
		fail(c.checkMembers(team))
		c.checkTeamTools(ctx, team, &state, fail)
	} else {
		state.Model = definition.Model
		c.checkTools(ctx, definition, &state, fail)
	}

	agent, err := c.Agent(entry.Name)
	if err != nil {
		if !errors.As(err, new(pack.Problems)) {
			err = fmt.Errorf("%s %s: %w", entry.Kind, entry.Name, err)
		}
		fail(err)
		return
	}
	state.Model, state.Limits = agent.Models[0].Name, agent.Limits
	usable := false
	for i, m := range agent.Models {
		if i > 0 {
			state.Fallback = append(state.Fallback, m.Name)
		}
		usable = usable || !slices.ContainsFunc(c.report.Models, func(s ModelState) bool { return s.Name == m.Name && s.Status == StateDown })
	}
	if !usable {
		fail(fmt.Errorf("%s %s has no model that answers", entry.Kind, entry.Name))
	}
}

// checkMembers finds a member that cannot be built, or whose spending the team's budget could not count.
func (c *checker) checkMembers(team *pack.Team) error {
	for _, member := range team.Members {
		agent, err := c.Agent(team.Name + "/" + member.Agent)
		if err != nil {
			return pack.Problems{{Position: member.Position, Message: fmt.Sprintf("team %s cannot use its member %s, which has an error", team.Name, member.Agent)}}
		}
		if err := agent.CheckCostLimit(team.Limits.Cost); err != nil {
			return pack.Problems{{Position: team.At("limits", "cost"), Message: err.Error()}}
		}
	}
	return nil
}
