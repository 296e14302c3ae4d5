package journal

import "github.com/troupe/troupe/model"

// ContextCompacted shortens what the model is sent. Nothing stored is lost.
type ContextCompacted struct {
	// Dropped counts the oldest messages that Summary stands for. The task stays even if among them.
	Dropped int    `json:"dropped,omitempty"`
	Summary string `json:"summary,omitempty"`
	// SaidBytes and KeptBytes are the room beside Summary for the user's own words, and for the
	// results that are marked to be kept.
	SaidBytes int `json:"said_bytes,omitempty"`
	KeptBytes int `json:"kept_bytes,omitempty"`
	// Cleared counts the oldest messages whose tool results are cut to their first few words.
	Cleared int `json:"cleared,omitempty"`
	// Clip, if set, is the most bytes shown of each tool result that remains.
	Clip int `json:"clip,omitempty"`
	// HideTools leaves the model its latest few tools, and a search for the others.
	HideTools bool `json:"hide_tools,omitempty"`
}

// ModelSummarised is the one attempt at the summary for a compaction, which follows in the same
// write, or at an account. It is paid for like a turn, but is none.
type ModelSummarised struct {
	Model string `json:"model"`
	// Account says that Text tells where a run stands that has used up its turns. Nothing is compacted.
	Account bool   `json:"account,omitempty"`
	Text    string `json:"text,omitempty"`
	// Error says why there is no Text. In a compaction, a list then stands in.
	Error string `json:"error,omitempty"`
	// Spared counts the newest messages, which it does not stand for.
	Spared   int         `json:"spared,omitempty"`
	Usage    model.Usage `json:"usage"`
	Duration Millis      `json:"duration_ms"`

	Redaction
}

// Type implements Body.
func (*ContextCompacted) Type() string { return "context.compacted" }

// Type implements Body.
func (*ModelSummarised) Type() string { return "model.summarised" }
