package wire

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/troupe/troupe/model"
)

// The controls that are one field each, by their names in OpenAI's chat format.
const (
	Stop             = "stop"
	TopP             = "top_p"
	TopK             = "top_k"
	Seed             = "seed"
	FrequencyPenalty = "frequency_penalty"
	PresencePenalty  = "presence_penalty"
	LogitBias        = "logit_bias"
	Verbosity        = "verbosity"
)

// ControlNames gives a format's name for each one-field control that it takes.
type ControlNames map[string]string

// SameNames returns the names of a format that spells these controls as the chat format does.
func SameNames(controls ...string) ControlNames {
	names := ControlNames{}
	for _, control := range controls {
		names[control] = control
	}
	return names
}

// Put sets each control that has a name in fields.
func (names ControlNames) Put(fields Object, c *model.Controls) {
	for _, s := range settings(c) {
		if name := names[s.control]; name != "" {
			fields[name] = s.value
		}
	}
}

// Check refuses a control that is set and has no name. Stop needs none, as the caller also cuts the reply.
func (names ControlNames) Check(c *model.Controls) error {
	for _, s := range settings(c) {
		if names[s.control] == "" && s.control != Stop {
			return Unsupported("its API takes no %s: leave %[1]s out", s.control)
		}
	}
	return nil
}

type setting struct {
	control string
	value   any
}

// settings lists the one-field controls that are set.
func settings(c *model.Controls) (list []setting) {
	if c == nil {
		return nil
	}
	add := func(isSet bool, control string, value any) {
		if isSet {
			list = append(list, setting{control, value})
		}
	}
	add(len(c.Stop) > 0, Stop, c.Stop)
	add(c.TopP != nil, TopP, c.TopP)
	add(c.TopK != nil, TopK, c.TopK)
	add(c.Seed != nil, Seed, c.Seed)
	add(c.FrequencyPenalty != 0, FrequencyPenalty, c.FrequencyPenalty)
	add(c.PresencePenalty != 0, PresencePenalty, c.PresencePenalty)
	add(len(c.LogitBias) > 0, LogitBias, c.LogitBias)
	add(c.Verbosity != "", Verbosity, c.Verbosity)
	return list
}

// checkControls refuses a request with controls that could be sent only by leaving something out.
func (e *encoding) checkControls(req *model.Request) error {
	if limit := e.rules.MaxTools; limit > 0 && len(req.Tools) > limit {
		return Unsupported("it takes at most %d tools, and tools has %d", limit, len(req.Tools))
	}
	for _, t := range req.Tools {
		if _, err := RepairSchema(t.Input); err != nil {
			return Unsupported("the parameters of the tool %.100q cannot be sent: %v", t.Name, err)
		}
	}
	err := e.Format.CheckControls(req)
	if refused, ok := errors.AsType[*model.Error](err); ok && e.hasOtherAPI() {
		if e.client.options.Other.Format.CheckControls(req) == nil {
			refused.Concessions = []model.Concession{e.apiConcession()}
		}
	}
	return err
}

// controlThatChangedAPI returns the first API's error for a control, if the request went to the other API
// for that control's sake and the model is not served there. Otherwise it returns nil.
func (d *diagnosis) controlThatChangedAPI() *model.Error {
	r := d.refusal
	if d.req.Controls == nil || !d.conceded.Has(firstAPI) || !d.rules.WrongAPI(r.Status, r.words) {
		return nil
	}
	unsupported, _ := errors.AsType[*model.Error](d.client.route.Format.CheckControls(d.req))
	return unsupported
}

// Unsupported returns the error for a control that a format cannot send. The message must name it.
func Unsupported(format string, args ...any) error {
	err := Fail(model.Permanent, format, args...)
	err.Code = model.Unsupported
	return err
}

// Effort returns the reasoning effort that the turn's controls ask for, or else the model's own.
func (t Turn) Effort(own string) string {
	if t.Controls != nil && t.Controls.ReasoningEffort != "" {
		return t.Controls.ReasoningEffort
	}
	return own
}

// HasStrictTool reports whether any of the tools is strict.
func HasStrictTool(tools []model.Tool) bool {
	return slices.ContainsFunc(tools, func(t model.Tool) bool { return t.Strict })
}

// namesControl reports whether a refusal names a control that was sent, or the caller's temperature.
func namesControl(r *refusal, req *model.Request) bool {
	c := req.Controls
	if r.Status != http.StatusBadRequest {
		return false
	}
	return c.MustCall && strings.Contains(r.words, "tool_choice") ||
		req.Temperature != nil && strings.Contains(r.words, "temperature") ||
		slices.ContainsFunc(settings(c), func(s setting) bool { return strings.Contains(r.words, s.control) })
}
