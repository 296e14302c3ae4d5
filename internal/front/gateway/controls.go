package gateway

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/model"
)

const (
	maxStops     = 16
	maxStopBytes = 256
)

// controls returns what the request asks of a reply, apart from what it asks of calls.
func (r *Request) controls() (*model.Controls, error) {
	if err := r.checkRanges(); err != nil {
		return nil, err
	}
	stops, err := r.stops()
	if err != nil {
		return nil, err
	}
	format, err := r.ResponseFormat.format()
	if err != nil {
		return nil, err
	}
	return &model.Controls{
		Stop:             stops,
		Format:           format,
		TopP:             r.TopP,
		TopK:             r.TopK,
		Seed:             r.Seed,
		FrequencyPenalty: r.FrequencyPenalty,
		PresencePenalty:  r.PresencePenalty,
		LogitBias:        r.LogitBias,
		ReasoningEffort:  r.ReasoningEffort,
		Verbosity:        r.Verbosity,
	}, nil
}

func (r *Request) checkRanges() error {
	switch {
	case r.TopP != nil && (*r.TopP < 0 || *r.TopP > 1):
		return web.Invalid("top_p must be from 0 to 1")
	case math.Abs(r.FrequencyPenalty) > 2:
		return web.Invalid("frequency_penalty must be from -2 to 2")
	case math.Abs(r.PresencePenalty) > 2:
		return web.Invalid("presence_penalty must be from -2 to 2")
	case !slices.Contains([]string{"", "none", "minimal", "low", "medium", "high", "xhigh", "max"}, r.ReasoningEffort):
		return web.Invalid("reasoning_effort must be none, minimal, low, medium, high, xhigh or max")
	case !slices.Contains([]string{"", "low", "medium", "high"}, r.Verbosity):
		return web.Invalid("verbosity must be low, medium or high")
	}
	for token := range r.LogitBias {
		if _, err := strconv.ParseUint(token, 10, 32); err != nil {
			return web.Invalid("the keys of logit_bias must be token IDs")
		}
	}
	return nil
}

func (r *Request) stops() (stops []string, _ error) {
	var one string
	switch {
	case absent(r.Stop):
	case json.Unmarshal(r.Stop, &one) == nil:
		stops = []string{one}
	case json.Unmarshal(r.Stop, &stops) != nil:
		return nil, web.Invalid("stop must be a string or an array of strings")
	}
	stops = slices.DeleteFunc(stops, func(s string) bool { return s == "" })
	if len(stops) > maxStops || slices.ContainsFunc(stops, func(s string) bool { return len(s) > maxStopBytes }) {
		return nil, web.Invalid("stop may have at most %d texts, of at most %d bytes each", maxStops, maxStopBytes)
	}
	return stops, nil
}

type responseFormat struct {
	Type       string `json:"type"`
	JSONSchema struct {
		Name        string          `json:"name,omitempty"`
		Description string          `json:"description,omitempty"`
		Schema      json.RawMessage `json:"schema,omitempty"`
		Strict      bool            `json:"strict,omitempty"`
	} `json:"json_schema,omitzero"`
}

// format returns nil for plain text.
func (f responseFormat) format() (*model.Format, error) {
	switch given := f.JSONSchema; {
	case f.Type == "" || f.Type == "text":
		return nil, nil
	case f.Type == "json_object":
		return new(model.Format), nil
	case f.Type != "json_schema":
		return nil, web.Invalid("response_format.type must be text, json_object or json_schema")
	case absent(given.Schema) || given.Schema[0] != '{':
		return nil, web.Invalid("response_format.json_schema.schema must be a JSON Schema; for any object, use json_object")
	default:
		return &model.Format{Name: given.Name, Description: given.Description, Schema: given.Schema, Strict: given.Strict}, nil
	}
}
