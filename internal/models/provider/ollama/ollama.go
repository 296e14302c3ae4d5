// Package ollama spells Ollama's own chat format, the only one that can set its context size.
package ollama

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/models/provider/openai"
	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// DefaultContextWindow holds a few rounds with tools, which Ollama's own 4,096 does not, and fits a laptop.
const DefaultContextWindow = 16384

// Format is the format of /api/chat.
type Format struct {
	Model           string
	ContextWindow   int
	ReasoningEffort string
}

// Rules implements [wire.Format].
func (Format) Rules() wire.Rules {
	return wire.Rules{
		History: "messages", SystemMessage: true, PlainSchemas: true,
		Media: []string{wire.PNG, wire.JPEG, wire.WebP},
	}
}

// Without implements [wire.Format].
func (f Format) Without(wire.Conceded) wire.Format { return f }

// Fields implements [wire.Format].
func (f Format) Fields(t wire.Turn) wire.Object {
	options := t.Sampling(wire.Object{"num_ctx": f.ContextWindow}, "num_predict")
	fields := wire.Object{
		"model": f.Model, "stream": true,
		"options":  options,
		"truncate": false, // an overflow is an error, so that the run compacts
	}
	switch effort := t.Effort(f.ReasoningEffort); effort {
	case "":
	case "none":
		fields["think"] = false
	case "minimal": // Ollama has neither this level nor the next, so each gets its nearest
		fields["think"] = "low"
	case "xhigh":
		fields["think"] = "high"
	default:
		fields["think"] = effort
	}
	if t.Output != nil && !t.HasTools { // its grammar leaves the model no way to call a tool
		fields["format"] = t.Output
	}
	putControls(fields, options, t.Controls)
	return fields
}

// Tools implements [wire.Format].
func (Format) Tools(tools []model.Tool) []any { return openai.Functions(tools) }

// WriteMessage implements [wire.Format].
func (Format) WriteMessage(b *wire.Buffer, m *model.Message) {
	b.Raw(`{"role":`).Quote(string(m.Role)).Raw(`,"content":`).Quote(model.TextOf(m.Parts))
	if i := slices.IndexFunc(m.Parts, func(p model.Part) bool { return p.Type == model.ThinkingPart }); i >= 0 {
		b.Raw(`,"thinking":`).Quote(m.Parts[i].Text)
	}
	writeList(b, "images", m, model.MediaPart, func(p model.Part) { b.Base64("", p.Data) })
	writeList(b, "tool_calls", m, model.CallPart, func(p model.Part) {
		b.Raw(`{"id":`).Quote(p.ID).Raw(`,"function":{"name":`).Quote(p.Name)
		b.Raw(`,"arguments":`).JSON(p.Arguments).Raw("}}")
	})
	b.Raw("},")
}

func writeList(b *wire.Buffer, field string, m *model.Message, t model.PartType, write func(model.Part)) {
	if !wire.Has(m, t) {
		return
	}
	b.Raw(",").Quote(field).Raw(":[")
	for _, p := range m.Parts {
		if p.Type == t {
			write(p)
			b.Raw(",")
		}
	}
	b.End("]")
}

// WriteResults implements [wire.Format].
func (Format) WriteResults(b *wire.Buffer, results []*model.Message) {
	for _, m := range results {
		b.Raw(`{"role":"tool","tool_call_id":`).Quote(m.CallID).Raw(`,"tool_name":`).Quote(m.Tool)
		b.Raw(`,"content":`).Quote(wire.ResultText(m)).Raw("},")
	}
}

// Reader implements [wire.Format].
func (Format) Reader(d *wire.Draft) func(gjson.Result) error {
	return func(chunk gjson.Result) error {
		message := chunk.Get("message")
		if thought := wire.Piece(message.Get("thinking")); thought != "" {
			d.Think(thought)
			d.Current(model.ThinkingPart).Opaque = json.RawMessage("true") // marks it as wanted back
		}
		d.Text(wire.Piece(message.Get("content")))
		for _, call := range wire.Items(message.Get("tool_calls")) {
			b := d.Open(model.CallPart)
			b.ID, b.Name = call.Get("id").Str, call.Get("function.name").Str
			d.Append(b, cmp.Or(wire.Arguments(call.Get("function.arguments")), "{}"))
		}
		d.Done = chunk.Get("done").Bool()
		if !d.Done {
			return nil
		}
		d.ServedBy = chunk.Get("model").Str
		d.Usage = model.Usage{
			InputTokens:  wire.Count(chunk, "prompt_eval_count"),
			OutputTokens: wire.Count(chunk, "eval_count"),
		}
		d.Stop = model.Stop(chunk.Get("done_reason").Str) // "length" is spelled alike
		if d.Stop == "" || d.Stop == "stop" {
			d.Stop = model.StopEnd
		}
		return nil
	}
}

// Lists reports whether an answer from /api/tags names a model.
func Lists(tags gjson.Result, name string) bool {
	return slices.ContainsFunc(tags.Get("models.#.name").Array(), func(listed gjson.Result) bool {
		return strings.EqualFold(listed.Str, name) || strings.EqualFold(listed.Str, name+":latest")
	})
}
