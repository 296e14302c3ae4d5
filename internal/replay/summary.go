package replay

import (
	"cmp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/model"
)

// Compaction is the summary that a model wrote in place of the older part of the conversation.
type Compaction struct {
	After  int      `json:"after,omitempty" is:"nonnegative"` // how many of the run's turns came before it
	Spared int      `json:"spared" is:"positive"`             // how many of the newest messages stayed
	Model  string   `json:"model,omitempty"`
	Text   string   `json:"text,omitempty"`
	Error  string   `json:"error,omitempty"` // in place of Text, for an attempt that was paid for
	Usage  Usage    `json:"usage,omitzero"`
	Took   Duration `json:"took,omitempty" is:"nonnegative"`
}

func (t *transcript) summarised(b *journal.ModelSummarised, took Duration) {
	if b.Text == "" && b.Usage == (model.Usage{}) {
		t.next.Took += took
		return
	}
	t.Summaries = append(t.Summaries, &Compaction{
		After: len(t.Turns), Spared: b.Spared, Model: b.Model,
		Text: b.Text, Error: b.Error, Usage: Usage(b.Usage), Took: took,
	})
}

// told takes back an account of unfinished work, if the run has been given more turns since.
// The test starts with all of its turns, so there the account would pass for the answer.
func (t *transcript) told() {
	n := len(t.Turns) - 1
	if n >= 0 && t.Turns[n].Calls == nil && t.Turns[n].Stop == "" && t.Turns[n].rejected == "" && t.wasLastTurn {
		t.Turns = t.Turns[:n]
		t.Limits.Turns = max(t.Limits.Turns-1, 0)
	}
}

// dueSummary returns the summary that comes before a run's next reply, as the loop takes it, or nil.
func (m *recordedModel) dueSummary(run string) *loop.RecordedSummary {
	var due *Compaction
	m.playback.in(run, func(s *playedRun) {
		if left := s.script.Summaries[s.summaries:]; len(left) > 0 && left[0].After <= s.replies {
			due = left[0]
			s.summaries++
			s.took[""] = due.Took
		}
	})
	if due == nil {
		return nil
	}
	return &loop.RecordedSummary{ModelSummarised: journal.ModelSummarised{
		Model: cmp.Or(due.Model, recordedName), Text: due.Text, Error: due.Error, Spared: due.Spared,
		Usage: m.priced(due.Usage, due.Model),
	}}
}
