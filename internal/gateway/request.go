package gateway

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/troupe/troupe/internal/server/web"
	"github.com/troupe/troupe/model"
)

// Request is the part of OpenAI's request that the gateway reads. It ignores other fields.
type Request struct {
	Model               string          `json:"model" jsonschema:"An alias, or agent/NAME."`
	Messages            []message       `json:"messages"`
	Tools               []toolSpec      `json:"tools,omitempty"`
	ToolChoice          json.RawMessage `json:"tool_choice,omitempty"`
	ResponseFormat      responseFormat  `json:"response_format,omitzero"`
	Temperature         *float64        `json:"temperature,omitempty"`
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

func (r *Request) translate() (*model.Request, error) {
	out := &model.Request{Temperature: r.Temperature, MaxTokens: cmp.Or(r.MaxCompletionTokens, r.MaxTokens)}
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
	var err error
	if out.Tools, err = r.offeredTools(); err != nil {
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

// offeredTools narrows the tools by tool_choice. The model seam cannot force a call.
func (r *Request) offeredTools() ([]model.Tool, error) {
	if string(r.ToolChoice) == `"none"` {
		return nil, nil
	}
	var tools []model.Tool
	for i, t := range r.Tools {
		if t.Type != "function" || t.Function.Name == "" {
			return nil, web.Invalid("tools[%d] must have the type function, and a function.name", i)
		}
		tools = append(tools, model.Tool{Name: t.Function.Name, Description: t.Function.Description, Input: orAnyObject(t.Function.Parameters)})
	}
	var chosen toolSpec
	if json.Unmarshal(r.ToolChoice, &chosen) == nil && chosen.Function.Name != "" {
		if tools = slices.DeleteFunc(tools, func(t model.Tool) bool { return t.Name != chosen.Function.Name }); len(tools) == 0 {
			return nil, web.Invalid("tool_choice names %.100q, which is not in tools", chosen.Function.Name)
		}
	}
	return tools, nil
}
