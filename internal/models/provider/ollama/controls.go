package ollama

import (
	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

func controlNames() wire.ControlNames {
	return wire.SameNames(wire.Stop, wire.TopP, wire.TopK, wire.Seed, wire.FrequencyPenalty, wire.PresencePenalty)
}

// CheckControls implements [wire.Format].
func (Format) CheckControls(req *model.Request) error {
	if req.Controls.Format != nil && len(req.Tools) > 0 {
		return wire.Unsupported("it cannot call a tool under a response_format: leave out tools or response_format")
	}
	return controlNames().Check(req.Controls)
}

// putControls sets the controls in a request's fields, and in its options.
func putControls(fields, options wire.Object, c *model.Controls) {
	controlNames().Put(options, c)
	switch {
	case c == nil || c.Format == nil:
	case c.Format.Schema == nil:
		fields["format"] = "json"
	default:
		fields["format"] = c.Format.Schema
	}
}
