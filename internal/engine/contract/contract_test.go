package contract

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func mustCompile(t *testing.T, schema string) *Contract {
	t.Helper()
	c, err := Compile([]byte(schema))
	if err != nil {
		t.Fatalf("%s: %v", schema, err)
	}
	return c
}

// outcome is a result, or the text of the error.
func outcome(result []byte, err error) string {
	if err != nil {
		return err.Error()
	}
	return string(result)
}

const tagged = `{"oneOf": [{"$ref": "#/$defs/cat"}, {"$ref": "#/$defs/dog"}], "$defs": {
	"cat": {"type": "object", "properties": {"kind": {"const": "cat"}, "id": {"type": "integer"}}, "required": ["kind"]},
	"dog": {"type": "object", "properties": {"kind": {"const": "dog"}, "id": {"type": "string"}}, "required": ["kind", "id"]}}}`

func TestCheckSaysWhereAndWhy(t *testing.T) {
	const tree = `{"$ref": "#/$defs/a%20node", "$defs": {
		"a node": {"properties": {"n": {"type": "integer"}, "kids": {"items": {"$ref": "#/$defs/a%20node"}}}}}}`
	for _, c := range []struct{ schema, value, want string }{
		{`{"required": ["answer"]}`, `{"answer": 1}`, ""},
		{`{"required": ["answer"]}`, `{}`, `missing the required "answer"`},
		{`{"properties": {"a": {"type": "string"}}}`, `{"a": null}`, `a: must be a string, not null`},
		{`{"properties": {"a": {"items": {"minimum": 0.5}}}}`, `{"a": [1, 0.25]}`, `a[1]: must be at least 0.5, not 0.25`},
		{`{"enum": ["a", "b"]}`, `"c"`, `must be "a" or "b", not "c"`},
		{`{"anyOf": [{"const": "auto"}, {"type": "integer"}, {"type": "null"}]}`, `"x"`, `must be "auto", an integer or null, not "x"`},
		{`{"anyOf": [{"type": "string", "maxLength": 1}, {"type": "null"}]}`, `"xy"`, `must have at most 1 characters, not 2`},
		{tagged, `{"kind": "dog"}`, `missing the required "id"`},
		{tree, `{"kids": [{"kids": [{"n": "x"}]}]}`, `kids[0].kids[0].n: must be an integer, not "x"`},
		{`{"properties": {}, "additionalProperties": false}`, `{"b": 1, "a": 1}`, `must not have "a" or "b"`},

		// Keywords imply their type, unless something else settles it.
		{`{"properties": {"a": {}}}`, `"Sorry"`, `must be an object, not "Sorry"`},
		{`{"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}`, `"Sorry"`, `must be an object, not "Sorry"`},
		{tree, `{"kids": ["Sorry"]}`, `kids[0]: must be an object, not "Sorry"`},
		{`{"type": ["object", "null"], "anyOf": [{"required": ["a"]}]}`, `null`, ""},
		{`{"required": ["a"], "anyOf": [{"type": "object"}, {"type": "null"}]}`, `null`, ""},

		{`{"format": "date"}`, `"next Tuesday"`, `must be a valid date, such as "2030-12-31", not "next Tuesday"`},
		{`{"format": "date"}`, `"2027-02-28"`, ""},
		{`{"format": "colour"}`, `"red"`, ""},
		{`{"pattern": "^(?!x)\\w+$"}`, `"xy"`, `"xy" does not match the pattern ^(?!x)\w+$`},
		{`{"pattern": "^\\d+$"}`, `"1\n"`, `"1\n" does not match the pattern ^\d+$`},
		{`{"pattern": "^\\p{L}+$"}`, `"José"`, ""},
		{`{"pattern": "\\A(?P<n>[a-z\\_]+)\\Z"}`, `"a_b"`, ""},
		{`{"pattern": "^(.|\\n)*$"}`, `"` + strings.Repeat("a", 200_000) + `"`, ""},

		{`{"properties": {"id": {"const": 9007199254740993}}}`, `{"id": 9007199254740993}`, ""},
		{`{"enum": [9007199254740993]}`, `9007199254740992`, `must be 9007199254740993, not 9007199254740992`},
		{`{"maximum": 9007199254740992}`, `9007199254740993`, `must be at most 9007199254740992, not 9007199254740993`},
		{`{"multipleOf": 0.01}`, `0.07`, ""},
		{`{"multipleOf": 0.01}`, `0.075`, "must be a multiple of 0.01, not 0.075"},
		{`{"minimum": 0}`, `1e999999999`, "the number 1e999999999 passes the limit of 1000 digits"},

		{`{"items": [{"type": "string"}], "additionalItems": false}`, `[1, 2]`, `[0]: must be a string, not 1; [1]: must be left out`},
		{`{"minimum": 1, "exclusiveMinimum": true}`, `1`, `must be more than 1, not 1`},
		{`{"dependencies": {"a": ["b"]}}`, `{"a": 1}`, `properties 'b' required, if 'a' exists`},
		{`{"$id": "Node", "type": "object", "properties": {"next": {"$ref": "Node"}}}`, `{"next": 1}`, `next: must be an object, not 1`},

		{`true`, `{"a": 1, "\u0061": 2}`, `the key "a" is given twice; give it once`},
		{`true`, `{} x`, "not JSON: invalid character 'x' after top-level value"},
		{`true`, ` `, "not JSON: it is empty"},
		{`true`, strings.Repeat("[", 200) + strings.Repeat("]", 200), "nested deeper than the limit of 128 levels"},
	} {
		contract := mustCompile(t, c.schema)
		got := outcome(nil, contract.Check([]byte(c.value)))
		if got != c.want || string(contract.Schema()) != c.schema {
			t.Errorf("%s on %.40s:\n got %s\nwant %s", c.schema, c.value, got, c.want)
		}
	}
}

