package strictyaml

import (
	"strings"
	"testing"
)

func TestTooManyValuesAreRefusedButMuchTextIsNot(t *testing.T) {
	for text, refused := range map[string]bool{
		"a: [" + strings.Repeat("x,", maxValues) + "]":            true,
		"a:\n" + strings.Repeat("- x\n", maxValues):               true,
		"a: |-\n" + strings.Repeat("  [x, y]\n", maxValues):       false,
		`a: "[\"` + strings.Repeat("x,", maxValues) + `"`:         false,
		"a: it's plain, " + strings.Repeat("x,", maxValues) + ".": false,
	} {
		if _, problems := Parse("f", text); (problems != nil) != refused {
			t.Errorf("%.20q: got %v", text, problems)
		}
	}
}
