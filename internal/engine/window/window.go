// Package window keeps a conversation as a model is sent it, and keeps it within the model's
// context window.
//
// Like the loop, it is pure. The loop feeds a [Window] the events of a journal, and asks it for the
// next request and for plans to shorten it. A plan changes nothing until it comes back as an event.
package window

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// What a message and a piece of media count for when sizing a request, in bytes of text.
const (
	messageOverhead = 32
	mediaBytes      = 5000
)

// Window is the history as a model is sent it. Whatever arrived, it can be sent:
// see model.Message for the rules that it keeps. The zero Window is empty.
type Window struct {
	messages []*model.Message
	bytes    int
	task     *model.Message // the current run's input
	summary  *model.Message // stands for what was compacted away; first if there is one
	callIDs  map[string]bool
	targets  map[string]string // the PROVIDER/MODEL that last replied under each alias

	// What the summary message is made of.
	summaryText string
	said        []saying
	kept        []keptResult // oldest first, those that are still among the messages too

	archive archive
	found   []string // tools that searches turned up, oldest first
	hidden  bool     // compaction has put a search in place of the tools
	shown   shownTools
	gauge   gauge
}

// Frame is all that shares a request with the conversation, or bounds it.
type Frame struct {
	Model       model.Info
	Tools       *Tools
	FixedBytes  int  // of the instructions and the contract, which compaction cannot touch
	ReplyTokens int  // the run's cap on a reply; zero is none
	ResultBytes int  // the most of one result that the model is shown; zero is the default
	NoArchive   bool // the model is not offered the tool that reads the archive
	LastTurn    bool // the model is to be told that it has no turn after this one
}

// Bytes returns the size of the next request.
func (w *Window) Bytes(f Frame) int { return w.fixedBytes(f) + w.bytes }

func (w *Window) fixedBytes(f Frame) int {
	bytes := f.FixedBytes + w.shownTools(f.Tools).bytes
	if w.hasNotice(f) {
		bytes += sizeOf(lastTurnNotice)
	}
	return bytes
}

// Rewind goes back to an earlier copy of the Window. What was archived since stays readable.
func (w *Window) Rewind(earlier Window) {
	earlier.archive = w.archive
	earlier.messages = slices.Clip(earlier.messages)
	*w = earlier
}

// noteSource is the Source of the user's messages that troupe itself has written.
const noteSource = "(troupe)"

func note(text string) *model.Message {
	return &model.Message{Role: model.User, Source: noteSource, Parts: []model.Part{model.Text(text)}}
}

