package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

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

// prepare returns a copy of a message that holds only what the model called self can be sent.
func prepare(m *model.Message, self string, rules Rules) *model.Message {
	out := *m
	out.Parts = make([]model.Part, 0, len(m.Parts))
	if m.Source != self {
		out.Source = ""
	}
	if m.Role == model.ToolResult {
		out.Tool = ToolName(m.Tool)
	}
	says := false
	for _, p := range m.Parts {
		if out.Source == "" || len(p.Opaque) > 0 && !Valid(string(p.Opaque)) {
			p.Opaque = nil
		}
		if p, ok := preparePart(p, m.Role, rules); ok {
			out.Parts = append(out.Parts, p)
			says = says || p.Type != model.ThinkingPart
		}
	}
	if !says {
		out.Parts = append(out.Parts, model.Text("(no content)"))
	}
	return &out
}

func preparePart(p model.Part, role model.Role, rules Rules) (model.Part, bool) {
	switch p.Type {
	case model.MediaPart:
		if role == model.Assistant {
			rules.Media = nil
		}
		return prepareMedia(p, rules), true
	case model.CallPart:
		p.Name = ToolName(p.Name)
		if len(p.Arguments) == 0 {
			p.Arguments = json.RawMessage("{}")
		}
		return p, role == model.Assistant
	case model.ThinkingPart:
		return p, role == model.Assistant && len(p.Opaque) > 0
	}
	return p, p.Type == model.TextPart && strings.TrimSpace(p.Text) != ""
}

// prepareMedia trusts the bytes and not their label. What the model cannot take becomes text.
func prepareMedia(p model.Part, rules Rules) model.Part {
	sniffed := http.DetectContentType(p.Data)
	limit := maxMediaBytes
	if strings.HasPrefix(sniffed, "image/") {
		limit = cmp.Or(rules.MaxImageBytes, limit)
	}
	takes := slices.Contains(rules.Media, sniffed)
	if takes && len(p.Data) <= limit {
		p.MIME = sniffed
		return p
	}
	label := fmt.Sprintf("%s (%s, %d bytes)", cmp.Or(p.Name, "An attachment"), cmp.Or(p.MIME, sniffed), len(p.Data))
	switch {
	case takes:
		return model.Text("[" + label + " is left out: it is too large for this model.]")
	case (strings.HasPrefix(p.MIME, "text/") || strings.HasSuffix(p.MIME, "json")) && utf8.Valid(p.Data):
		return model.Text("[" + label + "]\n" + string(p.Data))
	}
	return model.Text("[" + label + " is left out: this model cannot take it.]")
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

// WriteResultMedia writes the media of a round's results, if there is any, as a user message.
func WriteResultMedia(f Format, b *Buffer, results []*model.Message) {
	var parts []model.Part
	for _, m := range results {
		for _, p := range m.Parts {
			if p.Type == model.MediaPart {
				parts = append(parts, model.Text("From the result of "+m.Tool+":"), p)
			}
		}
	}
	if parts == nil {
		return
	}
	if f.Rules().Alternates {
		writeBridge(f, b)
	}
	f.WriteMessage(b, &model.Message{Role: model.User, Parts: parts})
}

// writeBridge gives the model a turn, so that a user message can follow.
func writeBridge(f Format, b *Buffer) {
	f.WriteMessage(b, &model.Message{Role: model.Assistant, Parts: []model.Part{model.Text("Noted.")}})
}
