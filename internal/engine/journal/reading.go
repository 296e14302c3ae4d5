package journal

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/tool"
)

// RunMarked gives a run marks of the kinds Untrusted and Private. It is an event of its own so that
// a worker of the first release, which would send data out unasked, cannot take the run.
type RunMarked struct {
	Marks []Mark `json:"marks"`
}

// Type implements Body.
func (*RunMarked) Type() string { return "run.marked" }

// Source says how a text reached a run.
type Source string

// The sources.
const (
	FromCall    Source = "call"
	FromInput   Source = "input"
	FromMessage Source = "message" // one that came while the run was under way
)

// For returns a mark from m's source for each of the labels.
func (m Mark) For(labels tool.Labels) (marks []Mark) {
	if labels.Untrusted {
		m.Kind = Untrusted
		marks = append(marks, m)
	}
	if labels.Private {
		m.Kind = Private
		marks = append(marks, m)
	}
	return marks
}

// Describe names a mark's source, for someone who is looking at a run.
func (m Mark) Describe(run string) string {
	name := fmt.Sprintf("%s, call %s", m.Tool, m.Call)
	switch m.Source {
	case FromInput:
		name = "the input"
	case FromMessage:
		name = "a message"
	}
	if m.Run != run {
		name += " of run " + m.Run
	}
	return name
}

// OfReading returns those of the marks that come from what a run has read, or nil.
func OfReading(marks []Mark) (read []Mark) {
	for _, m := range marks {
		if m.Source != "" {
			read = append(read, m)
		}
	}
	return read
}

// LabelsOf returns the labels of whatever a run with these marks writes.
func LabelsOf(marks []Mark) tool.Labels {
	has := func(kind MarkKind) bool {
		return slices.ContainsFunc(marks, func(m Mark) bool { return m.Kind == kind })
	}
	return tool.Labels{Untrusted: has(Untrusted), Private: has(Private)}
}

// Opening returns the events that open a journal, which must be stored together.
func (b *RunStarted) Opening() []Body {
	if b.read == nil {
		return []Body{b}
	}
	return []Body{b, &RunMarked{Marks: b.read}}
}
