package loop

import (
	"crypto/sha256"
	"encoding/json"
	"slices"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// Toolset is the tools that an agent may call, each with its guard. A call of any other is refused.
// It never changes, so all runs of the agent share one.
type Toolset struct {
	Specs []tool.Spec
	Rules *policy.Bound

	byName  map[string]*toolEntry
	shown   *window.Tools
	offered *journal.ToolsOffered
}

type toolEntry struct {
	tool.Spec
	member *Member // if the tool hands work to one
	guard  *policy.Guard
}

// NewToolset picks from the available tools those that the agent may call, and adds its team's members.
func NewToolset(a *Agent, available []tool.Spec, servers ...tool.Server) (*Toolset, error) {
	ts := &Toolset{byName: map[string]*toolEntry{}, Specs: []tool.Spec{}}
	for _, spec := range policy.Select(a.ToolGlobs, available) {
		if spec.ReadOnly || !a.ReadOnly {
			ts.add(spec, nil)
		}
	}
	var inSight []string // never left to a search, since a model would not think to look for them
	for _, spec := range available {
		if spec.Name == policy.LoadSkill {
			ts.add(spec, nil)
			inSight = append(inSight, spec.Name)
		}
		if server, ok := policy.SignsIn(spec.Name); ok && a.mayUse(server) {
			ts.add(spec, nil)
		}
	}
	available = slices.Clip(available) // it is shared, so appending must copy it
	if a.Code {
		available = append(available, scriptRunner.Tool) // a rule that names it is no fault inside a script
	}
	if a.Code && !a.Program {
		ts.add(scriptRunner.Tool, scriptRunner)
		inSight = append(inSight, scriptRunner.Tool.Name)
	}
	for i := range a.Members {
		m := &a.Members[i]
		available = append(available, m.Tool)
		if m.ID == a.Member {
			// The agent itself is not shown, but a call of it is refused as a self-call.
			ts.byName[m.Tool.Name] = &toolEntry{Spec: m.Tool, member: m}
			continue
		}
		ts.add(m.Tool, m)
		inSight = append(inSight, m.Tool.Name)
	}

	listing := policy.Listing{Available: available, Offered: ts.Specs, Unlisted: unlisted(a, available, servers)}
	ts.Rules = a.rules().Bind(listing)
	for _, t := range ts.byName {
		t.guard = ts.Rules.Guard(t.Spec)
	}
	ts.shown = window.NewTools(ts.withoutPinned(), inSight, a.SearchToolsOver)

	encoded, err := journal.Marshal(ts.Specs)
	if err != nil {
		return nil, err
	}
	ts.offered = &journal.ToolsOffered{Tools: encoded, Servers: serversOf(a, ts.Specs, servers)}
	ts.offered.Digest = digestOf(ts.offered)
	return ts, nil
}

// toolList names the latest list of tools in a thread, and the run that stored it.
type toolList struct{ digest, run string }

// offer returns the event for a set of tools. A list that the thread has stored already is only referred to.
func (s *State) offer(ts *Toolset) *journal.ToolsOffered {
	if ts.offered.Digest != s.listed.digest || s.Started.Thread == "" {
		return ts.offered
	}
	again := *ts.offered
	again.Tools, again.ListedIn = nil, s.listed.run
	return &again
}

// withoutPinned returns the tools as the model sees them. The journal has them whole, for saved tests and edits.
func (ts *Toolset) withoutPinned() []tool.Spec {
	shown := slices.Clone(ts.Specs)
	for i, spec := range shown {
		if pinned := ts.byName[spec.Name].guard.Pinned(); pinned != nil {
			shown[i].Input = contract.Hide(spec.Input, pinned)
		}
	}
	return shown
}

// mayUse reports whether the agent's globs could give it a tool of a server.
func (a *Agent) mayUse(server string) bool {
	return slices.ContainsFunc(a.ToolGlobs, func(glob string) bool { return policy.MayName(glob, server) })
}

// digestOf is empty for an agent with nothing to offer. It leaves out why a server is down,
// which may read differently at each attempt.
func digestOf(b *journal.ToolsOffered) string {
	if string(b.Tools) == "[]" && len(b.Servers) == 0 {
		return ""
	}
	hash := sha256.New()
	hash.Write(b.Tools)
	for _, server := range b.Servers {
		hash.Write([]byte(noteOn(server)))
	}
	return ID(hash.Sum(nil))
}

// toolOf returns a call's tool, or nil. A stored call that was approved or begun may have its
// server's name twice.
func (ts *Toolset) toolOf(c *call) *toolEntry {
	t := ts.byName[c.Name]
	if t == nil && (c.phase != pending || c.consent.given()) {
		return ts.byName[policy.SinglePrefix(c.Name)]
	}
	return t
}

// unlisted adds the servers that are down, or wait for a login, to what the agent knows to be out of reach.
func unlisted(a *Agent, available []tool.Spec, servers []tool.Server) func(pattern string) bool {
	return func(pattern string) bool {
		mayHaveIt := func(s tool.Server) bool { return s.Down != "" && policy.MayName(pattern, s.Name) }
		return slices.ContainsFunc(servers, mayHaveIt) || policy.AwaitsSignIn(pattern, available) ||
			a.Unlisted != nil && a.Unlisted(pattern)
	}
}

// add keeps the first tool of each name.
func (ts *Toolset) add(spec tool.Spec, member *Member) {
	if ts.byName[spec.Name] != nil {
		return
	}
	spec.Input = compactJSON(spec.Input)
	if spec.Input == nil {
		spec.Input = json.RawMessage(`{"type":"object","properties":{}}`)
	}
	spec.Output = compactJSON(spec.Output)
	ts.Specs = append(ts.Specs, spec)
	ts.byName[spec.Name] = &toolEntry{Spec: spec, member: member}
}

// readings returns each way in which the tool's server may read checked arguments.
// It returns none, and so costs nothing, for a tool that no condition judges and no pin sets.
// For one with pins, what matters is the error: a key that the schema does not list may be a pinned one's alias.
func (t *toolEntry) readings(arguments json.RawMessage) ([]json.RawMessage, error) {
	conditions := t.guard.Conditions()
	if conditions == "" && t.guard.Pinned() == nil {
		return nil, nil
	}
	return contract.Readings(t.Input, arguments, conditions)
}

// Shown returns the tools that a run's first request has.
func (ts *Toolset) Shown() []model.Tool { return ts.shown.First() }
