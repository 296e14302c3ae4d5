package contract

import (
	"fmt"
	"strings"
	"testing"
)

func TestTypeOf(t *testing.T) {
	for schema, want := range map[string]string{
		``:                  "any",
		`true`:              "any",
		`{"type":"object"}`: "object",
		`{"type":"object","properties":{"z":{"type":"integer"},"a-b":{"enum":["x",1]}},"required":["z"]}`:     `{z: number, "a-b"?: "x"|1}`,
		`{"type":"array","items":{"type":["string","null"]}}`:                                                 "(string|null)[]",
		`{"anyOf":[{"$ref":"#/$defs/a.b"},{"type":"null"}],"$defs":{"a.b":{"properties":{"n":{"const":1}}}}}`: "{n?: 1}|null",
		`{"properties":{"next":{"$ref":"#"}}}`:                                                                "{next?: {next?: {next?: any}}}",
		`{"$ref":"https://example.com/another.json"}`:                                                         "any",
	} {
		if got := TypeOf([]byte(schema)); got != want {
			t.Errorf("%s\n got %s\nwant %s", schema, got, want)
		}
	}
}

func TestTheTypeOfAVastSchemaIsShort(t *testing.T) {
	var members []string
	for i := range 500 {
		members = append(members, fmt.Sprintf(`"p%d":{"$ref":"#"}`, i))
	}
	got := TypeOf([]byte(`{"properties":{` + strings.Join(members, ",") + `}}`))
	if len(got) > 1000 || !strings.HasSuffix(got, "...}") {
		t.Errorf("%d bytes: %.200s", len(got), got)
	}
}
