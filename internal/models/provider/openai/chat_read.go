package openai

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

func (c *chat) Reader(d *wire.Draft) func(gjson.Result) error {
	return (&chatReader{Draft: d, billed: c.Dialect == OpenRouter}).chunk
}

type chatReader struct {
	*wire.Draft
	billed  bool // the usage states a cost in dollars
	refused bool
	calls   []fragment
	details details
}

// fragment is a piece of a call. The first piece of each is kept, with its block.
type fragment struct {
	index               int64 // -1 if it has none
	id, name, arguments string
	extra               string
	block               *wire.Block
}

func (r *chatReader) chunk(chunk gjson.Result) error {
	for key, value := range chunk.ForEach {
		switch key.Str {
		case "choices":
			if err := r.choice(value.Get("0")); err != nil {
				return err
			}
		case "usage":
			r.usage(value)
		case "x_groq":
			r.usage(value.Get("usage"))
		}
	}
	return nil
}

func (r *chatReader) choice(choice gjson.Result) error {
	var reason string
	var delta, whole gjson.Result
	for key, value := range choice.ForEach {
		switch key.Str {
		case "delta":
			delta = value
		case "message":
			whole = value
		case "finish_reason":
			reason = value.Str
		case "native_finish_reason": // OpenRouter's own may be "stop" all the same
			if value.Str == "MALFORMED_FUNCTION_CALL" {
				return r.finish(value.Str)
			}
		case "usage":
			r.usage(value)
		case "error":
			if value.IsObject() {
				return wire.ErrorIn(choice)
			}
		}
	}
	if whole.IsObject() && !delta.Exists() {
		r.delta(whole, true)
		reason = cmp.Or(reason, "stop")
	} else {
		r.delta(delta, false)
	}
	if reason == "" {
		return nil
	}
	return r.finish(reason)
}

func (r *chatReader) delta(delta gjson.Result, whole bool) {
	var content, calls gjson.Result
	var field, thought string
	for key, value := range delta.ForEach {
		switch key.Str {
		case "content":
			content = value
		case "tool_calls":
			calls = value
		case "reasoning_content", "reasoning":
			if thought == "" {
				field, thought = key.Str, value.Str
			}
		case "reasoning_details":
			r.details.add(r.Draft, value)
		case "refusal":
			r.refused = r.refused || value.Str != ""
			r.Text(value.Str)
		}
	}
	if thought != "" {
		r.Think(thought)
		if b := r.Current(model.ThinkingPart); b.Opaque == nil {
			b.Opaque = wire.Marshal(field)
		}
	}
	r.content(content)
	if calls.IsArray() {
		for _, call := range calls.ForEach {
			r.call(parseFragment(call), whole)
		}
	}
}

// content takes a string, or the list of typed pieces that Mistral sends.
func (r *chatReader) content(content gjson.Result) {
	r.Text(content.Str)
	for _, piece := range wire.Items(content) {
		for _, thought := range wire.Items(piece.Get("thinking")) {
			r.Think(thought.Get("text").Str)
		}
		r.Text(piece.Get("text").Str)
	}
}

func parseFragment(call gjson.Result) fragment {
	f := fragment{index: -1}
	for key, value := range call.ForEach {
		switch {
		case value.Type == gjson.Null:
		case key.Str == "index":
			f.index = value.Int()
		case key.Str == "id":
			f.id = value.String()
		case key.Str == "function":
			f.name, f.arguments = value.Get("name").Str, wire.Arguments(value.Get("arguments"))
		case key.Str == "extra_content":
			f.extra = value.Raw
		}
	}
	return f
}

func (r *chatReader) call(f fragment, whole bool) {
	if f.id == "" && f.name == "" && f.arguments == "" && f.extra == "" {
		return
	}
	var b *wire.Block
	if !whole {
		b = r.extended(f)
	}
	if b == nil {
		b = r.Open(model.CallPart)
		f.block = b
		r.calls = append(r.calls, f)
	}
	if b.ID = cmp.Or(b.ID, f.id); f.name != b.Name {
		b.Name += f.name
	}
	if f.extra != "" {
		b.Opaque = json.RawMessage(f.extra)
	}
	if string(b.Content) == "{}" && f.name == "" && strings.HasPrefix(f.arguments, "{") {
		b.Content = b.Content[:0] // it was a placeholder
	}
	if string(b.Content) != f.arguments || !b.Whole() { // some servers end by repeating the call
		r.Append(b, f.arguments)
	}
}

