package contract

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

const deploy = `{"type": "object", "properties": {
	"env":     {"type": "string"},
	"dry_run": {"type": "boolean"},
	"count":   {"type": "integer"},
	"price":   {"anyOf": [{"type": "number"}, {"type": "null"}]},
	"size":    {"anyOf": [{"enum": ["auto"]}, {"type": "integer"}]},
	"tags":    {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]},
	"vars":    {"type": "object", "additionalProperties": {"type": "string"}},
	"targets": {"type": "array", "items": {"$ref": "#/$defs/target"}}},
	"$defs": {"target": {"type": "object", "properties": {"port": {"type": "integer", "default": 80}}}}}`

func TestArgumentsWithOneLosslessReadingAreConverted(t *testing.T) {
	for _, c := range []struct{ schema, given, want string }{
		{deploy, `{ "env": "\u0070rod", "price": 1.50 }`, `{ "env": "\u0070rod", "price": 1.50 }`},
		{deploy, `{"dry_run": "True", "count": "12345678901234567890", "price": "1.50"}`, `{"dry_run":true,"count":12345678901234567890,"price":1.50}`},
		{deploy, `{"env": 12.10, "price": "null"}`, `{"env":"12.10","price":null}`},
		{deploy, `{"ENV": "prod", "dryRun": false, "ſize": "3"}`, `{"env":"prod","dry_run":false,"size":3}`},
		{deploy, `{"targets": "[{\"Port\": \"1\"}, \"{\\\"port\\\": 2}\"]"}`, `{"targets":[{"port":1},{"port":2}]}`},
		{deploy, `{"env": "{\"a\": 1}", "tags": "[1]", "size": "auto"}`, `{"env": "{\"a\": 1}", "tags": "[1]", "size": "auto"}`},
		{deploy, `{"vars": {"proxy": 1, "PROXY": true}}`, `{"vars":{"proxy":"1","PROXY":"true"}}`},
		{deploy, `{"other": "1"}`, `{"other": "1"}`},
		{tagged, `{"kind": "cat", "id": "1"}`, `{"kind":"cat","id":1}`},
		{tagged, `{"kind": "dog", "id": 1}`, `{"kind":"dog","id":"1"}`},
		{`{"properties": {"n": {}, "N": {}}}`, `{"n": 1, "N": 2}`, `{"n": 1, "N": 2}`},

		{deploy, `{"env": ["prod"]}`, `env: must be a string, not ["prod"]`},
		{deploy, `{"env": null}`, `env: must be a string, not null`},
		{deploy, `{"dry_run": "yes"}`, `dry_run: must be true or false, not "yes"`},
		{deploy, `{"dry_run": 1}`, `dry_run: must be true or false, not 1`},
		{deploy, `{"dry_run": "falſe"}`, `dry_run: must be true or false, not "falſe"`},
		{deploy, `{"count": "007"}`, `count: must be an integer, not "007"`},
		{deploy, `{"count": "1.5"}`, `count: must be an integer, not 1.5`},
		{deploy, `{"count": "1e9999"}`, `count: the number 1e9999 passes the limit of 1000 digits`},
		{deploy, `{"env": "a", "env": "b"}`, `the key "env" is given twice; give it once`},
		{deploy, `{"env": "a", "Env": "b"}`, `"env" and "Env" are the same key; give only one`},
		{deploy, `{"targets": ["{\"port\": 1, \"port\": 2}"]}`, `targets[0]: the key "port" is given twice; give it once`},
		{`{}`, `{"a": {"x": 1, "X": 2}}`, `a: "x" and "X" are the same key; give only one`},
		{`{"properties": {"id": {}, "ID": {}}}`, `{"Id": 1}`, `the key "Id" could be "ID" or "id"; spell it exactly`},
		{`{}`, `[]`, `must be an object, not []`},
	} {
		checked, err := CheckArguments([]byte(c.schema), []byte(c.given))
		if got := outcome(checked, err); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.given, got, c.want)
		}
		if again, _ := CheckArguments([]byte(c.schema), checked); !bytes.Equal(again, checked) {
			t.Errorf("%s: a second check gives %s", checked, again)
		}
	}
}

