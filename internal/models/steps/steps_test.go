package steps_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/model"
)

const agents = `
agents:
  a: {model: fixed, instructions: a}
  b: {model: fixed, instructions: b}
  c: {model: fixed, instructions: c}
  judge: {model: fixed, instructions: judge}
  coder: {model: fixed, instructions: coder, output: {type: string}}
  parser: {model: fixed, instructions: parser, input: {type: array}, output: {type: object}}
`

// cast is every member's model. It knows them by their instructions, and keeps what each was told.
type cast struct {
	answer func(agent string, nth int) (string, error)
	mu     sync.Mutex
	told   map[string][]string
	tools  int
}

func (*cast) Info() model.Info { return model.Info{Name: "cast"} }

func (c *cast) Complete(_ context.Context, req *model.Request) (*model.Reply, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	agent := strings.Fields(req.Instructions)[0]
	c.told[agent] = append(c.told[agent], model.TextOf(req.Messages[0].Parts))
	c.tools += len(req.Tools)
	text, err := c.answer(agent, len(c.told[agent]))
	return &model.Reply{Parts: []model.Part{model.Text(text)}}, err
}

func numbered(agent string, nth int) (string, error) { return fmt.Sprintf("<%s%d>", agent, nth), nil }

// judging has the judge approve its nth review.
func judging(approves int) func(string, int) (string, error) {
	return func(agent string, nth int) (string, error) {
		if agent == "judge" {
			return fmt.Sprintf(`{"ok":%t,"note":"n%d"}`, nth == approves, nth), nil
		}
		return numbered(agent, nth)
	}
}

func team(t *testing.T, steps string, answer func(string, int) (string, error)) (*cast, func(troupe.Input) *troupe.Result) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "troupe.yaml")
	c := &cast{answer: answer, told: map[string][]string{}}
	err := os.WriteFile(path, []byte(agents+"teams: {team: {steps: "+steps+"}}"), 0o600)
	rt, loadErr := troupe.Load(path, troupe.Options{Model: c})
	if err := errors.Join(err, loadErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { rt.Close() })
	return c, func(in troupe.Input) *troupe.Result {
		t.Helper()
		in.Agent = "team"
		result, err := rt.Run(t.Context(), in)
		if err != nil {
			t.Fatal(err)
		}
		return result
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%.2000v\nwant:\n%.2000v", got, want)
	}
}

func fails(t *testing.T, r *troupe.Result, want string) {
	t.Helper()
	if r.Status != troupe.Failed || !strings.HasPrefix(r.Error.Code+": "+r.Error.Message, want) {
		t.Errorf("got %s, %v; want a failure with %q", r.Status, r.Error, want)
	}
}

func TestEachStepGetsTheTaskAndWhatCameBefore(t *testing.T) {
	c, run := team(t, "[a, [b, c], a]", numbered)
	equal(t, run(troupe.Input{Text: "T"}).Output, "<a2>")
	equal(t, c.told["a"][0], "T")
	equal(t, c.told["c"][0], "# The task\n\nT\n\n# From a\n\n<a1>")
	equal(t, c.told["a"][1], "# The task\n\nT\n\n# From a\n\n<a1>\n\n# From b\n\n<b1>\n\n# From c\n\n<c1>")
	equal(t, c.tools, 0) // no member can jump the order
}

func TestAGroupAtTheEndAnswersWithAllItsResults(t *testing.T) {
	_, run := team(t, "[[{agent: a, review: {by: judge, until: output.ok}}, b]]", judging(2))
	equal(t, run(troupe.Input{Text: "T"}).Output, "# From a\n\n<a2>\n\n# From b\n\n<b1>")
}

func TestAReviewGoesOnPastTheUsualLimitOnTurns(t *testing.T) {
	c, run := team(t, "[{agent: a, review: {by: judge, until: output.ok, rounds: 12}}]", judging(12))
	equal(t, run(troupe.Input{Text: "T"}).Output, "<a12>")
	equal(t, strings.Contains(c.told["a"][11], "<a11>\n\n# The review, from judge\n\n"+`{"ok":false,"note":"n11"}`), true)
}

func TestRunningOutOfRoundsFailsTheRunEvenIfEveryRoundIsTheSame(t *testing.T) {
	c, run := team(t, "[{agent: a, review: {by: judge, until: 'output == \"yes\"', rounds: 9}}, b]", func(string, int) (string, error) { return "no", nil })
	fails(t, run(troupe.Input{Text: "T"}), "not_accepted: step 1: judge had not accepted the work of a by round 9, the last. The review was: no")
	equal(t, [3]int{len(c.told["a"]), len(c.told["judge"]), len(c.told["b"])}, [3]int{9, 9, 0})
}

func TestAConditionThatCannotBeEvaluatedFailsTheRun(t *testing.T) {
	_, run := team(t, "[{agent: a, review: {by: judge, until: output.ok}}]", numbered)
	fails(t, run(troupe.Input{Text: "T"}), "step_failed: step 1: `output.ok` cannot be evaluated on the answer of judge")
}

func TestAFailedStepFailsTheRunAndNoLaterStepStarts(t *testing.T) {
	c, run := team(t, "[[a, b], c]", func(agent string, nth int) (string, error) {
		if agent == "b" {
			return "", errors.New("no credit")
		}
		return numbered(agent, nth)
	})
	fails(t, run(troupe.Input{Text: "T"}), "step_failed: step 1.2: team/b did not finish: model cast: no credit")
	equal(t, len(c.told["c"]), 0)
}

func TestALargeResultIsHandedOnWhole(t *testing.T) {
	large := strings.Repeat("é", 500_000)
	c, run := team(t, "[a, b]", func(string, int) (string, error) { return large, nil })
	equal(t, run(troupe.Input{Text: "T"}).Output, large)
	equal(t, strings.HasSuffix(c.told["b"][0], large), true)
}

func TestContractsHoldBetweenStepsAndAtTheEnd(t *testing.T) {
	answers := map[string]string{"a": "text", "b": `{"n":1}`, "parser": `{"done": true}`, "coder": `"42"`}
	say := func(agent string, _ int) (string, error) { return answers[agent], nil }
	c, run := team(t, "[[a, b], parser]", say)
	equal(t, run(troupe.Input{Text: "T"}).Output, `{"done":true}`)
	equal(t, c.told["parser"][0], `["text",{"n":1}]`)

	c, run = team(t, "[coder]", say)
	equal(t, run(troupe.Input{Text: "T"}).Output, "42")
	equal(t, len(c.told["coder"]), 1)
}

func TestTheNextTaskOfAThreadRunsEveryStepAgain(t *testing.T) {
	c, run := team(t, "[a, b]", numbered)
	run(troupe.Input{Text: "T1", Thread: "x"})
	equal(t, run(troupe.Input{Text: "T2", Thread: "x"}).Output, "<b2>")
	equal(t, c.told["a"][1], "# The team's answer to the task before this\n\n<b1>\n\n# The task\n\nT2")
}

func TestMediaIsRefusedRatherThanDropped(t *testing.T) {
	_, run := team(t, "[a]", numbered)
	image := model.Part{Type: model.MediaPart, MIME: "image/png", Data: []byte("png")}
	fails(t, run(troupe.Input{Text: "T", Media: []model.Part{image}}), "step_failed: only text can be handed to a step")
}
