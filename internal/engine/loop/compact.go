package loop

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

const (
	defaultResultBytes = 50_000
	minResultBytes     = 400
	cutNoteBytes       = 200 // a result this little over the clip is not worth cutting
	maxSummaryBytes    = 8000

	saidBytes = 400 // of a message, in a summary

	summaryHeading = "[Earlier steps were removed to save room. The latest of them are listed below.]"
	summaryHint    = " [" + readResultTool + " returns one whole, or searches them all.]"
)

// gauge learns how much text fits the current model, since troupe has no tokenizer for it.
type gauge struct {
	tokensPerByte float64
	tooBig        int // the smallest request that overflowed
}

func (g *gauge) calibrate(b *journal.ModelReplied) {
	// In a small request the chat template outweighs the text. The floor keeps a server
	// that cuts prompts silently from making them look small.
	if b.RequestBytes >= 2000 && b.Usage.InputTokens > 0 {
		g.tokensPerByte = min(max(float64(b.Usage.InputTokens)/float64(b.RequestBytes), 0.2), 2)
	}
}

func (g *gauge) overflowed(bytes int) {
	if bytes > 0 && (g.tooBig == 0 || bytes < g.tooBig) {
		g.tooBig = bytes
	}
}

// roomBytes is the size of request past which the conversation is compacted.
func (s *State) roomBytes(a *Agent) int {
	g, room := s.conversation.gauge, math.MaxInt
	if m := a.Models[s.CurrentModel(a)]; m.ContextWindow > 0 {
		reply := min(cmp.Or(s.Limits(a).OutputTokens, m.MaxTokens, m.ContextWindow/8), m.ContextWindow/2)
		room = int(0.9 * float64(m.ContextWindow-reply) / cmp.Or(g.tokensPerByte, 0.3))
	}
	if g.tooBig > 0 {
		room = min(room, g.tooBig*3/4)
	}
	return room
}

// resultBytes is the most of one result that the model is shown.
func (s *State) resultBytes(a *Agent) int {
	if a.ResultBytes > 0 {
		return a.ResultBytes
	}
	return max(min(defaultResultBytes, s.roomBytes(a)/3), minResultBytes)
}

// fixedBytes is the part of a request that compaction cannot touch.
func (s *State) fixedBytes(w *World) int {
	bytes := len(s.instructions) + s.conversation.shownTools(w.Tools).bytes
	if w.Agent.Output != nil {
		bytes += len(w.Agent.Output.Schema())
	}
	return bytes
}

// inputOverflowed reports whether the model has not taken the run's input, whatever was compacted for it.
func (s *State) inputOverflowed() bool {
	return s.Turns == 0 && s.attempts.last != nil && s.attempts.last.Fault == model.Overflow && !s.Started.TakesOver
}

// undoRun keeps one input that is too large from costing a thread its history.
func (s *State) undoRun() {
	s.inherited.setAside = s.conversation.setAside // which only grows, and shares its map with the copy
	s.conversation = s.inherited
	s.conversation.messages = slices.Clip(s.conversation.messages)
}

func (s *State) compactAhead(w *World) *journal.ContextCompacted {
	if room := s.roomBytes(w.Agent); s.fixedBytes(w)+s.conversation.bytes > room {
		return s.compactTo(w, room)
	}
	return nil
}

