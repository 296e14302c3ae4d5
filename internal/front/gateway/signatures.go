package gateway

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/model"
)

const (
	signaturesPrefix  = "__troupe_"
	maxSignatureBytes = 64 << 10
)

// signatures is what a provider wants back with a reply that made calls, such as signed
// thinking. OpenAI's format has no place for it and the gateway keeps no state, so it
// travels in the ID of the first call, which every client returns.
type signatures struct {
	Source string `json:"source"`
	// Parts are the reply's, without the text and the calls that the client has.
	Parts []model.Part `json:"parts"`
}

// encodeSignatures returns what to add to the ID of a reply's first call. Often that is nothing.
func encodeSignatures(source string, parts []model.Part) string {
	if !slices.ContainsFunc(parts, func(p model.Part) bool { return p.Opaque != nil }) {
		return ""
	}
	s := signatures{Source: source}
	for _, p := range parts {
		kept := model.Part{Type: p.Type, Opaque: p.Opaque}
		if p.Type == model.ThinkingPart {
			kept.Text = p.Text
		}
		s.Parts = append(s.Parts, kept)
	}
	data, err := json.Marshal(s)
	if err != nil || len(data) > maxSignatureBytes {
		return ""
	}
	return signaturesPrefix + base64.RawURLEncoding.EncodeToString(data)
}

// detach returns a call's own ID, and reads what was added to it unless a client has cut that short.
func (s *signatures) detach(id string) string {
	id, encoded, _ := strings.Cut(id, signaturesPrefix)
	var found signatures
	if data, err := base64.RawURLEncoding.DecodeString(encoded); err == nil && json.Unmarshal(data, &found) == nil {
		*s = found
	}
	return id
}

// restore puts a reply's text and calls back in their places among what was kept.
func (s *signatures) restore(text string, calls []model.Part) []model.Part {
	var parts []model.Part
	for _, p := range s.Parts {
		switch {
		case p.Type == model.ThinkingPart:
			parts = append(parts, p)
		case p.Type == model.TextPart && text != "":
			p.Text = text
			parts = append(parts, p)
			text = ""
		case p.Type == model.CallPart && len(calls) > 0:
			calls[0].Opaque = p.Opaque
			parts = append(parts, calls[0])
			calls = calls[1:]
		}
	}
	if text != "" || len(parts)+len(calls) == 0 {
		parts = append(parts, model.Text(text))
	}
	return append(parts, calls...)
}

// uniqueID returns id, or a new one if it is empty or taken, and marks it as taken. The new
// one depends only on what came before, so that a history is the same bytes in every request.
func uniqueID(id string, taken map[string]bool) string {
	for n := len(taken); id == "" || taken[id]; n++ {
		id = "call_" + strconv.Itoa(n)
	}
	taken[id] = true
	return id
}
