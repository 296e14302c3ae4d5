package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// What the chat format can do without. These words are stored in journals.
const (
	streamOptions    = "stream_options"
	capField         = "cap_field" // the usual name of the output cap for the dialect
	cacheMark        = "cache_marks"
	nullContent      = "null_content"
	unsignedCalls    = "unsigned_calls"
	missingReasoning = "replies_without_reasoning"
)

// Chat returns the format of /chat/completions. What some families of model need is guessed from the
// name, and learnt from a refusal where the name does not tell.
func Chat(s Settings) wire.Format {
	mistral := s.modelIs("stral", "xtral")
	gemini := s.Dialect == Compatible && s.modelIs("gemini")
	// Under a longer name it is on another host than DeepSeek's own, which has no such need.
	deepSeek := s.Dialect == Compatible && strings.HasPrefix(s.Model, "deepseek-") && !s.modelIs("/", "-r1")
	takesThinking := !s.conceded.Has(wire.ThinkingFields)
	return &chat{
		Settings:       s,
		ids:            wire.IDRules{MaxLength: 40, Plain: s.modelIs("claude"), Regular: mistral}.Without(s.conceded),
		alternates:     mistral,
		needsSignature: takesThinking && (gemini || s.conceded.Has(unsignedCalls)),
		needsReasoning: takesThinking && (deepSeek || s.conceded.Has(missingReasoning)),
	}
}

type chat struct {
	Settings
	ids            wire.IDRules
	alternates     bool
	needsSignature bool // on the first call of each reply
	needsReasoning bool // on each reply, if only a blank
}

func (c *chat) Rules() wire.Rules {
	r := c.rules("messages")
	r.SystemMessage, r.Alternates = true, c.alternates
	r.API = "chat"
	r.WrongAPI = func(_ int, words string) bool {
		return wire.ContainsAny(words, "v1/responses", "use the responses api", "not supported in the v1/chat/completions",
			"chatcompletion operation does not work", "the requested operation is unsupported")
	}
	r.Remedies = []wire.Remedy{
		{
			What: streamOptions, Change: "without asking for token counts in the stream",
			Signs: []string{"stream_options", "include_usage"},
		},
		streamingRemedy(),
		{
			What: capField, Change: "with the other name for max_tokens",
			Signs: []string{"max_tokens", "max_completion_tokens"}, And: wire.NotTaken(),
		},
		{
			What: cacheMark, Change: "without cache marks", Signs: []string{"cache_control"},
			Loss: "prompts are not cached, since the server refuses cache marks",
		},
		{
			What: unsignedCalls, Change: "with a placeholder signature on earlier tool calls",
			Signs: []string{"thought_signature", "thought signature"},
		},
		{
			What: missingReasoning, Change: "with a reasoning field on every earlier reply",
			Signs: []string{"reasoning_content"}, And: []string{"passed back", "missing"},
		},
		{
			What: nullContent, Change: "with empty text in replies that only call tools",
			Signs: []string{"content"}, And: []string{"null", "nonetype"},
		},
	}
	return r
}

func (c *chat) Without(conceded wire.Conceded) wire.Format {
	s := c.Settings
	s.conceded = conceded
	return Chat(s)
}

func (c *chat) Fields(t wire.Turn) wire.Object {
	streams := !c.conceded.Has(streaming)
	fields := wire.Object{"model": c.Model, "stream": streams}
	if streams && !c.conceded.Has(streamOptions) {
		fields["stream_options"] = wire.Object{"include_usage": true}
	}
	if effort := t.Effort(c.ReasoningEffort); effort != "" && c.Dialect == OpenRouter {
		fields["reasoning"] = wire.Object{"effort": effort}
	} else if effort != "" {
		fields["reasoning_effort"] = effort
	}
	if c.Dialect == OpenRouter && c.modelIs("anthropic/") && !c.conceded.Has(cacheMark) {
		fields["cache_control"] = wire.Object{"type": "ephemeral"}
	}
	if format := c.outputFormat(t); format != nil {
		fields["response_format"] = wire.Object{"type": "json_schema", "json_schema": format}
	}
	c.putControls(fields, t.Controls)
	return t.Sampling(fields, c.maxTokensField())
}

