package anthropic

import (
	"cmp"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

func controlNames() wire.ControlNames {
	return wire.ControlNames{wire.Stop: "stop_sequences", wire.TopP: "top_p", wire.TopK: "top_k"}
}

// CheckControls implements [wire.Format]. The API takes neither a forced call nor a temperature beside
// thinking. Thinking that only the model's own settings ask for gives way to a forced call.
func (f Format) CheckControls(req *model.Request) error {
	c := req.Controls
	effort := cmp.Or(c.ReasoningEffort, f.ReasoningEffort)
	thinks := effort != "" && effort != "none"
	asksToThink := thinks && c.ReasoningEffort != ""
	switch {
	case c.Format != nil && c.Format.Schema == nil:
		return wire.Unsupported("its API has no response_format of the type json_object: send a json_schema")
	case asksToThink && c.MustCall:
		return wire.Unsupported("it cannot think before a forced call: leave out reasoning_effort or tool_choice")
	case asksToThink && f.thinksOnBudget() && req.MaxTokens > 0 && req.MaxTokens <= leastBudget:
		return wire.Unsupported("reasoning_effort needs a max_tokens above %d", leastBudget)
	case thinks && !c.MustCall && req.Temperature != nil && *req.Temperature != 1:
		return wire.Unsupported("it takes no temperature while it thinks: " +
			"leave temperature out, or set reasoning_effort to none")
	}
	return controlNames().Check(c)
}

// putControls sets the controls in a request's fields, and in its output_config.
func putControls(fields, output wire.Object, controls *model.Controls) {
	if controls == nil {
		return
	}
	// The API may refuse a blank stop text, and a top_p that changes nothing.
	c := *controls
	c.Stop = slices.DeleteFunc(slices.Clone(c.Stop), func(s string) bool { return strings.TrimSpace(s) == "" })
	if c.TopP != nil && *c.TopP == 1 {
		c.TopP = nil
	}
	controlNames().Put(fields, &c)

	choice := wire.Object{"type": "auto"}
	if c.MustCall {
		choice["type"] = "any"
	}
	if c.OneCall {
		choice["disable_parallel_tool_use"] = true
	}
	if c.MustCall || c.OneCall {
		fields["tool_choice"] = choice
	}
	if c.Format != nil {
		output["format"] = wire.Object{"type": "json_schema", "schema": c.Format.Schema}
	}
}
