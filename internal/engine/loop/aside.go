package loop

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// The life of an aside, in which the model answers a message while its calls wait:
//
//  1. The calls of a reply can get no further without a person, a child or a remote task, and there is a message.
//  2. aside.opened puts the round by. No provider takes a call without a result, so each unfinished
//     call gets one that says what it waits for. The message follows.
//  3. The model takes ordinary turns. It may read, and may withdraw the waiting calls. Any other call is refused.
//  4. aside.closed comes with its answer, or as soon as one of the waiting calls can go on. It also stands
//     in for whatever would end the run or park it, so a question never costs the user their approval.
//  5. When a call that was shown as waiting has its result, the conversation repeats the call with that
//     result. So the conversation only grows, and a tool's output never stands as the user's words.

// maxAsideTurns is how many replies the model has for answering one message.
const maxAsideTurns = 4

var withdrawTool = model.Tool{
	Name:        policy.WithdrawTool,
	Description: "Withdraw all your calls that are still waiting. Use it only if the user no longer wants them as they are.",
	Input:       json.RawMessage(`{"type":"object","properties":{}}`),
}

const (
	waitingAdvice = " Do not make it again: it is shown again once it has its result. Meanwhile, answer the user."
	repeatNote    = "[A call that was waiting now has its result. It is shown again below, and was made at most once.]"
	withdrawnNote = "[The waiting call of %s was withdrawn, and was not made.]"
	asideRefusal  = notMade + "earlier calls are still waiting, and until then you can only read. " +
		"Answer the user, or withdraw those calls first."
)

// calls returns the run's own round, whether or not an aside has put it by. It may be nil.
func (s *State) calls() *round { return cmp.Or(s.steering.held, s.round) }

// call returns an open round's call with a journal's ID, or nil.
func (s *State) call(id string) *call { return cmp.Or(s.round.find(id), s.steering.held.find(id)) }

// AsideReply returns what the model has answered to the latest message, if its calls still wait.
func (s *State) AsideReply() string {
	if s.calls() == nil {
		return ""
	}
	return s.steering.reply
}

// owesAside reports whether a round with nothing in flight is to be put by.
// It is not while a withdrawn child winds down, which takes only a moment.
func (s *State) owesAside() bool {
	st := &s.steering
	return st.held == nil && len(st.messages) > 0 && !st.gaveUp && len(s.WithdrawnChildren()) == 0
}

func (s *State) asideOpened() error {
	if s.round == nil || s.steering.held != nil {
		return errors.New("no calls are waiting")
	}
	s.showResults(s.round)
	s.steering.held, s.steering.stirred = s.round, false
	s.round = nil
	s.deliver()
	return nil
}

// advanceAside is advanceTurn between an aside's rounds.
func (s *State) advanceAside(w *World) Action {
	switch st := &s.steering; {
	case s.answer != nil && st.reply == "":
		return Record{&journal.AsideClosed{Problem: "the model's reply was empty, cut or refused"}}
	case s.answer != nil, st.stirred:
		return Record{&journal.AsideClosed{}}
	case st.asideTurns >= maxAsideTurns:
		return Record{&journal.AsideClosed{Problem: fmt.Sprintf("the model gave no answer in %d turns", maxAsideTurns)}}
	}
	action := s.advanceTurn(w)
	if record, ok := action.(Record); ok {
		return Record{s.closingAside(w, record.Body)}
	}
	return action
}

// UnlessAside returns the events that a turn has led to. In an aside, its end replaces one that would end or park the run.
func (s *State) UnlessAside(w *World, events ...journal.Body) []journal.Body {
	if last := len(events) - 1; last >= 0 && s.steering.held != nil {
		events[last] = s.closingAside(w, events[last])
	}
	return events
}

func (s *State) closingAside(w *World, body journal.Body) journal.Body {
	switch b := body.(type) {
	case *journal.RunEnded:
		if b.Error != nil {
			return &journal.AsideClosed{Problem: b.Error.Message}
		}
		return &journal.AsideClosed{Problem: "the run has reached its limit on " + b.Limit}
	case *journal.WaitOpened:
		if b.Kind == journal.Completion {
			return &journal.AsideClosed{Problem: "the MCP caller's model is not asked while a call waits"}
		}
		if b.ForOutage() || b.Deadline.Sub(w.Now) > ShortRetry {
			return &journal.AsideClosed{Problem: b.Message}
		}
	}
	return body
}

// asideRequest offers the model the withdrawal, and frees it from the contract: its reply is not the run's answer.
func (s *State) asideRequest(req *model.Request) *model.Request {
	req.Tools = append(slices.Clip(req.Tools), withdrawTool)
	return s.attempts.negotiation.Apply(req)
}

func (s *State) asideReplied(b *journal.ModelReplied, answered bool) {
	st := &s.steering
	st.asideTurns++
	if answered {
		st.reply = strings.TrimSpace(model.TextOf(b.Parts))
	} else {
		st.extraTurns++
	}
}