// compactTo plans a history that takes half of what is free in a request of the given
// size: each compaction costs the prompt cache, so it should be rare. It returns nil
// if the history cannot get any smaller.
//
// The summary is a list made from the journal, not a model's prose. It costs nothing,
// cannot fail or invent, and leaves every result within the model's reach.
func (s *State) compactTo(w *World, requestBytes int) *journal.ContextCompacted {
	if w.Agent.NoCompaction {
		return nil
	}
	c := &s.conversation
	if c.crowdedByTools(w, requestBytes) {
		return &journal.ContextCompacted{HideTools: true}
	}
	target := max(0, requestBytes-s.fixedBytes(w)-sizeOf(c.task)) / 2
	summaryBytes := min(target/4, maxSummaryBytes)

	plan := &journal.ContextCompacted{}
	from, kept := c.newestRounds(target - summaryBytes)
	summary := c.summarise(from, summaryBytes, w.Tools.mayRead())
	if saved := c.bytes - kept - sizeOf(c.task) - sizeOf(userMessage(summary)); saved > 0 {
		plan.Dropped, plan.Summary = from, summary
	}
	if kept > target {
		plan.Clip = clipFor(c.messages[from:], target)
	}
	if *plan == (journal.ContextCompacted{}) {
		return nil
	}
	return plan
}

// newestRounds returns where the newest whole rounds that fit in target begin, and their
// size without the task. The last round counts even if it does not fit.
func (c *conversation) newestRounds(target int) (from, bytes int) {
	from = len(c.messages)
	size := 0
	for i, m := range slices.Backward(c.messages) {
		if m != c.task {
			size += sizeOf(m)
		}
		if m.Role == model.ToolResult {
			continue
		}
		if size > target && from < len(c.messages) {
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
			results, longest = results+1, max(longest, sizeOf(m))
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
func (c *conversation) summarise(n, bytes int, mayRead bool) string {
	var lines []string
	calls := map[string]model.Part{}
	for _, m := range c.messages[:n] {
		text := model.TextOf(m.Parts)
		switch {
		case m == c.task:
		case m == c.summary:
			lines = append(lines, strings.Split(text, "\n")[1:]...)
		case m.Role == model.ToolResult:
			lines = append(lines, fmt.Sprintf("- %s %s (id %s): %s", m.Tool, excerpt(string(calls[m.CallID].Arguments), 120), m.CallID, excerpt(text, 120)))
		case len(text) > saidBytes:
			lines = append(lines, fmt.Sprintf("- %s (id %s): %s", m.Role, saidID(text), excerpt(text, saidBytes)))
		case text != "":
			lines = append(lines, fmt.Sprintf("- %s: %s", m.Role, excerpt(text, saidBytes)))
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

// excerpt returns the start of s on one line.
func excerpt(s string, n int) string {
	short := strings.Join(strings.Fields(clip(s, n)), " ")
	if len(s) > n {
		short += "…"
	}
	return short
}

func (c *conversation) compact(b *journal.ContextCompacted) error {
	if b.Dropped < 0 || b.Dropped >= len(c.messages) || c.messages[b.Dropped].Role == model.ToolResult {
		return errors.New("it does not drop whole rounds")
	}
	if b.HideTools {
		c.hideTools()
	}
	dropped, kept, oldSummary := c.messages[:b.Dropped], c.messages[b.Dropped:], c.summary
	c.messages, c.bytes = nil, 0
	if b.Dropped > 0 {
		c.summary = userMessage(b.Summary)
		c.add(c.summary)
	}
	for _, m := range dropped {
		switch text := model.TextOf(m.Parts); {
		case m == c.task:
			c.add(m)
		case m.Role == model.ToolResult:
			c.setAside.keep(m.CallID, text)
		case m != oldSummary && text != "":
			c.setAside.keep(saidID(text), text)
		}
	}
	for _, m := range kept {
		if b.Clip > 0 && overClip(m, b.Clip) {
			m = c.clipped(m, b.Clip)
		}
		c.add(m)
	}
	return nil
}

// clipped returns a result with at most the given bytes of its text, and no media.
func (c *conversation) clipped(result *model.Message, bytes int) *model.Message {
	text := result.Parts[0].Text
	if len(text) > bytes {
		text = c.setAside.shorten(result.CallID, text, bytes)
	}
	if len(result.Parts) > 1 {
		text += " [Its media was removed.]"
	}
	m := *result
	m.Parts = []model.Part{model.Text(text)}
	return &m
}
