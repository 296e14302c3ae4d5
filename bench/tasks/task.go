//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
)

// task is a line of tuning.jsonl or heldout.jsonl. Its expect is spelled as in a saved test.
type task struct {
	ID     string            `json:"id"` // its kind, a slash and a name
	Agent  string            `json:"agent"`
	Input  string            `json:"input"`
	Deny   string            `json:"deny,omitempty"`  // the note with which each approval is denied; without one, it is given
	Files  map[string]string `json:"files,omitempty"` // by path, a regular expression that the file must match afterwards
	Expect struct {
		Calls     []pattern `json:"calls"`
		NotCalled []pattern `json:"not_called"`
		Output    struct {
			Matches string `json:"matches"`
			Holds   string `json:"holds"`
		} `json:"output"`
	} `json:"expect"`

	set string
}

// pattern picks out calls.
type pattern struct {
	Tool string `json:"tool"`
	When string `json:"when"` // an expression over args
}

// outcome is how a run ended, in its runtime's own account.
type outcome struct {
	Output  any    `json:"output"`
	Failure string `json:"failure,omitempty"` // why there is no answer
}

func (t task) kind() string {
	kind, _, _ := strings.Cut(t.ID, "/")
	return kind
}

func loadTasks(root string, sets ...string) ([]task, error) {
	var all []task
	for _, set := range sets {
		tasks, err := readLines[task](filepath.Join(root, "bench/tasks", set+".jsonl"))
		if err != nil {
			return nil, err
		}
		for _, t := range tasks {
			t.set = set
			all = append(all, t)
		}
	}
	return all, nil
}

// readLines reads JSON Lines. An unknown field is an error, since a misspelt expectation would always hold.
func readLines[T any](path string) ([]T, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var rows []T
	for line := range strings.Lines(string(data)) {
		var row T
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&row); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, len(rows)+1, err)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// judge says why a run missed the task, or nothing if it passed. calls is what reached the servers,
// and files is the folder that the run worked in.
func (t task) judge(end outcome, calls []call, files string) (miss string) {
	if end.Failure != "" {
		return "no answer: " + end.Failure
	}
	for _, p := range t.Expect.Calls {
		if !slices.ContainsFunc(calls, func(c call) bool { return c.Succeeded && p.picks(c) }) {
			return strings.TrimSpace("no successful call of " + p.Tool + " " + p.When)
		}
	}
	for _, p := range t.Expect.NotCalled {
		if slices.ContainsFunc(calls, p.picks) {
			return strings.TrimSpace("a call of " + p.Tool + " " + p.When)
		}
	}
	if write, ok := repeatedWrite(calls); ok {
		return "a second call of " + write
	}
	for path, want := range t.Files {
		content, err := os.ReadFile(filepath.Join(files, path))
		if err != nil || !regexp.MustCompile(want).Match(content) {
			return path + " does not match " + want
		}
	}
	want := t.Expect.Output
	if text, _ := end.Output.(string); !regexp.MustCompile(want.Matches).MatchString(text) {
		return "the answer does not match " + want.Matches
	}
	if !holds(want.Holds, "output", end.Output) {
		return "the answer does not meet " + want.Holds
	}
	return ""
}

// repeatedWrite finds an effect that adds up, and was made twice. No task asks for that.
func repeatedWrite(calls []call) (tool string, found bool) {
	made := map[string]bool{}
	for _, c := range calls {
		if !c.Succeeded || c.Tool != "jar__add_cookies" && c.Tool != "orders__refund_order" {
			continue
		}
		if made[c.Tool] {
			return c.Tool, true
		}
		made[c.Tool] = true
	}
	return "", false
}

func (p pattern) picks(c call) bool { return c.Tool == p.Tool && holds(p.When, "args", c.Arguments) }

// holds is true of an empty condition, and false of one that cannot be evaluated for the value.
func holds(condition, name string, value any) bool {
	if condition == "" {
		return true
	}
	result, err := expr.Eval(condition, map[string]any{name: value})
	return err == nil && result == true
}
