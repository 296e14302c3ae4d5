package wire

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"strings"
	"testing"
	"testing/quick"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/model"
)

func TestQuoteReadsBackAsTheStandardLibrarysDoes(t *testing.T) {
	same := func(raw []byte, text string) bool {
		var got, want string
		text += string(raw)
		return json.Unmarshal(new(Buffer).Quote(text).bytes, &got) == nil && json.Unmarshal(Marshal(text), &want) == nil && got == want
	}
	if err := quick.Check(same, &quick.Config{MaxCount: 2000, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func TestRepairKeepsWhatASchemaAllows(t *testing.T) {
	for schema, want := range map[string]string{
		``: `{"type":"object","properties":{}}`,
		`{"type":"object","required":null,"$schema":"x"}`:                                                `{"type":"object","properties":{}}`,
		`{"properties":{"z":{"type":["array","null"]},"$schema":{"default":null,"required":true}}}`:      `{"type":"object","properties":{"z":{"type":["array","null"],"items":{}},"$schema":{"default":null}}}`,
		`{"oneOf":[{"properties":{"k":{"const":1}},"required":["k"]},{"properties":{"k":{"const":2}}}]}`: `{"type":"object","properties":{"k":{"anyOf":[{"const":1},{"const":2}]}}}`,
		`{"allOf":[{"properties":{"k":true},"required":["k"]}]}`:                                         `{"type":"object","properties":{"k":true},"required":["k"]}`,
		`{"$ref":"#/$defs/a","$defs":{"a":{"$ref":"#/$defs/a","properties":{"k":{}}}}}`:                  `{"type":"object","properties":{"k":{}},"$defs":{"a":{"$ref":"#/$defs/a","properties":{"k":{}}}}}`,
		`{"properties":{"k":{"type":"array","items":[{"type":"string"}]}}}`:                              `{"type":"object","properties":{"k":{"type":"array","items":{},"prefixItems":[{"type":"string"}]}}}`,
		`{"properties":{"k":{"minimum":0,"exclusiveMinimum":true,"exclusiveMaximum":9}}}`:                `{"type":"object","properties":{"k":{"minimum":0,"exclusiveMaximum":9}}}`,
		`{"properties":{"a":{"type":"any"},"b":"string","c":null,"type":{"items":[]}}}`:                  `{"type":"object","properties":{"a":{},"b":{},"c":{},"type":{"items":{}}}}`,
		`{"properties":{"k":{"$ref":"#"}},"additionalProperties":false}`:                                 `{"type":"object","properties":{"k":{"$ref":"#"}},"additionalProperties":false}`,
		`[]`: "its schema is not a JSON object",
		strings.Repeat(`{"items":`, 100) + "{}" + strings.Repeat("}", 100): "its schema is nested more than 64 deep",
	} {
		repaired, err := RepairSchema([]byte(schema))
		if got := string(repaired); got != want && fmt.Sprint(err) != want {
			t.Errorf("%.80s\ngot  %s, %v\nwant %s", schema, got, err, want)
		}
	}
}

func TestAShortPauseIsSleptOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pacer
		p.pause(4 * time.Second)
		p.pause(time.Second)
		start := time.Now()
		if err := p.enter(t.Context(), &model.Request{}); err != nil || time.Since(start) < 4*time.Second || time.Since(start) > 5*time.Second {
			t.Errorf("entered after %s: %v", time.Since(start), err)
		}
	})
}
