package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
)

const (
	maxToolLists = 32
	maxWithdrawn = 8 // a server that refuses more has a fault with tools as such
)

// toolList is a list of tools as it is sent. All the runs that offer it share it.
type toolList struct {
	source   []model.Tool
	opening  []byte            // the start of the body, up to the next field
	original map[string]string // the names that had to change, by their new names
	sent     []string          // the original names, in the order of the request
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

func (c *Client) toolList(tools []model.Tool) (*toolList, error) {
	if limit := c.rules.MaxTools; limit > 0 && len(tools) > limit {
		return nil, Fail(model.Permanent, "it takes at most %d tools and is offered %d (%s): narrow the agent's `tools`",
			limit, len(tools), countByServer(tools))
	}
	c.tools.mu.Lock()
	defer c.tools.mu.Unlock()
	for _, l := range c.tools.lists {
		if l.is(tools) {
			return l, nil
		}
	}
	l := c.encodeTools(tools)
	c.tools.lists = slices.Insert(c.tools.lists[:min(len(c.tools.lists), maxToolLists-1)], 0, l)
	return l, nil
}

func (c *Client) encodeTools(tools []model.Tool) *toolList {
	l := &toolList{source: tools, original: map[string]string{}}
	sendable := make([]model.Tool, 0, len(tools))
	for _, t := range tools {
		schema, err := RepairSchema(t.Input)
		if err != nil {
			l.warnings = append(l.warnings, notOffered(t.Name, err.Error()))
			continue
		}
		if t.Strict {
			schema = t.Input // a repaired schema may allow more
		}
		if limit := c.rules.MaxDescription; limit > 0 && len(t.Description) > limit {
			t.Description = strings.ToValidUTF8(t.Description[:limit], "")
			l.warnings = append(l.warnings, fmt.Sprintf("the description of tool %s is cut to %d bytes", t.Name, limit))
		}
		name := ToolName(t.Name)
		if name != t.Name {
			l.original[name] = t.Name
		}
		l.sent = append(l.sent, t.Name)
		sendable = append(sendable, model.Tool{Name: name, Description: t.Description, Input: schema, Strict: t.Strict})
	}
	var items []any
	if len(sendable) > 0 {
		items = c.format.Tools(sendable)
	}
	extra, _ := c.options.Extra["tools"].([]any)
	b := new(Buffer).Raw("{")
	if items = append(items, extra...); len(items) > 0 {
		b.Raw(`"tools":`).JSON(Marshal(items)).Raw(",")
	}
	l.opening = b.bytes
	return l
}

func notOffered(name, why string) string { return "tool " + name + " is not offered: " + why }

type withdrawal struct{ name, why string }

// withdrawTool leaves out the tool whose definition an error names, and reports whether there was one.
func (e *encoding) withdrawTool(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	if !ok || r.Fault != model.Permanent || len(e.withdrawn) == maxWithdrawn {
		return false
	}
	i, ok := refusedTool(r.body)
	if !ok || i >= len(e.tools.sent) || len(e.tools.sent) == 1 {
		return false
	}
	e.withdrawn = append(e.withdrawn, withdrawal{e.tools.sent[i], r.Message})
	return true
}

func (e *encoding) offered(tools []model.Tool) []model.Tool {
	if e.withdrawn == nil {
		return tools
	}
	return slices.DeleteFunc(slices.Clone(tools), func(t model.Tool) bool {
		return slices.ContainsFunc(e.withdrawn, func(w withdrawal) bool { return w.name == t.Name })
	})
}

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
	for _, server := range slices.Sorted(maps.Keys(counts)) {
		list = append(list, fmt.Sprintf("%s: %d", server, counts[server]))
	}
	return strings.Join(list, ", ")
}
