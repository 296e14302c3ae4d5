package tool_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

type order struct {
	ID   int64  `json:"id" jsonschema:"the order's number"`
	Note string `json:"note,omitempty"`
}

func echo(spec tool.Spec) tool.Set {
	return tool.Func(spec, func(_ context.Context, in order) (order, error) { return in, nil })
}

func call(t *testing.T, set tool.Set, name, arguments string) (*tool.Result, string) {
	t.Helper()
	result, err := set.Call(t.Context(), &tool.Call{Name: name, Arguments: json.RawMessage(arguments), Key: "k1"})
	if err != nil {
		t.Fatal(err)
	}
	return result, model.TextOf(result.Content)
}

func ExampleFunc() {
	type person struct {
		Name string `json:"name" jsonschema:"whom to greet"`
	}
	greet := tool.Func(tool.Spec{Name: "greet", ReadOnly: true}, func(_ context.Context, p person) (string, error) {
		return "Hello, " + p.Name, nil
	})
	specs, _ := greet.List(context.Background())
	result, _ := greet.Call(context.Background(), &tool.Call{Name: "greet", Arguments: []byte(`{"name":"world"}`)})
	fmt.Printf("%s\n%s\n", specs[0].Input, model.TextOf(result.Content))
	// Output:
	// {"type":"object","properties":{"name":{"type":"string","description":"whom to greet"}},"required":["name"],"additionalProperties":false}
	// Hello, world
}

func TestFuncSendsAStructAsTextAndStructuredDigitForDigit(t *testing.T) {
	const arguments = `{"id":9007199254740993,"note":"a<b"}`
	result, text := call(t, echo(tool.Spec{Name: "echo"}), "echo", arguments)
	if result.IsError || text != arguments || string(result.Structured) != arguments {
		t.Errorf("got %s and %s", text, result.Structured)
	}
}

func TestFuncRefusesArgumentsThatBreakTheSchema(t *testing.T) {
	inferred := echo(tool.Spec{Name: "echo"})
	given := echo(tool.Spec{Name: "echo", Input: []byte(`{"type":"object","properties":{"id":{"maximum":9}}}`)})
	for _, c := range []struct {
		set             tool.Set
		arguments, want string
	}{
		{inferred, ``, "id"}, {inferred, `null`, "id"}, {inferred, `{"id":"7"}`, "integer"},
		{inferred, `{"id":1,"extra":1}`, "extra"}, {inferred, `[]`, "JSON object"},
		{given, `{"id":10}`, "maximum"}, {given, `{"id":1,"ID":10}`, `spelled "id"`},
	} {
		if result, text := call(t, c.set, "echo", c.arguments); !result.IsError || !strings.Contains(text, c.want) {
			t.Errorf("%s: got %q, want an error naming %s", c.arguments, text, c.want)
		}
	}
}

func TestFuncTurnsErrorsAndPanicsIntoResultsButNotCancellation(t *testing.T) {
	set := tool.Func(tool.Spec{Name: "f"}, func(ctx context.Context, in order) (*tool.Result, error) {
		switch in.ID {
		case 1:
			return nil, errors.New("no stock for " + tool.CallOf(ctx).Key)
		case 2:
			panic("no stock for k1")
		}
		return nil, fmt.Errorf("asking: %w", context.Canceled)
	})
	for _, arguments := range []string{`{"id":1}`, `{"id":2}`} {
		if result, text := call(t, set, "f", arguments); !result.IsError || !strings.Contains(text, "no stock for k1") {
			t.Errorf("%s: got %q", arguments, text)
		}
	}
	if _, err := set.Call(t.Context(), &tool.Call{Name: "f", Arguments: []byte(`{"id":3}`)}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestFuncOfANonObjectFailsToList(t *testing.T) {
	set := tool.Func(tool.Spec{Name: "f"}, func(_ context.Context, s string) (string, error) { return s, nil })
	if _, err := set.List(t.Context()); err == nil || !strings.Contains(err.Error(), "take a struct") {
		t.Errorf("got %v", err)
	}
}

type swappable struct{ tool.Set }

func TestJoinKeepsItsListUntilAPartChanges(t *testing.T) {
	second := &swappable{echo(tool.Spec{Name: "b"})}
	set := tool.Join(echo(tool.Spec{Name: "a"}), tool.Join(), second)
	ctx := t.Context()
	first, _ := set.List(ctx)
	allocations := testing.AllocsPerRun(10, func() {
		if again, _ := set.List(ctx); &again[0] != &first[0] {
			t.Error("the list was rebuilt")
		}
	})
	if allocations != 0 {
		t.Errorf("List allocated %v times", allocations)
	}
	second.Set = echo(tool.Spec{Name: "c"})
	if _, text := call(t, set, "c", `{"id":1}`); text != `{"id":1}` {
		t.Errorf("got %s", text)
	}
	if specs, _ := set.List(ctx); len(specs) != 2 || specs[0].Name != "a" || specs[1].Name != "c" || first[1].Name != "b" {
		t.Errorf("listed %v, and at first %v", specs, first)
	}
	if _, err := set.Call(ctx, &tool.Call{Name: "b"}); !errors.Is(err, tool.ErrNotStarted) {
		t.Errorf("a tool that is gone: got %v", err)
	}
}

func TestJoinRefusesADuplicateName(t *testing.T) {
	_, err := tool.Join(echo(tool.Spec{Name: "a"}), echo(tool.Spec{Name: "a"})).List(t.Context())
	if err == nil || !strings.Contains(err.Error(), `"a"`) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkFuncCall(b *testing.B) {
	set := tool.Join(echo(tool.Spec{Name: "echo"}))
	c := &tool.Call{Name: "echo", Arguments: []byte(`{"id":7,"note":"leave at the door"}`)}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := set.Call(b.Context(), c); err != nil {
			b.Fatal(err)
		}
	}
}
