package replay

import (
	"cmp"
	"context"
	"errors"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/model"
)

// WrittenSummary is what a model wrote in place of the older part of the conversation, or once the turns were used up.
type WrittenSummary struct {
	After  int      `json:"after,omitempty" is:"nonnegative"`  // how many of the run's turns came before it
	Spared int      `json:"spared,omitempty" is:"nonnegative"` // how many of the newest messages stayed; zero for an account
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
	t.Summaries = append(t.Summaries, &WrittenSummary{
		After: len(t.Turns), Spared: b.Spared, Model: b.Model,
		Text: b.Text, Error: b.Error, Usage: Usage(b.Usage), Took: took,
	})
}

// takeSummary returns the summary that comes before a run's next reply if it is wanted, and otherwise nil.
func (m *recordedModel) takeSummary(run string, wanted func(*WrittenSummary) bool) (due *WrittenSummary) {
	m.playback.in(run, func(s *playedRun) {
		if left := s.script.Summaries[s.summaries:]; len(left) > 0 && left[0].After <= s.replies && wanted(left[0]) {
			due = left[0]
			s.summaries++
			s.took[""] = due.Took
		}
	})
	return due
}

func (s *WrittenSummary) isAccount() bool { return s.Spared == 0 }

// dueSummary returns the summary that comes before a run's next reply, as the loop takes it, or nil.
// It is an account if the recorded run was resumed there, and then only its cost matters.
func (m *recordedModel) dueSummary(run string) *loop.RecordedSummary {
	due := m.takeSummary(run, func(*WrittenSummary) bool { return true })
	if due == nil {
		return nil
	}
	return &loop.RecordedSummary{ModelSummarised: journal.ModelSummarised{
		Model: cmp.Or(due.Model, recordedName), Account: due.isAccount(), Text: due.Text, Error: due.Error,
		Spared: due.Spared, Usage: m.priced(due.Usage, due.Model),
	}}
}

// recordedAccounts is asked in place of an agent's model for summaries, so that an account never takes a turn's reply.
type recordedAccounts struct{ *recordedModel }

func (m recordedAccounts) Complete(ctx context.Context, _ *model.Request) (*model.Reply, error) {
	due := m.takeSummary(runner.RunOf(ctx), (*WrittenSummary).isAccount)
	if due == nil {
		return nil, errors.New("the test has none")
	}
	usage := m.priced(due.Usage, due.Model)
	if due.Error != "" {
		return nil, &model.Error{Fault: model.Permanent, Message: due.Error, Usage: usage}
	}
	return &model.Reply{Parts: []model.Part{model.Text(due.Text)}, Usage: usage}, nil
}
