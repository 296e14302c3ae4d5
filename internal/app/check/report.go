package check

import (
	"slices"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
)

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

	// Exposures leaves out the tools of servers that were not reached.
	Exposures []Exposure `json:"exposures,omitempty"`
}

// NewReport returns a Report of only these errors. None of its lists is null in JSON.
func NewReport(errs ...string) *Report {
	return &Report{
		Agents:   []AgentState{},
		Models:   []ModelState{},
		Servers:  []ServerState{},
		Errors:   append([]string{}, errs...),
		Warnings: []string{},
	}
}

// AgentState is a row of the wiring table.
type AgentState struct {
	app.Entry
	Model    string           `json:"model"`
	Fallback []string         `json:"fallback,omitempty"`
	Contract string           `json:"contract"` // "json" or "text"
	Tools    []string         `json:"tools"`    // names, or patterns where the server was not reached
	Guards   []ToolGuard      `json:"guards,omitempty"`
	Limits   journal.Limits   `json:"limits"`
	Attached []app.Attachment `json:"attached,omitempty"`
	Status   string           `json:"status"`
	Problems []string         `json:"problems,omitempty"` // why Status is an error
}

// ModelState is the health of an alias.
type ModelState struct {
	Name     string `json:"name"`
	Provider string `json:"provider"`
	Model    string `json:"model,omitempty"`
	Status   string `json:"status"`
	Detail   string `json:"detail,omitempty"`
	AgeMS    *int64 `json:"age_ms,omitempty"` // of the probe or the call that Status comes from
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
	AgeMS     *int64 `json:"age_ms,omitempty"` // of the probe that Status comes from
}

// Ready reports whether every required server is up. A model that is down does not count:
// it is down for every node alike, and runs can still be shown and decided.
func (r *Report) Ready() bool {
	return !slices.ContainsFunc(r.Servers, func(s ServerState) bool {
		return s.Required && s.Status != StateOK && s.Status != StateDisabled
	})
}

// ToolGuard says what becomes of the calls of one tool.
type ToolGuard struct {
	Agent string        `json:"agent"` // TEAM/MEMBER for a tool that a team gives
	Tool  string        `json:"tool"`
	Cases []policy.Case `json:"cases"` // the first that applies decides
	// Pins has the expression of each pinned argument.
	Pins map[string]string `json:"pins,omitempty"`
}
