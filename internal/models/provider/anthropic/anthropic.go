// Package anthropic spells Anthropic's messages format.
package anthropic

import (
	"cmp"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

const (
	// Version is the value of the anthropic-version header.
	Version = "2023-06-01"

	leastBudget = 1024
)

// DefaultMaxTokens returns a cap for a model that was given none, since the API insists on one.
// The cap takes room in the window, which is zero if it is not set.
func DefaultMaxTokens(name string, window int) int {
	tokens := 16384 // every model since Claude 3.7 takes 32,000 or more
	if strings.Contains(name, "claude-3-") && !strings.Contains(name, "claude-3-7") {
		tokens = 4096
	}
	if window > 0 {
		return min(tokens, max(window/4, 1))
	}
	return tokens
}

// Format is the format of /v1/messages.
type Format struct {
	Model           string
	ReasoningEffort string
}

// Rules implements [wire.Format].
func (Format) Rules() wire.Rules {
	return wire.Rules{
		History: "messages",
		Ending:  "}]}", MarkedEnding: `,"cache_control":{"type":"ephemeral"}}]}`,
		Media:         []string{wire.PNG, wire.JPEG, wire.GIF, wire.WebP, wire.PDF},
		MaxImageBytes: (5 << 20) / 4 * 3,
	}
}

func cacheMark() wire.Object { return wire.Object{"type": "ephemeral"} }

// Fields implements [wire.Format].
func (f Format) Fields(t wire.Turn) wire.Object {
	fields, output := wire.Object{"model": f.Model, "stream": true}, wire.Object{}
	if t.Instructions != "" {
		fields["system"] = []any{wire.Object{"type": "text", "text": t.Instructions, "cache_control": cacheMark()}}
	}
	switch effort := t.Effort(f.ReasoningEffort); {
	case effort == "" || effort == "none":
	case t.Controls != nil && t.Controls.MustCall: // refused beside thinking
	case !f.thinksOnBudget():
		if effort == "minimal" { // other providers' lowest level
			effort = "low"
		}
		fields["thinking"], output["effort"] = wire.Object{"type": "adaptive"}, effort
	case t.MaxTokens > leastBudget:
		fields["thinking"] = wire.Object{"type": "enabled", "budget_tokens": budget(effort, t.MaxTokens)}
	}
	if fields["thinking"] != nil {
		t.Temperature = nil // refused beside thinking
	}
	if t.Output != nil && wire.Strict(t.Output) {
		output["format"] = wire.Object{"type": "json_schema", "schema": t.Output}
	}
	putControls(fields, output, t.Controls)
	if len(output) > 0 {
		fields["output_config"] = output
	}
	return t.Sampling(fields, "max_tokens")
}

// thinksOnBudget reports whether the model is from before adaptive thinking.
func (f Format) thinksOnBudget() bool {
	versions := []string{"-3-7", "claude-4-", "-4-0", "-4-1", "-4-2025", "-4@2025", "-4-5"}
	return slices.ContainsFunc(versions, func(version string) bool {
		return strings.Contains(f.Model, version)
	})
}

// budget gives thinking a share of the output cap.
func budget(effort string, maxTokens int) int {
	quarters := cmp.Or(map[string]int{"minimal": 1, "low": 1, "medium": 2}[effort], 3)
	return max(maxTokens/4*quarters, leastBudget)
}

// Tools implements [wire.Format].
func (Format) Tools(tools []model.Tool) (items []any) {
	for i, t := range tools {
		item := wire.Object{"name": t.Name, "description": t.Description, "input_schema": t.Input}
		if t.Strict {
			item["strict"] = true
		}
		if i == len(tools)-1 {
			item["cache_control"] = cacheMark()
		}
		items = append(items, item)
	}
	return items
}

// WriteMessage implements [wire.Format].
func (Format) WriteMessage(b *wire.Buffer, m *model.Message) {
	writeBlocks(b.Raw(`{"role":`).Quote(string(m.Role)).Raw(`,"content":`), m.Parts).Raw("},")
}

// WriteResults implements [wire.Format].
func (Format) WriteResults(b *wire.Buffer, results []*model.Message) {
	b.Raw(`{"role":"user","content":[`)
	for _, m := range results {
		b.Raw(`{"type":"tool_result","tool_use_id":`).Quote(wire.CallID(m.CallID)).Raw(`,"content":`)
		switch {
		case m.IsError: // an error may hold only text
			b.Quote(cmp.Or(model.TextOf(m.Parts), "The call failed.")).Raw(`,"is_error":true`)
		case wire.Has(m, model.MediaPart):
			writeBlocks(b, m.Parts)
		default:
			b.Quote(model.TextOf(m.Parts))
		}
		b.Raw("},")
	}
	for _, m := range results {
		for _, p := range m.Parts {
			if m.IsError && p.Type == model.MediaPart {
				writeBlock(b, p)
			}
		}
	}
	b.End("]},")
}

func writeBlocks(b *wire.Buffer, parts []model.Part) *wire.Buffer {
	b.Raw("[")
	for _, p := range parts {
		writeBlock(b, p)
	}
	return b.End("]")
}

// writeBlock writes a part. A thinking part's Opaque is its signature, or else a whole
// block of a kind that only the provider reads.
func writeBlock(b *wire.Buffer, p model.Part) {
	switch {
	case p.Type == model.TextPart:
		b.Raw(`{"type":"text","text":`).Quote(p.Text).Raw("},")
	case p.Type == model.CallPart:
		b.Raw(`{"type":"tool_use","id":`).Quote(wire.CallID(p.ID)).Raw(`,"name":`).Quote(p.Name)
		b.Raw(`,"input":`).JSON(p.Arguments).Raw("},")
	case p.Type == model.MediaPart:
		kind := "image"
		if p.MIME == wire.PDF {
			kind = "document"
		}
		b.Raw(`{"type":`).Quote(kind).Raw(`,"source":{"type":"base64","media_type":`).Quote(p.MIME)
		b.Raw(`,"data":`).Base64("", p.Data).Raw("}},")
	case p.Opaque[0] == '"':
		b.Raw(`{"type":"thinking","thinking":`).Quote(p.Text).Raw(`,"signature":`).JSON(p.Opaque).Raw("},")
	default:
		b.JSON(p.Opaque).Raw(",")
	}
}
