package replay

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/pack/strictyaml"
)

func TestALiveModelIsOfferedTheAgentsToolsIfTheTestHasNone(t *testing.T) {
	r := newRig(t, scripted(`[{call: {tool: orders__refund}}, Done.]`))
	r.write("tests/saved.yaml", "input: Hi\nexpect: {calls: [orders__refund], not_called: [orders__get]}")
	r.passes(Options{LiveModel: true})
	r.write("tests/saved.yaml", "input: Hi\nexpect: {not_called: [orders__refund]}")
	r.fails(Options{LiveModel: true}, "a call is made that should not be")
	if r.orders.called != nil {
		t.Errorf("a server was called: %q", r.orders.called)
	}
}

func TestAJudgeScoresOnlyWhenModelsAreLive(t *testing.T) {
	r := newRig(t, scripted(`[Hello.]`))
	r.edit("troupe.yaml", "models: {", `models: {
  grader: {provider: script, replies: ['{"reason": "It says {{ fromJSON(input).answer }}", "score": 0.5}']},
  mute: {provider: script, replies: [Fine.]},
  `)
	r.write("tests/saved.yaml", "input: Hi\nturns: [Hello.]\nexpect: {judge: {model: grader, rubric: It is polite.}}")
	contains(t, fmt.Sprint(r.passes(Options{}).Notes), "only --live-model asks it")
	r.fails(Options{LiveModel: true}, "the model grader scores the answer 0.5, below 0.7", "+ It says Hello.")
	r.edit("tests/saved.yaml", "rubric:", "min_score: 0.5, rubric:")
	if score := r.passes(Options{LiveModel: true}).Score; *score != (Score{"grader", 0.5, "It says Hello."}) {
		t.Errorf("got %+v", score)
	}
	r.edit("tests/saved.yaml", "grader", "mute")
	r.fails(Options{LiveModel: true}, "the model mute gave no score")
}

func TestACaseIsJudgedByItsAnswerAndCalls(t *testing.T) {
	paid, failed := SeenCall{"pay", JSON(`{}`), true}, SeenCall{"pay", JSON(`{}`), false}
	for _, c := range []struct {
		row, output string
		calls       []SeenCall
		miss        string
	}{
		{`{expected: "refund "}`, `"refund\n"`, nil, ""},
		{`{expected: refund}`, `"Refund"`, nil, "the output is not"},
		{`{expected: "007"}`, `"7"`, nil, "the output is not"},
		{`{expected: '{"b": 1, "a": 2}'}`, `{"a":2,"b":1}`, nil, ""},
		{`{expect: {calls: [pay]}}`, `""`, []SeenCall{failed}, ""},
		{`{expect: {calls: [{tool: pay, succeeded: true}]}}`, `""`, []SeenCall{failed}, "an expected call"},
		{`{expect: {calls: [{tool: pay, more_than: 1}]}}`, `""`, []SeenCall{paid}, "an expected call"},
		{`{expect: {calls: [{tool: pay, more_than: 1}]}}`, `""`, []SeenCall{paid, paid}, ""},
		{`{expect: {not_called: [{tool: pay, succeeded: true, more_than: 1}]}}`, `""`, []SeenCall{failed, paid}, ""},
		{`{expect: {not_called: [{tool: pay, succeeded: true, more_than: 1}]}}`, `""`, []SeenCall{paid, paid}, "a call is made"},
	} {
		n, _ := strictyaml.Parse("", c.row)
		read, problems := ReadCase(n, n.Take("expected"))
		if problems != nil {
			t.Fatal(problems)
		}
		result := Result{Differences: read.Expect.Check(Seen(JSON(c.output), "", c.calls))}
		if got := result.Explain(); !strings.Contains(got, c.miss) || c.miss == "" && got != "" {
			t.Errorf("%s on %s: got %q, want %q", c.row, c.output, got, c.miss)
		}
	}
}

func TestACaseThatCannotFailIsRefused(t *testing.T) {
	for _, row := range []string{`{}`, `{expect: {}}`, `{expect: {output: {}}}`, `{expect: {calls: []}}`, `{expect: {outptu: x}}`} {
		n, _ := strictyaml.Parse("", row)
		if _, problems := ReadCase(n, nil); problems == nil {
			t.Errorf("%s was taken", row)
		}
	}
}
