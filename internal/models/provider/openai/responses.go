package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// Responses returns the format of /responses. Nothing is stored at the provider:
// each request holds the whole conversation.
func Responses(s Settings) wire.Format { return &responses{s} }

type responses struct{ Settings }

func (r *responses) Rules() wire.Rules { return r.rules("input") }

func (r *responses) Fields(t wire.Turn) wire.Object {
	fields := wire.Object{"model": r.Model, "stream": true, "store": false}
	if t.Instructions != "" {
		fields["instructions"] = t.Instructions
	}
	effort := t.Effort(r.ReasoningEffort)
	if effort != "" {
		fields["reasoning"] = wire.Object{"effort": effort}
	}
	if effort != "" || r.reasons() {
		fields["include"] = []string{"reasoning.encrypted_content"}
	}
	if format := r.outputFormat(t); format != nil {
		format["type"] = "json_schema"
		fields["text"] = wire.Object{"format": format}
	}
	if t.MaxTokens > 0 {
		const leastCap = 16
		t.MaxTokens = max(t.MaxTokens, leastCap)
	}
	r.putControls(fields, t.Controls)
	return t.Sampling(fields, "max_output_tokens")
}

func (*responses) Tools(tools []model.Tool) (items []any) {
	for _, t := range tools {
		item := function(t)
		item["type"], item["strict"] = "function", t.Strict // this API's default is strict
		items = append(items, item)
	}
	return items
}

func (*responses) WriteMessage(b *wire.Buffer, m *model.Message) {
	if m.Role == model.Assistant {
		for _, p := range m.Parts {
			writeOutputItem(b, p)
		}
		return
	}
	b.Raw(`{"type":"message","role":"user","content":[`)
	for _, p := range m.Parts {
		switch {
		case p.Type == model.TextPart:
			b.Raw(`{"type":"input_text","text":`).Quote(p.Text)
		case p.MIME == wire.PDF:
			writeDataURL(b.Raw(`{"type":"input_file","filename":`).Quote(fileName(p)).Raw(`,"file_data":`), p)
		default:
			writeDataURL(b.Raw(`{"type":"input_image","detail":"auto","image_url":`), p)
		}
		b.Raw("},")
	}
	b.End("]},")
}

func writeOutputItem(b *wire.Buffer, p model.Part) {
	switch p.Type {
	case model.ThinkingPart:
		if p.Opaque[0] == '{' { // else it is from when the alias spoke the chat format
			b.JSON(p.Opaque).Raw(",")
		}
	case model.CallPart:
		b.Raw(`{"type":"function_call","call_id":`).Quote(wire.CallID(p.ID)).Raw(`,"name":`).Quote(p.Name)
		b.Raw(`,"arguments":`).Quote(string(p.Arguments)).Raw("},")
	default:
		b.Raw(`{"type":"message","role":"assistant","content":`).Quote(p.Text)
		if p.Opaque != nil {
			b.Raw(`,"phase":`).JSON(p.Opaque)
		}
		b.Raw("},")
	}
}

func (r *responses) WriteResults(b *wire.Buffer, results []*model.Message) {
	for _, m := range results {
		b.Raw(`{"type":"function_call_output","call_id":`).Quote(wire.CallID(m.CallID))
		b.Raw(`,"output":`).Quote(wire.ResultText(m)).Raw("},")
	}
	wire.WriteResultMedia(r, b, results)
}

func (*responses) Reader(d *wire.Draft) func(gjson.Result) error {
	return (&responsesReader{Draft: d}).event
}

// responsesReader streams text from deltas, and takes all else from finished items.
type responsesReader struct {
	*wire.Draft
	items         int  // how many have finished
	said, thought bool // deltas have come
	refused       bool
}

func (r *responsesReader) event(event gjson.Result) error {
	switch kind := event.Get("type").Str; kind {
	case "response.output_text.delta", "response.refusal.delta":
		r.said, r.refused = true, r.refused || kind == "response.refusal.delta"
		r.Text(event.Get("delta").Str)
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		r.thought = true
		r.Think(event.Get("delta").Str)
	case "response.output_item.done":
		r.item(event.Get("item"))
	case "response.completed", "response.incomplete", "response.failed":
		return r.finish(event.Get("response"), strings.TrimPrefix(kind, "response."))
	case "":
		if event.Get("output").IsArray() {
			return r.finish(event, "completed")
		}
	}
	return nil
}

func (r *responsesReader) item(item gjson.Result) {
	r.items++
	switch item.Get("type").Str {
	case "function_call":
		b := r.Open(model.CallPart)
		b.ID, b.Name = item.Get("call_id").Str, item.Get("name").Str
		r.Append(b, wire.Arguments(item.Get("arguments")))
	case "reasoning":
		for _, summary := range wire.Items(item.Get("summary")) {
			if !r.thought {
				r.Think(summary.Get("text").Str)
			}
		}
		if item.Get("encrypted_content").Str != "" {
			b := r.Current(model.ThinkingPart)
			b.Opaque, b.Closed = json.RawMessage(item.Raw), true
		}
		r.thought = false
	case "message":
		for _, content := range wire.Items(item.Get("content")) {
			r.refused = r.refused || content.Get("type").Str == "refusal"
			if !r.said {
				r.Text(content.Get("text").Str + content.Get("refusal").Str)
			}
		}
		if b, phase := r.Last(model.TextPart), item.Get("phase"); b != nil && phase.Str != "" {
			b.Opaque, b.Closed = json.RawMessage(phase.Raw), true
		}
		r.said = false
	}
}

func (r *responsesReader) finish(response gjson.Result, status string) error {
	if status = cmp.Or(response.Get("status").Str, status); status == "failed" {
		return wire.ErrorIn(response)
	}
	output := wire.Items(response.Get("output"))
	for _, item := range output[min(r.items, len(output)):] {
		r.item(item)
	}
	usage := response.Get("usage")
	r.Usage = model.Usage{
		InputTokens:       wire.Count(usage, "input_tokens"),
		CachedInputTokens: wire.Count(usage, "input_tokens_details.cached_tokens"),
		CacheWriteTokens:  wire.Count(usage, "input_tokens_details.cache_write_tokens"),
		OutputTokens:      wire.Count(usage, "output_tokens"),
	}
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
