package loop

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// What a message and a piece of media count for when sizing a request, in bytes of text.
const (
	messageOverhead = 32
	mediaBytes      = 5000
)

// conversation is the history as a model is sent it. Whatever arrived, it can be sent:
// see model.Message for the rules that it keeps.
type conversation struct {
	messages []*model.Message
	bytes    int
	task     *model.Message // the current run's input
	summary  *model.Message // stands for what was compacted away; first if there is one
	callIDs  map[string]bool
	targets  map[string]string // the PROVIDER/MODEL that last replied under each alias

	setAside archive
	found    []string // tools that searches turned up, oldest first
	hidden   bool     // compaction has put a search in place of the tools
	shown    shownTools
	gauge    gauge
}

func userMessage(text string) *model.Message {
	return &model.Message{Role: model.User, Parts: []model.Part{model.Text(text)}}
}

func (c *conversation) add(m *model.Message) {
	c.messages = append(c.messages, m)
	c.bytes += sizeOf(m)
}

func sizeOf(m *model.Message) int {
	size := messageOverhead
	for _, p := range m.Parts {
		size += len(p.Text) + len(p.Name) + len(p.Arguments)
		if p.Type == model.MediaPart {
			size += mediaBytes
		}
	}
	return size
}

func (c *conversation) addTask(input []model.Part) {
	c.task = &model.Message{Role: model.User, Parts: slices.DeleteFunc(slices.Clone(input), blank)}
	if len(c.task.Parts) == 0 {
		c.task = userMessage("Begin.")
	}
	c.add(c.task)
}

func blank(p model.Part) bool {
	return p.Type == model.TextPart && strings.TrimSpace(p.Text) == "" && p.Opaque == nil
}

// addReply adds a reply in a form that any provider takes back, and returns the IDs of its calls.
func (c *conversation) addReply(b *journal.ModelReplied) (callIDs []string) {
	m := &model.Message{Role: model.Assistant, Source: b.Model}
	said := false
	for _, p := range b.Parts {
		if blank(p) {
			continue
		}
		if p.Type == model.CallPart {
			p.ID, p.Text = c.uniqueID(p.ID), ""
			if p.Arguments == nil {
				p.Arguments = emptyObject
			}
			if p.Name == "" {
				p.Name = "unnamed"
			}
			callIDs = append(callIDs, p.ID)
		}
		said = said || p.Type == model.CallPart || p.Type == model.TextPart && strings.TrimSpace(p.Text) != ""
		m.Parts = append(m.Parts, p)
	}
	if said {
		c.add(m)
	}
	return callIDs
}

// newTarget returns what a model's name stands for, or "" if that is no news.
func (c *conversation) newTarget(m model.Info) string {
	target := m.Provider + "/" + m.ID
	if m.Provider == "" || target == m.Name || target == c.targets[m.Name] {
		return ""
	}
	return target
}

// messagesFor returns the history for a model. If its alias has been pointed elsewhere, the
// replies under that alias are another model's, whose signatures it would refuse.
func (c *conversation) messagesFor(m model.Info) []*model.Message {
	if c.targets[m.Name] != "" && c.newTarget(m) != "" {
		return disowned(c.messages, m.Name)
	}
	return slices.Clip(c.messages)
}

func (c *conversation) retarget(b *journal.ModelReplied) {
	if b.Target == "" {
		return
	}
	if c.targets[b.Model] != "" {
		c.messages, c.gauge = disowned(c.messages, b.Model), gauge{}
	}
	if c.targets == nil {
		c.targets = map[string]string{}
	}
	c.targets[b.Model] = b.Target
}

func disowned(messages []*model.Message, alias string) []*model.Message {
	messages = slices.Clone(messages)
	for i, m := range messages {
		if m.Source == alias {
			messages[i] = &model.Message{Role: m.Role, Parts: m.Parts}
		}
	}
	return messages
}

func (c *conversation) uniqueID(id string) string {
	if c.callIDs == nil {
		c.callIDs = map[string]bool{}
	}
	// The note on a cut result quotes the ID, and must stay small for compaction to get anywhere.
	if len(strconv.Quote(id)) != len(id)+len(`""`) {
		id = ""
	}
	for n := len(c.callIDs) + 1; id == "" || c.callIDs[id]; n++ {
		id = "call_" + strconv.Itoa(n)
	}
	c.callIDs[id] = true
	return id
}

// contentOf returns a result as a model should get it: one text that is never empty, and media.
func contentOf(r *tool.Result) (text string, media []model.Part) {
	for _, p := range r.Content {
		if p.Type == model.MediaPart {
			media = append(media, p)
		}
	}
	switch text = model.TextOf(r.Content); {
	case strings.TrimSpace(text) != "":
		return text, media
	case r.Structured != nil:
		return string(r.Structured), media
	case media != nil:
		return "(media)", media
	}
	return "(no output)", nil
}

func (c *conversation) addResult(call *call, text string, media []model.Part) {
	if shown := call.result.Shown; shown > 0 {
		text = c.setAside.shorten(call.wireID, text, shown)
	}
	c.add(&model.Message{
		Role: model.ToolResult, CallID: call.wireID, Tool: call.Name, IsError: call.result.IsError,
		Parts: append([]model.Part{model.Text(text)}, media...),
	})
	c.addFound(call.result.Found)
}

// clip returns at most n bytes of s, and no broken character.
func clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}
