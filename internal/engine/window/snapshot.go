package window

import (
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/troupe/troupe/model"
)

// Snapshot is a Window in a form that can be encoded. It leaves out the archive, which grows with the
// thread and is seldom read: see [Window.LacksArchive].
type Snapshot struct {
	Messages      []*model.Message
	Task, Summary int // indexes into Messages, or -1
	SummaryText   string
	Said          []saying
	Kept          []keptResult
	CallIDs       []string
	Targets       map[string]string
	Found         []string
	Hidden        bool
	Gauge         gauge

	HasArchive bool
	// Cut has enough of each result that is shown in part to cut it shorter.
	Cut map[string]archived
}

// Snapshot returns the Window's snapshot, which shares memory with it.
func (w *Window) Snapshot() Snapshot {
	s := Snapshot{
		Messages: w.messages, Task: slices.Index(w.messages, w.task), Summary: slices.Index(w.messages, w.summary),
		SummaryText: w.summaryText, Said: w.said, Kept: w.kept, CallIDs: slices.Collect(maps.Keys(w.callIDs)),
		Targets: w.targets, Found: w.found, Hidden: w.hidden, Gauge: w.gauge,
		HasArchive: !w.archive.empty(), Cut: map[string]archived{},
	}
	for _, m := range w.messages {
		if whole, ok := w.archive.texts[m.CallID]; ok {
			shown := len(model.TextOf(m.Parts)) + utf8.UTFMax
			s.Cut[m.CallID] = archived{whole.Text[:min(shown, len(whole.Text))], whole.Size}
		}
	}
	return s
}

// Window returns the Window that the snapshot was taken of.
func (s Snapshot) Window() Window {
	w := Window{
		messages: s.Messages, summaryText: s.SummaryText, said: s.Said, kept: s.Kept,
		targets: s.Targets, found: s.Found, hidden: s.Hidden, gauge: s.Gauge,
		archive: archive{texts: s.Cut, partial: s.HasArchive},
	}
	for i, m := range s.Messages {
		w.bytes += sizeOf(m)
		switch i {
		case s.Task:
			w.task = m
		case s.Summary:
			w.summary = m
		}
	}
	if len(s.CallIDs) > 0 {
		w.callIDs = make(map[string]bool, len(s.CallIDs))
	}
	for _, id := range s.CallIDs {
		w.callIDs[id] = true
	}
	return w
}

// LacksArchive reports whether the Window comes from a snapshot, and must have [Window.RestoreArchive]
// called before the archive is read.
func (w *Window) LacksArchive() bool { return w.archive.partial }

// RestoreArchive takes the archive of a Window that was folded without a snapshot, at least as far as the
// snapshot goes. That Window must not be used again.
func (w *Window) RestoreArchive(folded *Window) {
	since := w.archive
	w.archive = folded.archive
	for _, id := range since.ids {
		w.archive.keep(id, since.texts[id].Text)
	}
}
