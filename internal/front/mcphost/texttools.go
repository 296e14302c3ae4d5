package mcphost

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/troupe/troupe/model"
)

const (
	callOpen, callClose = "<tool_call>", "</tool_call>"
	resultOpen          = "<tool_result>"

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
			parts[i] = p
			if p.Type == model.CallPart {
				parts[i] = model.Text(callOpen + string(encode(textCall{p.Name, p.Arguments})) + callClose)
			}
		}
		text := model.TextOf(parts)
		if role == model.ToolResult {
			// json.Marshal escapes '<', so no result can close the tag.
			result, _ := json.Marshal(map[string]any{"name": m.Tool, "is_error": m.IsError, "text": text})
			role, text = model.User, resultOpen+string(result)+"</tool_result>"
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

// callsFromText finds the calls that a reply's text spells out. A call that the model only
// thinks about is none, and nor is one after a result that it has made up.
func callsFromText(parts []model.Part) []model.Part {
	text := model.TextOf(parts)
	if rest, thinks := strings.CutPrefix(strings.TrimSpace(text), "<think>"); thinks {
		thought, answer, _ := strings.Cut(rest, "</think>")
		return append([]model.Part{{Type: model.ThinkingPart, Text: thought}}, callsIn(strings.TrimSpace(answer))...)
	}
	if !strings.Contains(text, callOpen) {
		return parts
	}
	return callsIn(text)
}

func callsIn(text string) (parts []model.Part) {
	said, rest, found := strings.Cut(text, callOpen)
	said = strings.TrimSpace(said)
	if said != "" {
		parts = append(parts, model.Text(said))
	}
	for between := ""; found && !strings.Contains(between, resultOpen); {
		var call model.Part
		call, rest = readCall(rest)
		parts = append(parts, call)
		between, rest, found = strings.Cut(rest, callOpen)
	}
	return parts
}

// readCall reads the call at the start of text. One that is not JSON, or has its arguments
// elsewhere, is kept as it was written, so that the loop tells the model and it tries again.
func readCall(text string) (call model.Part, rest string) {
	var written object
	var name string
	bare := strings.TrimPrefix(strings.TrimLeft(text, "` \r\n"), "json")
	decoder := json.NewDecoder(strings.NewReader(bare))
	if decoder.Decode(&written) == nil && json.Unmarshal(written["name"], &name) == nil && name != "" {
		for _, key := range []string{"arguments", "parameters"} {
			if written[key] != nil || len(written) == 1 {
				return model.Part{Type: model.CallPart, Name: name, Arguments: written[key]}, bare[decoder.InputOffset():]
			}
		}
	}
	broken, rest, _ := strings.Cut(text, callClose)
	_, name, _ = strings.Cut(broken, `"name"`)
	name, _, _ = strings.Cut(strings.TrimLeft(name, ": \""), `"`)
	return model.Part{Type: model.CallPart, Name: cmp.Or(name, "unnamed"), Text: cmp.Or(broken, callOpen)}, rest
}
