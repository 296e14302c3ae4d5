package strictyaml

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

type sample struct {
	Name  string            `json:"name"`
	Count int               `json:"count" is:"positive"`
	On    bool              `json:"on"`
	Wait  time.Duration     `json:"wait"`
	Kind  string            `json:"kind" oneof:"round square"`
	List  []string          `json:"list"`
	Map   map[string]string `json:"map"`
	Raw   json.RawMessage   `json:"raw"`
	Inner *sample           `json:"inner"`
}

func read(file, text string) (s sample, problems Problems) {
	n, problems := ParseNamed(file, text)
	env := map[string]string{"N": "7", "TRICK": "${N}", "YAML": "a: [b", "WORD": "private"}
	problems = append(problems, Expand(n, func(name string) string { return env[name] })...)
	d := Decoder{Problems: problems}
	d.Decode(n, &s)
	return s, append(d.Problems, n.AllUnset()...).Sorted()
}

func TestValuesAreReadAsWritten(t *testing.T) {
	for text, want := range map[string]sample{
		"list: [010, 1.10, no, null, 2024-01-02, 0x1F]":                       {List: []string{"010", "1.10", "no", "null", "2024-01-02", "0x1F"}},
		"{name: null, count: 200_000, on: Yes}":                               {Count: 200000, On: true},
		"{count: 2e5, wait: 1d12h}":                                           {Count: 200000, Wait: 36 * time.Hour},
		`{count: "${N}", on: "${GONE:}"}`:                                     {Count: 7},
		"name: ${TRICK} $${N} $N ${YAML}":                                     {Name: "${N} ${N} $N a: [b"},
		"name: ${A:x} ${A:-y} ${A:${B:${N}}} ${A:{z}}":                        {Name: "x y 7 {z}"},
		"name: ${env:N}${env.N}${N:${GONE}}":                                  {Name: "777"},
		"raw: {z: 12345678901234567890, a: [.5, +1, True, '1', 007, ~, <b>]}": {Raw: []byte(`{"z":12345678901234567890,"a":[0.5,1,true,"1","007",null,"<b>"]}`)},
		"inner: &a {name: x, count: 1}\n<<: [*a, {on: true}]\nname: y":        {Name: "y", Count: 1, On: true, Inner: &sample{Name: "x", Count: 1}},
		"name: &a $${N}\nlist: [*a, *a]":                                      {Name: "${N}", List: []string{"${N}", "${N}"}},
		"---\nname: x\n---\n":                                                 {Name: "x"},
	} {
		if got, problems := read("f.yaml", text); problems != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", text, got, problems, want)
		}
	}
}

func TestJSONMayHaveCommentsAndTrailingCommas(t *testing.T) {
	got, problems := read("f.json", "// note\n{\t\"name\": \"a\\/\\ud83d\\ude00 //\", /* c */ \"list\": [1.0,],}")
	if want := (sample{Name: "a/😀 //", List: []string{"1.0"}}); problems != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, problems)
	}
}

func TestEachProblemHasItsPlaceAndCause(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	for _, c := range [][3]string{
		{"f", "inner:\n  naem: x", `f:2:3: unknown key "naem"; did you mean "name"?`},
		{"f", "name: a\nname: b", `f:2:1: "name" is already set on line 1`},
		{"f", "count: 0", "f:1:8: count must be more than zero"},
		{"f", "count: 1.5", `count must be a whole number, not "1.5"`},
		{"f", "count: 200.000", "must be a whole number"},
		{"f", "count: ${WORD}", `not the value of "${WORD}"`},
		{"f", "wait: 60", "a duration such as 90s"},
		{"f", "wait: 999999d", "a duration such as 90s"},
		{"f", "kind: rund", `did you mean "round"?`},
		{"f", "list: a", "list must be a list such as [a, b], not a single value"},
		{"f", "name: ${GONE}", "f:1:7: GONE is not set"},
		{"f", "name: ${A", "no closing }"},
		{"f", "name: ${a b}", "a placeholder is ${NAME}"},
		{"f", "name: " + strings.Repeat("${A:", 20) + strings.Repeat("}", 20), "limit of 8 levels"},
		{"f", "map: {a: ${N}}", "put quotes around a placeholder"},
		{"f", "map:\n\ta: b", "f:2:1: "},
		{"f", "```yaml\nname: a", "remove the Markdown fence"},
		{"f", "name:\u00a0a\ncount: 1", "line 1 has a no-break space"},
		{"f", "name: *private", "quote a value that starts with *"},
		{"f", "name: !include x", "tags are not supported"},
		{"f", "{name:private}", `unknown key that starts "name:"`},
		{"f", "name: a\n---\nname: b", "f:3:1: a second YAML document"},
		{"f", "raw: &a [*a]", "limit of 64 levels"},
		{"f", "raw: &a {<<: *a}", "limit of 64 levels"},
		{"f", "raw: " + strings.Repeat("[", 99) + strings.Repeat("]", 99), "limit of 64 levels"},
		{"f", bomb, "aliases expand past the limit"},
		{"f.json", "{\n \"name\": \"é\", \"cuont\": 1}", `f.json:2:15: unknown key "cuont"`},
		{"f.json", "{\n \"name\": 1\n \"on\": true}", "f.json:3:2: this is not valid JSON"},
		{"f.json", `{"on": true, "on": true}`, "already set"},
		{"f.json", "", "f.json:1:1: this is not valid JSON"},
		{"f.json", strings.Repeat("[", 99) + strings.Repeat("]", 99), "limit of 64 levels"},
	} {
		_, problems := read(c[0], c[1])
		if got := problems.Error(); len(problems) != 1 || !strings.Contains(got, c[2]) || strings.Contains(got, "private") {
			t.Errorf("%.60q:\n got %s\nwant %s", c[1], got, c[2])
		}
	}
}

func TestMergeJoinsMapsAndReplacesTheRest(t *testing.T) {
	base, _ := Parse("base", "{map: {a: 1, b: 2, c: 3}, list: [1, 2], name: x}")
	over, _ := Parse("over", "{map: {b: 9, c: null, d: 4}, list: [3], name: }")
	if got, want := string(Merge(base, over).JSON()), `{"map":{"a":1,"b":9,"d":4},"list":[3],"name":"x"}`; got != want {
		t.Errorf("got %s", got)
	}
}
