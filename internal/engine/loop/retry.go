package loop

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

const (
	maxAttempts             = 4
	maxAttemptsWithFallback = 2
	firstBackoff            = 500 * time.Millisecond

	// ShortRetry is the longest wait for a model through which a run counts as running.
	ShortRetry = time.Minute
)

// attempts tracks the failures since the last reply.
type attempts struct {
	model   string               // the fallback in use, if any
	last    *journal.ModelFailed // until something is done about it
	count   int                  // transient failures of this model
	passing *journal.ModelFailed // the latest transient failure of any model
}

func (s *State) failed(b *journal.ModelFailed) {
	s.attempts.last = b
	if b.Code == journal.ThinkingRefused {
		s.window.Disown(b.Model)
	}
	switch b.Fault {
	case model.Transient:
		s.attempts.count++
		s.attempts.passing = b
	case model.Overflow:
		s.window.Overflowed(b)
	}
}

// useFirstModel starts over with the first model. It may not be the one that was in use, or
// may have a larger window by now, so what was learnt of the window goes.
func (s *State) useFirstModel() {
	s.window.ForgetOverflows()
	if s.attempts.model != "" {
		s.window.ForgetModel()
	}
	s.attempts = attempts{}
}

func (s *State) switched(b *journal.ModelSwitched) {
	if s.inputOverflowed() {
		s.undoRun()
		s.window.AddTask(s.Started.Input)
	}
	s.attempts = attempts{model: b.To, passing: s.attempts.passing}
	s.window.ForgetModel()
}

// recover chooses the remedy for a failed attempt: shrink, wait, fall back or give up.
func (s *State) recover(w *World) journal.Body {
	last := s.attempts.last
	fallbacks := w.Agent.Models[s.CurrentModel(w.Agent)+1:]

	switch last.Fault {
	case model.Overflow:
		if compacted := s.compactAfterOverflow(w); compacted != nil {
			return compacted
		}
	case model.Transient:
		delay := s.backoff()
		worthIt := s.attempts.count < maxAttempts
		if len(fallbacks) > 0 {
			worthIt = s.attempts.count < maxAttemptsWithFallback && delay <= ShortRetry
		}
		if worthIt {
			return &journal.WaitOpened{
				ID: s.newID("retry-"), Kind: journal.Retry, Model: last.Model,
				Question: journal.Question{Message: last.Message}, Deadline: w.Now.Add(delay),
			}
		}
	}
	if len(fallbacks) > 0 {
		return &journal.ModelSwitched{From: last.Model, To: fallbacks[0].Name}
	}

	message := fmt.Sprintf("model %s: %s", last.Model, last.Message)
	switch passing := s.attempts.passing; {
	case last.Fault == model.Overflow:
		return failure("context_overflow", message+" (shorten the input or the instructions, offer fewer tools, or pick a model with a larger window)")
	case last.Code != "" && last.Fault != model.Transient:
		return failure(last.Code, last.Message)
	case passing == nil || passing.Model == last.Model && last.Fault != model.Transient:
		return failure("model_error", message)
	case passing != last:
		message = fmt.Sprintf("model %s: %s; %s", passing.Model, passing.Message, message)
	}
	return &journal.RunEnded{Status: journal.RetryRequired, Error: &journal.Error{Code: "model_unavailable", Message: message}}
}

// backoff obeys a stated wait, and otherwise doubles. The jitter comes from the run's ID,
// which keeps the loop pure and still spreads out runs that failed together.
func (s *State) backoff() time.Duration {
	if stated := s.attempts.last.RetryAfter; stated > 0 {
		return time.Duration(stated)
	}
	delay := firstBackoff << min(s.attempts.count-1, maxAttempts)
	return delay - delay/4*time.Duration(s.entropy()[0])/256
}
