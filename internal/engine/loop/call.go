package loop

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// The life of a call:
//
//  1. model.replied makes it pending.
//  2. It is admitted (admit.go): its arguments are checked against the tool's schema, and then
//     judged by the agent's rules and the run's marks. It may be refused here, or wait for approvals
//     (approval.go). After each approval or edit it is admitted again, under the pack as it is then.
//  3. In its turn (round.go) it is running. tool.started is on disk before the call is made.
//     A call of a team member is delegated instead, and waits for a child run (child.go). So is a script.
//  4. It may be parked, on a server's questions or a remote task. When those waits have closed,
//     it is started again.
//  5. It may be interrupted. It is then started again if that is safe, and otherwise has an
//     unknown outcome (marks.go).
//  6. tool.finished gives it its one result, however it ended. When every call of the reply has
//     one, they join the conversation in the model's order.

type phase int

const (
	pending     phase = iota // not started; it may be waiting for an approval
	running                  // in flight in this process
	parked                   // it returned without a result
	delegated                // a child run is working on it
	interrupted              // cut off, and not yet repeated or given up
	finished
)

type call struct {
	model.Part        // as the model wrote it
	id         string // in the journal
	wireID     string // in requests
	cut        bool   // the reply ended in the middle of it

	phase phase
	// arguments is the latest that the journal has: the model's, those shown for approval,
	// a person's edit, or those sent.
	arguments json.RawMessage
	waits     []*journal.WaitOpened // that are open
	result    *journal.ToolFinished

	withdrawn bool // by its user
	shown     bool // its result is in the conversation

	// Before it starts.
	checked checked
	consent consent

	// Once it has started.
	writes     bool // it may have had an effect that a second call would have again
	repeatable bool // its latest attempt may be made again; a write's may, if it only polls a task
	failures   int
	cause      string // of the last interruption

	// Once it has parked.
	parked  *journal.ToolParked
	asked   int // waits opened since then
	answers map[string]tool.Answer

	// Once it has been delegated.
	delegated    time.Time
	activeAtWait time.Duration
	childMarks   []heldMark        // those that its child began with
	stoppedChild string            // the last of its children that a budget stopped
	limit        *journal.RunEnded // that budget, until the run is resumed
}

// updateCall applies an event to the call that it is about.
func (s *State) updateCall(id string, update func(*call)) error {
	c := s.call(id)
	if c == nil || c.phase == finished {
		return fmt.Errorf("call %s is not open", id)
	}
	if s.round.find(id) != nil {
		s.round.begun = true
	} else {
		s.steering.stirred = true
	}
	update(c)
	return nil
}

func (s *State) callStarted(c *call, b *journal.ToolStarted) {
	if c.phase == pending {
		s.ToolCalls++
		c.writes = !b.Repeatable
	}
	s.outage = outage{}
	c.phase = running
	c.arguments = b.Arguments
	c.repeatable = b.Repeatable
}

func (c *call) park(b *journal.ToolParked) {
	c.phase = parked
	c.parked = b
	c.asked = 0
	c.answers = map[string]tool.Answer{}
	c.failures = 0 // a task that is polled for days may lose its server more than once
}

func (c *call) interrupt(cause string) {
	c.phase = interrupted
	c.cause = cause
}

func (c *call) fail(b *journal.ToolInterrupted) {
	c.interrupt(b.Message)
	c.failures++
}

func (s *State) callFinished(c *call, b *journal.ToolFinished) {
	c.phase = finished
	c.result = b
	if b.Outcome == journal.Returned {
		s.crashes = crashes{}
		s.marks.noteResult(s.sourceOf(c))
		s.marks.lift(unknownOutcome(c.Name), c.consent.warnedOf)
	}
	if b.Outcome == journal.Unknown && c.writes {
		s.marks.add(unknownOutcome(c.Name))
	}
	if b.Outcome == journal.Returned && c.Name == withdrawTool.Name && s.steering.held != nil {
		s.withdraw()
	}
	s.closeRoundIfDone()
}

