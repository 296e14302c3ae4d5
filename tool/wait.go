package tool

import (
	"context"
	"encoding/json"
	"time"

	"github.com/troupe/troupe/model"
)

// Pending parks a call. The run holds no goroutine until every question is answered
// or, if there are none, until After has passed. Then some process, perhaps another,
// makes the call again with a Resume.
type Pending struct {
	Questions []Question
	After     time.Duration
	// State is journaled, and comes back in the Resume.
	State json.RawMessage
	// Repeatable says that resuming twice does no harm, as when it only polls a task.
	Repeatable bool
}

// Resume goes on with a parked call.
type Resume struct {
	State   json.RawMessage
	Answers map[string]Answer // by Question.Key
	// Cancel says that the run has been cancelled, so the work should stop. Only a
	// Repeatable call is told, and its result is ignored.
	Cancel bool
}

// Question asks a person for one of Options, for content that meets Schema, or to visit URL.
type Question struct {
	Key     string
	Message string
	Role    string // who may answer; empty means the run's owner

	Options []string
	Schema  json.RawMessage
	URL     string
}

// Answer is a person's reply to a Question.
type Answer struct {
	ID       string // of the wait that it closed
	Accepted bool
	Content  json.RawMessage // meets the Schema, or is one of the Options as a JSON string
	Note     string
	By       string
}

// Host is the run, as an open call sees it.
type Host interface {
	// Ask blocks until a person answers. It does not outlive the process, so prefer Pending.
	Ask(ctx context.Context, q Question) (Answer, error)
	// Complete borrows the agent's model, on the run's budget and in its journal.
	Complete(ctx context.Context, req *model.Request) (*model.Reply, error)
	// Progress reports how the call is going. It is shown and not stored.
	Progress(message string)
}
