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

// The phases of a message. A part keeps its own as its Opaque, since the model wants it back.
const (
	commentary = `"commentary"`
)

func (*responses) Reader(d *wire.Draft) func(gjson.Result) error {
	return (&responsesReader{Draft: d}).event
}

// responsesReader streams text from deltas, and takes all else from finished items.
type responsesReader struct {
	*wire.Draft
	items         int  // how many have finished
	said, thought bool // deltas of the current item have come
	commenting    bool // the current message is commentary, which streams as thinking
	refused       bool

	messages []*wire.Block // those that have a phase
}

func (r *responsesReader) event(event gjson.Result) error {
	switch kind := event.Get("type").Str; kind {
	case "response.output_item.added":
		r.commenting = event.Get("item.phase").Raw == commentary
	case "response.output_text.delta", "response.refusal.delta":
		r.said = true
		r.refused = r.refused || kind == "response.refusal.delta"
		r.say(wire.Piece(event.Get("delta")))
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		r.thought = true
		r.Think(wire.Piece(event.Get("delta")))
	case "response.output_item.done":
		return r.item(event.Get("item"))
	case "response.completed", "response.incomplete", "response.failed":
		return r.finish(event.Get("response"), strings.TrimPrefix(kind, "response."))
	case "":
		if event.Get("output").IsArray() {
			return r.finish(event, "completed")
		}
	}
	return nil
}

func (r *responsesReader) say(text string) {
	if r.commenting {
		r.Think(text)
	} else {
		r.Text(text)
	}
}

func (r *responsesReader) item(item gjson.Result) error {
	r.items++
	switch item.Get("type").Str {
	case "function_call":
		r.call(item)
	case "web_search_call":
		r.Searches++
	case "reasoning":
		r.reasoning(item)
	case "message":
		r.message(item)
	case "image_generation_call":
		if image := item.Get("result").Str; image != "" {
			_, err := r.Media("image/"+cmp.Or(item.Get("output_format").Str, "png"), image)
			return err
		}
	}
	return nil
}

func (r *responsesReader) call(item gjson.Result) {
	b := r.Open(model.CallPart)
	b.ID, b.Name = item.Get("call_id").Str, item.Get("name").Str
	r.Append(b, wire.Arguments(item.Get("arguments")))
	var fields attached
	for key, value := range item.ForEach {
		fields.add(r.Draft, key, value)
	}
	b.Opaque = fields.opaque()
}

func (r *responsesReader) reasoning(item gjson.Result) {
	if !r.thought {
		for _, summary := range wire.Items(item.Get("summary")) {
			r.Think(summary.Get("text").Str)
		}
	}
	r.thought = false
	if item.Get("encrypted_content").Str+item.Get("signature").Str != "" { // the second is OpenRouter's
		r.Current(model.ThinkingPart).Opaque = json.RawMessage(item.Raw)
	}
	if b := r.Last(model.ThinkingPart); b != nil {
		b.Closed = true
	}
}

func (r *responsesReader) message(item gjson.Result) {
	phase := item.Get("phase")
	if !r.said {
		r.commenting = phase.Raw == commentary
	}
	for _, content := range wire.Items(item.Get("content")) {
		r.refused = r.refused || content.Get("type").Str == "refusal"
		if !r.said {
			r.say(content.Get("text").Str + content.Get("refusal").Str)
		}
		for _, source := range wire.Items(content.Get("annotations")) {
			cite(r.Draft, source)
		}
	}
	b := r.Last(model.TextPart)
	if r.commenting {
		b = r.Last(model.ThinkingPart)
	}
	if b != nil && phase.Str != "" {
		b.Opaque, b.Closed = json.RawMessage(phase.Raw), true
		r.messages = append(r.messages, b)
	}
	r.said, r.commenting = false, false
}

// settleCommentary keeps commentary out of the answer. In a reply with no other text, as beside
// calls, it is all that the model has said, and stays text.
func (r *responsesReader) settleCommentary() {
	isCommentary := func(b *wire.Block) bool { return string(b.Opaque) == commentary }
	last := r.Last(model.TextPart)
	answered := last != nil || slices.ContainsFunc(r.messages, func(b *wire.Block) bool { return !isCommentary(b) })
	for _, b := range r.messages {
		switch {
		case !isCommentary(b):
		case answered:
			b.Type = model.ThinkingPart
		default:
			b.Type = model.TextPart
		}
	}
}

func (r *responsesReader) finish(response gjson.Result, status string) error {
	usage := response.Get("usage")
	r.Usage = model.Usage{
		InputTokens:       wire.Count(usage, "input_tokens"),
		CachedInputTokens: wire.Count(usage, "input_tokens_details.cached_tokens"),
		CacheWriteTokens:  wire.Count(usage, "input_tokens_details.cache_write_tokens"),
		OutputTokens:      wire.Count(usage, "output_tokens"),
	}
	r.ReasoningTokens = wire.Count(usage, "output_tokens_details.reasoning_tokens")
	r.ServedBy = response.Get("model").Str
	status = cmp.Or(response.Get("status").Str, status)
	if status == "failed" {
		return wire.ErrorIn(response)
	}
	output := wire.Items(response.Get("output"))
	for _, item := range output[min(r.items, len(output)):] {
		if err := r.item(item); err != nil {
			return err
		}
	}
	r.settleCommentary()

	switch reason := cmp.Or(response.Get("incomplete_details.reason").Str, status); {
	case r.refused:
		r.Stop = model.StopRefusal
	case reason == "completed":
		r.Stop = model.StopEnd
	case reason == "max_output_tokens", reason == "max_tokens":
		r.Stop = model.StopLength
	default:
		r.Stop = model.Stop(reason)
	}
	r.Done = true
	return nil
}

func cite(d *wire.Draft, source gjson.Result) {
	d.Cite(model.Citation{URL: source.Get("url").Str, Title: cmp.Or(source.Get("title").Str, source.Get("filename").Str)})
}