// extended returns the call that a fragment belongs to, or nil if it opens one.
// Servers omit, repeat and reuse both indexes and IDs, so neither settles it alone.
func (r *chatReader) extended(f fragment) *wire.Block {
	var b *wire.Block
	for _, c := range slices.Backward(r.calls) {
		if f.index >= 0 && c.index >= 0 && c.index != f.index {
			continue
		}
		if b == nil {
			b = c.block
		}
		if f.id == "" || f.id == c.block.ID {
			b = c.block
			break
		}
	}
	switch {
	case b == nil:
		return nil
	case f.id != "" && b.ID != "" && f.id != b.ID:
		if f.name == "" && f.arguments != "" && b.Name != "" && !b.Whole() {
			return b // each piece has an ID of its own
		}
		return nil
	case f.name == "" || b.Name == "":
		return b
	case f.name != b.Name:
		if f.id == "" && b.ID != "" && len(b.Content) == 0 {
			return b // the name comes in pieces
		}
		return nil
	case strings.HasPrefix(f.arguments, "{") && b.Whole() && (f.id == "" || f.arguments != string(b.Content)),
		f.arguments == "" && f.id == "" && f.index < 0 && b.Whole():
		return nil // the same tool again
	}
	return b
}

func (r *chatReader) finish(reason string) error {
	r.details.finish()
	switch lower := strings.ToLower(reason); {
	case r.refused:
		r.Stop = model.StopRefusal
	case lower == "error", lower == "insufficient_system_resource", lower == "network_error", lower == "abort",
		strings.Contains(lower, "malformed_function_call"):
		return wire.Fail(model.Transient, "the reply ended with %q", reason)
	case lower == "length", lower == "max_tokens":
		r.Stop = model.StopLength
	case strings.HasPrefix(lower, "content_filter"): // Gemini adds which
		r.Stop = model.StopFiltered
	case lower == "model_length", lower == "model_context_window_exceeded":
		r.Stop = model.StopWindow
	case slices.Contains([]string{"stop", "tool_calls", "tool_call", "function_call", "tool_use", "end_turn", "stop_sequence", "eos", "eos_token"}, lower):
		r.Stop = cmp.Or(r.Stop, model.StopEnd) // a closing "stop" does not undo an earlier reason
	default:
		r.Stop = model.Stop(reason)
	}
	return nil
}

func (r *chatReader) usage(usage gjson.Result) {
	input, output := wire.Count(usage, "prompt_tokens"), wire.Count(usage, "completion_tokens")
	if input+output == 0 {
		return
	}
	r.Usage = model.Usage{
		InputTokens:       input,
		CachedInputTokens: cmp.Or(wire.Count(usage, "prompt_tokens_details.cached_tokens"), wire.Count(usage, "prompt_cache_hit_tokens")),
		CacheWriteTokens:  wire.Count(usage, "prompt_tokens_details.cache_write_tokens"),
		OutputTokens:      max(output, wire.Count(usage, "total_tokens")-input), // some count thinking only in the total
	}
	if cost := usage.Get("cost").Num; r.billed && cost > 0 && cost < 1e6 {
		r.Usage.CostUSD = cost
	}
}

// details gathers OpenRouter's reasoning_details, which stream in pieces and go back whole.
type details struct {
	block  *wire.Block
	pieces *wire.Block // the pieces so far, one JSON value after another
}

func (d *details) add(draft *wire.Draft, list gjson.Result) {
	for _, piece := range wire.Items(list) {
		if d.block == nil {
			d.block, d.pieces = draft.Current(model.ThinkingPart), new(wire.Block)
		}
		draft.Append(d.pieces, piece.Raw+"\n")
	}
}

func (d *details) finish() {
	if d.block == nil || d.pieces.Closed {
		return
	}
	d.pieces.Closed = true
	var items []wire.Object
	var text strings.Builder
	var lastKind string
	gjson.ForEachLine(string(d.pieces.Content), func(piece gjson.Result) bool {
		field := strings.TrimPrefix(piece.Get("type").Str, "reasoning.")
		kind, joins := field+piece.Get("index").Raw, field == "text" || field == "summary"
		if !joins || kind != lastKind {
			items, lastKind = append(items, wire.Object{}), kind
			text.Reset()
		}
		item := items[len(items)-1]
		for key, value := range piece.ForEach {
			if joins && key.Str == field {
				text.WriteString(value.Str)
				item[field] = text.String()
			} else if key.Str != "" && value.Type != gjson.Null && value.Raw != `""` {
				item[key.Str] = json.RawMessage(value.Raw)
			}
		}
		return true
	})
	d.block.Opaque = wire.Marshal(items)
}