func (c *chat) maxTokensField() string {
	usual, other := "max_tokens", "max_completion_tokens"
	if c.official() {
		usual, other = other, usual
	}
	if c.conceded.Has(capField) {
		return cmp.Or(c.MaxTokensField, other)
	}
	return cmp.Or(c.MaxTokensField, usual)
}

func (*chat) Tools(tools []model.Tool) []any { return Functions(tools) }

func (c *chat) WriteMessage(b *wire.Buffer, m *model.Message) {
	switch {
	case m.Role == model.Assistant:
		c.writeAssistant(b, m)
	case wire.Has(m, model.MediaPart):
		b.Raw(`{"role":"user","content":[`)
		for _, p := range m.Parts {
			writeChatPart(b, p)
		}
		b.End("]},")
	default:
		b.Raw(`{"role":"user","content":`).Quote(model.TextOf(m.Parts)).Raw("},")
	}
}

func writeChatPart(b *wire.Buffer, p model.Part) {
	switch {
	case p.Type == model.TextPart:
		b.Raw(`{"type":"text","text":`).Quote(p.Text).Raw("},")
	case p.MIME == wire.PDF:
		b.Raw(`{"type":"file","file":{"filename":`).Quote(fileName(p)).Raw(`,"file_data":`)
		writeDataURL(b, p).Raw("}},")
	default:
		writeDataURL(b.Raw(`{"type":"image_url","image_url":{"url":`), p).Raw("}},")
	}
}

func (c *chat) writeAssistant(b *wire.Buffer, m *model.Message) {
	b.Raw(`{"role":"assistant","content":`)
	if text := model.TextOf(m.Parts); text != "" || c.conceded.Has(nullContent) {
		b.Quote(text)
	} else {
		b.Raw("null")
	}
	c.writeReasoning(b, m)
	if wire.Has(m, model.CallPart) {
		c.writeCalls(b, m)
	}
	b.Raw("},")
}

func (c *chat) writeCalls(b *wire.Buffer, m *model.Message) {
	b.Raw(`,"tool_calls":[`)
	unsigned := c.needsSignature && m.Source == ""
	for _, p := range m.Parts {
		if p.Type != model.CallPart {
			continue
		}
		b.Raw(`{"id":`).Quote(c.ids.CallID(p.ID, m)).Raw(`,"type":"function","function":{"name":`).Quote(p.Name)
		b.Raw(`,"arguments":`).Quote(string(p.Arguments)).Raw("}")
		switch {
		case unsigned:
			b.Raw(`,"extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}`)
		case p.Opaque != nil && !writeAttached(b, p.Opaque):
			b.Raw(`,"extra_content":`).JSON(p.Opaque) // as journals of format 1 keep it
		}
		b.Raw("},")
		unsigned = false
	}
	b.End("]")
}

// writeReasoning gives thinking back in the field that it came in. A part's Opaque is that
// field's name, a list of OpenRouter's details, or the fields that a proxy attached.
func (c *chat) writeReasoning(b *wire.Buffer, m *model.Message) {
	var field, text string
	var details json.RawMessage
	if c.needsReasoning {
		field = "reasoning_content"
	}
	for _, p := range m.Parts {
		if p.Type != model.ThinkingPart {
			continue
		}
		switch opaque := gjson.ParseBytes(p.Opaque); {
		case opaque.IsArray():
			details = p.Opaque
		case strings.HasPrefix(opaque.Str, "reasoning"):
			field, text = opaque.Str, text+p.Text
		default:
			writeAttached(b, p.Opaque)
		}
	}
	if details != nil {
		b.Raw(`,"reasoning_details":`).JSON(details)
	} else if field != "" {
		b.Raw(",").Quote(field).Raw(":").Quote(text)
	}
}

func (c *chat) WriteResults(b *wire.Buffer, results []*model.Message) {
	for _, m := range results {
		b.Raw(`{"role":"tool","tool_call_id":`).Quote(c.ids.CallID(m.CallID, m))
		b.Raw(`,"content":`).Quote(wire.ResultText(m)).Raw("},")
	}
}