func (w *Window) add(m *model.Message) {
	w.messages = append(w.messages, m)
	w.bytes += sizeOf(m)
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

// AddTask adds a run's input, which compaction keeps for as long as that run lasts.
func (w *Window) AddTask(input []model.Part) {
	w.task = &model.Message{Role: model.User, Parts: slices.DeleteFunc(slices.Clone(input), blank)}
	if len(w.task.Parts) == 0 {
		w.task = note("Begin.")
	}
	w.add(w.task)
}

// AddUserMessage adds words of the user's other than the task. Compaction keeps them as long as it can.
func (w *Window) AddUserMessage(input []model.Part) {
	if parts := slices.DeleteFunc(slices.Clone(input), blank); len(parts) > 0 {
		w.add(&model.Message{Role: model.User, Parts: parts})
	}
}

// AddNote adds what troupe itself has to tell the model, as a user's message.
func (w *Window) AddNote(text string) { w.add(note(text)) }

func blank(p model.Part) bool {
	return p.Type == model.TextPart && strings.TrimSpace(p.Text) == "" && p.Opaque == nil
}

// AddReply adds a reply in a form that any provider takes back, and returns the IDs of its calls.
func (w *Window) AddReply(b *journal.ModelReplied) (callIDs []string) {
	m := &model.Message{Role: model.Assistant, Source: b.Model}
	hasContent := false
	for _, p := range b.Parts {
		switch {
		case blank(p):
			continue
		case p.Type == model.CallPart:
			p = w.sendableCall(p)
			callIDs = append(callIDs, p.ID)
		case p.Type == model.MediaPart, p.Type == model.TextPart && strings.TrimSpace(p.Text) != "":
			hasContent = true
		}
		m.Parts = append(m.Parts, p)
	}
	// Providers refuse a message that is empty, or holds only thinking.
	if hasContent || len(callIDs) > 0 {
		w.add(m)
	}
	return callIDs
}

// sendableCall gives a call the ID, name and arguments that providers insist on.
func (w *Window) sendableCall(call model.Part) model.Part {
	call.ID = w.uniqueID(call.ID)
	call.Text = ""
	if call.Arguments == nil {
		call.Arguments = json.RawMessage("{}")
	}
	if call.Name == "" {
		call.Name = "unnamed"
	}
	return call
}

func (w *Window) uniqueID(id string) string {
	if w.callIDs == nil {
		w.callIDs = map[string]bool{}
	}
	// The note on a truncated result quotes the ID, and must stay small for compaction to get anywhere.
	if len(strconv.Quote(id)) != len(id)+len(`""`) {
		id = ""
	}
	for n := len(w.callIDs) + 1; id == "" || w.callIDs[id]; n++ {
		id = "call_" + strconv.Itoa(n)
	}
	w.callIDs[id] = true
	return id
}

// NewTarget returns the PROVIDER/MODEL that a model's name stands for, or "" if that is no news.
func (w *Window) NewTarget(m model.Info) string {
	target := m.Provider + "/" + m.ID
	if m.Provider == "" || target == m.Name || target == w.targets[m.Name] {
		return ""
	}
	return target
}

// Messages returns the history for a model. If its alias has been pointed elsewhere, the
// replies under that alias are another model's, whose signatures it would refuse.
func (w *Window) Messages(m model.Info) []*model.Message {
	if w.targets[m.Name] != "" && w.NewTarget(m) != "" {
		return disowned(w.messages, m.Name)
	}
	return slices.Clip(w.messages)
}

// Observe learns from a reply which model is behind its alias, and how that model counts tokens.
// It comes before AddReply, and is for replies that are not added too.
func (w *Window) Observe(b *journal.ModelReplied) {
	if b.Target != "" {
		w.retarget(b.Model, b.Target)
	}
	w.gauge.calibrate(b, len(w.messages))
}

func (w *Window) retarget(alias, target string) {
	if w.targets[alias] != "" {
		w.Disown(alias)
		w.ForgetModel()
	}
	if w.targets == nil {
		w.targets = map[string]string{}
	}
	w.targets[alias] = target
}

// Disown makes the replies so far under an alias count as another model's, so that they are
// sent without their thinking and signatures.
func (w *Window) Disown(alias string) { w.messages = disowned(w.messages, alias) }

func disowned(messages []*model.Message, alias string) []*model.Message {
	messages = slices.Clone(messages)
	for i, m := range messages {
		if m.Source == alias {
			messages[i] = &model.Message{Role: m.Role, Parts: m.Parts}
		}
	}
	return messages
}

// ContentOf returns a result as a model should get it: one text that is never empty, and media.
func ContentOf(r *tool.Result) (text string, media []model.Part) {
	for _, p := range r.Content {
		if p.Type == model.MediaPart {
			media = append(media, p)
		}
	}
	text = model.TextOf(r.Content)
	switch {
	case strings.TrimSpace(text) != "":
		return text, media
	case r.Structured != nil:
		return string(r.Structured), media
	case media != nil:
		return "(media)", media
	}
	return "(no output)", nil
}

// AddResult answers the call that AddReply gave the ID callID. Text and media are from ContentOf.
func (w *Window) AddResult(callID string, b *journal.ToolFinished, text string, media []model.Part) {
	if b.Shown > 0 {
		text = w.archive.truncate(callID, text, b.Shown)
	}
	if b.Keep != "" && !b.IsError {
		w.keep(keptResult{Name: b.Keep, CallID: callID, Text: text})
	}
	parts := append([]model.Part{model.Text(text)}, media...)
	if b.Note != "" {
		parts = slices.Insert(parts, 1, model.Text(b.Note))
	}
	w.add(&model.Message{Role: model.ToolResult, CallID: callID, Tool: b.Tool, IsError: b.IsError, Parts: parts})
	w.addFound(b.Found)
}

// AddPending answers a call that has no result yet, with a text that says what it waits for.
func (w *Window) AddPending(callID, tool, text string) {
	w.add(&model.Message{Role: model.ToolResult, CallID: callID, Tool: tool, Pending: true, Parts: []model.Part{model.Text(text)}})
}
