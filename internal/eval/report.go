package eval

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/replay"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/textfile"
	"github.com/troupe/troupe/model"
)

const reportVersion = 1

// Report is the result of an evaluation. Users keep it as a baseline: add keys freely, and never rename or reuse one.
type Report struct {
	Version     int           `json:"version"`
	ID          string        `json:"id"`
	File        string        `json:"file"`
	Created     time.Time     `json:"created"`
	Repeat      int           `json:"repeat"`
	Variants    []*Summary    `json:"variants"`
	Comparisons []*Comparison `json:"comparisons,omitempty"`
	Cases       []*Case       `json:"cases"`
}

// Summary is how one variant did. The means are of one run, and leave the judge out.
type Summary struct {
	Name string `json:"name"`
	replay.Summary
	// Interval holds the pass rate on cases like these, with 95% confidence.
	Interval [2]float64 `json:"interval"`
	// MeanScore is a model's opinion, on the cases that have a judge.
	MeanScore  *float64    `json:"mean_judge_score,omitempty"`
	JudgeUsage model.Usage `json:"judge_usage,omitzero"`
}

// Case is a row of the data set, and its runs.
type Case struct {
	Name   string          `json:"name"`
	Key    string          `json:"key"`
	Line   int             `json:"line"`
	Input  string          `json:"input"`
	Expect json.RawMessage `json:"expect"`
	Trials []*Trial        `json:"runs"`
}

// Trial is one run of a case, and the verdict on it.
type Trial struct {
	Variant     string               `json:"variant"`
	Run         string               `json:"run"`
	Passed      bool                 `json:"passed"`
	Status      journal.Status       `json:"status"`
	Answer      string               `json:"answer"`
	Calls       []string             `json:"calls,omitempty"`
	Differences []*replay.Difference `json:"differences,omitempty"`
	Notes       []string             `json:"notes,omitempty"`
	Score       *replay.Score        `json:"judge,omitempty"`

	Turns      int            `json:"turns"`
	Usage      model.Usage    `json:"usage"`
	JudgeUsage model.Usage    `json:"judge_usage,omitzero"`
	Duration   journal.Millis `json:"duration_ms"`

	down bool // see [batch.Down]
}

// Reason says in a line why a run did not pass.
func (t *Trial) Reason() string {
	if len(t.Differences) == 0 {
		return ""
	}
	d := t.Differences[0]
	var sides []string
	if d.Want != "" {
		sides = append(sides, "want "+d.Want)
	}
	if d.Got != "" {
		sides = append(sides, "got "+d.Got)
	}
	return strings.TrimSuffix(d.Message+": "+strings.Join(sides, "; "), ": ")
}

// Tally is how often a case passed.
type Tally struct {
	Passed int `json:"passed"`
	Runs   int `json:"runs"`
}

func (t Tally) rate() float64 { return float64(t.Passed) / float64(t.Runs) }

// Under returns the case's runs under one variant.
func (c *Case) Under(variant string) (trials []*Trial) {
	for _, t := range c.Trials {
		if t.Variant == variant {
			trials = append(trials, t)
		}
	}
	return trials
}

// Tally counts the case's runs under one variant.
func (c *Case) Tally(variant string) (tally Tally) {
	for _, t := range c.Under(variant) {
		tally.Runs++
		if t.Passed {
			tally.Passed++
		}
	}
	return tally
}

// AsTests returns every run as the result of a test, with its variant for the model.
func (r *Report) AsTests() (results []*replay.Result) {
	for _, c := range r.Cases {
		for _, t := range c.Trials {
			results = append(results, &replay.Result{
				File: r.File, Case: c.Name, Model: t.Variant, Passed: t.Passed, Differences: t.Differences,
				Notes: t.Notes, Status: t.Status, Turns: t.Turns, Usage: t.Usage, Duration: t.Duration,
			})
		}
	}
	return results
}

func (r *Report) summarise(variant string) *Summary {
	s := &Summary{Name: variant, Summary: replay.Summarise(variant, r.AsTests())}
	s.Model = ""
	var tallies []Tally
	var scores, scored float64
	for _, c := range r.Cases {
		tallies = append(tallies, c.Tally(variant))
		for _, t := range c.Under(variant) {
			s.JudgeUsage = s.JudgeUsage.Add(t.JudgeUsage)
			if t.Score != nil {
				scores += t.Score.Score
				scored++
			}
		}
	}
	s.Interval = Interval(tallies)
	if scored > 0 {
		s.MeanScore = new(scores / scored)
	}
	return s
}

// Interval returns Wilson's 95% interval for the pass rate of cases that were each run as often.
// Runs of one case tend to agree, so they count for less than as many cases would: for the number
// of independent runs that would vary as much as the cases' own rates do.
func Interval(cases []Tally) [2]float64 {
	const z = 1.96
	var p, variance float64
	count := float64(len(cases))
	for _, c := range cases {
		p += c.rate()
	}
	p /= count
	for _, c := range cases {
		variance += (c.rate() - p) * (c.rate() - p) / count
	}
	n := count
	if p > 0 && p < 1 {
		n *= min(p*(1-p)/variance, float64(cases[0].Runs))
	}
	centre := (p + z*z/(2*n)) / (1 + z*z/n)
	spread := z / (1 + z*z/n) * math.Sqrt(p*(1-p)/n+z*z/(4*n*n))
	return [2]float64{max(centre-spread, 0), min(centre+spread, 1)}
}

// redacted takes the secrets out of what came from the data set, and so has not been through a journal.
func (r *Report) redacted(svc *service.Service) (*Report, error) {
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	clean := new(Report)
	return clean, json.Unmarshal(svc.RedactJSON(data), clean)
}

// ReadReport reads what --out has written.
func ReadReport(path string) (*Report, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, runner.Invalid("%s: %v", path, errors.Unwrap(err))
	}
	text, err := textfile.Decode(data)
	r := new(Report)
	if err != nil || json.Unmarshal([]byte(text), r) != nil || !r.whole() {
		return nil, runner.Invalid("%s is not the result of an evaluation: write one with troupe eval --out", path)
	}
	if r.Version != reportVersion {
		return nil, runner.Invalid("%s is a result of version %d, which this troupe cannot read: upgrade it", path, r.Version)
	}
	return r, nil
}

// whole reports whether each case has runs under each variant, as a file that was edited may not.
func (r *Report) whole() bool {
	for _, c := range r.Cases {
		if c == nil || slices.Contains(c.Trials, nil) {
			return false
		}
		if slices.ContainsFunc(r.Variants, func(v *Summary) bool { return v == nil || c.Under(v.Name) == nil }) {
			return false
		}
	}
	return len(r.Cases) > 0 && len(r.Variants) > 0
}