// closeRoundIfDone ends a round whose calls all have a result. One that an aside has put by waits for that to close.
func (s *State) closeRoundIfDone() {
	if s.round == nil || s.round.firstUnfinished() != nil {
		return
	}
	s.showResults(s.round)
	s.round = nil
	s.lostReplies = 0
	s.steering.reply, s.steering.gaveUp = "", false
	s.deliver()
}

// ToolReturned returns the events for the outcome of a CallTool.
func (s *State) ToolReturned(w *World, callID string, result *tool.Result, err error, took journal.Millis) []journal.Body {
	c := s.round.find(callID)
	var events []journal.Body
	for _, unanswered := range c.waits {
		events = append(events, &journal.WaitClosed{ID: unanswered.ID, Decision: journal.Withdrawn})
	}
	firstAttempt := c.parked == nil && c.cause == ""
	switch {
	case errors.Is(err, tool.ErrNotStarted) && firstAttempt:
		refused := c.refuse(journal.NotStarted, err.Error())
		refused.Duration = took
		return append(events, refused)
	case err != nil:
		events = append(events, s.markResult(w, c, nil)...)
		return append(events, &journal.ToolInterrupted{Call: c.id, Tool: c.Name, Message: err.Error(), Duration: took})
	case result.Pending != nil:
		return append(events, c.parking(result.Pending, took))
	}
	events = append(events, s.markResult(w, c, result)...)
	return append(events, s.finish(w, c, result, took))
}

func (c *call) parking(p *tool.Pending, took journal.Millis) *journal.ToolParked {
	b := &journal.ToolParked{
		Call: c.id, After: journal.Millis(p.After), State: compactJSON(p.State), Repeatable: p.Repeatable, Duration: took,
	}
	for _, q := range p.Questions {
		b.Questions = append(b.Questions, questionOf(q))
	}
	return b
}

func (s *State) finish(w *World, c *call, result *tool.Result, took journal.Millis) *journal.ToolFinished {
	b := &journal.ToolFinished{Call: c.id, Tool: c.Name, Outcome: journal.Returned, Note: c.consent.note(), Duration: took}
	b.IsError = result.IsError
	b.Labels = result.Labels
	if !result.IsError {
		b.Keep = c.keptAs()
	}
	b.Structured = compactJSON(result.Structured)
	for _, p := range result.Content {
		p.Text = validText(p.Text)
		b.Content = append(b.Content, p)
	}
	if w.Agent == nil { // the run is being cancelled, and its agent is gone
		return b
	}
	text, _ := window.ContentOf(&b.Result)
	shown := s.window.ResultBytes(s.frame(w))
	if b.Keep != "" {
		shown = s.window.KeptBytes(s.frame(w))
	}
	if len(text) > shown {
		b.Shown = shown
	}
	return b
}

// refuse gives a call an error result in troupe's own words.
func (c *call) refuse(outcome journal.Outcome, message string) *journal.ToolFinished {
	result := tool.Error(validText(message))
	return &journal.ToolFinished{Call: c.id, Tool: c.Name, Outcome: outcome, Result: *result, Note: c.consent.note()}
}

// abandon gives a result to a call that will get no further.
func (c *call) abandon() *journal.ToolFinished {
	switch c.phase {
	case pending:
		return c.refuse(journal.NotStarted, "The call was not started: the run stopped first.")
	case interrupted:
		return c.cutOff(c.cause)
	}
	return c.cutOff("the run stopped while it was waiting")
}

func (c *call) cutOff(cause string) *journal.ToolFinished {
	message := "The call was cut off: " + cause + "."
	if c.writes {
		message += " Its outcome is unknown: it may or may not have taken effect." +
			" Check before trying again; another call of this tool needs a person's approval."
	}
	return c.refuse(journal.Unknown, message)
}