func TestASloppySchemaIsEnforcedAsFarAsItIsUnderstood(t *testing.T) {
	for _, c := range []struct{ property, good, bad string }{
		{`{"type": "string", "required": true, "minLength": "1", "enum": []}`, `"a"`, `[]`},
		{`{"type": "STRING", "pattern": "(", "format": "colour"}`, `"a"`, `[]`},
		{`{"type": "string", "format": "duration"}`, `"5m"`, `[]`},
		{`{"type": "string", "format": "date-time"}`, `"2027-01-01T10:00:00"`, `"soon"`},
		{`{"type": "string", "nullable": true}`, `null`, `[]`},
		{`{"type": "string", "default": null}`, `null`, `[]`},
		{`{"type": "string", "enum": [1, 2]}`, `1`, `3`},
		{`{"type": "float", "maximum": 1, "exclusiveMaximum": true, "multipleOf": 0}`, `0.5`, `1`},
		{`{"type": "array", "items": [{"type": "integer"}]}`, `[1, "a"]`, `["a"]`},
		{`{"type": "object", "$ref": "#/definitions/gone"}`, `{}`, `1`},
		{`{"type": "object", "$ref": "http://127.0.0.1:1/schema.json", "$schema": "urn:mine"}`, `{}`, `1`},
		{`{"type": "object", "$ref": "#/properties/p"}`, `{}`, `1`},
		{`{"type": "object", "oneOf": [{"$ref": "a"}, {"$ref": "b"}], "not": {"$ref": "c"}}`, `{}`, `1`},
		{`{"patternProperties": {"(": {}}, "additionalProperties": false}`, `{"a": 1}`, `1`},
		{`{"properties": {"a": "string"}, "required": ["b", "b"], "additionalProperties": false}`, `{"a": 1, "b": 1}`, `{"a": 1}`},
		{`{"properties": {"a": {"required": true}}}`, `{"a": 1}`, `{}`},
		{`{"type": "string", "type": "integer"}`, `1`, `[]`},
	} {
		schema := fmt.Appendf(nil, `{"properties": {"p": %s, "n": {"type": "integer"}}}`, c.property)
		want := `{"p":` + strings.ReplaceAll(c.good, " ", "") + `,"n":1}`
		if got := outcome(CheckArguments(schema, []byte(`{"p":`+c.good+`,"n":"1"}`))); got != want {
			t.Errorf("%s:\n got %s\nwant %s", c.property, got, want)
		}
		if _, err := CheckArguments(schema, []byte(`{"p":`+c.bad+`}`)); err == nil {
			t.Errorf("%s takes %s", c.property, c.bad)
		}
	}
	for _, schema := range []string{``, `null`, `false`, `"object"`, `{`, `{"type": "string"}`, `{"$ref": "#"}`, doubling()} {
		if got := outcome(CheckArguments([]byte(schema), []byte(`{"a": 1}`))); got != `{"a": 1}` {
			t.Errorf("%.40s: %s", schema, got)
		}
	}
}

func TestARuleIsGivenEachWayThatAServerMayReadTheArguments(t *testing.T) {
	for _, c := range []struct{ schema, checked, want string }{
		{deploy, `{"env": "1"}`, `[{"env":"1"}]`},
		{deploy, `{"targets": [{}]}`, `[{"targets":[{"port":80}]}]`},
		{deploy, `{"tags": "[\"prod\"]"}`, `[{"tags":"[\"prod\"]"} {"tags":["prod"]}]`},
		{`{"type": "object"}`, `{"Env": "prod", "n": "+5"}`, `[{"Env":"prod","n":"+5"} {"env":"prod","n":"+5"} {"env":"prod","n":5}]`},
		{deploy, `{"envs": "prod"}`, `there is no property "envs"; did you mean "env"?`},
	} {
		readings, err := Readings([]byte(c.schema), []byte(c.checked), `args.env == 'prod'`)
		if got := outcome(fmt.Appendf(nil, "%s", readings), err); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.checked, got, c.want)
		}
	}
}

func BenchmarkCheckArguments(b *testing.B) {
	schema, arguments := []byte(deploy), []byte(`{"env":"prod","count":3}`)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := CheckArguments(schema, arguments); err != nil {
			b.Fatal(err)
		}
	}
}
