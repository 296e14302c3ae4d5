package contract

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/troupe/troupe/internal/text/plainjson"
)

// Conform returns the JSON value that a text stands for. Under a nil Contract that is the text, as
// a string. Otherwise it is the JSON in the text, or in its one code fence, if the contract allows
// JSON of that type, and failing that the text as a string: so a contract for a string takes 1001.
func (c *Contract) Conform(text string) (json.RawMessage, error) {
	if c == nil {
		return plainjson.Of(text), nil
	}
	var value bytes.Buffer
	problem := errors.New("it is not valid JSON")
	if json.Compact(&value, []byte(unfence(text))) == nil {
		problem = c.Check(value.Bytes())
		if problem == nil || allows(c.root, typeOfJSON(value.String())) {
			return value.Bytes(), problem
		}
	}
	if !allows(c.root, stringType) {
		return nil, problem
	}
	asString := plainjson.Of(text)
	return asString, c.Check(asString)
}

func unfence(text string) string {
	text = strings.TrimSpace(text)
	inner, opens := strings.CutPrefix(text, "```")
	inner, closes := strings.CutSuffix(inner, "```")
	if !opens || !closes {
		return text
	}
	if len(inner) >= 4 && strings.EqualFold(inner[:4], "json") {
		return inner[4:]
	}
	return inner
}
