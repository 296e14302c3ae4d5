package loop

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// round is the calls of one reply.
type round struct {
	calls []*call
	done  int // all calls before this index are finished
	begun bool
}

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

	phase      phase
	writes     bool // it may have had an effect that a second call would have again
	repeatable bool // its latest attempt may be made again; a write's may, if it only polls a task
	failures   int
	cause      string // of the last interruption

	waits    []*journal.WaitOpened
	approval *journal.WaitOpened
	verdict  *journal.WaitClosed
	doubt    *call // the cut-off call that its approval was asked in view of

	parked       *journal.ToolParked
	asked        int // waits opened since it parked
	answers      map[string]tool.Answer
	activeAtWait time.Duration
	inherited    map[string]*call // the doubts that its child began with
	stoppedChild string           // the last of its children that a budget stopped
	limit        string           // that budget, until the run is resumed

	result *journal.ToolFinished
}

func newRound(turn int, reply *journal.ModelReplied, wireIDs []string) *round {
	r := &round{}
	for i, p := range reply.Parts {
		if p.Type == model.CallPart {
			n := len(r.calls)
			r.calls = append(r.calls, &call{
				Part: p, id: strconv.Itoa(turn) + "." + strconv.Itoa(n+1), wireID: wireIDs[n],
				cut: cut(reply.Stop) && i == len(reply.Parts)-1,
			})
		}
	}
	return r
}

func (r *round) find(id string) *call {
	_, position, _ := strings.Cut(id, ".")
	n, _ := strconv.Atoi(position)
	if r == nil || n < 1 || n > len(r.calls) || r.calls[n-1].id != id {
		return nil
	}
	return r.calls[n-1]
}

func (r *round) firstUnfinished() *call {
	for ; r.done < len(r.calls); r.done++ {
		if c := r.calls[r.done]; c.phase != finished {
			return c
		}
	}
	return nil
}

func (s *State) updateCall(id string, update func(*call)) error {
	c := s.round.find(id)
	if c == nil || c.phase == finished {
		return fmt.Errorf("call %s is not open", id)
	}
	s.round.begun = true
	update(c)
	return nil
}

func (s *State) callStarted(c *call, b *journal.ToolStarted) {
	if c.phase == pending {
		s.ToolCalls++
		c.writes = !b.Repeatable
	}
	c.phase, c.repeatable = running, b.Repeatable
}

func (c *call) park(b *journal.ToolParked) {
	c.phase, c.parked, c.asked, c.answers = parked, b, 0, map[string]tool.Answer{}
	c.failures = 0 // a task that is polled for days may lose its server more than once
}

func (c *call) interrupt(cause string) { c.phase, c.cause = interrupted, cause }

func (s *State) callFinished(c *call, b *journal.ToolFinished) {
	c.phase, c.result = finished, b
	if b.Outcome == journal.Returned {
		s.takeovers = 0
		if c.doubt == s.doubted[c.Name] {
			delete(s.doubted, c.Name)
		}
	}
	if b.Outcome == journal.Unknown && c.writes {
		s.addDoubt(c.Name, c)
	}
	if s.round.firstUnfinished() != nil {
		return
	}
	for _, c := range s.round.calls {
		text, media := window.ContentOf(&c.result.Result)
		s.repeats.observe(c, text, media)
		s.window.AddResult(c.wireID, c.result, text, media)
	}
	s.round = nil
}

// ToolReturned returns the events for the outcome of a CallTool.
func (s *State) ToolReturned(w *World, callID string, result *tool.Result, err error, took journal.Millis) []journal.Body {
	c := s.round.find(callID)
	var events []journal.Body
	for _, unanswered := range c.waits {
		events = append(events, &journal.WaitClosed{ID: unanswered.ID, Decision: journal.Withdrawn})
	}
	switch {
	case errors.Is(err, tool.ErrNotStarted) && c.parked == nil && c.cause == "":
		refused := c.refuse(journal.NotStarted, err.Error())
		refused.Duration = took
		return append(events, refused)
	case err != nil:
		return append(events, &journal.ToolInterrupted{Call: c.id, Tool: c.Name, Message: err.Error(), Duration: took})
	case result.Pending != nil:
		p := result.Pending
		b := &journal.ToolParked{Call: c.id, After: journal.Millis(p.After), State: compactJSON(p.State), Repeatable: p.Repeatable, Duration: took}
		for _, q := range p.Questions {
			b.Questions = append(b.Questions, questionOf(q))
		}
		return append(events, b)
	}
	return append(events, s.finish(w, c.id, c.Name, result, took))
}

func (s *State) finish(w *World, callID, name string, result *tool.Result, took journal.Millis) *journal.ToolFinished {
	b := &journal.ToolFinished{Call: callID, Tool: name, Outcome: journal.Returned, Duration: took}
	b.IsError, b.Structured = result.IsError, compactJSON(result.Structured)
	for _, p := range result.Content {
		p.Text = validText(p.Text)
		b.Content = append(b.Content, p)
	}
	if w.Agent == nil { // the run is being cancelled, and its agent is gone
		return b
	}
	text, _ := window.ContentOf(&b.Result)
	if shown := s.window.ResultBytes(s.frame(w)); len(text) > shown {
		b.Shown = shown
	}
	return b
}

func (c *call) refuse(outcome journal.Outcome, message string) *journal.ToolFinished {
	return &journal.ToolFinished{Call: c.id, Tool: c.Name, Outcome: outcome, Result: *tool.Error(validText(message))}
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
		message += " Its outcome is unknown: it may or may not have taken effect. Check before trying again; another call of this tool needs a person's approval."
	}
	return c.refuse(journal.Unknown, message)
}
