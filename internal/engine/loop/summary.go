package loop

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
)

// A summary is asked for as a turn is, so it is reserved for, paid for and cut off in the same way.
// It gets one attempt, and whatever goes wrong with it, the compaction goes ahead with its list.

// SummaryModel is the AskModel.Model of an agent's own model for summaries.
const SummaryModel = -1

// ModelAt returns the model that an AskModel names.
func (a *Agent) ModelAt(i int) model.Info {
	if i == SummaryModel {
		return *a.Summariser
	}
	return a.Models[i]
}

// ForSummary reports whether the call is for a summary or an account, and so no part of the conversation.
func (a AskModel) ForSummary() bool { return a.summary }

// compact returns the call for a plan's summary or, if it needs none, its event.
func (s *State) compact(w *World, plan *window.Plan) Action {
	if w.Agent.NoSummaries {
		return Record{&plan.Event}
	}
	ask, ok := s.askWriter(w, func(writer model.Info) *model.Request {
		return s.window.SummaryRequest(s.frame(w), plan, writer)
	})
	if !ok {
		return Record{&plan.Event}
	}
	ask.plan = plan
	return ask
}

// askWriter returns a call of the model that writes summaries, unless there is none or request returns nil.
func (s *State) askWriter(w *World, request func(writer model.Info) *model.Request) (AskModel, bool) {
	writer := s.CurrentModel(w.Agent)
	if w.Agent.Summariser != nil {
		writer = SummaryModel
	}
	info := w.Agent.ModelAt(writer)
	if info.Scripted && writer != SummaryModel {
		return AskModel{}, false
	}
	req := request(info)
	if req == nil {
		return AskModel{}, false
	}
	req.Conceded = s.conceded(info)
	req.Insist = s.attempts.insist
	return AskModel{Model: writer, Request: req, Timeout: s.timeLeft(w.Agent), summary: true}, true
}

// summaryReturned returns the events for the outcome of a call for a summary.
func summaryReturned(info model.Info, ask AskModel, reply *model.Reply, err error, took journal.Millis) []journal.Body {
	b := &journal.ModelSummarised{Model: info.Name, Account: ask.plan == nil, Duration: took}
	if !b.Account {
		b.Spared = ask.plan.Spared
	}
	if err != nil {
		failed := failureOf(err)
		b.Error, b.Usage = cmp.Or(failed.Message, "it failed"), Priced(failed.Usage, info.Price)
		return withCompaction(b, ask.plan)
	}
	b.Usage = Priced(reply.Usage, info.Price)
	text := strings.TrimSpace(validText(model.TextOf(reply.Parts)))
	stop := cmp.Or(reply.Stop, model.StopEnd)
	longEnough := cut(stop) && (b.Account || ask.plan.Fills(text))
	switch {
	case stop != model.StopEnd && !longEnough:
		b.Error = fmt.Sprintf("its reply ended early (%s)", stop)
	case text == "":
		b.Error = "its reply had no text"
	case window.WasCut(ask.Request, info, reply.Usage):
		b.Error = "its server cut the prompt"
	default:
		b.Text = text
	}
	return withCompaction(b, ask.plan)
}

// withCompaction returns an attempt at a summary, and the compaction that it was for.
func withCompaction(b *journal.ModelSummarised, plan *window.Plan) []journal.Body {
	switch {
	case plan == nil:
		return []journal.Body{b}
	case b.Text == "":
		return []journal.Body{b, &plan.Event}
	}
	return []journal.Body{b, plan.Summarised(b.Text)}
}

// RecordedSummary is what a saved test's model returns as an error where the recorded run was
// summarised. A recording has no window to fill, so it has to say when.
type RecordedSummary struct{ journal.ModelSummarised }

func (*RecordedSummary) Error() string { return "the recorded run was summarised here" }

func (s *State) replaySummary(w *World, recorded journal.ModelSummarised, took journal.Millis) []journal.Body {
	recorded.Duration = took
	return withCompaction(&recorded, s.window.PlanSparing(s.frame(w), recorded.Spared))
}

func (s *State) summarised(b *journal.ModelSummarised) {
	s.crashes = crashes{}
	if b.Account {
		s.account = account{after: s.Turns, text: b.Text}
	} else if b.Error != "" {
		s.warn(b.Model, "a list stands in for its summary of the conversation: "+b.Error)
	}
}
