//go:build unix

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/eval"
)

type attempt struct {
	Runtime string `json:"runtime"`
	Task    string `json:"task"`
}

// result is a line of the file of results.
type result struct {
	attempt
	Model string `json:"model"`
	Miss  string `json:"miss,omitempty"` // empty if it passed
	outcome
	Calls []call `json:"calls"`
	Trace string `json:"trace"`
}

// summary keeps a held-out task's verdict to itself, so that nobody tunes on it by accident.
func (r result) summary(t task) string {
	verdict := cmp.Or(r.Miss, "passed")
	if t.set == "heldout" {
		verdict = "done"
	}
	return fmt.Sprintf("%-12s %-20s %s", r.Runtime, r.Task, verdict)
}

// results holds the latest result of each attempt with one model.
type results map[attempt]result

func loadResults(path, model string) (results, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	all := results{}
	for line := range strings.Lines(string(data)) {
		var r result
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if r.Model == model {
			all[r.attempt] = r
		}
	}
	return all, nil
}

func (all results) add(path string, r result) error {
	all[r.attempt] = r
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(r), file.Close())
}

// report prints a Markdown table for each set, with a row for each kind of task.
func report(w io.Writer, runtimes []string, tasks []task, all results) {
	for _, set := range groupBy(tasks, func(t task) string { return t.set }) {
		fmt.Fprintf(w, "\n| %s | %s |\n", set[0].set, strings.Join(runtimes, " | "))
		fmt.Fprintf(w, "|---|%s\n", strings.Repeat("--:|", len(runtimes)))
		row := func(name string, tasks []task, cell func(passed, tried int) string) {
			fmt.Fprintf(w, "| %s |", name)
			for _, runtime := range runtimes {
				fmt.Fprintf(w, " %s |", cell(all.passed(runtime, tasks), len(tasks)))
			}
			fmt.Fprintln(w)
		}
		for _, kind := range groupBy(set, task.kind) {
			row(kind[0].kind(), kind, fraction)
		}
		row("**all**", set, fraction)
		row("pass rate (95% interval)", set, rate)
	}
}

// groupBy returns the groups in the order of their keys.
func groupBy(tasks []task, key func(task) string) (groups [][]task) {
	sorted := slices.Clone(tasks)
	slices.SortStableFunc(sorted, func(a, b task) int { return cmp.Compare(key(a), key(b)) })
	for i, t := range sorted {
		if i == 0 || key(t) != key(sorted[i-1]) {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], t)
	}
	return groups
}

func (all results) passed(runtime string, tasks []task) (count int) {
	for _, t := range tasks {
		if r, tried := all[attempt{runtime, t.ID}]; tried && r.Miss == "" {
			count++
		}
	}
	return count
}

func fraction(passed, tried int) string { return fmt.Sprintf("%d of %d", passed, tried) }

// rate gives a pass rate with Wilson's 95% interval, which holds up for few trials.
func rate(passed, tried int) string {
	cases := slices.Repeat([]eval.Tally{{Runs: 1}}, tried)
	for i := range passed {
		cases[i].Passed = 1
	}
	interval := eval.Interval(cases)
	return fmt.Sprintf("%.0f%% (%.0f to %.0f)", 100*float64(passed)/float64(tried), 100*interval[0], 100*interval[1])
}
