package openai

import (
	"cmp"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

func (c *chat) controlNames() wire.ControlNames {
	names := wire.SameNames(
		wire.TopP, wire.Seed, wire.FrequencyPenalty, wire.PresencePenalty, wire.LogitBias, wire.Verbosity)
	if !c.reasons() { // OpenAI's reasoning models refuse it
		names[wire.Stop] = wire.Stop
	}
	if !c.official() {
		names[wire.TopK] = wire.TopK
	}
	return names
}

func (c *chat) CheckControls(req *model.Request) error { return c.controlNames().Check(req.Controls) }

func (c *chat) putControls(fields wire.Object, controls *model.Controls) {
	if controls == nil {
		return
	}
	c.controlNames().Put(fields, controls)
	putToolChoice(fields, controls)
	switch format := controls.Format; {
	case format == nil:
	case format.Schema == nil:
		fields["response_format"] = wire.Object{"type": "json_object"}
	default:
		fields["response_format"] = wire.Object{"type": "json_schema", "json_schema": namedSchema(format)}
	}
}

func (*responses) CheckControls(req *model.Request) error {
	return wire.SameNames(wire.TopP, wire.Verbosity).Check(req.Controls)
}

func (*responses) putControls(fields wire.Object, controls *model.Controls) {
	if controls == nil {
		return
	}
	wire.SameNames(wire.TopP).Put(fields, controls)
	putToolChoice(fields, controls)

	text := wire.Object{}
	wire.SameNames(wire.Verbosity).Put(text, controls)
	switch format := controls.Format; {
	case format == nil:
	case format.Schema == nil:
		text["format"] = wire.Object{"type": "json_object"}
	default:
		schema := namedSchema(format)
		schema["type"] = "json_schema"
		text["format"] = schema
	}
	if len(text) > 0 {
		fields["text"] = text
	}
}

func putToolChoice(fields wire.Object, controls *model.Controls) {
	if controls.MustCall {
		fields["tool_choice"] = "required"
	}
	if controls.OneCall {
		fields["parallel_tool_calls"] = false
	}
}

func namedSchema(format *model.Format) wire.Object {
	schema := wire.Object{"name": cmp.Or(format.Name, "output"), "schema": format.Schema, "strict": format.Strict}
	if format.Description != "" {
		schema["description"] = format.Description
	}
	return schema
}
