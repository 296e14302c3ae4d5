package openai

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// Chat returns the format of /chat/completions.
func Chat(s Settings) wire.Format {
	return &chat{
		Settings: s,
		mistral:  s.modelIs("stral", "xtral"),
		gemini:   s.Dialect == Compatible && s.modelIs("gemini"),
		deepSeek: s.Dialect == Compatible && strings.HasPrefix(s.Model, "deepseek-") && !s.modelIs("/", "-r1"),
		claude:   s.modelIs("claude"),
	}
}

type chat struct {
	Settings
	mistral  bool // call IDs are nine letters or digits, and turns alternate
	gemini   bool // the first call of each reply needs a signature
	deepSeek bool // by its name, it is on DeepSeek's own service: each reply needs reasoning, if only a blank
	claude   bool // call IDs hold only letters, digits, _ and -
}

func (c *chat) Rules() wire.Rules {
	r := c.rules("messages")
	r.SystemMessage, r.Alternates = true, c.mistral
	return r
}

func (c *chat) Fields(t wire.Turn) wire.Object {
	fields := wire.Object{"model": c.Model, "stream": true, "stream_options": wire.Object{"include_usage": true}}
	capField := "max_tokens"
	if c.official() {
		capField = "max_completion_tokens"
	}
	if effort := t.Effort(c.ReasoningEffort); effort != "" && c.Dialect == OpenRouter {
		fields["reasoning"] = wire.Object{"effort": effort}
	} else if effort != "" {
		fields["reasoning_effort"] = effort
	}
	if c.Dialect == OpenRouter && c.modelIs("anthropic/") {
		fields["cache_control"] = wire.Object{"type": "ephemeral"}
	}
	if format := c.outputFormat(t); format != nil {
		fields["response_format"] = wire.Object{"type": "json_schema", "json_schema": format}
	}
	c.putControls(fields, t.Controls)
	return t.Sampling(fields, cmp.Or(c.MaxTokensField, capField))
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
		writeDataURL(b.Raw(`{"type":"file","file":{"filename":`).Quote(fileName(p)).Raw(`,"file_data":`), p).Raw("}},")
	default:
		writeDataURL(b.Raw(`{"type":"image_url","image_url":{"url":`), p).Raw("}},")
	}
}

func (c *chat) writeAssistant(b *wire.Buffer, m *model.Message) {
	b.Raw(`{"role":"assistant","content":`)
	if text := model.TextOf(m.Parts); text != "" {
		b.Quote(text)
	} else {
		b.Raw("null")
	}
	c.writeReasoning(b, m)
	if wire.Has(m, model.CallPart) {
		b.Raw(`,"tool_calls":[`)
		unsigned := c.gemini && m.Source == ""
		for _, p := range m.Parts {
			if p.Type != model.CallPart {
				continue
			}
			b.Raw(`{"id":`).Quote(c.callID(p.ID)).Raw(`,"type":"function","function":{"name":`).Quote(p.Name)
			b.Raw(`,"arguments":`).Quote(string(p.Arguments)).Raw("}")
			if p.Opaque != nil {
				b.Raw(`,"extra_content":`).JSON(p.Opaque)
			} else if unsigned {
				b.Raw(`,"extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}`)
			}
			b.Raw("},")
			unsigned = false
		}
		b.End("]")
	}
	b.Raw("},")
}

// writeReasoning gives thinking back in the field that it came in. A part's Opaque is
// that field's name, or else a list of OpenRouter's details.
func (c *chat) writeReasoning(b *wire.Buffer, m *model.Message) {
	var field, text string
	if c.deepSeek {
		field = "reasoning_content"
	}
	for _, p := range m.Parts {
		if p.Type != model.ThinkingPart {
			continue
		}
		opaque := gjson.ParseBytes(p.Opaque)
		if opaque.IsArray() {
			b.Raw(`,"reasoning_details":`).JSON(p.Opaque)
			return
		}
		field, text = opaque.Str, text+p.Text
	}
	if strings.HasPrefix(field, "reasoning") {
		b.Raw(",").Quote(field).Raw(":").Quote(text)
	}
}

func (c *chat) WriteResults(b *wire.Buffer, results []*model.Message) {
	for _, m := range results {
		b.Raw(`{"role":"tool","tool_call_id":`).Quote(c.callID(m.CallID)).Raw(`,"content":`).Quote(wire.ResultText(m)).Raw("},")
	}
	wire.WriteResultMedia(c, b, results)
}

// callID keeps an ID where it can, since some models read meaning into their own.
func (c *chat) callID(id string) string {
	const longest, mistralLength = 40, 9
	switch {
	case c.mistral && (len(id) != mistralLength || wire.CallID(id) != id || strings.ContainsAny(id, "_-")):
		return wire.Digest(id, mistralLength)
	case len(id) > longest, c.claude && wire.CallID(id) != id:
		return "call_" + wire.Digest(id, 24)
	}
	return id
}
