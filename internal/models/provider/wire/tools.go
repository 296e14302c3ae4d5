package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
)

const maxToolLists = 32

// toolList is a list of tools as it is sent. The runs that offer it and have conceded nothing share it.
type toolList struct {
	source   []model.Tool
	opening  []byte            // the request's field of tools and a comma, or nothing
	original map[string]string // the names that had to change, by their new names
	sent     []model.Tool      // those of source that are in the request, in its order
	warnings []string
}

// is reports whether the list was made from these tools: by identity if it can, else by content.
func (l *toolList) is(tools []model.Tool) bool {
	if len(tools) > 0 && len(tools) == len(l.source) && &tools[0] == &l.source[0] {
		return true
	}
	return slices.EqualFunc(tools, l.source, func(a, b model.Tool) bool {
		return a.Name == b.Name && a.Description == b.Description && a.Strict == b.Strict && bytes.Equal(a.Input, b.Input)
	})
}

// toolCache keeps the lists that were encoded most recently.
type toolCache struct {
	mu    sync.Mutex
	lists []*toolList
}

func (e *encoding) updateTools(req *model.Request) error {
	if e.tools == nil || !e.tools.is(req.Tools) {
		e.tools = e.toolList(req.Tools)
	}
	sent := e.tools.sent
	if limit := e.rules.MaxTools; limit > 0 && len(sent) > limit {
		return Fail(model.Permanent, "it takes at most %d tools and is offered %d (%s): narrow the agent's `tools`",
			limit, len(sent), countByServer(sent))
	}
	// An agent that lost all its tools would make up what they were to find.
	if len(sent) == 0 && len(req.Tools) > 0 && e.conceded.Has(oneTool) && !req.Probe {
		return Fail(model.Permanent, "it refuses every one of the agent's tools: pick a model that can call them")
	}
	return nil
}

func (e *encoding) toolList(tools []model.Tool) *toolList {
	if len(e.conceded) > 0 {
		return e.encodeTools(tools)
	}
	cache := &e.client.tools
	cache.mu.Lock()
	defer cache.mu.Unlock()
	for _, l := range cache.lists {
		if l.is(tools) {
			return l
		}
	}
	l := e.encodeTools(tools)
	cache.lists = slices.Insert(cache.lists[:min(len(cache.lists), maxToolLists-1)], 0, l)
	return l
}

func (e *encoding) encodeTools(tools []model.Tool) *toolList {
	l := &toolList{source: tools, original: map[string]string{}}
	sendable := make([]model.Tool, 0, len(tools))
	for _, t := range tools {
		if e.conceded.Has(oneTool) && e.conceded.HasItem(oneTool, toolItem(t)) {
			continue
		}
		schema, err := e.schemaOf(t)
		if err != nil {
			l.warnings = append(l.warnings, notOffered(t.Name, err.Error()))
			continue
		}
		l.sent = append(l.sent, t)
		if limit := e.rules.MaxDescription; limit > 0 && len(t.Description) > limit {
			t.Description = strings.ToValidUTF8(t.Description[:limit], "")
			l.warnings = append(l.warnings, fmt.Sprintf("the description of tool %s is cut to %d bytes", t.Name, limit))
		}
		name := ToolName(t.Name)
		if name != t.Name {
			l.original[name] = t.Name
		}
		sendable = append(sendable, model.Tool{Name: name, Description: t.Description, Input: schema, Strict: t.Strict})
	}
	var items []any
	if len(sendable) > 0 {
		items = e.Format.Tools(sendable)
	}
	extra, _ := e.client.options.Extra["tools"].([]any)
	items = append(items, extra...)
	if len(items) > 0 {
		l.opening = new(Buffer).Raw(`"tools":`).JSON(Marshal(items)).Raw(",").bytes
	}
	return l
}

// schemaOf returns a tool's schema as it is sent.
func (e *encoding) schemaOf(t model.Tool) (json.RawMessage, error) {
	schema, err := RepairSchema(t.Input)
	switch {
	case err != nil:
		return nil, err
	case e.rules.PlainSchemas,
		e.conceded.HasItem(schemaKeywords, ""),
		e.conceded.HasItem(schemaKeywords, t.Name),
		e.conceded.Has(advancedPatterns) && hasAdvancedPattern(gjson.ParseBytes(schema)):
		return PlainSchema(schema), nil
	}
	return schema, nil
}

func notOffered(name, why string) string { return "tool " + name + " is not offered: " + why }

func countByServer(tools []model.Tool) string {
	counts := map[string]int{}
	for _, t := range tools {
		server, _, found := policy.Split(t.Name)
		if !found {
			server = ""
		}
		counts[cmp.Or(server, "others")]++
	}
	var list []string
	for _, server := range sortedKeys(counts) {
		list = append(list, fmt.Sprintf("%s: %d", server, counts[server]))
	}
	return strings.Join(list, ", ")
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
