package gemini

import (
	"cmp"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// Reader implements [wire.Format].
func (Format) Reader(d *wire.Draft) func(gjson.Result) error { return (&reader{Draft: d}).chunk }

type reader struct {
	*wire.Draft
	token string // the latest with which the reply can be continued
}

func (r *reader) chunk(chunk gjson.Result) error {
	if usage := chunk.Get("usageMetadata"); usage.Get("promptTokenCount").Exists() {
		r.Usage = model.Usage{
			InputTokens:       wire.Count(usage, "promptTokenCount") + wire.Count(usage, "toolUsePromptTokenCount"),
			CachedInputTokens: wire.Count(usage, "cachedContentTokenCount"),
			OutputTokens:      wire.Count(usage, "candidatesTokenCount") + wire.Count(usage, "thoughtsTokenCount"),
		}
		r.ReasoningTokens = wire.Count(usage, "thoughtsTokenCount")
		r.ServedBy = chunk.Get("modelVersion").Str
	}
	if reason := chunk.Get("promptFeedback.blockReason").Str; reason != "" {
		r.Stop, r.StopDetail = model.StopFiltered, reason
	}
	var reason, detail string
	for key, value := range chunk.Get("candidates.0").ForEach {
		switch key.Str {
		case "content":
			for _, part := range wire.Items(value.Get("parts")) {
				if err := r.part(part); err != nil {
					return err
				}
			}
		case "groundingMetadata":
			for _, page := range value.Get("groundingChunks.#.web").Array() {
				r.Cite(model.Citation{URL: page.Get("uri").Str, Title: page.Get("title").Str})
			}
		case "continuationToken":
			r.token = value.Str
		case "finishReason":
			reason = value.Str
		case "finishMessage":
			detail = value.Str
		}
	}
	return r.finish(reason, detail)
}

func (r *reader) part(part gjson.Result) (err error) {
	var b *wire.Block
	call, media := part.Get("functionCall"), part.Get("inlineData")
	switch {
	case call.IsObject():
		b = r.Open(model.CallPart)
		b.ID, b.Name = call.Get("id").Str, call.Get("name").Str
		r.Append(b, cmp.Or(wire.Arguments(call.Get("args")), "{}"))
	case part.Get("thought").Bool(): // an image here is only a sketch
		r.Think(wire.Piece(part.Get("text")))
		b = r.Last(model.ThinkingPart)
	case media.IsObject():
		b, err = r.Media(media.Get("mimeType").Str, media.Get("data").Str)
	default:
		r.Text(wire.Piece(part.Get("text")))
		b = r.Last(model.TextPart)
	}
	if signature := part.Get("thoughtSignature"); b != nil && signature.Str != "" {
		b.Opaque = json.RawMessage(signature.Raw)
	}
	return err
}

func (r *reader) finish(reason, detail string) error {
	switch reason {
	case "", "FINISH_REASON_UNSPECIFIED":
	case "STOP":
		r.Stop = model.StopEnd
	case "MAX_TOKENS":
		r.Stop = model.StopLength
	case "CONTINUATION":
		r.Stop = model.StopLength // unless the rest comes
		if r.token != "" {
			r.Continuation = wire.Object{"continuationToken": r.token}
		}
	case "SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION",
		"IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION":
		r.Stop, r.StopDetail = model.StopFiltered, cmp.Or(detail, reason)
	case "MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL":
		return wire.Fail(model.Transient, "the reply ended with %s", reason)
	case "MISSING_THOUGHT_SIGNATURE":
		return wire.Refusal(reason)
	default:
		r.Stop, r.StopDetail = model.Stop(reason), detail
	}
	return nil
}
