package journal

import "github.com/troupe/troupe/model"

// ModelReplied is one turn: a whole reply, as it arrived.
type ModelReplied struct {
	Model string `json:"model"`
	// Target is the PROVIDER/MODEL that Model stands for, if the thread has not said so yet.
	Target string `json:"target,omitempty"`
	// Program says that no model replied, but a team's steps or a script.
	Program bool `json:"program,omitempty"`
	model.Reply
	Duration Millis `json:"duration_ms"`
	// RequestBytes, beside the usage, tells how many bytes make a token for this model.
	RequestBytes int `json:"request_bytes,omitempty"`

	Redaction
}

// ByProgram reports whether an event is a program's reply or failure, and so tells of no model call.
func ByProgram(body Body) bool {
	switch b := body.(type) {
	case *ModelReplied:
		return b.Program
	case *ModelFailed:
		return b.Program
	}
	return false
}

// ThinkingRefused is the code with which journals of format 1 concede model.EarlierThinking.
const ThinkingRefused = "thinking_refused"

// HeldBack is the code of an attempt that was not made, because other runs have found its model down.
const HeldBack = "held_back"

// Probed is the Fault of a probe that was accepted. It gave no reply that the run could use.
const Probed model.Fault = "probed"

// ModelFailed is an attempt that gave no reply.
type ModelFailed struct {
	Model        string      `json:"model"`
	Program      bool        `json:"program,omitempty"` // as in ModelReplied
	Fault        model.Fault `json:"fault"`
	Code         string      `json:"code,omitempty"`
	Message      string      `json:"message"`
	Status       int         `json:"http_status,omitempty"` // as in model.Error
	RetryAfter   Millis      `json:"retry_after_ms,omitempty"`
	Duration     Millis      `json:"duration_ms"`
	RequestBytes int         `json:"request_bytes,omitempty"`
	// CutTo is how many tokens a server kept of a request that it cut in place of refusing it.
	CutTo int `json:"cut_to_tokens,omitempty"`
	// Usage is what the provider had counted by then. It is spent like a reply's.
	Usage model.Usage `json:"usage,omitzero"`
	// Concessions are what the model could do without, as in model.Error.
	Concessions []model.Concession `json:"concessions,omitempty"`
}

// ModelConceded says what a model's next attempt does without, beyond what earlier turns gave up.
// It replaces any ModelConceded since the last reply, and holds for the thread once a reply follows.
type ModelConceded struct {
	Model       string             `json:"model"`
	Concessions []model.Concession `json:"concessions"`
	// Probe says that the attempt only narrows down what the endpoint refuses.
	Probe bool `json:"probe,omitempty"`
}

// StopLimit is the Stop of a reply that was cut at the cap which a limit on cost or tokens had set.
const StopLimit model.Stop = "limit"

// ModelInterrupted is an attempt that came to nothing through no fault of the model's, but is paid for.
type ModelInterrupted struct {
	Model string       `json:"model"`
	Call  string       `json:"call,omitempty"` // the tool call whose server had asked, if one had
	Cause Interruption `json:"cause"`
	Cap   int          `json:"cap,omitempty"` // for CapRefused
	// Text is how far an Abandoned reply had got. It is for people: no model is sent it.
	Text     string      `json:"text,omitempty"`
	Usage    model.Usage `json:"usage"`
	Duration Millis      `json:"duration_ms"`
}

// Interruption says why an attempt came to nothing.
type Interruption string

// The interruptions.
const (
	Abandoned  Interruption = "abandoned"   // whoever had asked for it gave up
	Crashed    Interruption = "crashed"     // its process died, so all that was reserved for it counts as used
	Outgrew    Interruption = "outgrew"     // its reply did not fit its share of a limit, so it is asked for again
	CapRefused Interruption = "cap_refused" // the endpoint refused the cap that a limit had set, as too high
)

// ModelSwitched moves the rest of the run to a fallback.
type ModelSwitched struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// ModelLent is a completion that a tool's server asked for during a call.
type ModelLent struct {
	Call   string `json:"call"`
	Model  string `json:"model"`
	Prompt string `json:"prompt"` // the text of the request's last message
	model.Reply
	Duration Millis `json:"duration_ms"`
}

// AnswerRejected tells the model why its answer missed the contract, or that its reply arrived empty.
type AnswerRejected struct {
	Problem string `json:"problem"`
	Empty   bool   `json:"empty,omitempty"` // then Problem is all that the model is told
}

// Type implements Body.
func (*ModelReplied) Type() string { return "model.replied" }

// Type implements Body.
func (*ModelFailed) Type() string { return "model.failed" }

// Type implements Body.
func (*ModelConceded) Type() string { return "model.conceded" }

// Type implements Body.
func (*ModelInterrupted) Type() string { return "model.interrupted" }

// Type implements Body.
func (*ModelSwitched) Type() string { return "model.switched" }

// Type implements Body.
func (*ModelLent) Type() string { return "model.lent" }

// Type implements Body.
func (*AnswerRejected) Type() string { return "answer.rejected" }
