package telemetry

import (
	"encoding/json"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

// chatMessage and chatPart follow the JSON Schemas of the GenAI conventions.
type chatMessage struct {
	Role         string     `json:"role"`
	Parts        []chatPart `json:"parts"`
	FinishReason string     `json:"finish_reason,omitempty"`
}

type chatPart struct {
	Type      string          `json:"type"`
	Content   string          `json:"content,omitempty"`
	Name      string          `json:"name,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	MIME      string          `json:"mime_type,omitempty"`
}

// capture adds content as JSON, if content has been asked for.
func (d *draft) capture(key string, content any) {
	if !d.content {
		return
	}
	if data, err := journal.Marshal(content); err == nil {
		d.set(key, string(data))
	}
}

// partsOf leaves out the bytes of media.
func partsOf(parts []model.Part) []chatPart {
	all := []chatPart{}
	for _, p := range parts {
		switch {
		case p.Type == model.CallPart:
			all = append(all, chatPart{Type: "tool_call", Name: p.Name, Arguments: p.Arguments})
		case p.Type == model.MediaPart:
			all = append(all, chatPart{Type: "media", Name: p.Name, MIME: p.MIME})
		case p.Text == "":
		case p.Type == model.ThinkingPart:
			all = append(all, chatPart{Type: "reasoning", Content: p.Text})
		default:
			all = append(all, chatPart{Type: "text", Content: p.Text})
		}
	}
	return all
}

func finishReason(r model.Reply) string {
	switch {
	case r.Stop != model.StopEnd:
		return string(r.Stop)
	case slices.ContainsFunc(r.Parts, func(p model.Part) bool { return p.Type == model.CallPart }):
		return "tool_call"
	}
	return "stop"
}
