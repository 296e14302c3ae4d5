package journal

import (
	"encoding/json"
	"time"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
)

// WaitKind says what a run is waiting for.
type WaitKind string

// The kinds of wait.
const (
	Approval   WaitKind = "approval"   // a person's consent to a call, or their choice among options
	Input      WaitKind = "input"      // a person's answer to a server's question
	Completion WaitKind = "completion" // a reply from the MCP caller's model
	Child      WaitKind = "child"      // another run
	Task       WaitKind = "task"       // the next look at a remote task
	Retry      WaitKind = "retry"      // the next attempt at a model or a server
)

// ForPerson reports whether a person must act for the wait to close.
func (k WaitKind) ForPerson() bool { return k == Approval || k == Input }

// Owed reports whether a person or a caller must act for the wait to close.
func (k WaitKind) Owed() bool { return k.ForPerson() || k == Completion }

// Question is what a person is asked.
type Question struct {
	Key     string          `json:"key,omitempty"`
	Message string          `json:"message,omitempty"`
	Role    string          `json:"role,omitempty"`
	Options []string        `json:"options,omitempty"`
	Schema  json.RawMessage `json:"schema,omitempty"`
	URL     string          `json:"url,omitempty"`
}

// WaitOpened begins a wait of any kind.
type WaitOpened struct {
	ID   string   `json:"id"`
	Kind WaitKind `json:"kind"`
	Question

	Call      string          `json:"call,omitempty"`
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// Pinned names those of the arguments that the agent sets, and that an edit cannot change.
	Pinned []string `json:"pinned,omitempty"`
	// Cause and Reason say why the call needs an approval, to a program and to a person. See Why.
	Cause  policy.Cause `json:"cause,omitempty"`
	Reason string       `json:"reason,omitempty"`
	// Marks says what untrusted text and private data the run had read by then, and from where.
	Marks []Mark `json:"marks,omitempty"`
	// Deadline is when the wait closes by itself, as Expired.
	Deadline time.Time `json:"deadline,omitzero"`
	// Held says that a call stays open meanwhile, so the wait dies with its process.
	Held bool `json:"held,omitempty"`

	Model string `json:"model,omitempty"` // for a Completion
	// A Completion has the estimate of its request, and the cap that a limit has set on its reply.
	InputTokens int `json:"input_tokens,omitempty"`
	Cap         int `json:"cap,omitempty"`

	// A Retry in an outage has the Code of its error, and the Models of which any one would end it.
	Code   string   `json:"code,omitempty"`
	Models []string `json:"models,omitempty"`
	// AfterCrash says that a Retry is the pause of a run whose process keeps dying.
	AfterCrash bool `json:"after_crash,omitempty"`

	Child string `json:"child,omitempty"` // for a Child: its run, and its agent
	Agent string `json:"agent,omitempty"`
}

// The reasons for the causes that come from marks. The first release stored no Cause, and
// tells these two by their words, so the words must never change.
const (
	UnknownOutcomeReason = "an earlier call of this tool was cut off, and may have taken effect"
	ForkReason           = "the run that this one was forked from may already have made this call"
)

// Why returns the cause of a call's approval, whichever release stored it.
// It is empty for any other wait, such as a server's question.
func (w *WaitOpened) Why() policy.Cause {
	switch {
	case w.Cause != "" || w.Reason == "":
		return w.Cause
	case w.Reason == UnknownOutcomeReason:
		return policy.UnknownOutcome
	case w.Reason == ForkReason:
		return policy.Forked
	}
	return policy.RuleApplies
}

// Gates reports whether the wait is for the approval that a call needs before it starts.
func (w *WaitOpened) Gates() bool { return w.Why() != "" }

// ForOutage reports whether the wait is for a model or a server that stayed down through the quick retries.
func (w *WaitOpened) ForOutage() bool { return w.Kind == Retry && w.Code != "" }

// WaitClosed ends a wait. It is also the form in which an answer lies in a run's inbox.
type WaitClosed struct {
	ID       string          `json:"id"`
	Decision Decision        `json:"decision"`
	By       string          `json:"by,omitempty"`
	Note     string          `json:"note,omitempty"`
	Content  json.RawMessage `json:"content,omitempty"`
	// Arguments replaces the call's, if the Decision is Edit.
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// Decided is when the answer was given, which may be long before it is journaled.
	Decided time.Time `json:"decided,omitzero"`

	// What a child run used, its own children included.
	Usage    model.Usage `json:"usage,omitzero"`
	Duration Millis      `json:"duration_ms,omitempty"`
	// UnknownOutcomes stores marks: see WaitClosed.Marks.
	UnknownOutcomes []string `json:"doubted,omitempty"`
	// Read is a child's marks of the kinds Untrusted and Private. Only an inbox holds them here.
	Read []Mark `json:"read,omitempty"`
	// Warnings are those of the child's result.
	Warnings []string `json:"warnings,omitempty"`
	// Limit names the budget of a run above a child that stopped it. The call then has no result yet.
	Limit string `json:"limit,omitempty"`
	// Above and Needed are as in the child's RunEnded.
	Above  int     `json:"above,omitempty"`
	Needed float64 `json:"needed,omitempty"`

	Redaction
}

// Decision says how a wait closed.
type Decision string

// The decisions.
const (
	Approve   Decision = "approve" // approved, answered or delivered
	Edit      Decision = "edit"    // approved with other arguments; the first release takes it for a denial
	Marked    Decision = "marked"  // in an inbox, a child's answer with Read; the first release takes it for a failure
	Deny      Decision = "deny"
	Expired   Decision = "timeout"
	Withdrawn Decision = "withdrawn" // the run no longer needs the answer
)

// ChildWait returns the ID of the wait that a parent opens for a child run.
func ChildWait(child string) string { return "child-" + child }

// Type implements Body.
func (*WaitOpened) Type() string { return "wait.opened" }

// Type implements Body.
func (*WaitClosed) Type() string { return "wait.closed" }
