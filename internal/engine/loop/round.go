package loop

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/tool"
)

const (
	maxCallAttempts = 2  // of a repeatable call whose server dies or times out
	maxSideBySide   = 16 // calls of one reply
)

// advanceRound moves the calls of the last reply on. Neighbours that only read, or that
// hand work to a member, run side by side. Any other call runs alone and in its turn.
func (s *State) advanceRound(w *World) Action {
	limits := s.Limits(w.Agent)
	if !s.round.begun && s.repeats.stuck(s.round.calls, limits.Repeats) {
		return Record{limitReached("repeats")}
	}
	mayStart := !s.outOfTime(limits)

	var limit string // that has stopped a child
	var ahead int    // unfinished calls before this one
	var exclusive, asking, inFlight bool
	for _, c := range s.round.calls[s.round.done:] {
		if c.phase == finished {
			continue
		}
		t := w.Tools.byName[c.Name]
		shares := t != nil && (t.ReadOnly || t.member != nil)
		itsTurn := ahead == 0 || shares && !exclusive && ahead < maxSideBySide
		if !itsTurn && !asking && c.phase == pending {
			break
		}
		if action := s.advanceCall(w, c, t, itsTurn && mayStart && c.limit == ""); action != nil {
			return action
		}
		ahead, limit = ahead+1, cmp.Or(limit, c.limit)
		exclusive = exclusive || !shares
		// Once a person is needed, bring them all the reply's approvals at once.
		asking = asking || c.phase == pending && len(c.waits) > 0
		inFlight = inFlight || c.phase == running
	}
	if !inFlight && len(s.waits) == 0 {
		return Record{limitReached(cmp.Or(limit, "time"))}
	}
	return Idle{}
}

// advanceCall returns the next step of one call, or nil if it has none just now.
func (s *State) advanceCall(w *World, c *call, t *offer, mayStart bool) Action {
	switch c.phase {
	case pending:
		if event := s.admit(w, c, t); event != nil {
			return Record{event}
		}
	case running:
		if t != nil && t.member != nil {
			return Record{s.childWait(c, t.member)}
		}
		return nil
	case delegated:
		if len(c.waits) == 0 {
			return Record{c.abandon()}
		}
	case parked:
		if event := s.nextWait(w, c); event != nil {
			return Record{event}
		}
	case interrupted:
		if len(c.waits) > 0 { // a question that died with the call
			return Record{&journal.WaitClosed{ID: c.waits[0].ID, Decision: journal.Withdrawn}}
		}
		if !c.repeatable || c.failures >= maxCallAttempts {
			return Record{c.abandon()}
		}
	}
	switch {
	case len(c.waits) > 0 || !mayStart:
		return nil
	case window.IsHelper(c.Name) && t == nil:
		return Record{s.window.RunHelper(s.frame(w), c.id, c.Name, c.Arguments)}
	case t == nil:
		return Record{c.withoutTool(w)}
	}
	return s.startCall(w, c, t)
}

// withoutTool gives up a call that was approved or begun, unless its tool is only missing because
// its server is down. Then the run stops for a retry, so that a passing fault costs nothing.
func (c *call) withoutTool(w *World) journal.Body {
	if w.Down != nil {
		if err := w.Down(c.Name); err != nil {
			return &journal.RunEnded{Status: journal.RetryRequired, Error: &journal.Error{Code: "tools_unavailable", Message: err.Error()}}
		}
	}
	if c.phase == pending {
		return c.unknown(w.Tools)
	}
	return c.cutOff("the tool is no longer offered")
}

func (c *call) unknown(ts *Toolset) *journal.ToolFinished {
	message := fmt.Sprintf("There is no tool named %q.", clip(c.Name, 200))
	if near := suggest.Near(c.Name, ts.shown.Names(), 3); len(near) > 0 {
		message += " Did you mean " + strings.Join(near, " or ") + "?"
	}
	return c.refuse(journal.NotStarted, message)
}

// admit refuses a call that must not be made, or takes it through its approval.
// It returns nil if the call is clear to start, or is waiting for a person.
func (s *State) admit(w *World, c *call, t *offer) journal.Body {
	if len(c.waits) > 0 {
		return s.autoApproval(w, c.waits[0])
	}
	switch {
	case c.cut:
		return c.refuse(journal.NotStarted, "The call was not made: your reply reached its length limit in the middle of it. Make it again, shorter.")
	case c.Arguments == nil:
		return c.refuse(journal.NotStarted, "The call was not made: its arguments are not a complete JSON object. You wrote: "+clip(c.Text, 200))
	case c.verdict != nil && c.verdict.Decision != journal.Approve:
		return c.refuse(journal.Denied, denial(c.verdict))
	case t == nil && (window.IsHelper(c.Name) || c.verdict != nil):
		return nil
	case t == nil:
		return c.unknown(w.Tools)
	case t.member != nil:
		if err := s.mayHandOver(w.Agent, c, t.member); err != nil {
			return c.refuse(journal.NotStarted, err.Error())
		}
	}
	return s.gate(w, c, t)
}

// nextWait opens the next of the waits that a parked call asked for.
func (s *State) nextWait(w *World, c *call) journal.Body {
	questions := c.parked.Questions
	switch {
	case c.asked < len(questions):
		return s.question(c, questions[c.asked])
	case c.asked == 0:
		return &journal.WaitOpened{
			ID: s.newID("task-"), Kind: journal.Task, Call: c.id, Tool: c.Name,
			Deadline: w.Now.Add(time.Duration(c.parked.After)),
		}
	}
	return nil
}

func (s *State) startCall(w *World, c *call, t *offer) Action {
	started := &journal.ToolStarted{
		Call: c.id, Tool: c.Name, Arguments: c.Arguments,
		Repeatable: t.ReadOnly || t.Idempotent || t.member != nil || c.parked != nil && c.parked.Repeatable,
	}
	if t.member != nil {
		return Record{started}
	}
	return CallTool{Started: started, Call: s.request(c), Timeout: s.timeLeft(w.Agent)}
}

func (s *State) request(c *call) *tool.Call {
	request := &tool.Call{Name: c.Name, Arguments: c.Arguments, Key: s.ID + "-" + c.id, Run: s.ID, Scope: s.Started.Scope}
	if c.parked != nil {
		request.Resume = &tool.Resume{State: c.parked.State, Answers: c.answers}
	}
	return request
}

// Cancellations returns the calls that tell parked work, such as a remote task, to stop.
func (s *State) Cancellations() (calls []*tool.Call) {
	if s.round == nil {
		return nil
	}
	for _, c := range s.round.calls {
		if c.phase != running && c.phase != finished && c.parked != nil && c.parked.Repeatable {
			request := s.request(c)
			request.Resume.Cancel = true
			calls = append(calls, request)
		}
	}
	return calls
}
