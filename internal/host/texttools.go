package host

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/troupe/troupe/model"
)

const (
	callOpen, callClose = "<tool_call>", "</tool_call>"

	toolsInstruction = `You can call the tools listed below. To call one, write
` + callOpen + `{"name": "TOOL", "arguments": {...}}` + callClose + `
once for each call, and then stop. Each result comes back as <tool_result>. To give your final answer, write no call.

Tools, one a line:`
)

// textCall is a call as it is written between the tags.
type textCall struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

// toolsAsText rewrites a request for a caller that samples without tools. Each message has
// one part, since such a caller may predate lists of content.
func toolsAsText(req *model.Request) *model.Request {
	plain := *req
	plain.Tools, plain.Messages = nil, nil
	if len(req.Tools) > 0 {
		lines := []string{req.Instructions, "", toolsInstruction}
		for _, t := range req.Tools {
			lines = append(lines, string(encode(map[string]any{"name": t.Name, "description": t.Description, "parameters": t.Input})))
		}
		plain.Instructions = strings.TrimSpace(strings.Join(lines, "\n"))
	}
	for _, m := range req.Messages {
		role, parts := m.Role, make([]model.Part, len(m.Parts))
		for i, p := range m.Parts {
			if parts[i] = p; p.Type == model.CallPart {
				parts[i] = model.Text(callOpen + string(encode(textCall{p.Name, p.Arguments})) + callClose)
			}
		}
		text := model.TextOf(parts)
		if role == model.ToolResult {
			// json.Marshal escapes '<', so no result can close the tag.
			result, _ := json.Marshal(map[string]any{"name": m.Tool, "is_error": m.IsError, "text": text})
			role, text = model.User, "<tool_result>"+string(result)+"</tool_result>"
		}
		if text != "" {
			plain.Messages = append(plain.Messages, &model.Message{Role: role, Parts: []model.Part{model.Text(text)}})
		}
		for _, p := range parts {
			if p.Type == model.MediaPart {
				plain.Messages = append(plain.Messages, &model.Message{Role: role, Parts: []model.Part{p}})
			}
		}
	}
	return &plain
}

// callsFromText finds the calls that a reply's text spells out.
func callsFromText(parts []model.Part) []model.Part {
	said, rest, found := strings.Cut(model.TextOf(parts), callOpen)
	if !found {
		return parts
	}
	parts = nil
	if said = strings.TrimSpace(said); said != "" {
		parts = append(parts, model.Text(said))
	}
	for found {
		var call model.Part
		call, rest = readCall(rest)
		parts = append(parts, call)
		_, rest, found = strings.Cut(rest, callOpen)
	}
	return parts
}

// readCall reads the call at the start of text. One that is not JSON is kept as it was
// written, so that the loop tells the model and it tries again.
func readCall(text string) (call model.Part, rest string) {
	var written textCall
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.Decode(&written) == nil && written.Name != "" {
		return model.Part{Type: model.CallPart, Name: written.Name, Arguments: written.Arguments}, text[decoder.InputOffset():]
	}
	broken, rest, _ := strings.Cut(text, callClose)
	_, name, _ := strings.Cut(broken, `"name"`)
	name, _, _ = strings.Cut(strings.TrimLeft(name, ": \""), `"`)
	return model.Part{Type: model.CallPart, Name: cmp.Or(name, "unnamed"), Text: cmp.Or(broken, callOpen)}, rest
}
