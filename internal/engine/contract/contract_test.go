package contract

import (
	"fmt"
	"strings"
	"testing"
)

func TestCheckSaysWhereAndWhy(t *testing.T) {
	const tree = `{"$defs": {"a node": {"properties": {"n": {"type": "integer"}, "kids": {"items": {"$ref": "#/$defs/a%20node"}}}}}, "$ref": "#/$defs/a%20node"}`
	for _, c := range []struct{ schema, value, want string }{
		{`{"required": ["answer"]}`, `{"answer": 1}`, ""},
		{`{"required": ["answer"]}`, `{}`, `missing properties: ["answer"]`},
		{`{"properties": {"a": {"type": "string"}}}`, `{"a": null}`, `a: null has type "null", want "string"`},
		{`{"properties": {"a": {"items": {"minimum": 0.5}}}}`, `{"a": [1, 0.25]}`, `a[*]: 0.25 is less than 0.5`},
		{`{"enum": ["a", "b"]}`, `"c"`, `c does not equal any of: [a b]`},
		{`{"anyOf": [{"type": "string"}, {"type": "null"}]}`, `1`, `anyOf: did not validate against any: type: 1 has type "integer", want "string"; type: 1 has type "integer", want "null"`},
		{tree, `{"kids": [{"kids": [{"n": "x"}]}]}`, `kids[*].kids[*].n: x has type "string", want "integer"`},
		{`{"properties": {"id": {"const": 9007199254740993}}}`, `{"id": 9007199254740993}`, ""},
		{`{"enum": [9007199254740993]}`, `9007199254740992`, `9007199254740992 does not equal any of: [9007199254740993]`},
		{`{"maximum": 9007199254740992}`, `9007199254740993`, `9007199254740993 is greater than 9007199254740992`},
		{`{"multipleOf": 0.01}`, `0.07`, ""},
		{`{"minimum": 0}`, `1e999999999`, ""},
		{`{"$schema": "http://json-schema.org/draft-04/schema#", "items": [{"type": "string"}]}`, `[1]`, `[0]: 1 has type "integer", want "string"`},
		{`{"$id": "Node", "type": "object", "properties": {"next": {"$ref": "Node"}}}`, `{"next": 1}`, `next: 1 has type "integer", want "object"`},
		{`true`, `{} x`, "not JSON: text follows the value"},
		{`true`, ` `, "not JSON: it is empty"},
		{`true`, strings.Repeat("[", 200) + strings.Repeat("]", 200), "nested deeper than the limit of 128 levels"},
	} {
		contract, err := Compile([]byte(c.schema))
		if err != nil {
			t.Fatalf("%s: %v", c.schema, err)
		}
		got := ""
		if err := contract.Check([]byte(c.value)); err != nil {
			got = err.Error()
		}
		if got != c.want || string(contract.Schema()) != c.schema {
			t.Errorf("%s on %.40s:\n got %s\nwant %s", c.schema, c.value, got, c.want)
		}
	}
}

func TestALongValueDoesNotDrownTheRule(t *testing.T) {
	c, _ := Compile([]byte(`{"maxLength": 3}`))
	err := c.Check([]byte(`"` + strings.Repeat("é", 9999) + `"`))
	if err == nil || len(err.Error()) > 2*maxMessageBytes || !strings.HasSuffix(err.Error(), "more than 3") {
		t.Errorf("got %v", err)
	}
}

func TestCompileRefusesWhatCannotBeChecked(t *testing.T) {
	doubling := `{"$defs": {"d30": true`
	for i := range 30 {
		doubling += fmt.Sprintf(`, "d%d": {"allOf": [{"$ref": "#/$defs/d%d"}, {"$ref": "#/$defs/d%[2]d"}]}`, i, i+1)
	}
	for schema, want := range map[string]string{
		`{"$ref": "#"}`: "refers to itself",
		`{"$defs": {"a": {"$anchor": "x", "not": {"$ref": "#x"}}}}`: "refers to itself",
		`{"$ref": "other.json"}`:                                    "never fetched",
		`{"$ref": "#/$defs/gone"}`:                                  "points at no schema",
		`{"type": "text"}`:                                          "the type text is not one of",
		`{"type": {}}`:                                              "is not one of",
		`{"properties": {"a": "string"}}`:                           "#/properties/a must be a schema",
		`{"required": true}`:                                        `"required" cannot be a JSON bool`,
		`{"pattern": "("}`:                                          "regexp",
		`null`:                                                      "must be a schema",
		`{"allOf": [true` + strings.Repeat(",true", maxSubschemas) + `]}`: "passes the limit",
		doubling + "}}":                       "limit of 10000 subschemas",
		strings.Repeat(" ", maxSchemaBytes+1): "larger than",
	} {
		if _, err := Compile([]byte(schema)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", schema, err, want)
		}
	}
}
