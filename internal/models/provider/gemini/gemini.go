// Package gemini spells the format of Google's Gemini API.
package gemini

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// Format is the format of streamGenerateContent.
type Format struct {
	Model           string
	ReasoningEffort string
}

// Rules implements [wire.Format].
func (Format) Rules() wire.Rules {
	return wire.Rules{History: "contents", Media: []string{wire.PNG, wire.JPEG, wire.WebP, wire.PDF}, MaxTools: 512}
}

// Fields implements [wire.Format].
func (f Format) Fields(t wire.Turn) wire.Object {
	config := t.Sampling(wire.Object{}, "maxOutputTokens")
	f.ReasoningEffort = t.Effort(f.ReasoningEffort)
	if f.ReasoningEffort != "" {
		config["thinkingConfig"] = f.thinking()
	}
	if t.Output != nil && (!t.HasTools || !f.before3()) {
		config["responseMimeType"], config["responseJsonSchema"] = "application/json", t.Output
	}
	fields := wire.Object{"generationConfig": config}
	putControls(fields, config, t)
	if t.Instructions != "" {
		fields["systemInstruction"] = wire.Object{"role": "user", "parts": []any{wire.Object{"text": t.Instructions}}}
	}
	return fields
}

func (f Format) before3() bool {
	return strings.Contains(f.Model, "gemini-1") || strings.Contains(f.Model, "gemini-2")
}

// thinking spells the reasoning effort. For "none", a model that cannot stop thinking is asked for little.
func (f Format) thinking() wire.Object {
	switch effort := f.ReasoningEffort; {
	case effort == "none" && !f.before3():
		return wire.Object{"thinkingLevel": "LOW"} // not every model takes MINIMAL
	case effort == "none" && strings.Contains(f.Model, "-pro"):
		return wire.Object{"thinkingBudget": 128}
	case effort == "none":
		return wire.Object{"thinkingBudget": 0}
	case f.before3():
		budget := cmp.Or(map[string]int{"minimal": 512, "low": 1024, "medium": 8192}[effort], 24576)
		return wire.Object{"thinkingBudget": budget, "includeThoughts": true}
	default:
		return wire.Object{"thinkingLevel": strings.ToUpper(effort), "includeThoughts": true}
	}
}

// Tools implements [wire.Format].
func (Format) Tools(tools []model.Tool) []any {
	var functions []any
	for _, t := range tools {
		functions = append(functions, wire.Object{"name": t.Name, "description": t.Description, "parametersJsonSchema": t.Input})
	}
	return []any{wire.Object{"functionDeclarations": functions}}
}

// WriteMessage implements [wire.Format]. A part's Opaque is its thought signature.
func (f Format) WriteMessage(b *wire.Buffer, m *model.Message) {
	role := "user"
	if m.Role == model.Assistant {
		role = "model"
	}
	b.Raw(`{"role":`).Quote(role).Raw(`,"parts":[`)
	first := true
	for _, p := range m.Parts {
		switch p.Type {
		case model.TextPart:
			b.Raw(`{"text":`).Quote(p.Text)
		case model.ThinkingPart:
			b.Raw(`{"thought":true,"text":`).Quote(p.Text)
		case model.MediaPart:
			b.Raw(`{"inlineData":{"mimeType":`).Quote(p.MIME).Raw(`,"data":`).Base64("", p.Data).Raw("}")
		case model.CallPart:
			b.Raw(`{"functionCall":{"id":`).Quote(p.ID).Raw(`,"name":`).Quote(p.Name).Raw(`,"args":`).JSON(p.Arguments).Raw("}")
			// A reply's first call must be signed, unless it is that of a version which signs none.
			if first && (m.Source == "" || p.Opaque == nil && !f.before3()) {
				p.Opaque = json.RawMessage(`"skip_thought_signature_validator"`)
			}
			first = false
		}
		if p.Opaque != nil {
			b.Raw(`,"thoughtSignature":`).JSON(p.Opaque)
		}
		b.Raw("},")
	}
	b.End("]},")
}

// WriteResults implements [wire.Format].
func (f Format) WriteResults(b *wire.Buffer, results []*model.Message) {
	b.Raw(`{"role":"user","parts":[`)
	for _, m := range results {
		field := "output"
		if m.IsError {
			field = "error"
		}
		b.Raw(`{"functionResponse":{"id":`).Quote(m.CallID).Raw(`,"name":`).Quote(m.Tool)
		b.Raw(`,"response":{`).Quote(field).Raw(":").Quote(wire.ResultText(m)).Raw("}}},")
	}
	b.End("]},")
	wire.WriteResultMedia(f, b, results)
}

// Reader implements [wire.Format].
func (Format) Reader(d *wire.Draft) func(gjson.Result) error {
	return func(chunk gjson.Result) error {
		if usage := chunk.Get("usageMetadata"); usage.Get("promptTokenCount").Exists() {
			d.Usage = model.Usage{
				InputTokens:       wire.Count(usage, "promptTokenCount") + wire.Count(usage, "toolUsePromptTokenCount"),
				CachedInputTokens: wire.Count(usage, "cachedContentTokenCount"),
				OutputTokens:      wire.Count(usage, "candidatesTokenCount") + wire.Count(usage, "thoughtsTokenCount"),
			}
		}
		if chunk.Get("promptFeedback.blockReason").Str != "" {
			d.Stop = model.StopFiltered
		}
		candidate := chunk.Get("candidates.0")
		for _, part := range wire.Items(candidate.Get("content.parts")) {
			readPart(d, part)
		}
		return finish(d, candidate.Get("finishReason").Str)
	}
}

func readPart(d *wire.Draft, part gjson.Result) {
	var b *wire.Block
	if call := part.Get("functionCall"); call.IsObject() {
		b = d.Open(model.CallPart)
		b.ID, b.Name = call.Get("id").Str, call.Get("name").Str
		d.Append(b, cmp.Or(wire.Arguments(call.Get("args")), "{}"))
	} else if part.Get("thought").Bool() {
		d.Think(part.Get("text").Str)
		b = d.Last(model.ThinkingPart)
	} else {
		d.Text(part.Get("text").Str)
		b = d.Last(model.TextPart)
	}
	if signature := part.Get("thoughtSignature"); b != nil && signature.Str != "" {
		b.Opaque = json.RawMessage(signature.Raw)
	}
}

func finish(d *wire.Draft, reason string) error {
	switch reason {
	case "", "FINISH_REASON_UNSPECIFIED":
	case "STOP":
		d.Stop = model.StopEnd
	case "MAX_TOKENS", "CONTINUATION":
		d.Stop = model.StopLength
	case "SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION",
		"IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION":
		d.Stop = model.StopFiltered
	case "MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL":
		return wire.Fail(model.Transient, "the reply ended with %s", reason)
	default:
		d.Stop = model.Stop(reason)
	}
	return nil
}
