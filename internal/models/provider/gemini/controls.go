package gemini

import (
	"math"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

func controlNames() wire.ControlNames {
	return wire.ControlNames{
		wire.Stop: "stopSequences", wire.TopP: "topP", wire.TopK: "topK", wire.Seed: "seed",
		wire.FrequencyPenalty: "frequencyPenalty", wire.PresencePenalty: "presencePenalty",
	}
}

// CheckControls implements [wire.Format].
func (Format) CheckControls(req *model.Request) error { return controlNames().Check(req.Controls) }

// putControls sets the turn's controls in a request's fields, and in its generationConfig.
func putControls(fields, config wire.Object, t wire.Turn) {
	c := t.Controls
	if c == nil {
		return
	}
	controlNames().Put(config, c)
	if c.Seed != nil {
		config["seed"] = *c.Seed % math.MaxInt32 // the field has 32 bits
	}
	if c.Format != nil {
		config["responseMimeType"] = "application/json"
	}
	if c.Format != nil && c.Format.Schema != nil {
		config["responseJsonSchema"] = c.Format.Schema
	}
	// Both modes hold a call to its schema.
	if c.MustCall {
		fields["toolConfig"] = callingMode("ANY")
	} else if t.StrictTools {
		fields["toolConfig"] = callingMode("VALIDATED")
	}
}

func callingMode(mode string) wire.Object {
	return wire.Object{"functionCallingConfig": wire.Object{"mode": mode}}
}
