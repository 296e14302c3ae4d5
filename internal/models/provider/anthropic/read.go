package anthropic

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// Reader implements [wire.Format].
func (Format) Reader(d *wire.Draft) func(gjson.Result) error {
	return (&reader{Draft: d, open: map[int64]*block{}, cited: map[*wire.Block][]json.RawMessage{}}).event
}

type reader struct {
	*wire.Draft
	open     map[int64]*block // by index; text needs no entry
	uncached int

	// Text that follows text joins its block, and so do its citations, which may come before it.
	citations []json.RawMessage // those of the current content block
	cited     map[*wire.Block][]json.RawMessage
}

// block is a content block other than text.
type block struct {
	*wire.Block
	start gjson.Result
	late  wire.Block // the signature or input that has come in deltas
}

func (r *reader) event(event gjson.Result) error {
	switch event.Get("type").Str {
	case "message_start":
		r.ServedBy = event.Get("message.model").Str
		r.usage(event.Get("message.usage"))
	case "content_block_start":
		r.start(event.Get("index").Int(), event.Get("content_block"))
	case "content_block_delta":
		r.delta(event.Get("index").Int(), event.Get("delta"))
	case "content_block_stop":
		r.stop(event.Get("index").Int())
	case "message_delta":
		r.usage(event.Get("usage"))
		r.finish(event.Get("delta.stop_reason").Str, event.Get("delta.stop_details"))
	case "message_stop":
		r.Done = true
	case "message":
		r.ServedBy = event.Get("model").Str
		for _, content := range wire.Items(event.Get("content")) {
			r.start(0, content)
		}
		r.usage(event.Get("usage"))
		r.finish(cmp.Or(event.Get("stop_reason").Str, "end_turn"), event.Get("stop_details"))
	}
	return nil
}

func (r *reader) start(index int64, content gjson.Result) {
	r.stop(index)
	switch content.Get("type").Str {
	case "text":
		r.Text(wire.Piece(content.Get("text")))
		for _, citation := range wire.Items(content.Get("citations")) {
			r.cite(citation)
		}
	case "tool_use":
		r.open[index] = &block{Block: r.Open(model.CallPart), start: content}
	case "":
	default:
		r.open[index] = &block{Block: r.Open(model.ThinkingPart), start: content}
		r.Think(wire.Piece(content.Get("thinking")))
	}
}

func (r *reader) delta(index int64, delta gjson.Result) {
	switch b, kind := r.open[index], delta.Get("type").Str; {
	case kind == "text_delta":
		r.Text(wire.Piece(delta.Get("text")))
	case kind == "thinking_delta":
		r.Think(wire.Piece(delta.Get("thinking")))
	case kind == "citations_delta":
		r.cite(delta.Get("citation"))
	case b != nil:
		r.Append(&b.late, wire.Piece(delta.Get("partial_json"))+delta.Get("signature").Str)
	}
}

func (r *reader) cite(citation gjson.Result) {
	if !citation.IsObject() {
		return
	}
	r.citations = append(r.citations, json.RawMessage(citation.Raw))
	r.Cite(model.Citation{
		URL:   cmp.Or(citation.Get("url").Str, citation.Get("source").Str),
		Title: cmp.Or(citation.Get("title").Str, citation.Get("document_title").Str),
		Quote: citation.Get("cited_text").Str,
	})
}

// endText gives the citations that have come to the text that they belong to.
func (r *reader) endText() {
	if text := r.Last(model.TextPart); text != nil && r.citations != nil {
		r.cited[text] = append(r.cited[text], r.citations...)
	}
	r.citations = nil
}

func (r *reader) stop(index int64) {
	r.endText()
	b := r.open[index]
	if b == nil {
		return
	}
	delete(r.open, index)
	b.Closed = true
	switch late := string(b.late.Content); b.start.Get("type").Str {
	case "tool_use":
		b.ID, b.Name, b.Content = b.start.Get("id").Str, b.start.Get("name").Str, b.late.Content
		if input := wire.Arguments(b.start.Get("input")); late == "" && input != "{}" {
			r.Append(b.Block, input)
		}
	case "thinking":
		if signature := cmp.Or(late, b.start.Get("signature").Str); signature != "" {
			b.Opaque = wire.Marshal(signature)
		}
	default: // redacted thinking, or the provider's own use of a tool
		b.Opaque = json.RawMessage(b.start.Raw)
		var fields map[string]json.RawMessage
		if b.late.Whole() && json.Unmarshal(b.Opaque, &fields) == nil {
			fields["input"] = b.late.Content
			b.Opaque = wire.Marshal(fields)
		}
	}
}

func (r *reader) finish(reason string, details gjson.Result) {
	if reason == "" {
		return
	}
	for index := range r.open {
		r.stop(index)
	}
	r.endText()
	for text, citations := range r.cited {
		text.Opaque = wire.Marshal(citations)
	}
	r.StopDetail = details.Get("explanation").Str
	if category := details.Get("category").Str; category != "" {
		r.StopDetail = strings.TrimSpace(r.StopDetail + " (category: " + category + ")")
	}
	switch reason {
	case "end_turn", "tool_use", "stop_sequence":
		r.Stop = model.StopEnd
	case "max_tokens":
		r.Stop = model.StopLength
	case "model_context_window_exceeded":
		r.Stop = model.StopWindow
	case "pause_turn":
		r.Stop = model.StopPaused
	default:
		r.Stop = model.Stop(reason) // "refusal" is spelled alike
	}
}

// usage takes running totals, of which an event may give only some.
func (r *reader) usage(usage gjson.Result) {
	u := &r.Usage
	r.uncached = cmp.Or(wire.Count(usage, "input_tokens"), r.uncached)
	u.CachedInputTokens = cmp.Or(wire.Count(usage, "cache_read_input_tokens"), u.CachedInputTokens)
	u.CacheWriteTokens = cmp.Or(wire.Count(usage, "cache_creation_input_tokens"), u.CacheWriteTokens)
	u.OutputTokens = cmp.Or(wire.Count(usage, "output_tokens"), u.OutputTokens)
	r.ReasoningTokens = cmp.Or(wire.Count(usage, "output_tokens_details.thinking_tokens"), r.ReasoningTokens)
	r.Searches = cmp.Or(wire.Count(usage, "server_tool_use.web_search_requests"), r.Searches)
	u.InputTokens = r.uncached + u.CachedInputTokens + u.CacheWriteTokens
}
