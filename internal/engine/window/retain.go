package window

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/model"
)

// This file is what outlasts compaction word for word: the user's messages, and results marked to be kept.

const (
	saidHeading = "\n\n[What the user wrote in those steps, word for word and in order:]"
	saidGap     = "\n\n[Messages are left out here.]"
	saidTask    = "\n\n[Here came the request that follows this note. The rest was written after it.]"
	saidLabel   = "\n\nUser: "
)

// saying is a message of the user's that compaction has taken out of the history. One without text is a gap.
type saying struct {
	Text string
	// Task holds the place of the task, which itself follows the summary. Without it, a later
	// message that changes the task would seem to come before it.
	Task bool
}

func (s saying) String() string {
	switch {
	case s.Task:
		return saidTask
	case s.Text == "":
		return saidGap
	}
	return saidLabel + s.Text
}

func (s saying) size() int {
	if s.Text != "" {
		return len(saidLabel) + len(s.Text)
	}
	return len(s.String())
}

func sizeOfSaid(said []saying) (size int) {
	for _, s := range said {
		size += s.size()
	}
	return size
}

func textsOf(said []saying) map[string]bool {
	texts := map[string]bool{}
	for _, s := range said {
		texts[s.Text] = true
	}
	return texts
}

func showSaid(said []saying) string {
	if len(said) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString(saidHeading)
	for _, s := range said {
		text.WriteString(s.String())
	}
	return text.String()
}

func isUsers(m *model.Message) bool { return m.Role == model.User && m.Source != noteSource }

// saidBefore returns the user's words that earlier compactions retained, and those of the first n messages.
func (w *Window) saidBefore(n int) []saying {
	said := slices.Clone(w.said)
	held := slices.IndexFunc(said, func(s saying) bool { return s.Task })
	for i, m := range w.messages[:n] {
		if !isUsers(m) {
			continue
		}
		s := saying{Text: model.TextOf(m.Parts)}
		if slices.ContainsFunc(m.Parts, isMedia) {
			s.Text += " [Its attachments were removed.]"
		}
		if m == w.task {
			s = saying{Task: true}
		}
		if i == 1 && held >= 0 {
			said[held] = s
		} else {
			said = append(said, s)
		}
	}
	if last := len(said) - 1; last >= 0 && said[last].Task {
		return said[:last]
	}
	return said
}

// fitSaid shortens the user's words to a size. Very long messages are cut first, since they tend to be
// pasted. Then the middle goes: the first messages set the terms, and the latest are the ones in hand.
// It changes said.
func fitSaid(said []saying, bytes int) []saying {
	size := sizeOfSaid(said)
	for i, s := range said {
		if size > bytes && len(s.Text) > max(bytes/8, 2*saidBytes) {
			said[i].Text = fmt.Sprintf("%s… [The whole has the id %s.]", clip.Bytes(s.Text, saidBytes), saidID(s.Text))
			size -= len(s.Text) - len(said[i].Text)
		}
	}
	if size <= bytes {
		return said
	}
	left := bytes - len(saidGap)
	first, latest := 0, len(said)
	for share := left / 3; first < latest && said[first].size() <= share; first++ {
		share -= said[first].size()
		left -= said[first].size()
	}
	for ; latest > first && said[latest-1].size() <= left; latest-- {
		left -= said[latest-1].size()
	}
	if first == 0 && latest == len(said) {
		return nil
	}
	bothGaps := func(a, b saying) bool { return a == saying{} && b == saying{} }
	return slices.CompactFunc(slices.Concat(said[:first], []saying{{}}, said[latest:]), bothGaps)
}

// keptResult is a result that is marked to be kept, as the model was shown it.
type keptResult struct{ Name, CallID, Text string }

func sizeOfKept(kept []keptResult) (size int) {
	for _, k := range kept {
		size += len(k.Text)
	}
	return size
}

// keep leaves the old slice alone, since an earlier copy of the Window may have it.
func (w *Window) keep(k keptResult) {
	others := slices.DeleteFunc(slices.Clone(w.kept), func(old keptResult) bool { return old.Name == k.Name })
	w.kept = append(others, k)
}

// keptAs returns what a message is kept as, or nil if it is no kept result or is no longer whole.
func (w *Window) keptAs(m *model.Message) *keptResult {
	for i, k := range w.kept {
		if m.Role == model.ToolResult && k.CallID == m.CallID && k.Text == m.Parts[0].Text {
			return &w.kept[i]
		}
	}
	return nil
}

// keptWithin returns the kept results that fit in a size, favouring the latest. Each is whole or left out.
func (w *Window) keptWithin(bytes int) (fit []keptResult) {
	for _, k := range slices.Backward(w.kept) {
		if len(k.Text) <= bytes {
			bytes -= len(k.Text)
			fit = append(fit, k)
		}
	}
	return fit
}

func (w *Window) hasRoomToKeep(m *model.Message, bytes int) bool {
	k := w.keptAs(m)
	return k != nil && slices.Contains(w.keptWithin(bytes), *k)
}

// showKept returns the kept results that are not among the remaining messages.
func (w *Window) showKept(bytes int, remaining []*model.Message) string {
	var text strings.Builder
	fit := w.keptWithin(bytes)
	for i, k := range w.kept {
		switch {
		case slices.ContainsFunc(remaining, func(m *model.Message) bool { return w.keptAs(m) == &w.kept[i] }):
		case slices.Contains(fit, k):
			fmt.Fprintf(&text, "\n\n[Kept from those steps, as a tool returned it: %s]\n%s\n[End of %[1]s.]", k.Name, k.Text)
		default:
			fmt.Fprintf(&text, "\n\n[There is no room for %s (id %s). Load it again if you need it.]", k.Name, k.CallID)
		}
	}
	return text.String()
}

// roomToRetain shares out room between the user's words and the kept results. They get the usual room,
// or up to most where that saves cutting them. The user's words have at least half of the usual.
func (w *Window) roomToRetain(usual, most int) (said, kept int) {
	said = sizeOfSaid(w.saidBefore(w.lastRound()))
	kept = sizeOfKept(w.keptWithin(most - min(said, usual/2)))
	if said+kept > most {
		said = max(usual-kept, usual/2)
	}
	return said, kept
}
