package replay

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/model"
)

const (
	defaultMinScore = 0.7
	// What a judge is shown of a run's calls.
	judgedCalls       = 50
	judgedResultBytes = 4000
)

// Judge has a model score the answer. It does so in a run of its own, of the agent that Agent names.
type Judge struct {
	Position strictyaml.Position `json:"-"`

	Model    string   `json:"model" is:"required"`
	Rubric   string   `json:"rubric" is:"required"`
	MinScore *float64 `json:"min_score,omitempty"`
}

// Score is a model's opinion of an answer.
type Score struct {
	Model  string  `json:"model"` // whose opinion it is
	Score  float64 `json:"score"` // from 0 to 1
	Reason string  `json:"reason"`
}

func (s *Score) String() string {
	return fmt.Sprintf("the model %s scores the answer %.2g: %s", s.Model, s.Score, s.Reason)
}

// UnmarshalNode implements strictyaml.Unmarshaler.
func (j *Judge) UnmarshalNode(d *strictyaml.Decoder, n *strictyaml.Node) {
	d.Struct(n, j)
	if j.MinScore != nil && (*j.MinScore < 0 || *j.MinScore > 1) {
		d.Problems.Add(n.Get("min_score").Position, "min_score is from 0 to 1")
	}
}

// Agent names the agent that gives the score.
func (j *Judge) Agent() string { return app.JudgePrefix + j.Model }

// JudgeInput returns what the judge is to be asked about a test that Record has just made.
// It returns nil if there is no judge, or no answer to score.
func (e *Expect) JudgeInput(t *Test) []model.Part {
	if e.Judge == nil || t.result.Status != journal.Completed {
		return nil
	}
	calls := []string{}
	for _, c := range madeCalls(&t.Run) {
		calls = append(calls, clip.Line(c.String()+" → "+c.describeOutcome(), judgedResultBytes))
	}
	data, _ := plainjson.Marshal(struct { // texts always encode
		Rubric string   `json:"rubric"`
		Input  string   `json:"input"`
		Calls  []string `json:"calls"`
		Answer string   `json:"answer"`
	}{e.Judge.Rubric, model.TextOf(t.Input), calls[:min(len(calls), judgedCalls)], t.result.Text()})
	return []model.Part{model.Text(string(data))}
}

// Read returns the score that the judge's run gave, and the miss if that is too low or absent.
func (j *Judge) Read(judged *runner.Result) (*Score, []*Difference) {
	score := &Score{Model: j.Model}
	if judged.Status != journal.Completed || json.Unmarshal(judged.Output, score) != nil {
		ending := (&Run{result: judged}).ending()
		return nil, []*Difference{differ(j.Position, "the model "+j.Model+" gave no score", "", ending)}
	}
	least := *cmp.Or(j.MinScore, new(float64(defaultMinScore)))
	if score.Score >= least {
		return score, nil
	}
	message := fmt.Sprintf("the model %s scores the answer %.2g, below %g", j.Model, score.Score, least)
	return score, []*Difference{{j.Position.Line, message, excerpt(j.Rubric, 0), excerpt(score.Reason, 0)}}
}