func (s *State) asideClosed(b *journal.AsideClosed) {
	st := &s.steering
	s.round, st.held = st.held, nil
	s.answer = nil
	if b.Problem != "" {
		st.gaveUp = true
		s.Warnings = withNew(s.Warnings, []string{"a message got no answer while the run waited: " + b.Problem})
		s.useFirstModel()
	}
	s.closeRoundIfDone()
}

// steerCall returns the next step of a call that has been withdrawn, or that is made in an aside.
// It returns nil if the call is to go on as any other.
func (s *State) steerCall(w *World, c *call, t *toolEntry) journal.Body {
	switch {
	case c.withdrawn && len(c.waits) > 0 && c.waits[0].Kind.Owed():
		return &journal.WaitClosed{ID: c.waits[0].ID, Decision: journal.Withdrawn}
	case c.withdrawn && c.phase == pending:
		return c.refuse(journal.Denied, notMade+"the user withdrew the request.")
	case s.steering.held == nil:
		return nil
	case c.phase == parked && len(c.parked.Questions) > 0:
		return c.cutOff("its server had a question, and earlier calls are still waiting")
	case c.phase != pending:
		return nil
	case c.Name == withdrawTool.Name:
		result := tool.Text("Withdrawn. A call that had not begun will not be made. One that had will be shown with its result.")
		return &journal.ToolFinished{Call: c.id, Tool: c.Name, Outcome: journal.Returned, Result: *result}
	case t != nil && (!t.ReadOnly || t.member != nil), s.outOfTime(s.Limits(w.Agent)):
		return c.refuse(journal.NotStarted, asideRefusal)
	}
	if _, needsApproval := s.admit(w, c, t).(*journal.WaitOpened); needsApproval {
		return c.refuse(journal.NotStarted, asideRefusal)
	}
	return nil
}

// withdraw takes back the calls that have no result. Those that have not begun never will, even if approved.
// A server's question is declined, and a child is cancelled. A call in flight and a remote task run on.
func (s *State) withdraw() {
	if r := s.calls(); r != nil {
		s.steering.stirred = true
		for _, c := range r.calls {
			c.withdrawn = c.withdrawn || c.phase != finished
		}
	}
}

// WithdrawnChildren returns the child runs that are to be cancelled.
func (s *State) WithdrawnChildren() (runs []string) {
	for _, wait := range s.waits {
		if wait.Kind == journal.Child && s.call(wait.Call).withdrawn {
			runs = append(runs, wait.Child)
		}
	}
	return runs
}

// showResults adds to the conversation the results that it lacks. The first time, every call gets one.
func (s *State) showResults(r *round) {
	if r.shown {
		s.repeatCalls(r)
	}
	for _, c := range r.calls {
		switch {
		case c.shown:
		case c.phase == finished:
			text, media := r.contentOf(c.result)
			s.repeats.observe(c, text, media)
			s.window.AddResult(c.wireID, c.result, text, media)
			c.shown = true
		case !r.shown:
			s.window.AddPending(c.wireID, c.Name, s.standing(c)+waitingAdvice)
		}
	}
	r.shown = true
}

// repeatCalls adds a reply with the calls that have finished since they were shown as waiting. It is no
// model's, so it has no signatures. A call that was withdrawn in time gets only a note.
func (s *State) repeatCalls(r *round) {
	var repeated []*call
	reply := &journal.ModelReplied{}
	for _, c := range r.calls {
		switch {
		case c.shown || c.phase != finished:
		case c.withdrawn && c.result.Outcome == journal.Denied:
			s.window.AddNote(fmt.Sprintf(withdrawnNote, c.Name))
			c.shown = true
		default:
			repeated = append(repeated, c)
			reply.Parts = append(reply.Parts, model.Part{Type: model.CallPart, Name: c.Name, Arguments: c.Arguments})
		}
	}
	if len(repeated) == 0 {
		return
	}
	s.window.AddNote(repeatNote)
	for i, id := range s.window.AddReply(reply) {
		repeated[i].wireID = id
	}
}

// standing tells the model where a call is that has no result yet.
func (s *State) standing(c *call) string {
	switch {
	case len(c.waits) == 0:
		return "This call has no result yet: it is waiting for its turn."
	case c.waits[0].Gates():
		return "This call has not been made yet: it is waiting for approval from " + s.awaited(c.waits[0]) + "."
	case c.waits[0].Kind.Owed():
		return "This call has no result yet: it is waiting for an answer from " + s.awaited(c.waits[0]) + "."
	case c.waits[0].Kind == journal.Child:
		return "This call has no result yet: it is still being worked on, or is waiting for a person."
	}
	return "This call has no result yet: it is still running."
}

// awaited tells the model whom a wait is for. It learns of no role that it could repeat to a guest.
func (s *State) awaited(wait *journal.WaitOpened) string {
	switch {
	case wait.Role == "", wait.Role == policy.Guest:
		return "a person"
	case s.forGuest():
		return "staff"
	}
	return wait.Role
}
