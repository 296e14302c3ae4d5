package loop

import (
	"cmp"
	"maps"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/tool"
)

// The life of an unknown outcome:
//
//  1. A call is cut off: its process dies, its server goes away, it times out, or the run stops.
//  2. If it may be repeated, it is, and nothing more follows. Otherwise it finishes as unknown,
//     and the model is told so. If it may have written, its tool gains the mark UnknownOutcome.
//  3. While the mark stands, each call of that tool needs a person's approval, which neither
//     --yes, allow nor approve: none can give. The mark travels as all marks do; see marks.
//  4. It is lifted when a call returns that was approved in view of it. If another call has been
//     cut off since the person was asked, that is a new mark, and their approval does not cover it.

// marks is a run's marks. They are folded with the journal, so the later runs of a thread have
// them. A child starts with its parent's (ChildStart), and hands its own back (Report, takeBack).
// A fork starts with its original's, and one for each tool that the original went on to write with.
//
// Each mark maps to the number of its latest gain, which tells a mark gained anew from the old one.
type marks struct {
	held  map[journal.Mark]gain
	gains gain
	// read has the source of the first result of each tool, in case the tool gets a label later.
	read []journal.Mark
}

// gain numbers the times that a mark has been gained, from 1. Zero stands for no mark.
type gain int

func (m *marks) add(gained ...journal.Mark) {
	for _, mark := range gained {
		if mark.Source != "" && m.hasLike(mark) {
			continue
		}
		if m.held == nil {
			m.held = map[journal.Mark]gain{}
		}
		m.gains++
		m.held[mark] = m.gains
	}
}

// hasLike reports whether a mark is held that differs at most in its run and call.
func (m *marks) hasLike(mark journal.Mark) bool {
	for held := range m.held {
		if held.Kind == mark.Kind && held.Source == mark.Source && held.Tool == mark.Tool {
			return true
		}
	}
	return false
}

// labels returns those of all that the run has read.
func (m *marks) labels() (labels tool.Labels) {
	for held := range m.held {
		labels.Untrusted = labels.Untrusted || held.Kind == journal.Untrusted
		labels.Private = labels.Private || held.Kind == journal.Private
	}
	return labels
}

func (m *marks) noteResult(source journal.Mark) {
	if !slices.ContainsFunc(m.read, func(first journal.Mark) bool { return first.Tool == source.Tool }) {
		m.read = append(m.read, source)
	}
}

// lift removes a mark, unless it has been gained again since it was seen.
func (m *marks) lift(mark journal.Mark, seen gain) {
	if m.held[mark] == seen {
		delete(m.held, mark)
	}
}

// takeBack merges the marks that a child hands back. Given is what the child began with.
// An unknown outcome that a completed child no longer has was settled there.
func (m *marks) takeBack(given map[journal.Mark]gain, report *journal.WaitClosed) {
	for mark, seen := range given {
		if mark.Kind == journal.UnknownOutcome && report.Decision == journal.Approve {
			m.lift(mark, seen)
		}
	}
	m.add(report.Marks()...)
}

// Marks returns the run's marks, oldest first.
func (s *State) Marks() []journal.Mark {
	byGain := func(a, b journal.Mark) int { return cmp.Compare(s.marks.held[a], s.marks.held[b]) }
	return slices.SortedFunc(maps.Keys(s.marks.held), byGain)
}

func unknownOutcome(tool string) journal.Mark {
	return journal.Mark{Kind: journal.UnknownOutcome, Tool: tool}
}

func earlierWrite(tool string) journal.Mark {
	return journal.Mark{Kind: journal.EarlierWrite, Tool: tool}
}
