package runner

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// Result is where a run stands. Every front end shows it in this one shape.
type Result struct {
	ID     string         `json:"id"`
	Agent  string         `json:"agent"`
	Thread string         `json:"thread"`
	Status journal.Status `json:"status"`
	// Output is a JSON string, or any JSON where there is a contract. It is null until the run completes.
	Output    json.RawMessage `json:"output"`
	RawOutput string          `json:"raw_output,omitempty"`
	Limit     string          `json:"limit,omitempty"`
	Error     *journal.Error  `json:"error,omitempty"`
	// Reply is the model's answer to the latest message, while the run's calls still wait.
	Reply string `json:"reply,omitempty"`
	// Unanswered counts the messages that a settled run's model has not replied to.
	Unanswered int `json:"unanswered,omitempty"`
	// Media and Citations are the answer's. A list of runs leaves them out.
	Media     []model.Part     `json:"media,omitempty"`
	Citations []model.Citation `json:"citations,omitempty"`
	// Warnings say what the run or its children went without, such as the tools of a server that was down.
	Warnings []string `json:"warnings,omitempty"`
	// Marks says what untrusted text and private data the run has read, and from where.
	Marks []journal.Mark `json:"marks,omitempty"`

	Turns     int            `json:"turns"`
	ToolCalls int            `json:"tool_calls"`
	Usage     model.Usage    `json:"usage"`
	Limits    journal.Limits `json:"limits"`
	// ExtraTurns is how many of the turns in Limits were added by messages.
	ExtraTurns int `json:"extra_turns,omitempty"`
	// Waiting is what people or callers owe, anywhere under the run, oldest first.
	Waiting []Wait    `json:"waiting"`
	RetryAt time.Time `json:"retry_at,omitzero"`

	Pack    string    `json:"pack,omitempty"`
	Owner   string    `json:"owner,omitempty"`
	Parent  string    `json:"parent,omitempty"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`

	// Needed is the least that a limit on cost or tokens would have to be for the run to go on, if that is known.
	Needed  float64 `json:"-"`
	Preview string  `json:"-"` // the start of its input, on one line; a run of the first release has none
	Root    string  `json:"-"` // its own ID for a top-level run
	Ended   bool    `json:"-"`
	Overdue bool    `json:"-"` // a deadline has passed that no process has acted on yet
	// Unqueued says that no worker takes the run, or one of those under it.
	Unqueued bool `json:"-"`

	attachedAt int64 // as in summary
	runsRead   int   // to work it out
}

// Settled reports whether the run has ended, or cannot get on by itself for now.
func (r *Result) Settled() bool {
	return r.Status != journal.Queued && r.Status != journal.Running && r.Status != journal.Interrupted
}

// AtRest reports whether the run is settled, and no deadline has passed that would move it on.
func (r *Result) AtRest() bool { return r.Settled() && !r.Overdue }

// Text returns the output as it would be printed: a string's text, or else the JSON.
func (r *Result) Text() string {
	var text string
	if json.Unmarshal(r.Output, &text) == nil {
		return text
	}
	return string(r.Output)
}

// summary is what the index row keeps of the state, so that listing reads no journal.
type summary struct {
	Limits   journal.Limits    `json:"limits"`
	Children int               `json:"children,omitempty"`
	End      *journal.RunEnded `json:"end,omitempty"`
	Moved    *journal.RunMoved `json:"moved,omitempty"`
	Preview  string            `json:"preview,omitempty"`
	Original string            `json:"original,omitempty"` // of a fork
	Warnings []string          `json:"warnings,omitempty"`
	Marks    []journal.Mark    `json:"marks,omitempty"`
	// AttachedAt is the Seq of the answer, if that has media or citations.
	AttachedAt int64  `json:"attached_at,omitempty"`
	Reply      string `json:"reply,omitempty"`
	Unanswered int    `json:"unanswered,omitempty"`
	ExtraTurns int    `json:"extra_turns,omitempty"`

	Traceparent string         `json:"traceparent,omitempty"`
	Outage      *outageSummary `json:"outage,omitempty"`
}

func (x *execution) summary() []byte {
	s := summary{
		Children:    x.state.Children,
		End:         x.state.Ended,
		Moved:       x.state.Moved,
		Original:    x.state.Started.Fork.Run,
		Preview:     previewOf(x.state.Started.Input),
		Traceparent: x.state.Started.Traceparent,
		Warnings:    x.state.ResultWarnings(),
		Marks:       x.state.Read(),
		AttachedAt:  x.state.AttachedAt,
		Reply:       x.state.AsideReply(),
		Unanswered:  x.state.Unanswered(),
		Outage:      x.outageSummary(),
	}
	if x.agent != nil {
		s.Limits, s.ExtraTurns = x.state.Limits(x.world.Agent), x.state.ExtraTurns()
	} else {
		before := summaryOf(x.row)
		s.Limits, s.ExtraTurns = before.Limits, before.ExtraTurns
	}
	if wait := x.state.RetryWait(); s.End == nil && wait != nil {
		s.End = &journal.RunEnded{Error: &journal.Error{Code: cmp.Or(wait.Code, loop.ModelUnavailable), Message: wait.Message}}
	}
	data, _ := plainjson.Marshal(s) // all of it has been encoded before, in events
	return data
}

// previewOf returns a line's worth of what was typed, or else the name of the first attachment.
func previewOf(input []model.Part) string {
	const maxBytes = 160
	for _, part := range input {
		if text := cmp.Or(part.Name, part.Text); text != "" {
			return clip.Line(text, maxBytes)
		}
	}
	return ""
}

func summaryOf(row store.Run) (s summary) {
	if err := json.Unmarshal(row.Summary, &s); err != nil {
		s.End = &journal.RunEnded{Error: &journal.Error{Code: "damaged", Message: "the run's summary is damaged: " + err.Error()}}
	}
	return s
}

// TraceparentOf returns the Traceparent with which a run's top-level run was started.
func TraceparentOf(row store.Run) string { return summaryOf(row).Traceparent }
