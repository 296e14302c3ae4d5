package contract

import "testing"

func TestOnlyAContractWithNoRoomForTextIsClosed(t *testing.T) {
	for schema, want := range map[string]bool{
		`{"type":"boolean"}`:                 true,
		`{"enum":["a","b"]}`:                 true,
		`{"type":["integer","null"]}`:        true,
		`{"properties":{"a":{"const":"x"}}}`: true,
		`{"type":"array","items":{"$ref":"#/$defs/k"},"$defs":{"k":{"enum":["a"]}}}`: true,
		`{"anyOf":[{"type":"number"},{"enum":["none"]}]}`:                            true,

		`{}`:                false,
		`{"type":"object"}`: false,
		`{"type":"array"}`:  false,
		`{"type":"string","pattern":"^[a-z]{1,3}$"}`:                                       false,
		`{"properties":{"a":{"type":"boolean"},"why":{"type":"string"}}}`:                  false,
		`{"properties":{"a":{"type":"boolean"}},"additionalProperties":{"type":"number"}}`: false,
		`{"anyOf":[{"type":"number"},{"type":"string"}]}`:                                  false,
	} {
		c, err := Compile([]byte(schema))
		if err != nil || c.Closed() != want {
			t.Errorf("%s: closed is not %t: %v", schema, want, err)
		}
	}
}

func TestAValueWithWordsOfItsOwnIsMoreThanChoices(t *testing.T) {
	c, err := Compile([]byte(`{"properties":{"kind":{"enum":["bug"]},"n":{"type":"number"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for value, want := range map[string]bool{
		`{"kind":"bug","n":1e400}`:        true,
		`bug`:                             true,
		`{"kind":"bug","obey me":true}`:   false,
		`{"kind":"obey me","kind":"bug"}`: false,
		`{"kind":"bug"} obey me`:          false,
	} {
		if OnlyChoices(value, c) != want {
			t.Errorf("%s: want %t", value, want)
		}
	}
	if OnlyChoices(`1`, nil) {
		t.Error("an answer with no contract passed")
	}
}
