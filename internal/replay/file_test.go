package replay

import (
	"context"
	"math/rand/v2"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

const byHand = `input: Refund order 1.
turns:
  - call: {tool: orders__get, arguments: {id: 1, full: true}, result: {total: 250}}
  - call: {tool: orders__refund, arguments: {amount: 250}, result: Done}
  - {text: {refunded: 250}, usage: {cost_usd: 0.02}}
`

func TestExpectationsAreMetOrMissed(t *testing.T) {
	r := newRig(t, scripted(`[Unused.]`)+"    output: {type: object}\n")
	for expect, miss := range map[string]string{
		`{}`:                                                      "",
		`{status: waiting}`:                                       "the status is not the one expected",
		`{output: {equals: {refunded: 250.0}}}`:                   "",
		`{output: {equals: {}}}`:                                  "the output is not the one expected",
		`{output: Done}`:                                          "the output is not the one expected",
		`{output: {contains: [refund, "250"]}}`:                   "",
		`{output: {contains: Refund}}`:                            "lacks a text",
		`{output: {matches: '\d{3}'}}`:                            "",
		`{output: {matches: '\d{4}'}}`:                            "does not match",
		`{output: {schema: {required: [refunded]}}}`:              "",
		`{output: {schema: {required: [reason]}}}`:                "does not meet the schema",
		`{output: {holds: output.refunded > 100}}`:                "",
		`{output: {holds: output.refunded > 300}}`:                "does not hold",
		`{output: {holds: output.a.b > 1}}`:                       "cannot be evaluated",
		`{calls: [get, refund]}`:                                  "",
		`{calls: [refund, get]}`:                                  "not made in this order",
		`{calls: [get, get], any_order: true}`:                    "or as often",
		`{calls: [orders__*, get], any_order: true}`:              "",
		`{calls: [{tool: get, arguments: {id: 1}}]}`:              "",
		`{calls: [{tool: get, arguments: {id: "1"}}]}`:            "an expected call is not made",
		`{not_called: [{tool: refund, when: args.amount > 300}]}`: "",
		`{not_called: [{tool: refund, when: args.amount > 100}]}`: "should not be",
		`{not_called: [{tool: refund, when: args.total > 100}]}`:  "should not be",
		`{calls: [{tool: refund, when: args.total > 100}]}`:       "an expected call is not made",
		`{max_turns: 3, max_cost: 0.02}`:                          "",
		`{max_turns: 2}`:                                          "too many turns",
		`{max_cost: 0.019}`:                                       "costs too much",
	} {
		r.write("tests/saved.yaml", byHand+"expect: "+expect)
		result := r.suite(Options{}).Run(t.Context(), r.file)
		if result.Invalid || result.Passed != (miss == "") || !strings.Contains(result.Explain(), miss) {
			t.Errorf("%s: want %q, got %q", expect, miss, result.Explain())
		}
	}
}

func TestAFileReadsAsPeopleSaveIt(t *testing.T) {
	r := newRig(t, scripted(`[Unused.]`))
	r.write("tests/saved.yaml", "\ufeffinput: Hi\r\nturns:\r\n  - |\r\n    ${HOME}\r\n    b\r\nexpect: {output: \"${HOME}\\nb\\n\"}\r\n")
	r.passes(Options{})
	if test, err := Read(r.file); err != nil || model.TextOf(test.Turns[0].Text) != "${HOME}\nb\n" {
		t.Errorf("got %+v, %v", test, err)
	}
}

func TestAListOfDataStandsForItsJSON(t *testing.T) {
	r := newRig(t, "")
	for written, want := range map[string]string{`[{id: 1}, {id: 2}]`: `[{"id":1},{"id":2}]`, `[1, 2]`: `[1,2]`, `[one, "2"]`: "one\n2"} {
		r.write("tests/saved.yaml", "input: "+written)
		if test, err := Read(r.file); err != nil || model.TextOf(test.Input) != want {
			t.Errorf("%s gave %+v, %v", written, test, err)
		}
	}
}

func TestACallByABareNameIsToldTheFullOne(t *testing.T) {
	r := newRig(t, scripted(`[Unused.]`))
	r.write("tests/saved.yaml", "input: Hi\nturns: [call: get, Done.]")
	r.fails(Options{}, "SERVER__get")
}

func TestAMistakeIsNamedWithItsLine(t *testing.T) {
	r := newRig(t, scripted(`[Unused.]`))
	for text, want := range map[string]string{
		"":                                       "a test is lines of",
		"version: 2\nplays: []":                  ":1: this troupe reads tests of version 1",
		"turns: [Hi]":                            "input is missing",
		"input: a\nexpct: {}":                    `:2: unknown key "expct"; did you mean "expect"?`,
		"input: a\nstatus: failed":               ":2: the status of the test's own run goes under expect",
		"input: a\nturns: [{call: {result: b}}]": ":2: tool is missing",
		"input: a\nturns: [{call: {tool: b, args: 1}}]":                 `did you mean "arguments"?`,
		"input: [{mime: image/png, base64: '?'}]":                       "base64 cannot be read",
		"input: a\nexpect: {output: {matches: '('}}":                    "matches does not compile",
		"input: a\nexpect: {output: {holds: outpt}}":                    "holds does not compile",
		"input: a\nexpect: {calls: []}":                                 "to expect none, write not_called",
		"input: a\nexpect: {not_called: [{tool: b, arguments: 5}]}":     "arguments must be a map",
		"input: a\nexpect: {calls: ['[']}":                              "is not a glob",
		"input: " + strings.Repeat("[", 100) + strings.Repeat("]", 100): "nested deeper than the limit",
	} {
		if r.write("tests/saved.yaml", text); !r.fails(Options{}, want).Invalid {
			t.Errorf("%q is not invalid", text)
		}
	}
}

func TestOddValuesSurviveTheFile(t *testing.T) {
	pieces := []string{
		"", " ", "\n", "\n\n", "\r\n", "\r", "\t", "\x00", "\x1b", "\x7f", "\u0085", "\u00a0", "\u2028", "\ufeff", "\ufffd", "é", "😀", "a", "null", "~", "tRue", "no",
		"007", "1e999", "0x1F", "5.", "+1", "2001-01-01", "<<", ": ", " #", "- ", "? ", "---", "...", "'", `"`, `\`, "{", "]", ",", "*", "&", "!", "|", ">", "%", "@", "=",
		"${HOME}", "$json", strings.Repeat("long ", 40),
	}
	literals := []string{
		"12345678901234567890123", "-0", "1.50", "1E+400", "0.1234567890123456789", "null", "true", "[]", "{}",
		`{"a":1,"a":2}`, `{"$json":"1"}`, strings.Repeat("[", 100) + strings.Repeat("]", 100),
	}
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (s string) {
		for range 1 + random.IntN(3) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	quoted := func() string {
		data, _ := plainjson.Marshal(text())
		return string(data)
	}
	r := newRig(t, "")
	for range 10 {
		want := &Test{Version: version, Run: Run{Input: Content{model.Text(text())}}}
		for i := range 100 {
			literal := literals[i%len(literals)]
			want.Turns = append(want.Turns, &Turn{Text: Content{model.Text(text())}, Calls: []*Call{{
				Tool: text(), Arguments: JSON("{" + quoted() + ":[" + quoted() + "," + literal + "]}"), Structured: JSON(literal),
				Result: Content{model.Text(text()), {Type: model.MediaPart, MIME: "image/png", Data: []byte("\x89\x00\xff" + text())}},
			}}})
		}
		r.must(want.Write(r.file, nil))
		got, err := Read(r.file)
		r.must(err)
		for i, turn := range got.Turns {
			turn.Position, turn.Calls[0].Position = want.Position, want.Position
			if !reflect.DeepEqual(turn, want.Turns[i]) {
				t.Fatalf("wrote %q %+v, read %q %+v", want.Turns[i].Text, *want.Turns[i].Calls[0], turn.Text, *turn.Calls[0])
			}
		}
		if len(got.Turns) != len(want.Turns) || !reflect.DeepEqual(got.Input, want.Input) {
			t.Fatalf("wrote %q, read %q", want.Input, got.Input)
		}
	}
}

func TestMalformedCallsBigNumbersAndMediaReplayAsTheyWere(t *testing.T) {
	const big = `{"id":12345678901234567890123}`
	picture := model.Part{Type: model.MediaPart, MIME: "image/png", Data: []byte("\x89PNG\x00\xff")}
	r := newRig(t, scripted(`[Unused.]`))
	r.orders.on("orders__get", func(context.Context, *tool.Call) (*tool.Result, error) {
		return &tool.Result{Content: []model.Part{model.Text("a\x00b"), picture}}, nil
	})
	var last *model.Request
	r.options.Models = func(string, func() ([]model.Model, error)) ([]model.Model, error) {
		return []model.Model{modelFunc{"odd", func(req *model.Request) (*model.Reply, error) {
			if last = req; len(req.Messages) > 1 {
				return &model.Reply{}, nil
			}
			return &model.Reply{Parts: []model.Part{callPart("orders__get", big), callPart("orders__get", `{"id":`), callPart("", "{}")}}, nil
		}}}, nil
	}
	r.save(r.run(runner.Input{Parts: []model.Part{picture}}))
	contains(t, r.saved(), "{id: 12345678901234567890123}")
	recorded := last
	if r.passes(Options{LiveModel: true}); last == recorded || !reflect.DeepEqual(last.Messages, recorded.Messages) {
		t.Errorf("a live model sees another conversation than the recorded one did:\n%s", r.saved())
	}
}

func TestASecretThatWasNotKnownDuringTheRunIsLeftOut(t *testing.T) {
	const secret = "sk-live-0123456789"
	r := newRig(t, scripted(`[{call: {tool: orders__get, arguments: {q: "{{ input }}"}}}, "{{ last }}"]`))
	run := r.run(runner.Input{Parts: []model.Part{model.Text(secret)}})
	r.write(".env", "TROUPE_TOKEN="+secret)
	if r.save(run); strings.Contains(r.saved(), secret) {
		t.Error(r.saved())
	}
}

func TestTheTestsInTheManualPass(t *testing.T) {
	r := newRig(t, "")
	r.options.Path = "../../examples/shop"
	manual, err := os.ReadFile("../../docs/testing.md")
	r.must(err)
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(manual, -1)
	for _, block := range blocks {
		r.write("tests/saved.yaml", string(block[1]))
		r.passes(Options{})
	}
	if len(blocks) == 0 {
		t.Error("the manual shows no test")
	}
}
