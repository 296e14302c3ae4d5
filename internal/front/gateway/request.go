package gateway

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// Request is the part of OpenAI's request that the gateway reads. It ignores other fields.
type Request struct {
	Model               string          `json:"model" jsonschema:"An alias, or agent/NAME."`
	Messages            []message       `json:"messages"`
	Tools               []toolSpec      `json:"tools,omitempty"`
	Functions           []any           `json:"functions,omitempty" jsonschema:"Refused for an alias: use tools."`
	ToolChoice          json.RawMessage `json:"tool_choice,omitempty"`
	ParallelToolCalls   *bool           `json:"parallel_tool_calls,omitempty"`
	ResponseFormat      responseFormat  `json:"response_format,omitzero"`
	Temperature         *float64        `json:"temperature,omitempty"`
	TopP                *float64        `json:"top_p,omitempty"`
	Seed                *int64          `json:"seed,omitempty"`
	Stop                json.RawMessage `json:"stop,omitempty" jsonschema:"A string, or an array of strings."`
	MaxTokens           int             `json:"max_tokens,omitempty"`
	MaxCompletionTokens int             `json:"max_completion_tokens,omitempty"`
	N                   int             `json:"n,omitempty" jsonschema:"At most 1."`
	Stream              bool            `json:"stream,omitempty"`
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage,omitempty"`
	} `json:"stream_options,omitzero"`
}

type toolSpec struct {
	Type     string `json:"type"`
	Function struct {
		Name        string          `json:"name"`
		Description string          `json:"description,omitempty"`
		Parameters  json.RawMessage `json:"parameters,omitempty"`
	} `json:"function"`
}

type responseFormat struct {
	Type       string `json:"type"`
	JSONSchema struct {
		Schema json.RawMessage `json:"schema,omitempty"`
	} `json:"json_schema,omitzero"`
}

var anyObject = json.RawMessage(`{"type":"object"}`)

// question is a request in a model's terms.
type question struct {
	model.Request
	controls
	traceparent  string
	hasFunctions bool
}

// checkTools refuses tools that a model would otherwise answer without.
func (q *question) checkTools() error {
	if q.hasFunctions {
		return web.Invalid("functions is the older form of tools, and is not read: send them as tools")
	}
	for _, t := range q.Tools {
		if _, err := wire.RepairSchema(t.Input); err != nil {
			return web.Invalid("the parameters of the tool %.100q cannot be sent: %v", t.Name, err)
		}
	}
	return nil
}

func (r *Request) translate() (*question, error) {
	out := &question{Request: model.Request{Temperature: r.Temperature, MaxTokens: cmp.Or(r.MaxCompletionTokens, r.MaxTokens)}}
	out.hasFunctions = len(r.Functions) > 0
	if r.N > 1 {
		return nil, web.Invalid("n may be at most 1: send one request for each answer")
	}
	if out.MaxTokens < 0 {
		return nil, web.Invalid("max_tokens must be above zero")
	}
	switch r.ResponseFormat.Type {
	case "", "text":
	case "json_object", "json_schema":
		out.Output = orAnyObject(r.ResponseFormat.JSONSchema.Schema)
	default:
		return nil, web.Invalid("response_format.type must be text, json_object or json_schema")
	}
	choice, err := r.toolChoice()
	if err != nil {
		return nil, err
	}
	if out.controls, err = r.controls(choice.Mode == "required"); err != nil {
		return nil, err
	}
	if out.Tools, err = r.offeredTools(choice); err != nil {
		return nil, err
	}
	out.Instructions, out.Messages, err = translateMessages(r.Messages)
	return out, err
}

func orAnyObject(schema json.RawMessage) json.RawMessage {
	if len(schema) == 0 || string(schema) == "null" {
		return anyObject
	}
	return schema
}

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
	case len(r.ToolChoice) == 0 || json.Unmarshal(r.ToolChoice, &choice.Mode) == nil:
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
	chosen, listed := map[string]bool{}, map[string]bool{}
	for _, t := range choice.Tools {
		chosen[t.Function.Name] = true
	}
	var tools []model.Tool
	for i, t := range r.Tools {
		if t.Type != "function" || t.Function.Name == "" {
			return nil, web.Invalid("tools[%d] must have the type function, and a function.name", i)
		}
		if listed[t.Function.Name] = true; choice.Tools == nil || chosen[t.Function.Name] {
			tools = append(tools, model.Tool{Name: t.Function.Name, Description: t.Function.Description, Input: orAnyObject(t.Function.Parameters)})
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
