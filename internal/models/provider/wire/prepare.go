package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/text/media"
	"github.com/troupe/troupe/model"
)

const maxMediaBytes = 15 << 20 // 20 MiB in base64

// The media types that several formats take.
const (
	PNG  = "image/png"
	JPEG = "image/jpeg"
	GIF  = "image/gif"
	WebP = "image/webp"
	PDF  = "application/pdf"
)

// prepare returns a copy of a message that holds only what the model can be sent.
// For a result, caller is the Source of the reply that made the call.
func (e *encoding) prepare(m *model.Message, caller string) *model.Message {
	out := *m
	if m.Role == model.ToolResult {
		out.Source, out.Tool = caller, ToolName(m.Tool)
	}
	if out.Source != e.client.options.Name || e.conceded.Has(model.EarlierThinking) {
		out.Source = ""
	}
	out.Parts = make([]model.Part, 0, len(m.Parts))
	keepsOpaque := out.Source != "" && !e.conceded.Has(ThinkingFields)
	hasContent := false
	for _, p := range m.Parts {
		if !keepsOpaque || len(p.Opaque) == 0 || !Valid(string(p.Opaque)) {
			p.Opaque = nil
		}
		if p, ok := e.preparePart(p, &out); ok {
			out.Parts = append(out.Parts, p)
			hasContent = hasContent || p.Type != model.ThinkingPart
		}
	}
	if !hasContent {
		out.Parts = append(out.Parts, model.Text("(no content)"))
	}
	return &out
}

// preparePart returns a part of a message as it can be sent, and whether it can be.
func (e *encoding) preparePart(p model.Part, m *model.Message) (model.Part, bool) {
	switch p.Type {
	case model.MediaPart:
		return e.prepareMedia(p, m), true
	case model.CallPart:
		p.Name = ToolName(p.Name)
		if len(p.Arguments) == 0 {
			p.Arguments = json.RawMessage("{}")
		}
		return p, m.Role == model.Assistant
	case model.ThinkingPart:
		return p, m.Role == model.Assistant && len(p.Opaque) > 0
	}
	return p, p.Type == model.TextPart && strings.TrimSpace(p.Text) != ""
}

// prepareMedia turns what the model cannot take into text. It trusts the bytes and not their
// label, which may come from a client, a tool written in Go, or an old journal.
func (e *encoding) prepareMedia(p model.Part, m *model.Message) model.Part {
	mediaType := media.Type(p.Data, p.MIME)
	if len(p.Data) == 0 {
		return model.Text("[" + label(p) + " is left out: it is empty.]")
	}
	if mediaType == media.Text {
		return model.Text("[" + label(p) + "]\n" + string(p.Data))
	}
	p.MIME = mediaType
	limit := maxMediaBytes
	if p.MIME != PDF {
		limit = cmp.Or(e.rules.MaxImageBytes, limit)
	}
	takes := slices.Contains(e.rules.Media, p.MIME)
	if m.Role == model.Assistant {
		takes = takes && e.rules.ReplyMedia && m.Source != ""
	}
	switch {
	case !takes:
		return model.Text("[" + label(p) + " is left out: this model cannot take it.]")
	case len(p.Data) > limit:
		return model.Text("[" + label(p) + " is left out: it is too large for this model.]")
	case e.conceded.Has(oneAttachment) && e.conceded.HasItem(oneAttachment, attachmentItem(p)):
		return model.Text("[" + label(p) + " is left out: this model's provider refuses it.]")
	}
	return p
}

func label(p model.Part) string {
	name, mime := cmp.Or(p.Name, "An attachment"), cmp.Or(p.MIME, "of no known type")
	return fmt.Sprintf("%s (%s, %d bytes)", name, mime, len(p.Data))
}

// Has reports whether a message has a part of a type.
func Has(m *model.Message, t model.PartType) bool {
	return slices.ContainsFunc(m.Parts, func(p model.Part) bool { return p.Type == t })
}

// ResultText returns a result's text, for a format that has no flag for errors and no media in results.
func ResultText(m *model.Message) string {
	text := cmp.Or(model.TextOf(m.Parts), "See the attachment that follows.")
	if m.IsError {
		return "Error: " + text
	}
	return text
}

// resultMedia returns the media of a round's results as a user message, or nil if they have none.
func resultMedia(results []*model.Message) *model.Message {
	var parts []model.Part
	for _, m := range results {
		for _, p := range m.Parts {
			if p.Type == model.MediaPart {
				parts = append(parts, model.Text("From the result of "+m.Tool+":"), p)
			}
		}
	}
	if parts == nil {
		return nil
	}
	return &model.Message{Role: model.User, Parts: parts}
}
