package contract

import (
	"strings"
	"testing"
)

func TestWarningsFindWhatChecksNothing(t *testing.T) {
	for schema, want := range map[string]string{
		`{"answer": "string"}`: `#: "answer" is no keyword of JSON Schema, and checks nothing; a field goes under properties`,
		`{"required": ["a"]}`:  "",
		`{"type": "object", "properties": {"a": {"max_length": 1}}}`:                      `#/properties/a: "max_length" is no keyword of JSON Schema, and checks nothing; did you mean "maxLength"?`,
		`{"x-note": 1, "type": "object", "properties": {"odd": {"const": {"odder": 1}}}}`: "",
	} {
		if got := strings.Join(Warnings([]byte(schema)), "\n"); got != want {
			t.Errorf("%s:\n got %s\nwant %s", schema, got, want)
		}
	}
}

func TestAFieldIsStrayOnlyWhereTheSchemaListsItsFields(t *testing.T) {
	const listed = `{"properties": {"amount": {}}, "required": ["id"]}`
	const nested = `{"$defs": {"To": {"type": "object", "properties": {"env": {}}}},
		"properties": {"to": {"anyOf": [{"$ref": "#/$defs/To"}, {"type": "null"}]}, "tags": {"type": "array"}}}`
	for _, c := range [][3]string{
		{`args.id == 1 && args.amont == 2`, listed, `args has no field "amont"; did you mean "amount"?`},
		{`args["zone"] == 1`, listed, `args has no field "zone"; choose from amount, id`},
		{`args?.zone == 1`, listed, `args has no field "zone"; choose from amount, id`},
		{`args.amount.cents > other.zone || args[tool]`, listed, ""},
		{`args.zone`, `{"type": "object"}`, ""},
		{`args.zone`, `{"properties": {}, "additionalProperties": {"type": "string"}}`, ""},
		{`args.zone`, `{"properties": {}, "anyOf": [{"properties": {"zone": {}}}]}`, ""},
		{`'zone' in args`, listed, `args has no field "zone"; choose from amount, id`},
		{`get(args, 'zone')`, listed, `args has no field "zone"; choose from amount, id`},
		{`args.to?.env == 'prod' && 'x' in args.tags`, nested, ""},
		{`args.to?.stage == 'prod'`, nested, `args.to has no field "stage"; choose from env`},
	} {
		if got := StrayField(c[0], "args", []byte(c[1])); got != c[2] {
			t.Errorf("%s on %s:\n got %s\nwant %s", c[0], c[1], got, c[2])
		}
	}
}
