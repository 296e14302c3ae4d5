package window

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/model"
)

const (
	cutNoteBytes    = 200 // a result this little over the clip is not worth cutting
	maxSummaryBytes = 8000

	saidBytes = 400 // of a message, in a summary

	summaryHeading = "[Earlier steps were removed to save room. The latest of them are listed below.]"
	summaryHint    = " [" + ReadResultTool + " returns one whole, or searches them all.]"
)

// Plan returns a compaction if the next request would come too near the window's end, and otherwise nil.
func (w *Window) Plan(f Frame) *journal.ContextCompacted {
	if room := w.room(f); w.Bytes(f) > room {
		return w.planFor(f, room)
	}
	return nil
}

// PlanAfterOverflow returns a compaction of a request that did not fit, or nil if it cannot get smaller.
func (w *Window) PlanAfterOverflow(f Frame) *journal.ContextCompacted {
	return w.planFor(f, w.Bytes(f))
}

// planFor plans a history that takes half of what is free in a request of the given
// size: each compaction costs the prompt cache, so it should be rare. It returns nil
// if the history cannot get any smaller.
//
// The summary is a list made from the journal, not a model's prose. It costs nothing,
// cannot fail or invent, and leaves every result within the model's reach.
func (w *Window) planFor(f Frame, requestBytes int) *journal.ContextCompacted {
	if w.crowdedByTools(f.Tools, requestBytes) {
		return &journal.ContextCompacted{HideTools: true}
	}
	target := max(0, requestBytes-w.fixedBytes(f)-sizeOf(w.task)) / 2
	summaryBytes := min(target/4, maxSummaryBytes)

	plan := &journal.ContextCompacted{}
	from, kept := w.newestRounds(target - summaryBytes)
	summary := w.summarise(from, summaryBytes, f.Tools.mayRead())
	if saved := w.bytes - kept - sizeOf(w.task) - sizeOf(userMessage(summary)); saved > 0 {
		plan.Dropped, plan.Summary = from, summary
	}
	if kept > target {
		plan.Clip = clipFor(w.messages[from:], target)
	}
	if *plan == (journal.ContextCompacted{}) {
		return nil
	}
	return plan
}

// newestRounds returns where the newest whole rounds that fit in target begin, and their
// size without the task. The last round counts even if it does not fit.
func (w *Window) newestRounds(target int) (from, bytes int) {
	from = len(w.messages)
	size := 0
	for i, m := range slices.Backward(w.messages) {
		if m != w.task {
			size += sizeOf(m)
		}
		if m.Role == model.ToolResult {
			continue
		}
		if size > target && from < len(w.messages) {
			break
		}
		from, bytes = i, size
	}
	return from, bytes
}

// clipFor returns the size of result at which messages fit in target, or zero if none would be cut.
func clipFor(messages []*model.Message, target int) int {
	results, longest := 0, 0
	for _, m := range messages {
		if m.Role == model.ToolResult {
			results++
			longest = max(longest, sizeOf(m))
		}
	}
	size := max(target/max(results, 1)-cutNoteBytes, minResultBytes)
	if !slices.ContainsFunc(messages, func(m *model.Message) bool { return overClip(m, size) }) {
		return 0
	}
	return min(size, longest)
}

func overClip(m *model.Message, size int) bool {
	return m.Role == model.ToolResult && sizeOf(m) > size+messageOverhead+cutNoteBytes+len(m.CallID)
}

// summarise lists the latest of the first n messages, in about the given number of bytes.
func (w *Window) summarise(n, bytes int, mayRead bool) string {
	var lines []string
	calls := map[string]model.Part{}
	for _, m := range w.messages[:n] {
		text := model.TextOf(m.Parts)
		switch {
		case m == w.task:
		case m == w.summary:
			lines = append(lines, strings.Split(text, "\n")[1:]...)
		case m.Role == model.ToolResult:
			arguments := clip.Line(string(calls[m.CallID].Arguments), 120)
			lines = append(lines, fmt.Sprintf("- %s %s (id %s): %s", m.Tool, arguments, m.CallID, clip.Line(text, 120)))
		case len(text) > saidBytes:
			lines = append(lines, fmt.Sprintf("- %s (id %s): %s", m.Role, saidID(text), clip.Line(text, saidBytes)))
		case text != "":
			lines = append(lines, fmt.Sprintf("- %s: %s", m.Role, clip.Line(text, saidBytes)))
		}
		for _, p := range m.Parts {
			calls[p.ID] = p
		}
	}
	first := len(lines)
	for ; first > 0 && bytes >= len(lines[first-1]); first-- {
		bytes -= len(lines[first-1]) + 1
	}
	heading := summaryHeading
	if mayRead {
		heading += summaryHint
	}
	return strings.Join(append([]string{heading}, lines[first:]...), "\n")
}

// saidID names a message by its text, since only a result has an ID of its own.
func saidID(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("said_%x", sum[:5])
}

// Compact applies a plan. What leaves the request goes to the archive.
func (w *Window) Compact(b *journal.ContextCompacted) error {
	if b.Dropped < 0 || b.Dropped >= len(w.messages) || w.messages[b.Dropped].Role == model.ToolResult {
		return errors.New("it does not drop whole rounds")
	}
	if b.HideTools {
		w.hideTools()
	}
	dropped, kept, oldSummary := w.messages[:b.Dropped], w.messages[b.Dropped:], w.summary
	w.messages, w.bytes = nil, 0
	if b.Dropped > 0 {
		w.summary = userMessage(b.Summary)
		w.add(w.summary)
	}
	for _, m := range dropped {
		switch text := model.TextOf(m.Parts); {
		case m == w.task:
			w.add(m)
		case m.Role == model.ToolResult:
			w.archive.keep(m.CallID, text)
		case m != oldSummary && text != "":
			w.archive.keep(saidID(text), text)
		}
	}
	for _, m := range kept {
		if b.Clip > 0 && overClip(m, b.Clip) {
			m = w.clipped(m, b.Clip)
		}
		w.add(m)
	}
	return nil
}

// clipped returns a result with at most the given bytes of its text, and no media.
func (w *Window) clipped(result *model.Message, bytes int) *model.Message {
	text := model.TextOf(result.Parts)
	if len(text) > bytes {
		text = w.archive.truncate(result.CallID, text, bytes)
	}
	isMedia := func(p model.Part) bool { return p.Type == model.MediaPart }
	if slices.ContainsFunc(result.Parts, isMedia) {
		text += " [Its media was removed.]"
	}
	m := *result
	m.Parts = []model.Part{model.Text(text)}
	return &m
}
