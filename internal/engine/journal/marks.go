package journal

import (
	"slices"

	"github.com/troupe/troupe/internal/engine/policy"
)

// Mark is something that has happened to a run and bears on its later calls. Marks travel
// to a run's children and back, along its thread, and into its forks.
type Mark struct {
	Kind MarkKind `json:"kind"`
	Tool string   `json:"tool,omitempty"` // that it is about, if any

	// A mark of the kind Untrusted or Private says where the text came in.
	Source Source `json:"source,omitempty"`
	Run    string `json:"run,omitempty"`
	Call   string `json:"call,omitempty"`
}

// MarkKind says what has happened.
type MarkKind string

// The kinds of mark.
const (
	// UnknownOutcome means that a write of the tool was cut off, and nobody has looked into it.
	UnknownOutcome MarkKind = "unknown_outcome"
	// EarlierWrite means that the original of a fork wrote with the tool after the fork left it.
	EarlierWrite MarkKind = "earlier_write"
	// SecretHidden means that the model has been shown a marker in a secret's place.
	SecretHidden MarkKind = "secret_hidden"
	// Untrusted means that the model has read text that a stranger may have written.
	Untrusted MarkKind = policy.Untrusted
	// Private means that the model has read data that must not get out.
	Private MarkKind = policy.Private
)

// MarkTools returns a mark of one kind for each tool.
func MarkTools(kind MarkKind, tools []string) (marks []Mark) {
	for _, name := range tools {
		marks = append(marks, Mark{Kind: kind, Tool: name})
	}
	return marks
}

// The methods below are the only code that knows where marks are stored. The first two kinds
// keep the fields that the first release reads. An older worker goes on with a run as if it
// lacked any other mark, so a kind that must stop such a worker needs an event type of its own too.
// Untrusted and Private are stored only in such an event, RunMarked.

// Marks returns those that the run was given at its start, less those that its Opening adds.
func (b *RunStarted) Marks() []Mark {
	return slices.Concat(
		MarkTools(UnknownOutcome, b.Ancestry.UnknownOutcomes),
		MarkTools(EarlierWrite, b.Fork.Ask),
		b.marks(),
	)
}

// SetMarks replaces the marks that the run starts with.
func (b *RunStarted) SetMarks(marks []Mark) {
	b.Ancestry.UnknownOutcomes = MarkedTools(marks, UnknownOutcome)
	b.Fork.Ask = MarkedTools(marks, EarlierWrite)
	b.read = OfReading(marks)
	b.Redacted = slices.Contains(marks, Mark{Kind: SecretHidden})
}

// Marks returns those that a child hands back, less those in Read.
func (b *WaitClosed) Marks() []Mark {
	return slices.Concat(MarkTools(UnknownOutcome, b.UnknownOutcomes), b.marks())
}

// SetMarks sets what a child hands back. It leaves out earlier writes, which a child never gains.
func (b *WaitClosed) SetMarks(marks []Mark) {
	b.UnknownOutcomes = MarkedTools(marks, UnknownOutcome)
	b.Read = OfReading(marks)
	b.Redacted = slices.Contains(marks, Mark{Kind: SecretHidden})
}

// MarkedTools returns the tools that have a mark of one kind, sorted and each once.
func MarkedTools(marks []Mark, kind MarkKind) (tools []string) {
	for _, m := range marks {
		if m.Kind == kind {
			tools = append(tools, m.Tool)
		}
	}
	slices.Sort(tools)
	return slices.Compact(tools)
}

// AddUnknownOutcomes adds those among the marks to what a child hands back.
func (b *WaitClosed) AddUnknownOutcomes(marks []Mark) {
	b.UnknownOutcomes = MarkedTools(slices.Concat(b.Marks(), marks), UnknownOutcome)
}
