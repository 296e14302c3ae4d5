package mcpclient

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/mcpwire"
)

const cyclic = `{"type":"object","properties":{"z":{"$ref":"#"},"a":{"maximum":9007199254740993}}}`

// lists are the odd ways in which a fake can list its tools.
var lists = map[string]func(cursor *string) string{
	"two pages":      twoPages(`"2"`, `null`),
	"a repeat":       twoPages(`"2"`, `"2"`),
	"empty":          twoPages(`""`, `null`),
	"empty for ever": twoPages(`""`, `""`),
	"a number":       twoPages(`2`, `false,"ttlMs":"soon"`),
	"a cycle": func(cursor *string) string {
		if cursor == nil || *cursor == "y" {
			return `{` + toolList("a") + `,"nextCursor":"x"}`
		}
		return `{"tools":null,"nextCursor":"y"}`
	},
	"no end": func(cursor *string) string {
		return fmt.Sprintf(`{%s,"nextCursor":"%s+"}`, toolList("a"), *cmp.Or(cursor, new("")))
	},
	"too many":   func(*string) string { return `{` + toolList(make([]string, maxItems+1)...) + `}` },
	"not a list": func(*string) string { return `{"tools":{"a":{}}}` },
	"deep": func(*string) string {
		return `{"tools":[{"name":"a"},{"name":"deep","inputSchema":` + strings.Repeat(`{"not":`, 2000) + "{}" + strings.Repeat("}", 2000) + `}]}`
	},
	"bad tools": func(*string) string {
		return `{"tools":[null,7,{"name":"list","inputSchema":{"type":"array"}},{"name":"word","inputSchema":"x"},` +
			`{"name":"cyclic","description":5,"inputSchema":` + cyclic + `},{"name":"get/a","inputSchema":null},` +
			`{"name":"put","inputSchema":{"type":["null","object"]},"outputSchema":[]},` +
			`{"name":"get_marked","annotations":{"destructiveHint":true}}]}`
	},
}

func twoPages(next, last string) func(*string) string {
	return func(cursor *string) string {
		if cursor == nil {
			return `{` + toolList("b", "a") + `,"nextCursor":` + next + `}`
		}
		return `{` + toolList("a", "c") + `,"nextCursor":` + last + `}`
	}
}

func TestPagingEndsWhateverTheCursorsDo(t *testing.T) {
	const all = "s__a s__b s__c"
	on(t, everyWay, func(t *testing.T, w way) {
		afterEmpty := map[string]string{mcpwire.Protocol2025: "s__a s__b", mcpwire.Protocol2026: all}[w.protocol]
		for list, want := range map[string]struct{ names, warning string }{
			"two pages":      {all, ""},
			"a repeat":       {all, "repeats a cursor"},
			"empty":          {afterEmpty, ""},
			"empty for ever": {afterEmpty, ""},
			"a number":       {all, ""},
			"a cycle":        {"s__a", "repeats a cursor"},
			"no end":         {"s__a", "1000 pages"},
			"too many":       {"", "10000 entries"},
			"not a list":     {"", "is not a list"},
		} {
			r, _ := w.start(t, list)
			if got := strings.Join(r.names(), " "); got != want.names || (want.warning == "") != (r.warnings.String() == "") {
				t.Errorf("%s: listed %q and warned %q", list, got, &r.warnings)
			}
			contains(t, r.warnings.String(), want.warning)
		}
	})
}

func TestASchemaTooDeepForTheSDKDoesNotCostTheList(t *testing.T) {
	on(t, everyWay, func(t *testing.T, w way) {
		if r, _ := w.start(t, "deep"); !r.has("s__a") {
			t.Error(&r.warnings)
		}
	})
}

func TestABadToolCostsOnlyItselfAndSchemasAreKeptAsWritten(t *testing.T) {
	on(t, everyWay, func(t *testing.T, w way) {
		r, _ := w.start(t, "bad tools")
		r.servers[0].ReadOnly, r.servers[0].Idempotent = []string{"get*"}, []string{"put"}
		if names := r.names(); !slices.Equal(names, []string{"s__cyclic", "s__get/a", "s__get_marked", "s__put"}) {
			t.Fatal(names)
		}
		specs, _ := r.List(t.Context())
		if string(specs[0].Input) != cyclic || !specs[0].Unmarked || !specs[1].ReadOnly || specs[1].Unmarked || specs[2].ReadOnly || !specs[2].Destructive || !specs[3].Idempotent {
			t.Errorf("%+v", specs)
		}
		r.Health(t.Context())
		if again, _ := r.List(t.Context()); &again[0] != &specs[0] || len(r.warnings.all()) != 4 {
			t.Errorf("listing again made a new slice, or other warnings than four: %s", &r.warnings)
		}
		contains(t, r.text(nil, "s__cyclic", `{"z":{"z":{}}}`), `{"z":{"z":{}}}`)
	})
}
