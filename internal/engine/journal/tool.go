package journal

import (
	"encoding/json"

	"github.com/troupe/troupe/tool"
)

// ToolsOffered records the tools that the agent may call, whenever they change.
type ToolsOffered struct {
	Digest string `json:"digest"`
	// Tools is a list of tool.Spec. It stays encoded because a fold has no use for it.
	Tools json.RawMessage `json:"tools"`
	// ListedIn is an earlier run of the thread whose event of the same Digest has the list. Tools is then null.
	ListedIn string `json:"listed_in,omitempty"`
	// Servers are those of the agent's that have instructions for the model, or are down.
	Servers []tool.Server `json:"servers,omitempty"`

	Redaction
}

// ToolEdited replaces the arguments of a call that has not started. It follows the WaitClosed
// of the edit. It is an event of its own so that a worker of the first release, which would
// make the call with the model's arguments, cannot take the run.
type ToolEdited struct {
	Call      string          `json:"call"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	Role      string          `json:"role,omitempty"` // that was asked
	By        string          `json:"by,omitempty"`
	Note      string          `json:"note,omitempty"`
}

// ToolStarted is on disk before the call is made. Call is "TURN.N": the Nth call of that turn's reply.
type ToolStarted struct {
	Call      string          `json:"call"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	// Repeatable says that the call may be made again if it is cut off.
	Repeatable bool `json:"repeatable,omitempty"`
}

// ToolParked is a call that returned without a result. A wait follows for each
// question or, if there is none, one for the time to pass.
type ToolParked struct {
	Call       string          `json:"call"`
	Questions  []Question      `json:"questions,omitempty"`
	After      Millis          `json:"after_ms,omitempty"`
	State      json.RawMessage `json:"state,omitempty"`
	Repeatable bool            `json:"repeatable,omitempty"`
	Duration   Millis          `json:"duration_ms"`
}

// ToolInterrupted is a call that was cut off, so that nobody knows whether it took effect.
type ToolInterrupted struct {
	Call     string `json:"call"`
	Tool     string `json:"tool"`
	Message  string `json:"message"`
	Duration Millis `json:"duration_ms"`
}

// ToolFinished gives a call its one result, whole.
type ToolFinished struct {
	Call    string  `json:"call"`
	Tool    string  `json:"tool"`
	Outcome Outcome `json:"outcome"`
	tool.Result
	// Note is what the model is told beside the result: an approver's note, or their edit.
	Note string `json:"note,omitempty"`
	// Shown, if set, is how many bytes of the result's text the model gets.
	Shown int `json:"shown_bytes,omitempty"`
	// Keep, if set, has the model keep the result's text through compaction, and names it to the model,
	// as "skill pdf" would. A later result under the same name takes its place.
	Keep string `json:"keep,omitempty"`
	// Found names the tools that a search added to the model's list.
	Found    []string `json:"found,omitempty"`
	Duration Millis   `json:"duration_ms"`

	Redaction
}

// Outcome says where a call's result came from.
type Outcome string

// The outcomes.
const (
	Returned   Outcome = "returned"    // from the tool, which may have reported an error
	NotStarted Outcome = "not_started" // the call was malformed, not allowed or not reached
	Denied     Outcome = "denied"      // a rule denies it, or it needed an approval and got none
	Unknown    Outcome = "unknown"     // it was cut off
)

// Type implements Body.
func (*ToolsOffered) Type() string { return "tools.offered" }

// Type implements Body.
func (*ToolEdited) Type() string { return "tool.edited" }

// Type implements Body.
func (*ToolStarted) Type() string { return "tool.started" }

// Type implements Body.
func (*ToolParked) Type() string { return "tool.parked" }

// Type implements Body.
func (*ToolInterrupted) Type() string { return "tool.interrupted" }

// Type implements Body.
func (*ToolFinished) Type() string { return "tool.finished" }
