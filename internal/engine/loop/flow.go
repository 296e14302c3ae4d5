package loop

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/tool"
)

// The life of untrusted text and private data:
//
//  1. It reaches a run as its input, as a message, or as a result. A result has the labels of
//     its tool, and any of its own.
//  2. run.marked gives the run the mark Untrusted or Private. It is stored with the event that
//     brings the text, and just before it, so no part of a journal has the text without the mark.
//  3. The mark travels as all marks do. Each call is told of it too, so that a tool which keeps
//     text can label it when it is read again.
//  4. While the run has both, a call of a tool that sends needs an approval.
//  5. It is never lifted: a model may repeat what it has read, even after a summary. But an answer
//     that only picks among its contract's choices has no room for orders, and so is not untrusted.

// maxNamedSources is how many sources of one mark an approval's reason names.
const maxNamedSources = 3

// Read returns the marks that the run has from what it has read, oldest first.
func (s *State) Read() []journal.Mark { return journal.OfReading(s.Marks()) }

// marking returns the event for those of the marks that are new, or none. The run
// keeps the first mark of each kind from each tool, so their number is bounded.
func (s *State) marking(marks ...journal.Mark) []journal.Body {
	marks = slices.DeleteFunc(slices.Clone(marks), s.marks.hasLike)
	if len(marks) == 0 {
		return nil
	}
	return []journal.Body{&journal.RunMarked{Marks: marks}}
}

// markResult returns the marking for what a call has returned. The result is nil if it was cut off,
// since the error may still quote its server.
func (s *State) markResult(w *World, c *call, result *tool.Result) []journal.Body {
	var labels tool.Labels
	if result != nil {
		labels = result.Labels
	}
	if t := w.Tools.toolOf(c); t != nil {
		labels = labels.Or(t.labels())
	}
	return s.marking(s.sourceOf(c).For(labels)...)
}

func (s *State) sourceOf(c *call) journal.Mark {
	return journal.Mark{Source: journal.FromCall, Tool: c.Name, Run: s.ID, Call: c.id}
}

func (t *toolEntry) labels() tool.Labels {
	return tool.Labels{Untrusted: t.Untrusted, Private: t.Private}
}

// markEarlierResults returns the marking for results that came before their tools had labels:
// under an earlier pack, or an earlier release.
func (s *State) markEarlierResults(ts *Toolset) []journal.Body {
	var marks []journal.Mark
	for _, source := range s.marks.read {
		if t := ts.byName[policy.SinglePrefix(source.Tool)]; t != nil {
			marks = append(marks, source.For(t.labels())...)
		}
	}
	return s.marking(marks...)
}

// withoutUntrusted returns the marks that go with a text. One that only picks among the choices
// of the contracts is not untrusted.
func withoutUntrusted(marks []journal.Mark, text string, filters ...*contract.Contract) []journal.Mark {
	if !contract.OnlyChoices(text, filters...) {
		return marks
	}
	return slices.DeleteFunc(marks, func(m journal.Mark) bool { return m.Kind == journal.Untrusted })
}

// exposure says, for an approver, what has brought each mark.
func (s *State) exposure() string {
	const reason = "the call can send data out, and the run has read untrusted text (%s) and private data (%s)"
	return fmt.Sprintf(reason, s.nameSources(journal.Untrusted), s.nameSources(journal.Private))
}

func (s *State) nameSources(kind journal.MarkKind) string {
	var names []string
	for _, m := range s.Read() {
		if m.Kind == kind {
			names = append(names, m.Describe(s.ID))
		}
	}
	if more := len(names) - maxNamedSources; more > 0 {
		names = append(names[:maxNamedSources], fmt.Sprintf("%d more", more))
	}
	return strings.Join(names, "; ")
}
