package journal

import "slices"

// Mark is something that has happened to a run and bears on its later calls. Marks travel
// to a run's children and back, along its thread, and into its forks.
type Mark struct {
	Kind MarkKind
	Tool string // that it is about, if any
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
)

// MarkTools returns a mark of one kind for each tool.
func MarkTools(kind MarkKind, tools []string) (marks []Mark) {
	for _, name := range tools {
		marks = append(marks, Mark{kind, name})
	}
	return marks
}

// The methods below are the only code that knows where marks are stored. The first two kinds
// keep the fields that the first release reads. An older worker goes on with a run as if it
// lacked any other mark, so a kind that must stop such a worker needs an event type of its own too.

// Marks returns those that the run was given at its start.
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
	b.Redacted = slices.Contains(marks, Mark{Kind: SecretHidden})
}

// Marks returns those that a child hands back.
func (b *WaitClosed) Marks() []Mark {
	return slices.Concat(MarkTools(UnknownOutcome, b.UnknownOutcomes), b.marks())
}

// SetMarks sets what a child hands back. It leaves out earlier writes, which a child never gains.
func (b *WaitClosed) SetMarks(marks []Mark) {
	b.UnknownOutcomes = MarkedTools(marks, UnknownOutcome)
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
