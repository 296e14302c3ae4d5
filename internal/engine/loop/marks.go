package loop

import (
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
type marks struct {
	held  []heldMark // oldest first
	gains gain
	// read has the source of the first result of each tool, in case the tool gets a label later.
	read []journal.Mark
}

// heldMark has the number of a mark's latest gain, which tells a mark gained anew from the old one.
type heldMark struct {
	Mark journal.Mark
	Gain gain
}

// gain numbers the times that a mark has been gained, from 1. Zero stands for no mark.
type gain int

func (m *marks) add(gained ...journal.Mark) {
	for _, mark := range gained {
		if mark.Source != "" && m.hasLike(mark) {
			continue
		}
		m.lift(mark, m.gainOf(mark))
		m.gains++
		m.held = append(m.held, heldMark{mark, m.gains})
	}
}

func (m *marks) gainOf(mark journal.Mark) gain {
	for _, held := range m.held {
		if held.Mark == mark {
			return held.Gain
		}
	}
	return 0
}

// hasLike reports whether a mark is held that differs at most in its run and call.
func (m *marks) hasLike(mark journal.Mark) bool {
	for _, held := range m.held {
		if held.Mark.Kind == mark.Kind && held.Mark.Source == mark.Source && held.Mark.Tool == mark.Tool {
			return true
		}
	}
	return false
}

// labels returns those of all that the run has read.
func (m *marks) labels() (labels tool.Labels) {
	for _, held := range m.held {
		labels.Untrusted = labels.Untrusted || held.Mark.Kind == journal.Untrusted
		labels.Private = labels.Private || held.Mark.Kind == journal.Private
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
	m.held = slices.DeleteFunc(m.held, func(held heldMark) bool { return held == heldMark{mark, seen} })
}

// takeBack merges the marks that a child hands back. Given is what the child began with.
// An unknown outcome that a completed child no longer has was settled there.
func (m *marks) takeBack(given []heldMark, report *journal.WaitClosed) {
	for _, held := range given {
		if held.Mark.Kind == journal.UnknownOutcome && report.Decision == journal.Approve {
			m.lift(held.Mark, held.Gain)
		}
	}
	m.add(report.Marks()...)
}

// Marks returns the run's marks, oldest first.
func (s *State) Marks() (all []journal.Mark) {
	for _, held := range s.marks.held {
		all = append(all, held.Mark)
	}
	return all
}

func unknownOutcome(tool string) journal.Mark {
	return journal.Mark{Kind: journal.UnknownOutcome, Tool: tool}
}

func earlierWrite(tool string) journal.Mark {
	return journal.Mark{Kind: journal.EarlierWrite, Tool: tool}
}
