package loop

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

// The helper tools read only the run's own state, so the loop answers them itself.
const (
	readResultTool  = "troupe__read_result"
	searchToolsTool = "troupe__search_tools"

	readResultSchema = `{"type":"object","properties":{"id":{"type":"string"},"offset":{"type":"integer","description":"Byte to start at."},` +
		`"search":{"type":"string","description":"Text to find, in place of reading on. With no id, it is looked for in all of them."}}}`
	searchToolsSchema = `{"type":"object","properties":{"query":{"type":"string","description":"Words for what the tool does."}},"required":["query"]}`

	toolsPerSearch   = 5
	maxFoundTools    = 50
	maxPinnedMembers = 20
)

func isHelper(name string) bool { return name == readResultTool || name == searchToolsTool }

// shownTools caches a list that differs from the Toolset's own, so that it keeps its
// backing array from turn to turn.
type shownTools struct {
	toolList
	of       *Toolset
	withRead bool
}

// shownTools returns the tools that the model is told of. Helpers come last, and only once needed.
func (c *conversation) shownTools(ts *Toolset) toolList {
	withRead := len(c.setAside.ids) > 0 && ts.mayRead()
	if !c.searches(ts) && !withRead {
		return ts.all
	}
	if c.shown.of == ts && c.shown.withRead == withRead {
		return c.shown.toolList
	}
	list := toolList{slices.Clone(ts.all.tools), ts.all.bytes}
	if c.searches(ts) {
		list = toolList{}
		for i, name := range slices.Concat(ts.pinned, c.found) {
			if t := ts.byName[name]; t != nil && (i < len(ts.pinned) || !slices.Contains(ts.pinned, name)) {
				list.add(t.Name, t.Description, t.Input)
			}
		}
		list.add(searchToolsTool, searchDescription(ts), json.RawMessage(searchToolsSchema))
	}
	if withRead {
		list.add(readResultTool, "Read or search an earlier tool result or message that was cut or removed.", json.RawMessage(readResultSchema))
	}
	c.shown = shownTools{list, ts, withRead}
	return list
}

// mayRead is false for an agent without tools, since its model may refuse a request that has one.
func (ts *Toolset) mayRead() bool { return len(ts.names) > 0 }

// searches reports whether the model is shown a search in place of its tools.
func (c *conversation) searches(ts *Toolset) bool {
	return ts.searched || c.hidden && len(ts.names) > toolsPerSearch
}

// crowdedByTools reports whether tools that could be hidden take most of a request.
// An agent that sets its own threshold and stays under it keeps them all.
func (c *conversation) crowdedByTools(w *World, requestBytes int) bool {
	const helpers = 2
	shown := c.shownTools(w.Tools)
	return len(shown.tools) > len(w.Tools.pinned)+toolsPerSearch+helpers && shown.bytes > requestBytes/2 &&
		(w.Agent.SearchToolsOver == 0 || c.searches(w.Tools))
}

// hideTools keeps the tools found last or, if there has been no search, those used last.
func (c *conversation) hideTools() {
	if len(c.found) == 0 {
		for _, m := range c.messages {
			if m.Role == model.ToolResult {
				c.addFound([]string{m.Tool})
			}
		}
	}
	c.found = c.found[max(0, len(c.found)-toolsPerSearch):]
	c.hidden, c.shown = true, shownTools{}
}

func searchDescription(ts *Toolset) string {
	var servers []string
	for _, name := range ts.names {
		if server, _, ok := strings.Cut(name, "__"); ok && !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	return fmt.Sprintf("Search the %d tools that you may use (from: %s). The best matches are added to your tools.",
		len(ts.names), clip(strings.Join(servers, ", "), 500))
}

// addFound makes names the newest finds, so that none is the next to go. If all are shown
// already, it leaves the order, and the prompt cache, alone.
func (c *conversation) addFound(names []string) {
	if !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(c.found, name) }) {
		return
	}
	c.found = append(slices.DeleteFunc(slices.Clone(c.found), func(name string) bool { return slices.Contains(names, name) }), names...)
	c.found, c.shown = c.found[max(0, len(c.found)-maxFoundTools):], shownTools{}
}

func (s *State) runHelper(w *World, c *call) *journal.ToolFinished {
	var args struct {
		ID, Search, Query string
		Offset            json.Number // which small models put in quotes
	}
	if err := json.Unmarshal(c.Arguments, &args); err != nil {
		return c.refuse(journal.NotStarted, "The arguments do not fit the tool: an offset is a number, and the others are texts.")
	}
	b := &journal.ToolFinished{Call: c.id, Tool: c.Name, Outcome: journal.Returned}
	if c.Name == searchToolsTool {
		b.Found = w.Tools.search(args.Query)
		b.Result = *describeFound(w.Tools, b.Found)
		return b
	}
	offset, _ := args.Offset.Float64() // zero if there is none
	b.Result = *s.conversation.setAside.read(args.ID, args.Search, int(min(max(offset, -1), math.MaxInt32)), s.resultBytes(w.Agent))
	return b
}
