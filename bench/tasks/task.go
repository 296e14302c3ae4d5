//go:build unix

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/internal/eval"
	"github.com/troupe/troupe/internal/pack/rows"
	"github.com/troupe/troupe/internal/replay"
)

// task is a case of tuning.jsonl or heldout.jsonl, which are data sets for troupe eval. Its ID is
// its kind, a slash and a name.
type task struct {
	*replay.Case
	set, file string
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

func (t task) text() string { return t.Input[0].Text }

// denial returns the note with which each approval is denied. Without one, it is given.
func (t task) denial() string {
	if t.Approval == nil {
		return ""
	}
	return t.Approval.Note
}

func loadTasks(root string, sets ...string) (all []task, err error) {
	for _, set := range sets {
		path := filepath.Join(root, "bench/tasks", set+".jsonl")
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		_, err = rows.Read(path, strings.NewReader(string(data)), rows.Options{}, func(row rows.Row) error {
			c, problems := replay.ReadCase(row.Node, nil)
			all = append(all, task{c, set, path})
			return problems.Err()
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// judge says why a run missed the task, or nothing if it passed. It is troupe eval's judge,
// given the calls that reached the servers.
func (t task) judge(end outcome, calls []call) (miss string) {
	var seen []replay.SeenCall
	for _, c := range calls {
		arguments, _ := json.Marshal(c.Arguments) // they were read from JSON, as was the output
		seen = append(seen, replay.SeenCall{Tool: c.Tool, Arguments: arguments, Succeeded: c.Succeeded})
	}
	var output []byte
	if end.Failure == "" {
		output, _ = json.Marshal(end.Output)
	}
	return (&eval.Trial{Differences: t.Expect.Check(replay.Seen(output, end.Failure, seen))}).Reason()
}
