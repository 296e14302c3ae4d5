package script

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/model"
)

func calls(arguments string) []Call { return []Call{{Tool: "t", Arguments: []byte(arguments)}} }

// play asks a new model for each reply, as after a restart, and returns what they said. A call gets
// result, which is an error if it starts with "!". An answer gets the next task.
func play(t *testing.T, replies []Reply, result string, turns int, trim func([]*model.Message) []*model.Message) string {
	t.Helper()
	var said []string
	var messages []*model.Message
	for answered := true; len(said) < turns; {
		if answered {
			messages = append(messages, &model.Message{Role: model.User, Parts: []model.Part{model.Text(fmt.Sprint("task", len(said)))}})
		}
		m, err := New(model.Info{Name: "s"}, replies)
		if err != nil {
			t.Fatal(err)
		}
		var streamed string
		reply, err := m.Complete(t.Context(), &model.Request{Messages: messages, OnDelta: func(d model.Delta) { streamed += d.Text }})
		if err != nil {
			return err.Error()
		}
		last := reply.Parts[len(reply.Parts)-1]
		said, answered = append(said, streamed+string(last.Arguments)), last.Type != model.CallPart
		messages = append(messages, &model.Message{Role: model.Assistant, Source: "s", Parts: reply.Parts})
		if !answered {
			messages = append(messages, &model.Message{Role: model.ToolResult, IsError: result[0] == '!', Parts: []model.Part{model.Text(result)}})
		}
		if trim != nil {
			messages = trim(messages)
		}
	}
	return strings.Join(said, " | ")
}

func TestAScriptPlaysInOrderAndStartsOver(t *testing.T) {
	branches := []Reply{{Calls: calls("")}, {When: "failed", Text: "Sorry: {{ last }}"}, {When: "!failed", Text: "Done"}}
	for _, c := range []struct {
		replies      []Reply
		result, want string
	}{
		{[]Reply{{Text: "{{input}} {{turn}}"}, {Text: "{{input}} {{turn}}"}}, "", "task0 1 | task1 2 | task2 1"},
		{[]Reply{{Calls: calls(`{"n":"{{turn}}"}`), Repeat: 2}, {Text: "{{ len(results) }}"}}, "x", `{"n":1} | {"n":2} | 2`},
		{[]Reply{{Calls: calls(`{"n":1.10}`)}}, "x", `{"n":1.10} | {"n":1.10}`},
		{branches, "!no", "{} | Sorry: !no | {} | Sorry: !no"},
		{branches, "yes", "{} | Done | {}"},
		{[]Reply{{Calls: calls("")}, {Calls: calls(`{"a":["{{last.id}}"],"b":"#{{ results[0].n + 1 }}","c":"{{ {k: {v: '}}'}} }}"}`)}},
			`{"id":9007199254740993,"n":2}`, `{} | {"a":[9007199254740993],"b":"#3","c":{"k":{"v":"}}"}}}`},
		{[]Reply{{Calls: calls("")}, {Text: "{{ last }}"}}, "{{ turn }}", "{} | {{ turn }}"},
		{[]Reply{{When: "failed"}}, "", "script s: no reply applies: add one without `when`"},
	} {
		if got := play(t, c.replies, c.result, strings.Count(c.want, " | ")+1, nil); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func TestAScriptKeepsItsPlaceThroughCompaction(t *testing.T) {
	lastRound := func(m []*model.Message) []*model.Message { return m[len(m)-2:] }
	got := play(t, []Reply{{Calls: calls(""), Repeat: 3}, {Text: "Turn {{ turn }}"}}, "x", 4, lastRound)
	if want := "{} | {} | {} | Turn 4"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestValidateNamesTheFieldAtFault(t *testing.T) {
	for want, r := range map[string]Reply{
		"when: unknown name":      {When: "faild"},
		"when: expected bool":     {When: "turn"},
		`text: "{{" is not`:       {Text: "{{ last"},
		"arguments of t: not an":  {Calls: calls("[]")},
		"arguments of t: {{ x }}": {Calls: calls(`{"a":"{{x}}"}`)},
		"names no tool":           {Calls: []Call{{}}},
		"is not one of":           {Stop: "done"},
		"negative":                {Repeat: -1},
	} {
		if err := Validate(r); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestADelayEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, _ := New(model.Info{}, []Reply{{Delay: time.Hour, Stop: "length", Usage: &Usage{OutputTokens: 7}}})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := m.Complete(ctx, &model.Request{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
		if reply, _ := m.Complete(t.Context(), &model.Request{}); reply.Stop != model.StopLength || reply.Usage.OutputTokens != 7 {
			t.Errorf("%+v", reply)
		}
	})
}
