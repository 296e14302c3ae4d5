package journal

import (
	"cmp"
	"encoding/json"

	"github.com/troupe/troupe/model"
)

// RunStarted opens every journal.
type RunStarted struct {
	Agent        string       `json:"agent"`
	Instructions string       `json:"instructions,omitempty"`
	Input        []model.Part `json:"input"`
	Owner        string       `json:"owner,omitempty"`
	// Roles is the owner's when the top-level run began. It is nil for a named owner only in
	// a run of the first release.
	Roles  []string `json:"roles,omitzero"`
	Thread string   `json:"thread,omitempty"`
	// Previous is the run whose conversation this one continues.
	Previous string `json:"previous,omitempty"`
	// Continues says that Previous is a child that a budget stopped, and that this run goes on with its work.
	Continues bool `json:"takes_over,omitempty"`
	// Scope names what the runs of one tree or thread share, such as a workspace.
	Scope string `json:"scope"`

	Origin      Origin `json:"origin,omitzero"`
	Limits      Limits `json:"limits,omitzero"` // those that override the agent's
	AutoApprove bool   `json:"auto_approve,omitempty"`
	// HasCaller says that an MCP caller stands by to be sampled.
	HasCaller bool `json:"has_caller,omitempty"`
	// Traceparent is the span of whoever asked for the top-level run, in the W3C's form.
	Traceparent string `json:"traceparent,omitempty"`

	Ancestry Ancestry `json:"ancestry,omitzero"`
	Fork     Fork     `json:"fork,omitzero"`
	Script   *Script  `json:"script,omitempty"`

	Redaction

	read []Mark // see Opening
}

// Fork says where a run's first events were copied from. Its children have only Ask.
type Fork struct {
	Run string `json:"run,omitempty"`
	Seq int64  `json:"seq,omitempty"`
	// Limits are the cost and tokens that the runs above the original allowed. Only an admin may raise them.
	Limits Limits `json:"limits,omitzero"`
	// Ask stores marks: see RunStarted.Marks.
	Ask []string `json:"ask,omitempty"`
}

// Ancestry places a run in a tree of runs.
type Ancestry struct {
	Runs     []string `json:"runs,omitempty"`    // from the top-level run down to the parent
	Members  []string `json:"members,omitempty"` // the team members that handed the work down
	Depth    int      `json:"depth,omitempty"`
	MaxDepth int      `json:"max_depth,omitempty"`
	// Abreast is how many runs of the tree may be at work beside this one, itself included.
	Abreast  int    `json:"abreast,omitempty"`
	TimeLeft Millis `json:"time_left_ms,omitempty"` // of the parent's limit; zero is no limit
	// UnknownOutcomes stores marks: see RunStarted.Marks.
	UnknownOutcomes []string `json:"doubted,omitempty"`
}

// Limits bound a run. Zero means not set.
type Limits struct {
	Turns        int     `json:"turns,omitempty"`
	Tokens       int     `json:"tokens,omitempty"`
	Cost         float64 `json:"cost,omitempty"`
	Time         Millis  `json:"time_ms,omitempty"`
	OutputTokens int     `json:"output_tokens,omitempty"`
	Repeats      int     `json:"repeats,omitempty"`
	Depth        int     `json:"depth,omitempty"`
}

// Or fills the limits that l does not set from base.
func (l Limits) Or(base Limits) Limits {
	return Limits{
		Turns:        cmp.Or(l.Turns, base.Turns),
		Tokens:       cmp.Or(l.Tokens, base.Tokens),
		Cost:         cmp.Or(l.Cost, base.Cost),
		Time:         cmp.Or(l.Time, base.Time),
		OutputTokens: cmp.Or(l.OutputTokens, base.OutputTokens),
		Repeats:      cmp.Or(l.Repeats, base.Repeats),
		Depth:        cmp.Or(l.Depth, base.Depth),
	}
}

// Within lowers l's cost and tokens to those of outer, where outer has any.
func (l Limits) Within(outer Limits) Limits {
	l.Cost = min(cmp.Or(l.Cost, outer.Cost), cmp.Or(outer.Cost, l.Cost))
	l.Tokens = min(cmp.Or(l.Tokens, outer.Tokens), cmp.Or(outer.Tokens, l.Tokens))
	return l
}

// RunResumed marks a takeover from a dead process, or a request to go on.
// Whatever was in flight before it was cut off.
type RunResumed struct {
	Requested   bool   `json:"requested,omitempty"`
	Limits      Limits `json:"limits,omitzero"`
	AutoApprove bool   `json:"auto_approve,omitempty"`
}

// PackChanged notes that the run goes on under a pack other than the one it last used.
type PackChanged struct {
	Digest       string `json:"digest,omitempty"`
	Instructions string `json:"instructions,omitempty"`

	Redaction
}

// RunEnded gives the outcome. A RunResumed may follow LimitReached and RetryRequired.
type RunEnded struct {
	Status Status          `json:"status"`
	Output json.RawMessage `json:"output,omitempty"`
	Limit  string          `json:"limit,omitempty"`
	// Above is how many levels up the run is whose Limit it was. Zero is this run.
	Above int `json:"above,omitempty"`
	// Needed is the least that a Limit on cost or tokens would have to be for the run to go on, if that is known.
	Needed float64 `json:"needed,omitempty"`
	// Budget is the budget over time that had no room, if the Limit is one.
	Budget *BudgetPeriod `json:"budget,omitempty"`
	Error  *Error        `json:"error,omitempty"`
	// RawOutput is the text of a last reply that could not be accepted, or an account of unfinished work.
	RawOutput string `json:"raw_output,omitempty"`
}

// BudgetPeriod is a budget as it stood in one period.
type BudgetPeriod struct {
	Per    string  `json:"per"`
	Each   string  `json:"each,omitempty"`
	Tokens int     `json:"tokens,omitempty"`
	Cost   float64 `json:"cost,omitempty"`
	Renews int64   `json:"renews"` // in Unix seconds, so that values compare with ==
}

// Error says why a run cannot go on.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Status is where a run stands.
type Status string

// The statuses.
const (
	Queued        Status = "queued"
	Running       Status = "running"
	Interrupted   Status = "interrupted"
	Waiting       Status = "waiting"
	Completed     Status = "completed"
	Failed        Status = "failed"
	LimitReached  Status = "limit_reached"
	RetryRequired Status = "retry_required"
	Cancelled     Status = "cancelled"
)

// Statuses lists every Status.
func Statuses() (names []string) {
	all := []Status{Queued, Running, Interrupted, Waiting, Completed, Failed, LimitReached, RetryRequired, Cancelled}
	for _, s := range all {
		names = append(names, string(s))
	}
	return names
}

// Type implements Body.
func (*RunStarted) Type() string { return "run.started" }

// Type implements Body.
func (*RunResumed) Type() string { return "run.resumed" }

// Type implements Body.
func (*PackChanged) Type() string { return "pack.changed" }

// Type implements Body.
func (*RunEnded) Type() string { return "run.ended" }
