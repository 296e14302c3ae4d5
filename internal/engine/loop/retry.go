package loop

import (
	"cmp"
	"fmt"
	"slices"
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
	model     string               // the fallback in use, if any
	last      *journal.ModelFailed // until something is done about it
	count     int                  // transient failures of this model
	transient *journal.ModelFailed // the latest transient failure of any model
	insist    bool                 // a person has asked for these attempts

	first   string        // the model to start over with, if one before it has declined to answer
	broken  []string      // the models that have failed for good
	soonest time.Duration // the shortest pause that a model which may recover has asked for

	negotiation model.Negotiation
	negotiable  bool                 // a concession may get past the last failure
	conceded    []model.Concession   // as the latest model.conceded lists them
	refusal     *journal.ModelFailed // the failure that began the negotiation
}

func (s *State) failed(b *journal.ModelFailed) {
	a := &s.attempts
	a.last = b
	if s.inOutage() && b.Usage.InputTokens+b.Usage.OutputTokens > 0 {
		s.outage.paid++
	}
	if b.Code == journal.ThinkingRefused {
		s.window.Disown(b.Model)
	}
	a.negotiable = b.Fault == journal.Probed || a.negotiation.Refused(b.Concessions)
	switch {
	case b.Fault == journal.Probed:
		a.negotiation.Accepted()
	case a.negotiable:
		a.refusal = cmp.Or(a.refusal, b)
	case b.Fault == model.Transient:
		a.count++
		if a.transient == nil || a.transient.Model == b.Model || time.Duration(b.RetryAfter) < a.soonest {
			a.soonest = time.Duration(b.RetryAfter)
		}
		a.transient = b
	case b.Fault == model.Overflow:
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

// startModelsOver is useFirstModel for a try in an outage, which passes over a model that has declined to answer.
func (s *State) startModelsOver() {
	first := s.attempts.first
	s.useFirstModel()
	s.attempts = attempts{model: first, first: first}
}

func (s *State) switched(b *journal.ModelSwitched) {
	if s.inputOverflowed() {
		s.undoRun()
		s.window.AddTask(s.Started.Input)
		s.steering.delivered = 0
		s.deliver()
	}
	a := s.attempts
	if s.answer != nil { // a refusal to answer
		a.first = b.To
	} else if a.last != nil && a.last.Fault != model.Transient {
		a.broken = append(a.broken, b.From)
	}
	s.answer = nil
	s.attempts = attempts{
		model: b.To, transient: a.transient, insist: a.insist,
		first: a.first, broken: a.broken, soonest: a.soonest,
	}
	s.window.ForgetModel()
}

// recover chooses the remedy for a failed attempt: concede, wait, fall back or give up.
func (s *State) recover(w *World) journal.Body {
	last := s.attempts.last
	fallbacks := s.fallbacks(w.Agent)

	switch {
	case s.attempts.negotiable:
		return s.concede(last.Model)
	case last.Fault == model.Transient:
		if delay := s.backoff(); s.worthWaiting(w, delay, len(fallbacks) > 0) {
			return &journal.WaitOpened{
				ID: s.newID("retry-"), Kind: journal.Retry, Model: last.Model,
				Question: journal.Question{Message: last.Message}, Deadline: w.Now.Add(delay),
			}
		}
	}
	if len(fallbacks) > 0 {
		return &journal.ModelSwitched{From: last.Model, To: fallbacks[0].Name}
	}
	end := s.attempts.giveUp()
	if end.Status != journal.RetryRequired {
		return end
	}
	return s.waitOrStop(w, end.Error, s.attempts.soonest, s.mayRecover(w.Agent)...)
}

// mayRecover returns the models that a try in an outage would ask, less those that have failed for good.
func (s *State) mayRecover(agent *Agent) (names []string) {
	a := &s.attempts
	for _, m := range agent.Models {
		if m.Name == a.first {
			names = nil
		}
		broken := slices.Contains(a.broken, m.Name) || m.Name == a.last.Model && a.last.Fault != model.Transient
		if !broken {
			names = append(names, m.Name)
		}
	}
	return names
}

// fallbacks returns the models that come after the current one.
func (s *State) fallbacks(a *Agent) []model.Info { return a.Models[s.CurrentModel(a)+1:] }

// worthWaiting reports whether the current model gets a quick retry.
func (s *State) worthWaiting(w *World, delay time.Duration, hasFallback bool) bool {
	switch {
	case s.inOutage() || s.attempts.last.Code == journal.HeldBack:
		return false
	case hasFallback:
		return s.attempts.count < maxAttemptsWithFallback && delay <= ShortRetry
	case s.outlasts(w) && delay > ShortRetry:
		return false
	}
	return s.attempts.count < maxAttempts
}

// giveUp ends the run. It can be resumed if one of its models may yet recover.
func (a *attempts) giveUp() *journal.RunEnded {
	last, transient := a.last, a.transient
	message := fmt.Sprintf("model %s: %s", last.Model, last.Message)
	if a.refusal != nil && a.refusal.Message != last.Message {
		message += " (it first said: " + a.refusal.Message + ")"
	}
	switch {
	case last.Fault == model.Overflow:
		const fix = " (shorten the input or the instructions, offer fewer tools, or pick a model with a larger window)"
		return failure("context_overflow", message+fix)
	case last.Code != "" && last.Fault != model.Transient:
		return failure(last.Code, last.Message)
	case transient == nil || transient.Model == last.Model && last.Fault != model.Transient:
		return failure("model_error", message)
	case transient != last:
		message = fmt.Sprintf("model %s: %s; %s", transient.Model, transient.Message, message)
	}
	cause := &journal.Error{Code: ModelUnavailable, Message: message}
	return &journal.RunEnded{Status: journal.RetryRequired, Error: cause}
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