func TestConformReadsATextAsItsContractAsks(t *testing.T) {
	for _, c := range []struct{ schema, text, want string }{
		{`{"type": "string"}`, `1001`, `"1001"`},
		{`{"type": "string"}`, `"1001"`, `"1001"`},
		{`{"type": "string"}`, `{"a": "<b>"}`, `"{\"a\": \"<b>\"}"`},
		{`{"enum": ["true", "false"]}`, `true`, `"true"`},
		{`{"type": ["string", "integer"]}`, `1001`, `1001`},
		{`{"type": "string", "minLength": 3}`, `"ab"`, `must have at least 3 characters, not 2`},
		{`{"type": "string", "maxLength": 3}`, `1001`, `must have at most 3 characters, not 4`},
		{`{"type": "string", "format": "date"}`, `soon`, `must be a valid date, such as "2030-12-31", not "soon"`},
		{`{"properties": {"a": {}}}`, `Sorry, no idea`, `it is not valid JSON`},
		{`{"properties": {"a": {}}}`, "```json\n{\"a\": 1.50}\n```", `{"a":1.50}`},
		// JSON that misses its own branch does not get through as text.
		{`{"anyOf": [{"required": ["a"]}, {"type": "string"}]}`, `{"b": 1}`, `missing the required "a"`},
	} {
		if got := outcome(mustCompile(t, c.schema).Conform(c.text)); got != c.want {
			t.Errorf("%s on %s:\n got %s\nwant %s", c.schema, c.text, got, c.want)
		}
	}
}

func TestALongValueDoesNotDrownTheRule(t *testing.T) {
	err := mustCompile(t, `{"items": {"type": "integer"}}`).Check([]byte(`["` + strings.Repeat(strings.Repeat("é", 999)+`","`, 99) + `"]`))
	if got := outcome(nil, err); len(got) > 700 || !strings.HasSuffix(got, "and 95 more") {
		t.Errorf("got %s", got)
	}
}

func TestACheckThatWouldNotEndRefusesTheValue(t *testing.T) {
	slow := mustCompile(t, `{"not": {"pattern": "^(?=(a|a|aa)+\\1b$)"}}`)
	if got := outcome(nil, slow.Check([]byte(`"`+strings.Repeat("a", 70)+`cb"`))); !strings.Contains(got, "takes too long") {
		t.Errorf("a pattern that backtracks: %s", got)
	}
	filter := mustCompile(t, `{"oneOf": [
		{"properties": {"op": {"const": "not"}, "of": {"$ref": "#"}}},
		{"properties": {"op": {"const": "any"}, "of": {"$ref": "#"}}}]}`)
	nested := func(depth int) []byte {
		return []byte(strings.Repeat(`{"op": "not", "of": `, depth) + `{"op": "any"}` + strings.Repeat("}", depth))
	}
	if err := filter.Check(nested(10)); err != nil {
		t.Error(err)
	}
	if got := outcome(nil, filter.Check(nested(100))); !strings.Contains(got, "nested too deeply") {
		t.Errorf("a recursive union: %s", got)
	}
}

func doubling() string {
	schema := `{"$ref": "#/$defs/d0", "$defs": {"d30": true`
	for i := range 30 {
		schema += fmt.Sprintf(`, "d%d": {"allOf": [{"$ref": "#/$defs/d%d"}, {"$ref": "#/$defs/d%[2]d"}]}`, i, i+1)
	}
	return schema + "}}"
}

func TestCompileRefusesWhatCannotBeEnforcedWhole(t *testing.T) {
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte("true"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][2]string{
		{`{"$ref": "#"}`, "refers to itself"},
		{`{"items": {"$anchor": "x", "not": {"$ref": "#x"}}}`, "refers to itself"},
		{`{"$ref": "other.json"}`, "never fetched"},
		{`{"$ref": "file://` + filepath.ToSlash(file) + `"}`, "never fetched"},
		{`{"$ref": "#/$defs/gone"}`, "points at no schema"},
		{`{"type": "text"}`, `the type "text" is not one of`},
		{`{"type": {}}`, "is not one of"},
		{`{"properties": {"a": "string"}}`, "#/properties/a: this must be a schema"},
		{`{"required": true}`, `required must be a list of names, not true`},
		{`{"multipleOf": 0}`, `multipleOf must be a number above 0`},
		{`{"pattern": "("}`, "regexp"},
		{`null`, "must be a schema"},
		{`{"allOf": [true` + strings.Repeat(",true", maxSubschemas) + `]}`, "passes the limit"},
		{doubling(), "limit of 10000 subschemas"},
		{strings.Repeat(" ", maxSchemaBytes+1), "larger than"},
	} {
		if _, err := Compile([]byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.60s: got %v, want %q", c[0], err, c[1])
		}
	}
}
