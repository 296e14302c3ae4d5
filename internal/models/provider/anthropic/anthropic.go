// Package anthropic spells Anthropic's messages format.
package anthropic

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// Version is the value of the anthropic-version header. The next version, 2026-10-21, adds nothing
// that troupe needs, and refuses a temperature even for the models that take one.
const Version = "2023-06-01"

const (
	cacheMarks = "cache_marks"
	defaultCap = "default_max_tokens" // the Item is the cap to send in its place
)

// lowerCaps are tried in turn on a model that refuses the default cap.
var lowerCaps = []int{32000, 16384, 8192, 4096}

// DefaultMaxTokens returns a cap for a model that was given none, since the API insists on one.
// The cap takes room in the window, which is zero if it is not set.
func DefaultMaxTokens(name string, window int) int {
	tokens := 16384
	switch {
	case strings.Contains(name, "claude-3-") && !strings.Contains(name, "claude-3-7"):
		tokens = 4096
	case strings.Contains(name, "claude") && !(Format{Model: name}).thinksOnBudget():
		tokens = 64000 // adaptive thinking has no budget of its own, and counts towards the cap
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
	DefaultCap      int // what DefaultMaxTokens gave, if the settings have no cap

	conceded wire.Conceded
}

// Rules implements [wire.Format].
func (f Format) Rules() wire.Rules {
	rules := wire.Rules{
		History:       "messages",
		Media:         []string{wire.PNG, wire.JPEG, wire.GIF, wire.WebP, wire.PDF},
		ResultMedia:   true,
		MaxImageBytes: (5 << 20) / 4 * 3,
		Remedies: append(thinkingRemedies(), wire.Remedy{
			What: cacheMarks, Change: "without cache marks",
			Loss:  "prompts are not cached, since the server refuses cache marks",
			Signs: []string{"cache_control", "prompt caching"},
		}),
	}
	for _, tokens := range lowerCaps {
		lower := strconv.Itoa(tokens)
		rules.Remedies = append(rules.Remedies, wire.Remedy{
			What: defaultCap, Item: lower, Change: "with max_tokens of " + lower, Signs: []string{"max_tokens"},
		})
	}
	if !f.conceded.Has(cacheMarks) {
		rules.Ending, rules.MarkedEnding = "}]}", `,"cache_control":{"type":"ephemeral"}}]}`
		rules.MarkReach = 20
	}
	return rules
}

// Without implements [wire.Format].
func (f Format) Without(conceded wire.Conceded) wire.Format {
	f.conceded = conceded
	return f
}

// marked asks for everything up to the end of a block to be cached.
func (f Format) marked(block wire.Object) wire.Object {
	if !f.conceded.Has(cacheMarks) {
		block["cache_control"] = wire.Object{"type": "ephemeral"}
	}
	return block
}

// Fields implements [wire.Format].
func (f Format) Fields(t wire.Turn) wire.Object {
	fields, output := wire.Object{"model": f.Model, "stream": true}, wire.Object{}
	if t.Instructions != "" {
		fields["system"] = []any{f.marked(wire.Object{"type": "text", "text": t.Instructions})}
	}
	t.MaxTokens = f.outputCap(t.MaxTokens)
	thinking, effort := f.thinking(t)
	if thinking != nil {
		fields["thinking"] = thinking
	}
	if effort != "" {
		output["effort"] = effort
	}
	if asked := t.Effort(f.ReasoningEffort); thinking != nil && asked != "" && asked != "none" {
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

// outputCap lowers the default cap as far as has been conceded. A cap that someone set stays.
func (f Format) outputCap(tokens int) int {
	if tokens != f.DefaultCap {
		return tokens
	}
	for _, lower := range lowerCaps {
		if f.conceded.HasItem(defaultCap, strconv.Itoa(lower)) {
			tokens = min(tokens, lower)
		}
	}
	return tokens
}

func (f Format) callID(id string, m *model.Message) string {
	return wire.IDRules{MaxLength: 64, Plain: true}.Without(f.conceded).CallID(id, m)
}

// Tools implements [wire.Format].
func (f Format) Tools(tools []model.Tool) (items []any) {
	for i, t := range tools {
		item := wire.Object{"name": t.Name, "description": t.Description, "input_schema": t.Input}
		if t.Strict {
			item["strict"] = true
		}
		if i == len(tools)-1 {
			item = f.marked(item)
		}
		items = append(items, item)
	}
	return items
}

// WriteMessage implements [wire.Format].
func (f Format) WriteMessage(b *wire.Buffer, m *model.Message) {
	b.Raw(`{"role":`).Quote(string(m.Role)).Raw(`,"content":`)
	f.writeBlocks(b, m)
	b.Raw("},")
}

// WriteResults implements [wire.Format].
func (f Format) WriteResults(b *wire.Buffer, results []*model.Message) {
	b.Raw(`{"role":"user","content":[`)
	for _, m := range results {
		b.Raw(`{"type":"tool_result","tool_use_id":`).Quote(f.callID(m.CallID, m)).Raw(`,"content":`)
		switch {
		case m.IsError: // an error may hold only text
			b.Quote(cmp.Or(model.TextOf(m.Parts), "The call failed.")).Raw(`,"is_error":true`)
		case wire.Has(m, model.MediaPart):
			f.writeBlocks(b, m)
		default:
			b.Quote(model.TextOf(m.Parts))
		}
		b.Raw("},")
	}
	for _, m := range results {
		for _, p := range m.Parts {
			if m.IsError && p.Type == model.MediaPart {
				f.writeBlock(b, p, m)
			}
		}
	}
	b.End("]},")
}

func (f Format) writeBlocks(b *wire.Buffer, m *model.Message) {
	b.Raw("[")
	for _, p := range m.Parts {
		f.writeBlock(b, p, m)
	}
	b.End("]")
}

// writeBlock writes a part of m. A text's Opaque is its citations. A thinking part's is its signature,
// or else a whole block of a kind that only the provider reads.
func (f Format) writeBlock(b *wire.Buffer, p model.Part, m *model.Message) {
	switch {
	case p.Type == model.TextPart && p.Opaque != nil && p.Opaque[0] == '[':
		b.Raw(`{"type":"text","text":`).Quote(p.Text).Raw(`,"citations":`).JSON(p.Opaque).Raw("},")
	case p.Type == model.TextPart:
		b.Raw(`{"type":"text","text":`).Quote(p.Text).Raw("},")
	case p.Type == model.CallPart:
		b.Raw(`{"type":"tool_use","id":`).Quote(f.callID(p.ID, m)).Raw(`,"name":`).Quote(p.Name)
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
