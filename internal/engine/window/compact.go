package window

import (
	"errors"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

// The life of a compaction:
//
//  1. The next request comes too near the window's end, or has overflowed it. A plan is made to
//     halve the history: each compaction costs the prompt cache, so it should be rare.
//  2. If cutting old tool results short is enough, that is all.
//  3. Otherwise the oldest rounds give way to one message. It has a summary (summary.go), the
//     user's own words and the results that are marked to be kept (retain.go).
//  4. The loop has a model write the summary. If that fails, the plan's own list stands in.
//  5. context.compacted applies the plan. What leaves the request goes to the archive.

const (
	cutNoteBytes = 200 // a result this little over the clip is not worth cutting
	clearedBytes = 150 // what is left of an old result
)

// Plan is a compaction that has yet to be journaled.
type Plan struct {
	// Event can be recorded as it is. Its summary is a list, after what a model wrote the last time.
	Event journal.ContextCompacted
	// Spared counts the newest messages, which stay.
	Spared int

	summaryBytes int
	mayRead      bool
}

// Plan returns a compaction if the next request would come too near the window's end, and otherwise nil.
func (w *Window) Plan(f Frame) *Plan {
	room := w.room(f)
	if w.Bytes(f) <= room {
		return nil
	}
	// The room has a margin, out of which even a very large task leaves something for the history.
	return w.planFor(f, room, max(0, room-w.fixedBytes(f))/10)
}

// PlanAfterOverflow returns a compaction of a request that did not fit, or nil if it cannot get smaller.
func (w *Window) PlanAfterOverflow(f Frame) *Plan { return w.planFor(f, w.Bytes(f), 0) }

// PlanSparing returns the compaction that leaves so many of the newest messages, as a recorded one did.
// It returns nil if the history is too short, or has no round that begins there.
func (w *Window) PlanSparing(f Frame, spared int) *Plan {
	from := len(w.messages) - spared
	if spared < 1 || from < 1 || w.messages[from].Role == model.ToolResult {
		return nil
	}
	plan := &Plan{Spared: spared, summaryBytes: maxSummaryBytes, mayRead: !f.NoArchive}
	plan.Event.Dropped = from
	plan.Event.SaidBytes, plan.Event.KeptBytes = sizeOfSaid(w.saidBefore(from)), sizeOfKept(w.kept)
	plan.Event.Summary = w.list(plan, nil)
	return plan
}

// planFor plans a history that takes half of what is free in a request of the given size, and no less
// than least. It returns nil if the history cannot get any smaller.
func (w *Window) planFor(f Frame, requestBytes, least int) *Plan {
	if w.crowdedByTools(f.Tools, requestBytes) {
		return &Plan{Event: journal.ContextCompacted{HideTools: true}}
	}
	taken := w.fixedBytes(f) + sizeOf(w.task)
	target := max((requestBytes-taken)/2, least)
	// A script reads its results as data, and would take a shortened one for the real thing.
	if n := w.clearable(target); n > 0 && !f.Model.Scripted {
		return &Plan{Event: journal.ContextCompacted{Cleared: n}}
	}

	plan := &Plan{summaryBytes: min(target/4, maxSummaryBytes), mayRead: !f.NoArchive}
	leastRecent := target / 4
	others := plan.summaryBytes + leastRecent
	free := min(requestBytes, w.room(f)) - taken
	said, kept := w.roomToRetain(target-others, max(target, free/4*3)-others)
	from, recent := w.newestRounds(max(target-plan.summaryBytes-said-kept, leastRecent))

	plan.Spared = len(w.messages) - from
	plan.Event = journal.ContextCompacted{Dropped: from, SaidBytes: said, KeptBytes: kept}
	retained := fitSaid(w.saidBefore(from), said)
	plan.Event.Summary = w.list(plan, retained)
	if sizeOf(w.standIn(&plan.Event, retained, w.messages[from:]))+sizeOf(w.task)+recent >= w.bytes {
		plan.Event.Dropped, plan.Event.Summary, plan.Event.SaidBytes = 0, "", 0
	}
	// The model has yet to see the last round, so that is cut only if it would leave no room to go on.
	if room := min(max(free/8*7-plan.summaryBytes-said-kept, leastRecent), target); recent > room {
		plan.Event.Clip = w.clipFor(w.messages[from:], room, kept)
	}
	if plan.Event.Dropped == 0 && plan.Event.Clip == 0 {
		return nil
	}
	return plan
}

// clearable returns how many of the oldest messages must have their results cleared for the history to fit
// in target. It returns zero if that is not enough. The newest results are not counted on.
func (w *Window) clearable(target int) int {
	const noteBytes = 130 // a little less than the note on a result that was cut
	recent, _ := w.newestRounds(target / 2)
	size := w.bytes - sizeOf(w.task)
	for i, m := range w.messages[:recent] {
		if !w.clears(m) {
			continue
		}
		size -= sizeOf(m) - (messageOverhead + clearedBytes + noteBytes + len(m.CallID))
		if size <= target {
			return i + 1
		}
	}
	return 0
}

func (w *Window) clears(m *model.Message) bool {
	return overClip(m, clearedBytes) && w.keptAs(m) == nil
}

// lastRound returns where the messages begin that must stay: the last one or, if the model has yet to
// see the results of its calls, those calls.
func (w *Window) lastRound() int {
	last := len(w.messages) - 1
	i := last
	for i > 0 && w.messages[i].Role == model.User && w.messages[i] != w.task {
		i--
	}
	if w.messages[i].Role != model.ToolResult {
		return last
	}
	for w.messages[i].Role == model.ToolResult {
		i--
	}
	return i
}

// newestRounds returns where the newest whole rounds that fit in target begin, and their
// size without the task. The last round counts even if it does not fit.
func (w *Window) newestRounds(target int) (from, bytes int) {
	last, size := w.lastRound(), 0
	for i, m := range slices.Backward(w.messages) {
		if m != w.task {
			size += sizeOf(m)
		}
		if m.Role == model.ToolResult {
			continue
		}
		if size > target && i < last {
			break
		}
		from, bytes = i, size
	}
	return from, bytes
}

// clipFor returns the size of result at which messages fit in target, or zero if none would be cut.
func (w *Window) clipFor(messages []*model.Message, target, keptBytes int) int {
	results := slices.DeleteFunc(slices.Clone(messages), func(m *model.Message) bool {
		return m.Role != model.ToolResult || w.hasRoomToKeep(m, keptBytes)
	})
	size := max(target/max(len(results), 1)-cutNoteBytes, minResultBytes)
	if !slices.ContainsFunc(results, func(m *model.Message) bool { return overClip(m, size) }) {
		return 0
	}
	return size
}

func overClip(m *model.Message, size int) bool {
	return m.Role == model.ToolResult && sizeOf(m) > size+messageOverhead+cutNoteBytes+len(m.CallID)
}

// Compact applies a plan. What leaves the request goes to the archive.
func (w *Window) Compact(b *journal.ContextCompacted) error {
	if b.Dropped < 0 || b.Dropped >= len(w.messages) || w.messages[b.Dropped].Role == model.ToolResult {
		return errors.New("it does not drop whole rounds")
	}
	if b.HideTools {
		w.hideTools()
	}
	var pinned []*model.Message
	for _, m := range w.messages[:b.Dropped] {
		switch m {
		case w.task:
			pinned = append(pinned, m)
		case w.summary:
		default:
			w.archive.keepMessage(m)
		}
	}
	rest := slices.Clone(w.messages[b.Dropped:])
	for i, m := range rest {
		switch {
		case b.Dropped+i < b.Cleared && w.clears(m):
			rest[i] = w.clipped(m, clearedBytes)
		case b.Clip > 0 && overClip(m, b.Clip) && !w.hasRoomToKeep(m, b.KeptBytes):
			rest[i] = w.clipped(m, b.Clip)
		}
	}
	if b.Dropped > 0 {
		w.said = fitSaid(w.saidBefore(b.Dropped), b.SaidBytes)
		w.summary, w.summaryText = w.standIn(b, w.said, rest), b.Summary
		pinned = slices.Insert(pinned, 0, w.summary)
	}
	w.messages, w.bytes = nil, 0
	for _, m := range slices.Concat(pinned, rest) {
		w.add(m)
	}
	return nil
}

// standIn returns the one message that takes the place of all before rest.
func (w *Window) standIn(b *journal.ContextCompacted, said []saying, rest []*model.Message) *model.Message {
	return note(b.Summary + w.showKept(b.KeptBytes, rest) + showSaid(said))
}

// clipped returns a result with at most the given bytes of its text, and no media.
func (w *Window) clipped(result *model.Message, bytes int) *model.Message {
	text := model.TextOf(result.Parts)
	if len(text) > bytes {
		text = w.archive.truncate(result.CallID, text, bytes)
	}
	if slices.ContainsFunc(result.Parts, isMedia) {
		text += " [Its media was removed.]"
	}
	m := *result
	m.Parts = []model.Part{model.Text(text)}
	return &m
}

func isMedia(p model.Part) bool { return p.Type == model.MediaPart }
