package gateway

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/model"
)

// Request is the part of OpenAI's request that the gateway takes. An alias refuses any other field
// that may change the answer.
type Request struct {
	Model    string    `json:"model" jsonschema:"An alias, or agent/NAME."`
	Messages []message `json:"messages"`

	Tools             []toolSpec      `json:"tools,omitempty"`
	ToolChoice        json.RawMessage `json:"tool_choice,omitempty"`
	ParallelToolCalls *bool           `json:"parallel_tool_calls,omitempty"`
	ResponseFormat    responseFormat  `json:"response_format,omitzero"`

	Temperature         *float64           `json:"temperature,omitempty"`
	TopP                *float64           `json:"top_p,omitempty"`
	TopK                *int               `json:"top_k,omitempty"`
	Seed                *int64             `json:"seed,omitempty"`
	FrequencyPenalty    float64            `json:"frequency_penalty,omitempty"`
	PresencePenalty     float64            `json:"presence_penalty,omitempty"`
	LogitBias           map[string]float64 `json:"logit_bias,omitempty"`
	ReasoningEffort     string             `json:"reasoning_effort,omitempty"`
	Verbosity           string             `json:"verbosity,omitempty"`
	Stop                json.RawMessage    `json:"stop,omitempty" jsonschema:"A string, or an array of strings."`
	MaxTokens           int                `json:"max_tokens,omitempty"`
	MaxCompletionTokens int                `json:"max_completion_tokens,omitempty"`
	N                   int                `json:"n,omitempty" jsonschema:"At most 1."`

	Stream        bool `json:"stream,omitempty"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage,omitempty"`
	} `json:"stream_options,omitzero"`

	body        []byte // as it was sent
	traceparent string
}

// forModel returns the request in a model's terms, or refuses one of which something would be lost.
func (r *Request) forModel() (req model.Request, err error) {
	if err := checkFields(r.body); err != nil {
		return req, err
	}
	req.Temperature = r.Temperature
	req.MaxTokens = cmp.Or(r.MaxCompletionTokens, r.MaxTokens)
	if req.MaxTokens < 0 {
		return req, web.Invalid("max_tokens must be above zero")
	}
	choice, err := r.toolChoice()
	if err != nil {
		return req, err
	}
	req.Tools, err = r.offeredTools(choice)
	if err != nil {
		return req, err
	}
	req.Controls, err = r.controls()
	if err != nil {
		return req, err
	}
	req.Controls.MustCall = choice.Mode == "required"
	req.Controls.OneCall = len(req.Tools) > 0 && r.ParallelToolCalls != nil && !*r.ParallelToolCalls
	req.Instructions, req.Messages, err = translateMessages(r.Messages)
	return req, err
}

// bookkeeping lists OpenAI's fields that change neither an answer nor its price. They are not sent on.
var bookkeeping = []string{"user", "safety_identifier", "metadata", "store", "prompt_cache_key", "prompt_cache_retention"}

// checkFields refuses a field that Request lacks, unless its value asks for nothing.
func checkFields(body []byte) error {
	taken := takenFields()
	for key, value := range gjson.ParseBytes(body).ForEach {
		name := key.Str
		if slices.Contains(taken, name) || slices.Contains(bookkeeping, name) || isDefault(name, value) {
			continue
		}
		switch name {
		case "functions", "function_call":
			return web.Invalid("%s is the older form of tools, and is not read: send them as tools", name)
		case "logprobs", "top_logprobs":
			return unsupported("%s cannot be had: secrets cannot be removed from a reply's single tokens", name)
		}
		if near, ok := suggest.Nearest(name, taken); ok {
			return unsupported("the gateway cannot pass on the field %.100q: did you mean %q?", name, near)
		}
		return unsupported("the gateway cannot pass on the field %.100q: leave it out, or set it in the alias's extra_body", name)
	}
	return nil
}

func takenFields() (names []string) {
	for field := range reflect.TypeFor[Request]().Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// isDefault reports whether a field's value is the same as leaving it out. Many clients send such values.
func isDefault(name string, value gjson.Result) bool {
	if value.Type == gjson.Null {
		return true
	}
	switch name {
	case "logprobs":
		return value.Type == gjson.False
	case "top_logprobs":
		return value.Raw == "0"
	case "service_tier":
		return value.Str == "auto" || value.Str == "default"
	case "modalities":
		return len(value.Array()) == 1 && value.Array()[0].Str == "text"
	case "functions":
		return len(value.Array()) == 0
	}
	return false
}

func unsupported(format string, args ...any) error {
	return web.Errorf(http.StatusBadRequest, model.Unsupported, format, args...)
}
