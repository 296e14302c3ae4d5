package loop

import (
	"crypto/sha256"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/tool"
)

// Toolset is the tools that an agent may call. A call of any other is refused.
// It never changes, so all runs of the agent share one.
type Toolset struct {
	Specs []tool.Spec

	byName  map[string]*offer
	shown   *window.Tools
	offered *journal.ToolsOffered
}

type offer struct {
	tool.Spec
	member *Member
}

// NewToolset picks from the available tools those that the agent allows, and adds its team's members.
func NewToolset(a *Agent, available []tool.Spec) (*Toolset, error) {
	ts := &Toolset{byName: map[string]*offer{}, Specs: []tool.Spec{}}
	for _, spec := range Select(a.Allow, available) {
		if spec.ReadOnly || !a.ReadOnly {
			ts.add(spec, nil)
		}
	}
	var members []string // always shown, since a lead would not think to search for them
	for i := range a.Members {
		if m := &a.Members[i]; m.ID == a.Member {
			ts.byName[m.Tool.Name] = &offer{m.Tool, m} // not shown, but a call of it meets the guard
		} else {
			ts.add(m.Tool, m)
			members = append(members, m.Tool.Name)
		}
	}
	ts.shown = window.NewTools(ts.Specs, members, a.SearchToolsOver)

	encoded, err := journal.Marshal(ts.Specs)
	if err != nil {
		return nil, err
	}
	ts.offered = &journal.ToolsOffered{Tools: encoded}
	if len(ts.Specs) > 0 {
		sum := sha256.Sum256(encoded)
		ts.offered.Digest = ID(sum[:])
	}
	return ts, nil
}

func (ts *Toolset) add(spec tool.Spec, member *Member) {
	if ts.byName[spec.Name] != nil {
		return
	}
	if spec.Input = compactJSON(spec.Input); spec.Input == nil {
		spec.Input = json.RawMessage(`{"type":"object","properties":{}}`)
	}
	spec.Output = compactJSON(spec.Output)
	ts.Specs = append(ts.Specs, spec)
	ts.byName[spec.Name] = &offer{spec, member}
}

// Select returns the tools that any of the patterns allows, in their own order.
// A bare name allows nothing if several servers have a tool of that name.
func Select(patterns []string, available []tool.Spec) []tool.Spec {
	allowed := make([]bool, len(available))
	for _, pattern := range patterns {
		var matches []int
		for i, spec := range available {
			if Match(pattern, spec.Name) {
				matches = append(matches, i)
			}
		}
		if len(matches) > 1 && !strings.ContainsAny(pattern, "*?[") {
			matches = slices.DeleteFunc(matches, func(i int) bool { return available[i].Name != pattern })
		}
		for _, i := range matches {
			allowed[i] = true
		}
	}
	var selected []tool.Spec
	for i, spec := range available {
		if allowed[i] {
			selected = append(selected, spec)
		}
	}
	return selected
}

// Match reports whether a glob names a tool, by its full name or by its name on its server.
func Match(pattern, name string) bool {
	// A slash is an ordinary character in a tool's name.
	pattern, name = strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00")
	if ok, _ := path.Match(pattern, name); ok || pattern == name {
		return true
	}
	_, bare, hasServer := strings.Cut(name, "__")
	ok, _ := path.Match(pattern, bare)
	return hasServer && ok && !strings.Contains(pattern, "__")
}
