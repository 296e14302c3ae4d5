package contract

import (
	"strings"
	"testing"
)

func TestLintFindsWhatChecksNothing(t *testing.T) {
	for schema, want := range map[string]string{
		`{"type": "object", "example": {}}`:                          `#: "example" is no keyword of JSON Schema, and checks nothing; did you mean "examples"?`,
		`{"answer": "string"}`:                                       `fault #: "answer" is no keyword of JSON Schema, and checks nothing; a field goes under properties`,
		`{"required": ["a"]}`:                                        "",
		`{"type": "object", "properties": {"a": {"max_length": 1}}}`: `fault #/properties/a: "max_length" is no keyword of JSON Schema, and checks nothing; did you mean "maxLength"?`,
		`{"x-note": 1, "type": "object", "properties": {"odd": {"const": {"odder": 1}}}}`: "",
	} {
		faults, warnings := Lint([]byte(schema))
		got := strings.Join(warnings, "\n")
		for _, fault := range faults {
			got += "fault " + fault
		}
		if got != want {
			t.Errorf("%s:\n got %s\nwant %s", schema, got, want)
		}
	}
}

func TestAFieldIsStrayOnlyWhereTheSchemaListsItsFields(t *testing.T) {
	const listed = `{"properties": {"amount": {}}, "required": ["id"]}`
	const nested = `{"$defs": {"To": {"type": "object", "properties": {"env": {}}}},
		"properties": {"to": {"anyOf": [{"$ref": "#/$defs/To"}, {"type": "null"}]}, "tags": {"type": "array"}}}`
	const steps = `{"$defs": {"Env": {"enum": ["dev", "production"]}}, "properties": {"steps": {"items": {"properties": {
		"env": {"anyOf": [{"$ref": "#/$defs/Env"}, {"type": "null"}]}, "note": {"anyOf": [{"const": "a"}, {"type": "string"}]},
		"hosts": {"items": {"properties": {"name": {}}}}}}}}}`
	const noZone = `args.steps[] has no field "zone"; choose from env, hosts, note`
	for _, c := range [][3]string{
		{`any(args.steps, .zone == 1)`, steps, noZone},
		{`args.steps[0].zone == 1`, steps, noZone},
		{`args.steps | filter(.note == 'b') | all(#.zone == 1)`, steps, noZone},
		{`let a = args.steps; a[0].zone`, steps, noZone},
		{`any(args.steps, any(.hosts, .name == 'a') && .env == 'dev')`, steps, ""},
		{`any(args.steps, any(.hosts, .env == 'a'))`, steps, `args.steps[].hosts[] has no field "env"; choose from name`},
		{`any(args.steps, .env == 'prod')`, steps, `args.steps[].env is never "prod"; did you mean "production"?`},
		{`any(args.steps, .env in ['prod', 'production'])`, steps, ""},
		{`any(args.steps, .env == 'prod' || 'production' == .env)`, steps, ""},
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
