package window

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// The helper tools read only the run's own state, so no server is involved.
const (
	ReadResultTool  = "troupe__read_result"
	SearchToolsTool = "troupe__search_tools"
)

const (
	readResultDescription = "Read or search an earlier tool result or message that was cut or removed."
	readResultSchema      = `{"type":"object","properties":{"id":{"type":"string"},` +
		`"offset":{"type":"integer","description":"Byte to start at."},` +
		`"search":{"type":"string","description":"Text to find, in place of reading on. With no id, it is looked for in all of them."}}}`
	searchToolsSchema = `{"type":"object","properties":{"query":{"type":"string","description":"Words for what the tool does."}},` +
		`"required":["query"]}`
)

const (
	// defaultSearchOver leaves room for the helpers under 128, the lowest cap of any provider.
	defaultSearchOver = 100
	toolsPerSearch    = 5
	maxFoundTools     = 50
	maxPinnedTools    = 20
)

// IsHelper reports whether a tool is one that RunHelper answers.
func IsHelper(name string) bool { return name == ReadResultTool || name == SearchToolsTool }

// Tools is the tools that a model may be shown. It never changes, so runs share it.
type Tools struct {
	specs  []tool.Spec
	names  []string
	byName map[string]tool.Spec
	all    toolList
	pinned []string

	searched bool // there are too many to show
	mayHide  bool // compaction may put a search in their place
}

// NewTools indexes tools. With more than searchOver of them, or with zero the default number,
// the model is shown a search in their place. The pinned ones are shown beside it.
func NewTools(specs []tool.Spec, pinned []string, searchOver int) *Tools {
	t := &Tools{specs: specs, byName: map[string]tool.Spec{}, pinned: pinned[:min(len(pinned), maxPinnedTools)]}
	for _, spec := range specs {
		t.names = append(t.names, spec.Name)
		t.byName[spec.Name] = spec
		t.all.add(spec.Name, describe(spec, specs), spec.Input)
	}
	// An agent that sets its own threshold, and stays under it, keeps all its tools.
	t.mayHide = searchOver == 0
	if searchOver == 0 {
		searchOver = defaultSearchOver
	}
	t.searched = len(specs) > searchOver
	return t
}

// Names returns the tools' names, in order.
func (t *Tools) Names() []string { return t.names }

// First returns the tools that a new conversation is shown.
func (t *Tools) First() []model.Tool { return new(Window).Tools(t) }

// toolList is tools as a model is sent them.
type toolList struct {
	tools []model.Tool
	bytes int
}

func (l *toolList) add(name, description string, input json.RawMessage) {
	l.tools = append(l.tools, model.Tool{Name: name, Description: description, Input: input})
	l.bytes += len(name) + len(description) + len(input) + messageOverhead
}

// shownTools caches a list that differs from the whole one, so that it keeps its
// backing array from turn to turn.
type shownTools struct {
	toolList
	of       *Tools
	withRead bool
}

// Tools returns the tools that the model is told of. Helpers come last, and only once needed.
func (w *Window) Tools(t *Tools) []model.Tool { return w.shownTools(t).tools }

func (w *Window) shownTools(t *Tools) toolList {
	withRead := !w.archive.empty()
	if !w.searches(t) && !withRead {
		return t.all
	}
	if w.shown.of == t && w.shown.withRead == withRead {
		return w.shown.toolList
	}
	list := toolList{slices.Clone(t.all.tools), t.all.bytes}
	if w.searches(t) {
		list = w.foundTools(t)
		list.add(SearchToolsTool, searchDescription(t), json.RawMessage(searchToolsSchema))
	}
	if withRead {
		list.add(ReadResultTool, readResultDescription, json.RawMessage(readResultSchema))
	}
	w.shown = shownTools{list, t, withRead}
	return list
}

// foundTools lists the pinned tools, and then those that searches found and that still exist.
func (w *Window) foundTools(t *Tools) (list toolList) {
	for _, name := range slices.Concat(t.pinned, without(w.found, t.pinned)) {
		if spec, ok := t.byName[name]; ok {
			list.add(spec.Name, spec.Description, spec.Input)
		}
	}
	return list
}

func without(names, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}

// searches reports whether the model is shown a search in place of its tools.
func (w *Window) searches(t *Tools) bool {
	return t.searched || w.hidden && len(t.names) > toolsPerSearch
}

// crowdedByTools reports whether tools that could be hidden take most of a request.
func (w *Window) crowdedByTools(t *Tools, requestBytes int) bool {
	const helpers = 2
	if !t.mayHide && !w.searches(t) {
		return false
	}
	shown := w.shownTools(t)
	return len(shown.tools) > len(t.pinned)+toolsPerSearch+helpers && shown.bytes > requestBytes/2
}

// hideTools keeps the tools found last or, if there has been no search, those used last.
func (w *Window) hideTools() {
	if len(w.found) == 0 {
		for _, m := range w.messages {
			if m.Role == model.ToolResult {
				w.addFound([]string{m.Tool})
			}
		}
	}
	w.keepFound(toolsPerSearch)
	w.hidden = true
}

func searchDescription(t *Tools) string {
	var servers []string
	for _, name := range t.names {
		if server, _, ok := policy.Split(name); ok && !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	return fmt.Sprintf("Search the %d tools that you may use (from: %s). The best matches are added to your tools.",
		len(t.names), clip.Bytes(strings.Join(servers, ", "), 500))
}

// addFound makes names the newest finds, so that none is the next to go. If all are shown
// already, it leaves the order, and the prompt cache, alone.
func (w *Window) addFound(names []string) {
	if len(without(names, w.found)) == 0 {
		return
	}
	w.found = append(without(w.found, names), names...)
	w.keepFound(maxFoundTools)
}

// keepFound keeps the newest n finds.
func (w *Window) keepFound(n int) {
	w.found = w.found[max(0, len(w.found)-n):]
	w.shown = shownTools{}
}

// RunHelper answers a call of a helper tool.
func (w *Window) RunHelper(f Frame, call, name string, arguments json.RawMessage) *journal.ToolFinished {
	var args struct {
		ID, Search, Query string
		Offset            json.Number // which small models put in quotes
	}
	b := &journal.ToolFinished{Call: call, Tool: name, Outcome: journal.Returned}
	err := json.Unmarshal(arguments, &args)
	switch {
	case err != nil:
		b.Outcome = journal.NotStarted
		b.Result = *tool.Error("The arguments do not fit the tool: an offset is a number, and the others are texts.")
	case name == SearchToolsTool:
		b.Found = f.Tools.search(args.Query)
		b.Result = *describeFound(f.Tools, b.Found)
	default:
		offset, _ := args.Offset.Float64() // zero if there is none
		offset = min(max(offset, -1), math.MaxInt32)
		b.Result = *w.archive.read(args.ID, args.Search, int(offset), w.ResultBytes(f))
	}
	return b
}
