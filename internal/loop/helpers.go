package loop

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// The helper tools read only the run's own state, so the loop answers them itself.
const (
	readResultTool  = "troupe__read_result"
	searchToolsTool = "troupe__search_tools"

	readResultSchema = `{"type":"object","properties":{"id":{"type":"string"},"offset":{"type":"integer","description":"Byte to start at."},` +
		`"search":{"type":"string","description":"Text to find, in place of reading on."}},"required":["id"]}`
	searchToolsSchema = `{"type":"object","properties":{"query":{"type":"string","description":"Words for what the tool does."}},"required":["query"]}`

	toolsPerSearch   = 5
	maxFoundTools    = 50
	matchesPerSearch = 20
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
	withRead := len(c.setAside) > 0
	if !c.searches(ts) && !withRead {
		return ts.all
	}
	if c.shown.of == ts && c.shown.withRead == withRead {
		return c.shown.toolList
	}
	list := toolList{slices.Clone(ts.all.tools), ts.all.bytes}
	if c.searches(ts) {
		list = toolList{}
		for _, name := range c.found {
			if t := ts.byName[name]; t != nil {
				list.add(t.Name, t.Description, t.Input)
			}
		}
		list.add(searchToolsTool, searchDescription(ts), json.RawMessage(searchToolsSchema))
	}
	if withRead {
		list.add(readResultTool, "Read or search an earlier tool result that was cut or removed.", json.RawMessage(readResultSchema))
	}
	c.shown = shownTools{list, ts, withRead}
	return list
}

// searches reports whether the model is shown a search in place of its tools.
func (c *conversation) searches(ts *Toolset) bool {
	return ts.searched || c.hidden && len(ts.names) > toolsPerSearch
}

// crowdedByTools reports whether tools that could be hidden take most of a request.
// An agent that sets its own threshold and stays under it keeps them all.
func (c *conversation) crowdedByTools(w *World, requestBytes int) bool {
	const helpers = 2
	shown := c.shownTools(w.Tools)
	return len(shown.tools) > toolsPerSearch+helpers && shown.bytes > requestBytes/2 &&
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

func (c *conversation) addFound(names []string) {
	for _, name := range names {
		if !slices.Contains(c.found, name) {
			c.found = append(c.found, name)
			c.found = c.found[max(0, len(c.found)-maxFoundTools):]
			c.shown = shownTools{}
		}
	}
}

func (s *State) runHelper(w *World, c *call) *journal.ToolFinished {
	var args struct {
		ID, Search, Query string
		Offset            int
	}
	if err := json.Unmarshal(c.Arguments, &args); err != nil {
		return c.refuse(journal.NotStarted, "The arguments do not fit the tool: "+err.Error())
	}
	b := &journal.ToolFinished{Call: c.id, Tool: c.Name, Outcome: journal.Returned}
	if c.Name == searchToolsTool {
		b.Found = w.Tools.search(args.Query)
		b.Result = *describeFound(w.Tools, b.Found)
		return b
	}
	switch whole, ok := s.conversation.setAside[args.ID]; {
	case !ok:
		b.Result = *tool.Error(fmt.Sprintf("No result with id %q was cut or removed.", clip(args.ID, 100)))
	case args.Search != "":
		b.Result = *searchText(whole, args.Search, s.resultBytes(w.Agent))
	default:
		b.Result = *readText(whole, args.Offset, s.resultBytes(w.Agent))
	}
	return b
}

func describeFound(ts *Toolset, found []string) *tool.Result {
	if len(found) == 0 {
		return tool.Text("No tool matches. Try other words.")
	}
	text := "You can now call:"
	for _, name := range found {
		text += "\n- " + name + ": " + excerpt(ts.byName[name].Description, 200)
	}
	return tool.Text(text)
}

// search ranks tools by the words that they share with query. Rare words count for more,
// and so do words in the name.
func (ts *Toolset) search(query string) []string {
	words := strings.FieldsFunc(strings.ToLower(clip(query, 500)), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	weights := make([][]float64, len(ts.Specs))
	holders := make([]float64, len(words))
	for i, spec := range ts.Specs {
		name, description := strings.ToLower(spec.Name), strings.ToLower(spec.Description)
		for j, word := range words {
			weight := 2*presence(name, word) + presence(description, word)
			if weights[i] = append(weights[i], weight); weight > 0 {
				holders[j]++
			}
		}
	}
	scores := map[string]float64{}
	for i, name := range ts.names {
		for j, weight := range weights[i] {
			if weight > 0 {
				scores[name] += weight * math.Log(1+float64(len(ts.names))/holders[j])
			}
		}
	}
	found := slices.DeleteFunc(slices.Clone(ts.names), func(name string) bool { return scores[name] == 0 })
	slices.SortStableFunc(found, func(a, b string) int { return cmp.Compare(scores[b], scores[a]) })
	return found[:min(len(found), toolsPerSearch)]
}

// presence is 1 if text has word as a word, a half if it has it or its singular inside one, else 0.
func presence(text, word string) float64 {
	stem := word
	if len(word) > 3 {
		stem = strings.TrimSuffix(word, "s")
	}
	if !strings.Contains(text, stem) {
		return 0
	}
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if field == word {
			return 1
		}
	}
	return 0.5
}

func readText(whole string, offset, size int) *tool.Result {
	if offset < 0 || offset >= len(whole) {
		return tool.Error(fmt.Sprintf("The offset must be from 0 to %d.", len(whole)-1))
	}
	for offset > 0 && !utf8.RuneStart(whole[offset]) {
		offset--
	}
	part := clip(whole[offset:], size)
	return tool.Text(fmt.Sprintf("%s\n[Bytes %d to %d of %d.]", part, offset, offset+len(part), len(whole)))
}

func searchText(whole, text string, size int) *tool.Result {
	pattern := regexp.MustCompile("(?i)" + regexp.QuoteMeta(validText(clip(text, 500))))
	var out strings.Builder
	for _, match := range pattern.FindAllStringIndex(whole, matchesPerSearch) {
		around := whole[max(0, match[0]-100):min(len(whole), match[1]+200)]
		fmt.Fprintf(&out, "[at byte %d] %s\n", match[0], strings.ToValidUTF8(around, ""))
	}
	return tool.Text(cmp.Or(clip(out.String(), size), "No match."))
}
