package loop

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// notMade begins the result of every call that is refused.
const notMade = "The call was not made: "

// admit refuses a call that must not be made, or takes it through its approvals.
// It returns nil if the call is clear to start, or is waiting for a person.
func (s *State) admit(w *World, c *call, t *toolEntry) journal.Body {
	if len(c.waits) > 0 {
		return s.autoApproval(w, c.waits[0])
	}
	if refused := s.refusal(w, c, t); refused != nil {
		return refused
	}
	if t == nil {
		return nil
	}
	return s.nextApproval(w, c)
}

// refusal returns the result of a call that must not be made, whoever approves, and otherwise nil.
func (s *State) refusal(w *World, c *call, t *toolEntry) *journal.ToolFinished {
	if refused := s.refusalOutright(w, c, t); refused != nil || t == nil {
		return refused
	}
	if marks := s.marks.labels(); c.checked.against != t || c.checked.marks != marks {
		c.checked = checked{against: t, marks: marks}
		s.check(w.Agent, c)
	}
	return c.refusalByCheck()
}

// refusalOutright has the reasons that need neither the tool's schema nor the agent's rules.
func (s *State) refusalOutright(w *World, c *call, t *toolEntry) *journal.ToolFinished {
	switch {
	case c.cut:
		return c.refuse(journal.NotStarted,
			notMade+"your reply reached its length limit in the middle of it. Make it again, shorter.")
	case c.arguments == nil:
		return c.refuse(journal.NotStarted,
			notMade+"its arguments are not a complete JSON object. You wrote: "+clip.Bytes(c.Text, 200))
	case c.consent.denial != nil:
		return c.refuse(journal.Denied, c.consent.describeDenial())
	case t == nil && (window.IsHelper(c.Name) || c.consent.given()):
		return nil
	case t == nil:
		return c.noSuchTool(w.Tools)
	case s.carriesMarker(c, t):
		return c.refuse(journal.NotStarted, markerRefusal)
	case t.runsScript():
		if err := checkCode(c.arguments); err != nil {
			return c.refuse(journal.NotStarted, notMade+err.Error())
		}
	case t.member != nil:
		if err := s.mayHandOver(w.Agent, c, t.member); err != nil {
			return c.refuse(journal.NotStarted, err.Error())
		}
	}
	return nil
}

func (c *call) refusalByCheck() *journal.ToolFinished {
	switch {
	case c.checked.invalid != nil:
		return c.refuse(journal.NotStarted, notMade+c.checked.invalid.Error())
	case c.checked.verdict.Refusal != "":
		return c.refuse(journal.Denied, notMade+c.checked.verdict.Refusal+".")
	}
	return nil
}

// RefusalOfEdit says why the call that an open wait holds up would be refused with other arguments,
// or returns "". It changes nothing.
func (s *State) RefusalOfEdit(w *World, wait *journal.WaitOpened, arguments json.RawMessage) string {
	c := &call{Part: s.call(wait.Call).Part}
	c.edited(&journal.ToolEdited{Arguments: arguments, Role: wait.Role})
	refused := s.refusal(w, c, w.Tools.toolOf(c))
	if refused == nil {
		return ""
	}
	return strings.TrimSuffix(strings.TrimPrefix(model.TextOf(refused.Content), notMade), ".")
}

// checked is what a tool's schema and the agent's rules make of a call's arguments. It is no part
// of the journal: it is kept only because a call that waits for its turn is admitted many times.
type checked struct {
	against   *toolEntry
	marks     tool.Labels     // the run's, at the time
	arguments json.RawMessage // what the rules judged, the approver sees and the server gets
	invalid   error           // why they do not fit the schema
	verdict   policy.Verdict
}

// check fills in c.checked, which names the tool and the marks. It sets the pinned arguments first,
// so that the schema, the rules and the approver all see them.
func (s *State) check(a *Agent, c *call) {
	t, result := c.checked.against, &c.checked
	call := policy.Call{
		Tool:      t.Name,
		Arguments: c.arguments,
		User:      policy.User{ID: s.Started.Owner, Roles: s.Started.Roles},
		Marks:     result.marks,
		Input:     func() json.RawMessage { return s.input(a) },
	}
	pinned, refusal := t.guard.Pin(call)
	if refusal != "" {
		result.verdict.Refusal = refusal
		return
	}
	arguments, err := contract.CheckArguments(t.Input, pinned)
	if err != nil {
		result.invalid = err
		return
	}
	if name := changedMember(t.guard.Pinned(), c.arguments, arguments); name != "" && c.consent.given() {
		result.verdict.Refusal = "it was approved with another " + name + " than the agent pins now"
		return
	}
	readings, err := t.readings(arguments)
	if err != nil {
		result.invalid = err
		return
	}
	call.Arguments = arguments
	result.arguments = arguments
	result.verdict = t.guard.Judge(call, readings...)
}

// changedMember returns the first of the names that has a value in one object and another in the next, or "".
func changedMember(names []string, before, after json.RawMessage) string {
	for _, name := range names {
		if !contract.KeepsMember(before, after, name) {
			return name
		}
	}
	return ""
}

// input returns the run's input as a rule reads it. It is nil if the agent's contract has
// changed so that the input no longer meets it, and a rule then cannot judge.
func (s *State) input(a *Agent) json.RawMessage {
	value, err := a.Input.Conform(s.inputText())
	if err != nil {
		return nil
	}
	return value
}

func (c *call) noSuchTool(ts *Toolset) *journal.ToolFinished {
	message := fmt.Sprintf("There is no tool named %q.", clip.Bytes(c.Name, 200))
	if near := suggest.Near(c.Name, ts.shown.Names(), 3); len(near) > 0 {
		message += " Did you mean " + strings.Join(near, " or ") + "?"
	}
	return c.refuse(journal.NotStarted, message)
}
