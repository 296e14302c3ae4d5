package service

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
)

// What a guest is shown is in this file. Each value is built afresh from the fields that are
// named here, so a field or an event that is added later stays hidden until someone names it.

// RoleStaff is the role that a guest is told of, for every wait that is not theirs to decide.
const RoleStaff = "staff"

// viewResult returns a run as the user may see it. The run may be nil.
func (u User) viewResult(run *Result) *Result {
	if !u.Guest || run == nil {
		return run
	}
	shown := &Result{
		ID: run.ID, Agent: run.Agent, Thread: run.Thread, Owner: run.Owner, Status: run.Status,
		Output: run.Output, Media: messageParts(run.Media), Citations: run.Citations,
		Preview: run.Preview, Reply: run.Reply, Unanswered: run.Unanswered,
		Limit: run.Limit, Error: guestError(run.Error), RetryAt: run.RetryAt,
		Created: run.Created, Updated: run.Updated,
		Root: run.Root, Ended: run.Ended, Overdue: run.Overdue,
		Waiting: make([]Wait, len(run.Waiting)),
	}
	for i, w := range run.Waiting {
		shown.Waiting[i] = u.viewWait(w)
	}
	return shown
}

func guestError(e *journal.Error) *journal.Error {
	if e == nil {
		return nil
	}
	return &journal.Error{Code: "agent_error", Message: "the agent could not answer"}
}

// meantForGuest reports whether a wait is a guest's to decide: a question that names no role, or
// a call that a rule has them confirm. It is for staff if the rule could not judge, or a write may have happened.
func meantForGuest(w *journal.WaitOpened) bool {
	switch w.Kind {
	case journal.Input:
		return w.Role == "" || w.Role == policy.Guest
	case journal.Approval:
		return w.Role == policy.Guest && (!w.Gates() || w.Why() == policy.RuleApplies)
	}
	return false
}

// viewWait returns a wait as the user may see it.
func (u User) viewWait(w Wait) Wait {
	if !u.Guest {
		return w
	}
	return Wait{WaitOpened: *guestWait(&w.WaitOpened), Run: w.Root, Root: w.Root, Owner: w.Owner, Opened: w.Opened}
}

func guestWait(w *journal.WaitOpened) *journal.WaitOpened {
	shown := &journal.WaitOpened{ID: w.ID, Kind: w.Kind, Call: w.Call}
	if !meantForGuest(w) {
		shown.Role = RoleStaff
		return shown
	}
	shown.Question, shown.Deadline = w.Question, w.Deadline
	if w.Gates() { // nobody can confirm a call that they cannot see
		shown.Tool, shown.Arguments = w.Tool, w.Arguments
	}
	return shown
}

// viewEvents returns a visit of one top-level run's events that passes on what the user may see of each.
func (u User) viewEvents(visit func(journal.Event) error) func(journal.Event) error {
	if !u.Guest {
		return visit
	}
	return func(e journal.Event) error {
		e.Body = guestEvent(e.Body)
		if e.Body == nil {
			return nil
		}
		return visit(e)
	}
}

// guestEvent returns nil for an event that a guest does not hear of.
func guestEvent(body journal.Body) journal.Body {
	switch b := body.(type) {
	case *journal.RunStarted:
		return &journal.RunStarted{Agent: b.Agent, Input: b.Input, Thread: b.Thread}
	case *journal.MessageReceived:
		if b.By == "" { // or else staff have sent it
			return &journal.MessageReceived{ID: b.ID, Input: b.Input, Withdraw: b.Withdraw}
		}
	case *journal.ModelReplied:
		return &journal.ModelReplied{Reply: model.Reply{Parts: messageParts(b.Parts), Stop: b.Stop, Citations: b.Citations}}
	case *journal.ModelFailed: // it voids the deltas before it
		return &journal.ModelFailed{}
	case *journal.AnswerRejected: // it voids the reply before it
		return &journal.AnswerRejected{}
	case *journal.ToolStarted:
		return &journal.ToolStarted{Call: b.Call, Arguments: json.RawMessage("{}")}
	case *journal.ToolFinished:
		return &journal.ToolFinished{Call: b.Call}
	case *journal.WaitOpened:
		if b.Kind.Owed() {
			return guestWait(b)
		}
	case *journal.WaitClosed:
		if !strings.HasPrefix(b.ID, journal.ChildWait("")) {
			return &journal.WaitClosed{ID: b.ID}
		}
	case *journal.RunEnded:
		return &journal.RunEnded{Status: b.Status, Output: b.Output, Limit: b.Limit, Error: guestError(b.Error)}
	}
	return nil
}

// messageParts returns the text and the media of a reply, without its thinking, calls and signatures.
func messageParts(parts []model.Part) (kept []model.Part) {
	for _, p := range parts {
		if p.Type == model.TextPart || p.Type == model.MediaPart {
			kept = append(kept, model.Part{Type: p.Type, Text: p.Text, MIME: p.MIME, Data: p.Data, Name: p.Name})
		}
	}
	return kept
}

// seesDelta keeps from a guest the model's thinking, and what a tool reports in its own words.
func (u User) seesDelta(d Delta) bool { return !u.Guest || !d.Thinking && d.Call == "" }

// viewObserver returns an observer of the tree under root that tells o what the user may see.
// A guest hears nothing of child runs, whose input is a tool's arguments.
func (u User) viewObserver(root string, o Observer) Observer {
	if !u.Guest {
		return o
	}
	return Observer{
		Event: func(e journal.Event) {
			e.Body = guestEvent(e.Body)
			if o.Event != nil && e.Run == root && e.Body != nil {
				o.Event(e)
			}
		},
		Delta: func(d Delta) {
			if o.Delta != nil && d.Run == root && u.seesDelta(d) {
				o.Delta(d)
			}
		},
		ReplyOver: func(run string, after int64) {
			if o.ReplyOver != nil && run == root {
				o.ReplyOver(run, after)
			}
		},
	}
}

// conceal replaces an error that a guest is about to get, unless the service worded it. The words of
// the engine and the store may name servers, models, rules and staff. Methods that admit guests defer it.
func (u User) conceal(err *error) {
	if !u.Guest || *err == nil {
		return
	}
	if _, worded := errors.AsType[*Refusal](*err); worded {
		return
	}
	words, known := guestRefusals[CodeOf(*err)]
	if !known {
		*err = concealed{*err}
		return
	}
	refusal := RefusalOf(*err)
	refusal.Message = words
	*err = refusal
}

var guestRefusals = map[Code]string{
	NotFound:       "it no longer exists",
	AlreadyDecided: "it has already been answered, or is no longer asked",
	ThreadBusy:     "the thread has an unfinished run: wait for it, send it a message or cancel it",
	BudgetExceeded: "no more requests are taken for now: try again later",
	RunBusy:        "the run is already going on",
	NoModel:        "this agent takes no message while it works: wait for it, or cancel it",
}

// concealed is a fault whose words are for the log alone. To RefusalOf it is never a refusal.
type concealed struct{ cause error }

func (concealed) Error() string   { return "something went wrong on the server: try again later" }
func (c concealed) Unwrap() error { return c.cause }

// Reveal returns what lies behind an error that was concealed from a guest, for the log.
func Reveal(err error) error {
	if c, ok := errors.AsType[concealed](err); ok {
		return c.cause
	}
	return err
}

// asWorded marks an engine's refusal of the caller's own input as fit to show them.
func asWorded(err error) error {
	if CodeOf(err) == Invalid {
		return RefusalOf(err)
	}
	return err
}
