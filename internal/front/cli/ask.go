package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/store"
)

// errLater is a person's choice to leave a wait open.
var errLater = errors.New("left for later")

// asker puts a run's questions to the person at the terminal.
type asker struct {
	advisor
	read func(ctx context.Context, prompt string) (string, error)
}

// decide asks until it has an answer that fits, and reports whether the wait is over.
func (a *asker) decide(ctx context.Context, svc *service.Service, w service.Wait) (bool, error) {
	a.describeWait(w)
	for {
		decision, err := a.decision(ctx, w)
		if errors.Is(err, errLater) || errors.Is(err, io.EOF) || ctx.Err() != nil {
			return false, nil //nolint:nilerr // the wait stays open, which is no failure
		}
		if err == nil {
			_, err = svc.Decide(ctx, operator(), w.ID, decision)
		}
		switch {
		case errors.Is(err, runner.ErrInvalid):
			a.say("%v", err)
		case errors.Is(err, store.ErrAnswered):
			a.say("%v", err)
			return true, nil
		default:
			return err == nil, err
		}
	}
}

func (a *asker) decision(ctx context.Context, w service.Wait) (d service.Decision, err error) {
	prompt := "Approve? [y]es, [n]o, [l]ater: "
	switch {
	case w.Gates():
		prompt = "Approve? [y]es, [n]o, [l]ater, [e]dit: "
	case len(w.Options) > 0:
		prompt = "Pick a number, or [n]o, [l]ater: "
	case w.Schema != nil:
		prompt = "Answer it? [y]es, [n]o, [l]ater: "
	case w.URL != "":
		prompt = "Done that? [y]es, [n]o, [l]ater: "
	}
	for {
		typed, err := a.read(ctx, prompt)
		if err != nil {
			return d, err
		}
		if n, err := strconv.Atoi(typed); err == nil && n >= 1 && n <= len(w.Options) {
			typed = w.Options[n-1]
		}
		switch lower := strings.ToLower(typed); {
		case slices.Contains(w.Options, typed):
			d.Approve = true
			d.Content, err = json.Marshal(typed)
			return d, err
		case (lower == "y" || lower == "yes") && len(w.Options) == 0:
			d.Approve = true
			d.Content, err = a.fill(ctx, w.Schema)
			return d, err
		case lower == "n" || lower == "no":
			d.Note, err = a.read(ctx, "A note for the agent (optional): ")
			return d, err
		case (lower == "e" || lower == "edit") && w.Gates():
			edited, err := a.read(ctx, "All the arguments, as JSON on one line: ")
			d.Approve = true
			d.Arguments = append(json.RawMessage{}, edited...) // never nil, which would approve the original
			return d, err
		case lower == "l" || lower == "later":
			return d, errLater
		}
	}
}

// form is the flat kind of schema that a server's question has.
type form struct {
	Required   []string
	Properties map[string]struct {
		Type               any
		Title, Description string
		Enum               []any
		Default            json.RawMessage
	}
}

func formOf(schema json.RawMessage) (f form, names []string) {
	_ = json.Unmarshal(schema, &f) // what does not fit is left out; the answer is still checked
	return f, slices.Sorted(maps.Keys(f.Properties))
}

func (a *asker) fill(ctx context.Context, schema json.RawMessage) (json.RawMessage, error) {
	if schema == nil {
		return nil, nil
	}
	f, names := formOf(schema)
	answer := map[string]any{}
	for _, name := range names {
		field := f.Properties[name]
		prompt := "  " + cmp.Or(field.Title, name)
		switch {
		case field.Enum != nil:
			prompt += fmt.Sprint(" ", field.Enum)
		case field.Type == "boolean":
			prompt += " [y/n]"
		case field.Description != "":
			prompt += " (" + field.Description + ")"
		}
		if field.Default != nil {
			prompt += ", by default " + string(field.Default)
		} else if !slices.Contains(f.Required, name) {
			prompt += ", optional"
		}
		typed, err := a.read(ctx, terminal.Line(prompt, 200)+": ")
		switch lower := strings.ToLower(typed); {
		case err != nil:
			return nil, err
		case typed == "" && field.Default != nil:
			answer[name] = field.Default
		case typed == "":
		case field.Type == "boolean" && slices.Contains([]string{"y", "yes", "n", "no"}, lower):
			answer[name] = lower[0] == 'y'
		case field.Type != "string" && json.Valid([]byte(typed)):
			answer[name] = json.RawMessage(typed)
		default:
			answer[name] = typed
		}
	}
	return json.Marshal(answer)
}

// sampleAnswer shows the shape of an answer.
func sampleAnswer(schema json.RawMessage) string {
	f, names := formOf(schema)
	sample := map[string]any{}
	for _, name := range names {
		switch field := f.Properties[name]; {
		case len(f.Required) > 0 && !slices.Contains(f.Required, name):
		case len(field.Enum) > 0:
			sample[name] = field.Enum[0]
		case field.Type == "boolean":
			sample[name] = true
		case field.Type == "number" || field.Type == "integer":
			sample[name] = 0
		default:
			sample[name] = "..."
		}
	}
	data, _ := json.Marshal(sample) // it holds only what was decoded from JSON
	return string(data)
}
