package troupe

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// Status is where a run stands.
type Status string

// The statuses.
const (
	Queued        Status = "queued"
	Running       Status = "running"
	Interrupted   Status = "interrupted"    // its process died; Resume goes on with it
	Waiting       Status = "waiting"        // for what Result.Waiting lists
	Completed     Status = "completed"      // with an answer that meets its contract
	Failed        Status = "failed"         // for the reason in Result.Error
	LimitReached  Status = "limit_reached"  // which Result.Limit names
	RetryRequired Status = "retry_required" // a transient error outlasted the retries; Resume tries again
	Cancelled     Status = "cancelled"
)

// Result is the outcome of a run, or where it stands.
type Result struct {
	ID     string
	Agent  string
	Thread string
	Status Status

	// Output is the answer of a completed run: JSON where there is a contract, and otherwise text.
	Output string
	Limit  string
	Error  *Failure
	// Reply is the answer to the latest message that a waiting run was sent.
	Reply string
	// Unanswered counts the messages that the run stopped short of replying to.
	Unanswered int
	// Media and Citations are the answer's, such as an image that the model drew.
	Media     []model.Part
	Citations []model.Citation
	// Warnings say what the run went without, such as the tools of a server that was down.
	Warnings []string
	// Marks says whether the run has read untrusted text, and private data.
	Marks tool.Labels

	Turns     int
	ToolCalls int
	Usage     model.Usage // child runs included
	Waiting   []Wait      // what people owe, anywhere under the run
}

// Failure says why a run cannot go on.
type Failure struct {
	Code    string // such as "model_error"; docs/runs.md lists them
	Message string
}

// Error returns the message.
func (f *Failure) Error() string { return f.Message }

// Wait is something that a run needs from a person.
type Wait struct {
	ID       string
	Kind     string    // "approval", or "input" for a server's question
	Role     string    // who must decide; empty is the run's owner
	Deadline time.Time // zero is none

	// The call that waits.
	Tool      string
	Arguments json.RawMessage

	// Cause is why the call needs an approval, for programs: "rule", "destructive" and the others
	// that docs/approvals.md lists. It is empty for a question.
	Cause string
	// Message is the question, or why the call needs an approval.
	Message string
	Options []string
	Schema  json.RawMessage
	URL     string
}

func resultOf(r *service.Result, err error) (*Result, error) {
	if err != nil {
		return nil, err
	}
	result := &Result{
		ID: r.ID, Agent: r.Agent, Thread: r.Thread, Status: Status(r.Status),
		Output: r.Text(), Limit: r.Limit, Warnings: r.Warnings,
		Reply: r.Reply, Unanswered: r.Unanswered,
		Media: r.Media, Citations: r.Citations, Marks: journal.LabelsOf(r.Marks),
		Turns: r.Turns, ToolCalls: r.ToolCalls, Usage: r.Usage,
	}
	if r.Error != nil {
		result.Error = &Failure{r.Error.Code, r.Error.Message}
	}
	for _, w := range r.Waiting {
		result.Waiting = append(result.Waiting, waitOf(w.WaitOpened))
	}
	return result, nil
}

func waitOf(w journal.WaitOpened) Wait {
	return Wait{
		ID: w.ID, Kind: string(w.Kind), Role: w.Role, Deadline: w.Deadline, Tool: w.Tool, Arguments: w.Arguments,
		Cause: string(w.Why()), Message: cmp.Or(w.Message, w.Reason), Options: w.Options, Schema: w.Schema, URL: w.URL,
	}
}
