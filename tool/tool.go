// Package tool is the seam between a run and what it can do.
//
// A [Set] only lists and calls. Allowlists, approvals and the rule against
// repeating a write are applied by the run before a call reaches it.
package tool

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/troupe/troupe/model"
)

// Set is a group of tools. It must be safe for concurrent use.
type Set interface {
	// List is called before every turn, so it must be cheap. While the tools are
	// unchanged it should return the same slice, which nobody may modify.
	// An error fails the run.
	List(ctx context.Context) ([]Spec, error)

	// Call runs one tool. A failure that the tool itself reports is a Result with
	// IsError. An error means that nobody knows whether the call took effect,
	// unless it wraps ErrNotStarted.
	Call(ctx context.Context, call *Call) (*Result, error)
}

// ErrNotStarted marks a call that certainly had no effect.
var ErrNotStarted = errors.New("the call was not started")

// ErrLeaving is the cause of a call's context when this process gives the run up. The run
// may go on elsewhere, so work that another process can take over should be left running.
var ErrLeaving = errors.New("this process is leaving the run")

// Spec describes a tool.
type Spec struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Input       json.RawMessage `json:"input,omitempty"`  // JSON Schema
	Output      json.RawMessage `json:"output,omitempty"` // JSON Schema of Result.Structured

	ReadOnly    bool `json:"read_only,omitempty"`   // may run beside other reads, and be repeated
	Idempotent  bool `json:"idempotent,omitempty"`  // may be repeated when its outcome is unknown
	Destructive bool `json:"destructive,omitempty"` // needs an approval unless the agent says otherwise
	// Unmarked says that its server left open whether it is destructive. If the server gave no annotations at
	// all, Destructive is false, and the tool needs an approval unless the agent names it in full.
	Unmarked bool `json:"unmarked,omitempty"`

	// A run that has read both untrusted text and private data needs an approval to send.
	Untrusted bool `json:"untrusted,omitempty"` // its results may hold a stranger's words
	Private   bool `json:"private,omitempty"`   // its results may hold data that must not get out
	Sends     bool `json:"sends,omitempty"`     // its arguments may reach a stranger, as a URL's do
}

// Call is one request to run a tool.
type Call struct {
	Name      string
	Arguments json.RawMessage // a JSON object

	// Key is the same on every attempt at this call, and on no other call.
	Key string
	// Run is the calling run. Scope is shared by a top-level run, its descendants and
	// the other runs of its thread, and is safe as a file name. Outside a run both are empty.
	Run   string
	Scope string
	// User is whom the call is made for: the owner of the calling run, whoever approved or resumed it.
	// Outside a run it is the sender of the request.
	User User
	// Labels are those of all that the calling run has read, and so of the arguments.
	// A tool that keeps text should keep them too, and put them on the result that gives it back.
	Labels Labels

	// Resume is set when the call goes on after a Result with Pending.
	Resume *Resume
	// Host reaches the run while the call is open. Outside a run it may be nil.
	Host Host
}

// User is someone whom a server knows by name. It is zero for the command line, and for a Go
// program that names nobody.
type User struct {
	// ID is no one else's. Key whatever is kept for a user by it.
	ID string
	// Name is a pack's user, a customer as their back end names them, or the subject of an identity provider.
	// A customer who has the name of a pack's user goes by their ID.
	Name string
	// Via is the back end or the issuer that vouches for Name. It is empty for a pack's user.
	Via   string
	Roles []string // as they were when the top-level run began; nobody may modify them
}

// Result is what a tool returned.
type Result struct {
	Content    []model.Part    `json:"content,omitempty"` // text and media
	Structured json.RawMessage `json:"structured,omitempty"`
	IsError    bool            `json:"is_error,omitempty"`
	Labels     Labels          `json:"labels,omitzero"` // beside those that its tool's Spec gives

	// Pending, if set, means that the call is not over and the other fields are empty.
	Pending *Pending `json:"-"`
}

// Text returns a result of one piece of text.
func Text(s string) *Result { return &Result{Content: []model.Part{model.Text(s)}} }

// Error returns a result that tells the model of a failure.
func Error(message string) *Result {
	r := Text(message)
	r.IsError = true
	return r
}
