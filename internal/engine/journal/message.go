package journal

import "github.com/troupe/troupe/model"

// MessageReceived is what a person has said to a run since it started. It is also the form in which
// a message lies in the run's inbox.
type MessageReceived struct {
	ID    string       `json:"id"`
	Input []model.Part `json:"input"`
	By    string       `json:"by,omitempty"`
	// Withdraw takes back the calls that have no result yet.
	Withdraw bool `json:"withdraw,omitempty"`
	// Untrusted says that its text may be anyone's. A RunMarked comes before it.
	Untrusted bool `json:"untrusted,omitempty"`

	Redaction
}

// AsideOpened begins the turns in which the model answers a message while its earlier calls still wait.
type AsideOpened struct{}

// AsideClosed goes back to those calls.
type AsideClosed struct {
	// Problem says why the model gave no answer. It then has the message at its next turn.
	Problem string `json:"problem,omitempty"`
}

// Type implements Body.
func (*MessageReceived) Type() string { return "message.received" }

// Type implements Body.
func (*AsideOpened) Type() string { return "aside.opened" }

// Type implements Body.
func (*AsideClosed) Type() string { return "aside.closed" }
