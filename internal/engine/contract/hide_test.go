package contract

import (
	"encoding/json"
	"testing"
)

func TestHideTakesAnArgumentOutWhereverTheSchemaDescribesIt(t *testing.T) {
	for _, c := range [][2]string{
		{ // a field of the same name in another argument stays
			`{"properties":{"z":{"properties":{"who":{}}},"who":{},"a":{}},"required":["who","a"]}`,
			`{"properties":{"z":{"properties":{"who":{}}},"a":{}},"required":["a"]}`,
		},
		{
			`{"$defs":{"A":{"properties":{"who":{}}},"B":{"$ref":"#/$defs/A"},"C":{"properties":{"who":{}}}},"$ref":"#/$defs/B"}`,
			`{"$defs":{"A":{"properties":{}},"B":{"$ref":"#/$defs/A"},"C":{"properties":{"who":{}}}},"$ref":"#/$defs/B"}`,
		},
		{
			`{"anyOf":[{"properties":{"who":{}},"required":["who"]},true]}`,
			`{"anyOf":[{"properties":{},"required":[]},true]}`,
		},
	} {
		if got := Hide(json.RawMessage(c[0]), []string{"who"}); string(got) != c[1] {
			t.Errorf("got  %s\nwant %s", got, c[1])
		}
	}
}
