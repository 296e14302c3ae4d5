package openai

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

func (c *chat) Reader(d *wire.Draft) func(gjson.Result) error {
	r := &chatReader{Draft: d, billed: c.Dialect == OpenRouter}
	d.AtEnd = r.keepOpaque // a signature may come after the stop reason
	return r.chunk
}

type chatReader struct {
	*wire.Draft
	billed  bool // the usage states a cost in dollars
	refused bool
	calls   []fragment

	details   details
	onMessage attached
	onCalls   map[*wire.Block]*attached
}

// fragment is a piece of a call. The first piece of each call is kept, with its block.
type fragment struct {
	index               int64 // -1 if it has none
	id, name, arguments string
	others              []gjson.Result // each other field's key, and then its value
	block               *wire.Block
}

func (r *chatReader) chunk(chunk gjson.Result) error {
	var err error
	for key, value := range chunk.ForEach {
		switch key.Str {
		case "choices":
			err = r.choice(value.Get("0")) // the usage beside an error is still owed
		case "usage":
			r.usage(value)
		case "model":
			r.ServedBy = cmp.Or(value.Str, r.ServedBy)
		case "x_groq":
			r.usage(value.Get("usage"))
		}
	}
	return err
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
	isWhole := whole.IsObject() && !delta.Exists()
	if isWhole {
		delta, reason = whole, cmp.Or(reason, "stop")
	}
	if err := r.delta(delta, isWhole); err != nil {
		return err
	}
	if reason != "" {
		return r.finish(reason)
	}
	return nil
}

func (r *chatReader) delta(delta gjson.Result, whole bool) error {
	var content, calls, images gjson.Result
	var field, thought string
	for key, value := range delta.ForEach {
		switch key.Str {
		case "content":
			content = value
		case "tool_calls":
			calls = value
		case "reasoning_content", "reasoning":
			if thought == "" {
				field, thought = key.Str, wire.Piece(value)
			}
		case "reasoning_details":
			r.details.add(r.Draft, value)
		case "refusal":
			r.refused = r.refused || value.Str != ""
			r.Text(wire.Piece(value))
		case "annotations":
			for _, annotation := range wire.Items(value) {
				cite(r.Draft, annotation.Get("url_citation"))
			}
		case "images":
			images = value
		case "role":
		default:
			r.onMessage.add(r.Draft, key, value)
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
	return r.images(images)
}

// images takes those that OpenRouter and LiteLLM send as data URLs.
func (r *chatReader) images(list gjson.Result) error {
	for _, image := range wire.Items(list) {
		url := image.Get("image_url.url").Str
		mime, encoded, inline := strings.Cut(strings.TrimPrefix(url, "data:"), ";base64,")
		if !inline {
			r.Cite(model.Citation{URL: url})
		} else if _, err := r.Media(mime, encoded); err != nil {
			return err
		}
	}
	return nil
}

// content takes a string, or the list of typed pieces that Mistral sends.
func (r *chatReader) content(content gjson.Result) {
	r.Text(wire.Piece(content))
	for _, piece := range wire.Items(content) {
		for _, thought := range wire.Items(piece.Get("thinking")) {
			r.Think(wire.Piece(thought.Get("text")))
		}
		r.Text(wire.Piece(piece.Get("text")))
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
		case isAttached(key.Str):
			f.others = append(f.others, key, value)
		}
	}
	return f
}

func (r *chatReader) call(f fragment, whole bool) {
	if f.id == "" && f.name == "" && f.arguments == "" && f.others == nil {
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
	b.ID = cmp.Or(b.ID, f.id)
	if f.name != b.Name {
		b.Name += f.name
	}
	for pair := range slices.Chunk(f.others, 2) {
		r.attachedTo(b).add(r.Draft, pair[0], pair[1])
	}
	if string(b.Content) == "{}" && f.name == "" && strings.HasPrefix(f.arguments, "{") {
		b.Content = b.Content[:0] // it was a placeholder
	}
	if string(b.Content) != f.arguments || !b.Whole() { // some servers end by repeating the call
		r.Append(b, f.arguments)
	}
}

func (r *chatReader) attachedTo(call *wire.Block) *attached {
	if r.onCalls == nil {
		r.onCalls = map[*wire.Block]*attached{}
	}
	if r.onCalls[call] == nil {
		r.onCalls[call] = new(attached)
	}
	return r.onCalls[call]
}

// keepOpaque puts into the reply's parts what the server wants back with them.
func (r *chatReader) keepOpaque() {
	r.details.finish()
	for call, fields := range r.onCalls {
		call.Opaque = fields.opaque()
	}
	if opaque := r.onMessage.opaque(); opaque != nil {
		r.Open(model.ThinkingPart).Opaque = opaque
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

// endings are the ways in which servers say that the model finished its turn.
var endings = []string{
	"stop", "tool_calls", "tool_call", "function_call", "tool_use", "end_turn", "stop_sequence", "eos", "eos_token",
}

func (r *chatReader) finish(reason string) error {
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
	case slices.Contains(endings, lower):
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
	cached := wire.Count(usage, "prompt_tokens_details.cached_tokens")
	r.Usage = model.Usage{
		InputTokens:       input,
		CachedInputTokens: cmp.Or(cached, wire.Count(usage, "prompt_cache_hit_tokens")),
		CacheWriteTokens:  wire.Count(usage, "prompt_tokens_details.cache_write_tokens"),
		OutputTokens:      max(output, wire.Count(usage, "total_tokens")-input), // some count thinking only in the total
	}
	r.ReasoningTokens = wire.Count(usage, "completion_tokens_details.reasoning_tokens")
	if cost := billed(usage); r.billed && cost > 0 && cost < 1e6 {
		r.Usage.CostUSD = cost
	}
}

// billed returns what OpenRouter says that a call has cost. With the user's own provider key, its
// cost is only a fee, and the provider bills the rest. Otherwise that rest is already in the cost.
func billed(usage gjson.Result) float64 {
	cost, upstream := usage.Get("cost").Num, usage.Get("cost_details.upstream_inference_cost").Num
	ownKey := usage.Get("is_byok")
	switch {
	case ownKey.Bool() && upstream == 0:
		return 0 // the price is nearer the truth than the fee alone
	case ownKey.Bool(), !ownKey.Exists() && upstream > cost:
		return cost + upstream
	}
	return cost
}
