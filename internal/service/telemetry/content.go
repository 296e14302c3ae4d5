package telemetry

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/plainjson"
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
	data, err := plainjson.Marshal(content)
	if err == nil && len(data) > longestValue {
		data, err = shrinkJSON(data)
	}
	if err == nil {
		d.set(key, string(data))
	}
}

// shrinkJSON cuts the texts and lists inside a JSON value until it fits, so that it stays JSON.
func shrinkJSON(data []byte) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	for limit := longestValue; err == nil && len(data) > longestValue; limit = limit * 3 / 4 {
		if limit == 0 {
			return []byte(`"…"`), nil // its keys alone are too long
		}
		value = shrink(value, limit)
		data, err = plainjson.Marshal(value)
	}
	return data, err
}

// shrink cuts each text to limit bytes, and each list to limit items.
func shrink(value any, limit int) any {
	switch v := value.(type) {
	case string:
		if len(v) > limit {
			return clip.Bytes(v, limit) + "…"
		}
	case []any:
		v = v[:min(len(v), limit)]
		for i := range v {
			v[i] = shrink(v[i], limit)
		}
		return v
	case map[string]any:
		for key := range v {
			v[key] = shrink(v[key], limit)
		}
	}
	return value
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
