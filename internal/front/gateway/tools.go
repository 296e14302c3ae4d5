package gateway

import (
	"encoding/json"
	"slices"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/model"
)

type toolSpec struct {
	Type     string `json:"type"`
	Function struct {
		Name        string          `json:"name"`
		Description string          `json:"description,omitempty"`
		Parameters  json.RawMessage `json:"parameters,omitempty"`
		Strict      bool            `json:"strict,omitempty"`
	} `json:"function"`
}

func (t toolSpec) tool() model.Tool {
	f := t.Function
	tool := model.Tool{Name: f.Name, Description: f.Description, Input: f.Parameters, Strict: f.Strict}
	switch {
	case !absent(f.Parameters):
	case f.Strict: // a strict schema must be closed
		tool.Input = json.RawMessage(`{"type":"object","properties":{},"required":[],"additionalProperties":false}`)
	default:
		tool.Input = json.RawMessage(`{"type":"object"}`)
	}
	return tool
}

func absent(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// toolChoice is any form of tool_choice: a mode, and the tools that it is narrowed to, if it is.
type toolChoice struct {
	Mode  string
	Tools []toolSpec
}

func (r *Request) toolChoice() (toolChoice, error) {
	choice := toolChoice{Mode: "auto"}
	var object struct {
		toolSpec
		Allowed toolChoice `json:"allowed_tools"`
	}
	switch {
	case absent(r.ToolChoice):
	case json.Unmarshal(r.ToolChoice, &choice.Mode) == nil:
	case json.Unmarshal(r.ToolChoice, &object) == nil && object.Function.Name != "":
		choice = toolChoice{Mode: "required", Tools: []toolSpec{object.toolSpec}}
	default:
		choice = object.Allowed
	}
	if !slices.Contains([]string{"none", "auto", "required"}, choice.Mode) {
		return choice, web.Invalid("tool_choice must be none, auto, required, a function or allowed_tools")
	}
	return choice, nil
}

// offeredTools narrows the tools to the chosen ones. So a provider need only force some call, which more of them can.
func (r *Request) offeredTools(choice toolChoice) ([]model.Tool, error) {
	if choice.Mode == "none" {
		return nil, nil
	}
	chosen := map[string]bool{}
	for _, t := range choice.Tools {
		chosen[t.Function.Name] = true
	}
	listed := map[string]bool{}
	var tools []model.Tool
	for i, t := range r.Tools {
		if t.Type != "function" || t.Function.Name == "" {
			return nil, web.Invalid("tools[%d] must have the type function, and a function.name", i)
		}
		listed[t.Function.Name] = true
		if choice.Tools == nil || chosen[t.Function.Name] {
			tools = append(tools, t.tool())
		}
	}
	for _, t := range choice.Tools {
		if !listed[t.Function.Name] {
			return nil, web.Invalid("tool_choice names %.100q, which is not in tools", t.Function.Name)
		}
	}
	if choice.Mode == "required" && len(tools) == 0 {
		return nil, web.Invalid("tool_choice requires a call, so tools cannot be empty")
	}
	return tools, nil
}
