// Package gemini spells the format of Google's Gemini API.
package gemini

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// Models before version 3 take a budget for thinking, and later ones a level. The name gives a first
// guess, and these concessions correct it.
const (
	thinkingLevel  = "thinking_level"
	thinkingBudget = "thinking_budget"
)

// Format is the format of streamGenerateContent.
type Format struct {
	Model           string
	ReasoningEffort string

	conceded wire.Conceded
}

// Rules implements [wire.Format].
func (Format) Rules() wire.Rules {
	return wire.Rules{
		History: "contents", MaxTools: 512,
		Media: []string{wire.PNG, wire.JPEG, wire.WebP, wire.PDF}, ReplyMedia: true,
		Remedies: []wire.Remedy{
			{
				What: thinkingLevel, Change: "with a budget for thinking in place of a level",
				Signs: []string{"thinking level is not supported", "thinking_level", "thinkinglevel"},
			},
			{
				What: thinkingBudget, Change: "with another setting for thinking",
				Signs: []string{"thinking budget is not supported", "only works in thinking mode"},
			},
		},
	}
}

// Without implements [wire.Format].
func (f Format) Without(conceded wire.Conceded) wire.Format {
	f.conceded = conceded
	return f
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

func (f Format) thinksOnBudget() bool {
	return f.conceded.Has(thinkingLevel) || f.before3() && !f.conceded.Has(thinkingBudget)
}

// thinking spells the reasoning effort. For "none", a model that cannot stop thinking is asked for little.
func (f Format) thinking() wire.Object {
	switch effort := f.ReasoningEffort; {
	case effort == "none" && !f.thinksOnBudget():
		return wire.Object{"thinkingLevel": "LOW"} // not every model takes MINIMAL
	case effort == "none" && (strings.Contains(f.Model, "-pro") || f.conceded.Has(thinkingBudget)):
		return wire.Object{"thinkingBudget": 128}
	case effort == "none":
		return wire.Object{"thinkingBudget": 0}
	case f.thinksOnBudget():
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
		function := wire.Object{"name": t.Name, "description": t.Description, "parametersJsonSchema": t.Input}
		functions = append(functions, function)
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
			b.Raw(`{"functionCall":{"id":`).Quote(p.ID).Raw(`,"name":`).Quote(p.Name)
			b.Raw(`,"args":`).JSON(p.Arguments).Raw("}")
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
func (Format) WriteResults(b *wire.Buffer, results []*model.Message) {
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
}
