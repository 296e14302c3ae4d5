// Package script is a model that plays the replies that a pack lists.
package script

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/expr-lang/expr/vm"

	"github.com/troupe/troupe/model"
)

// Reply is one entry of a script. Text and the strings in arguments may hold {{ expressions }}.
type Reply struct {
	When   string        `json:"when,omitempty"`   // An expression. The entry is skipped while it is false.
	Text   string        `json:"text,omitempty"`   // What the model says.
	Calls  []Call        `json:"calls,omitempty"`  // The tools that it calls. One may be written as call.
	Repeat int           `json:"repeat,omitempty"` // How many times the entry plays. By default, once.
	Delay  time.Duration `json:"delay,omitempty"`  // How long the reply takes.
	Stop   string        `json:"stop,omitempty"`   // Why the reply ends. By default, end.
	Usage  *Usage        `json:"usage,omitempty"`  // By default, four bytes count as a token.
}

// Call is a scripted call of a tool.
type Call struct {
	Tool      string          `json:"tool"`                // The tool's full name.
	Arguments json.RawMessage `json:"arguments,omitempty"` // Their strings may hold {{ expressions }}.
}

// Usage is what a scripted reply claims to have used.
type Usage struct {
	InputTokens       int `json:"input_tokens,omitempty"`        // Tokens read, cached ones included.
	CachedInputTokens int `json:"cached_input_tokens,omitempty"` // Those that came from a cache.
	OutputTokens      int `json:"output_tokens,omitempty"`       // Tokens written.
}

// Validate reports what is wrong with an entry.
func Validate(r Reply) error {
	_, err := compile(r)
	return err
}

// entry is a Reply with its expressions compiled.
type entry struct {
	Reply
	when      *vm.Program
	text      template
	arguments []any // for each call, its arguments with templates in place of strings
}

var stops = []model.Stop{
	model.StopEnd, model.StopLength, model.StopWindow, model.StopPaused, model.StopRefusal, model.StopFiltered,
}

func compile(r Reply) (e entry, err error) {
	e.Reply = r
	e.Stop = cmp.Or(r.Stop, string(model.StopEnd))
	switch u := r.Usage; {
	case r.Repeat < 0 || r.Delay < 0:
		return e, errors.New("repeat and delay cannot be negative")
	case !slices.Contains(stops, model.Stop(e.Stop)):
		return e, fmt.Errorf("stop %q is not one of %v", r.Stop, stops)
	case u != nil && min(u.InputTokens, u.CachedInputTokens, u.OutputTokens) < 0:
		return e, errors.New("usage cannot be negative")
	}
	if r.When != "" {
		e.when, err = compileCondition(r.When)
		if err != nil {
			return e, fmt.Errorf("when: %w", err)
		}
	}
	e.text, err = parseTemplate(r.Text)
	if err != nil {
		return e, fmt.Errorf("text: %w", err)
	}
	for i, call := range r.Calls {
		if call.Tool == "" {
			return e, fmt.Errorf("call %d names no tool", i+1)
		}
		arguments, err := parseArguments(call.Arguments)
		if err != nil {
			return e, fmt.Errorf("arguments of %s: %w", call.Tool, err)
		}
		e.arguments = append(e.arguments, arguments)
	}
	return e, nil
}
