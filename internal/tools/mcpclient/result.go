package mcpclient

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	fastjson "github.com/segmentio/encoding/json"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// outcome is any result that a call can get. Its fields stay encoded until they are needed,
// so that one of the wrong type costs only itself.
type outcome struct {
	ResultType json.RawMessage

	Content           json.RawMessage
	StructuredContent json.RawMessage
	IsError           json.RawMessage
	Meta              json.RawMessage `json:"_meta"`

	Contents json.RawMessage // of a resource
	Messages json.RawMessage // of a prompt

	InputRequests json.RawMessage
	RequestState  json.RawMessage

	TaskID json.RawMessage // in 2026-07-28
	Task   json.RawMessage // in 2025-11-25

	whole json.RawMessage
}

// as decodes a field with the SDK's own decoder, and gives the zero value for one of another type.
func as[T any](raw json.RawMessage) (value T) {
	if len(raw) > 0 && fastjson.Unmarshal(raw, &value) != nil {
		var zero T
		return zero
	}
	return value
}

func decodeOutcome(raw json.RawMessage) *outcome {
	out := new(outcome)
	if _, err := fastjson.Parse(raw, out, fastjson.DontCopyRawMessage); err != nil {
		*out = outcome{}
	}
	out.whole = raw
	return out
}

func (out *outcome) taskID() string {
	if as[string](out.ResultType) == "task" {
		return as[string](out.TaskID)
	}
	if out.Task != nil && len(mcpwire.DecodeParts(out.Content)) == 0 {
		return as[struct{ TaskID string }](out.Task).TaskID
	}
	return ""
}

// result returns a finished call's result. Its content is all that the model needs to read.
func (out *outcome) result() *tool.Result {
	r := &tool.Result{Content: out.content(), IsError: as[bool](out.IsError)}
	r.Labels = mcpwire.LabelsOf(as[map[string]any](out.Meta))
	if string(out.StructuredContent) != "null" {
		r.Structured = slices.Clone(out.StructuredContent) // or it would keep the whole result in memory
	}
	switch hasContent := slices.ContainsFunc(r.Content, saysSomething); {
	case hasContent && len(r.Structured) > 0:
		if news := beyond(r.Content, r.Structured); news != nil {
			r.Content = append(r.Content, model.Text(string(news)))
		} else if strings.TrimSpace(model.TextOf(r.Content)) == "" {
			r.Content = append(r.Content, model.Text("(media)")) // or the run would show the copy in base64
		}
	case hasContent:
	case len(r.Structured) > 0:
		r.Content = []model.Part{model.Text(string(r.Structured))}
	case out.garbled():
		r.Content = []model.Part{model.Text(string(out.whole))}
	case len(r.Content) == 0:
		r.Content = []model.Part{model.Text("")}
	}
	return r
}

// content returns the blocks of a tool's result, a resource or a prompt.
func (out *outcome) content() []model.Part {
	parts := mcpwire.DecodeParts(out.Content)
	for _, resource := range as[[]json.RawMessage](out.Contents) {
		block := fmt.Appendf(nil, `{"type":"resource","resource":%s}`, resource)
		parts = append(parts, mcpwire.DecodeParts(block)...)
	}
	for _, m := range as[[]struct{ Role, Content json.RawMessage }](out.Messages) {
		parts = append(parts, model.Text("["+as[string](m.Role)+"]"))
		parts = append(parts, mcpwire.DecodeParts(m.Content)...)
	}
	return parts
}

func saysSomething(p model.Part) bool {
	return p.Type != model.TextPart || strings.TrimSpace(p.Text) != ""
}

// garbled reports whether a result that has no content holds something in a shape of its own.
func (out *outcome) garbled() bool {
	var fields map[string]json.RawMessage
	if fastjson.Unmarshal(out.whole, &fields) != nil {
		return len(out.whole) > 0
	}
	for _, known := range [...]string{"content", "structuredContent", "isError", "resultType", "_meta"} {
		delete(fields, known)
	}
	return len(fields) > 0
}

// beyond returns what structured content says that the blocks do not, or nil. Most servers send
// the same twice, as MCP advises, and many wrap the copy in a field such as result.
func beyond(blocks []model.Part, structured json.RawMessage) json.RawMessage {
	text := model.TextOf(blocks)
	if text == string(structured) {
		return nil
	}
	said := said{blocks: blocks, text: text}
	for _, block := range blocks {
		said.values = append(said.values, valueOf(block.Text))
	}
	whole := valueOf(string(structured))
	if slices.ContainsFunc(said.values, func(v any) bool { return reflect.DeepEqual(v, whole) }) || said.has(structured) {
		return nil
	}

	fields := as[map[string]json.RawMessage](structured)
	if fields == nil {
		return structured
	}
	all := len(fields)
	for name, value := range fields {
		if said.has(value) {
			delete(fields, name)
		}
	}
	switch len(fields) {
	case 0:
		return nil
	case all:
		return structured
	}
	rest, _ := fastjson.Append(nil, fields, fastjson.SortMapKeys) // it was decoded just now
	return rest
}

// said is a result's content, in the forms that a copy of it may take.
type said struct {
	blocks []model.Part
	text   string
	values []any // of each block
}

// has reports whether a value only repeats the content. It errs towards no, since a
// repeat costs tokens and a loss costs the answer.
func (s said) has(raw json.RawMessage) bool {
	value := valueOf(string(raw))
	switch value := value.(type) {
	case string:
		if 2*len(value) > len(s.text) && strings.Contains(s.text, value) { // all of it, but for a heading
			return true
		}
	case []any:
		if s.hasItems(value) || reflect.DeepEqual(mcpwire.DecodeParts(raw), s.blocks) {
			return true
		}
	}
	return len(s.values) == 1 && reflect.DeepEqual(s.values[0], value)
}

// hasItems reports whether each item of a list has a block of its own.
func (s said) hasItems(items []any) bool {
	if len(items) != len(s.blocks) {
		return false
	}
	for i, item := range items {
		if !reflect.DeepEqual(item, s.values[i]) && !reflect.DeepEqual(item, s.blocks[i].Text) {
			return false
		}
	}
	return true
}

// valueOf returns the JSON that a text is, with its numbers as written, or else the text.
func valueOf(text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text)) // unlike the SDK's, it limits nesting
	decoder.UseNumber()
	if decoder.Decode(&value) != nil || strings.TrimSpace(text[decoder.InputOffset():]) != "" {
		return text
	}
	return value
}
