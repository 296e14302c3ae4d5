package replay

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/model"
)

// Case is a row of an evaluation's data set: a test that has no recording.
type Case struct {
	ID    string   `json:"id,omitempty"`
	Agent string   `json:"agent,omitempty"`
	User  string   `json:"user,omitempty"`
	Roles []string `json:"roles,omitempty"`
	Input Content  `json:"input"`
	Marks []string `json:"marks,omitempty"` // of the input: untrusted, private
	// Approval is said to each approval that the run asks for. Without it, the run stops there.
	Approval *Decision `json:"approval,omitempty"`
	Expect   Expect    `json:"expect"`
}

// ReadCase reads a map with the keys of a Case. An expected answer, if not nil, stands for expect's output.
func ReadCase(n, expected *strictyaml.Node) (*Case, strictyaml.Problems) {
	d := newDecoder(nil)
	c := new(Case)
	d.Decode(n, c)
	checkCallsListed(d, n.Get("expect"))
	checkMarks(d, n)
	e := &c.Expect
	switch {
	case expected != nil && e.Output != nil:
		d.Problems.Add(n.Position, "the row has both expected and expect.output: keep one")
	case expected != nil:
		e.Output = &Output{Position: n.Position, Equals: JSON(expected.JSON()), typed: true}
	case d.Problems == nil && e.empty():
		d.Problems.Add(n.Position, "nothing is expected of this row: give it expected, or expect")
	}
	if a := c.Approval; a != nil && !a.plain() {
		d.Problems.Add(n.Position, "the approval of a case is approve or deny, with at most a note")
	}
	if c.Roles != nil && c.User == "" {
		d.Problems.Add(n.Position, "roles are a user's: add user")
	}
	return c, d.Problems
}

func (d *Decision) plain() bool {
	more := d.Role != "" || d.By != "" || d.Answer != nil || d.Arguments != nil || d.Then != nil
	return !more && (d.Decision == journal.Approve || d.Decision == journal.Deny)
}

func (e *Expect) empty() bool {
	o := e.Output
	ofOutput := o != nil && len(o.Equals)+len(o.Contains)+len(o.Matches)+len(o.Schema)+len(o.Holds) > 0
	return !ofOutput && e.Judge == nil && string(e.Status)+e.Limit+e.Error == "" &&
		len(e.Calls)+len(e.NotCalled)+e.MaxTurns == 0 && e.MaxCost == 0
}

// AsCase returns a test that Record made as a case, which expects the same answer and calls.
func (t *Test) AsCase() (*Case, error) {
	if len(t.Earlier) > 0 {
		return nil, runner.Invalid("run %s goes on from earlier runs of its thread, and a case has only one input: "+
			"save it as a test, in a .yaml file", t.result.ID)
	}
	c := &Case{ID: t.result.ID, Agent: t.Agent, User: t.User, Roles: t.Roles, Input: t.Input, Marks: t.Marks}
	c.Expect = Expect{Output: t.Expect.Output, Calls: t.Expect.Calls}
	for _, call := range t.calls() {
		if a := call.Approval; a != nil && a.last().Decision == journal.Deny {
			c.Approval = &Decision{Decision: journal.Deny, Note: a.last().Note}
		} else if a != nil && a.Decision == journal.Approve && c.Approval == nil {
			c.Approval = &Decision{Decision: journal.Approve}
		}
	}
	return c, nil
}

// Check returns the expectations that a test which Record has just made does not meet. It asks no Judge.
func (e *Expect) Check(t *Test) []*Difference { return e.check(&t.Run) }

// Unoffered returns the patterns that match none of the tools. No model could call one, so not_called would always hold.
func (e *Expect) Unoffered(tools []string) (patterns []Pattern) {
	for _, p := range slices.Concat(e.Calls, e.NotCalled) {
		if !slices.ContainsFunc(tools, func(name string) bool { return policy.Match(p.Tool, name) }) {
			patterns = append(patterns, p)
		}
	}
	return patterns
}

// Notes says what may bear on the verdict on a test that Record has just made.
func (e *Expect) Notes(t *Test) (notes []string) {
	if e.MaxCost > 0 && t.result.Usage.CostUSD == 0 {
		notes = append(notes, "the run has no cost, so max_cost cannot fail: give the model a price")
	}
	for _, c := range madeCalls(&t.Run) {
		note := c.Tool + " may write, so it was not called; --allow-writes calls it"
		if model.TextOf(c.Result) == app.WriteNotMade && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return notes
}

// Made lists the calls of a test that Record has just made, which reached their tool or member.
func (t *Test) Made() (calls []string) {
	for _, c := range madeCalls(&t.Run) {
		calls = append(calls, excerpt(c.String(), 0))
	}
	return calls
}

// Took returns how long the run of a test that Record has just made was at work, without its waits and crashes.
func (t *Test) Took() journal.Millis {
	passed := t.result.Updated.Sub(t.result.Created) // which is less if children worked side by side
	return journal.Millis(min(time.Duration(t.took()), passed))
}

func (r *Run) took() (sum Duration) {
	for _, turn := range r.Turns {
		sum += turn.Took
		for _, c := range turn.Calls {
			sum += c.Took + cmp.Or(c.Run, new(Run)).took()
		}
	}
	return sum
}

// SeenCall is a call as its server saw it.
type SeenCall struct {
	Tool      string
	Arguments JSON
	Succeeded bool
}

// Seen returns the run of some other runtime in a form that Check takes. Without an output, it has failed.
func Seen(output JSON, failure string, calls []SeenCall) *Test {
	turn := new(Turn)
	for _, seen := range calls {
		c := &Call{Tool: seen.Tool, Arguments: seen.Arguments, started: true}
		if !seen.Succeeded {
			c.Error = Content{}
		}
		turn.Calls = append(turn.Calls, c)
	}
	result := &runner.Result{Status: journal.Completed, Output: []byte(output)}
	if output == nil {
		result.Status, result.Error = journal.Failed, &journal.Error{Code: "no_answer", Message: failure}
	}
	return &Test{Run: Run{Turns: []*Turn{turn}, result: result}}
}

// sameAsTyped compares an answer with one that was typed into a cell, where white space around it means nothing.
func sameAsTyped(want, got string) bool {
	return strings.TrimSpace(want) == strings.TrimSpace(got) || sameJSONText(want, got)
}
