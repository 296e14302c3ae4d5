package code

import (
	"fmt"
	"strings"

	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/tally"
	"github.com/troupe/troupe/model"
)

const (
	maxFaultBytes = 4 << 10
	maxNotesBytes = 16 << 10
)

// fault is why a script stopped.
type fault struct {
	Line    int // zero if unknown
	Message string
	// OrLater says that Line is only the last that the engine noted. It notes none in a loop such as for (;;) {}.
	OrLater bool
}

func (f *fault) Error() string {
	switch {
	case f.Line == 0:
		return f.Message
	case f.OrLater:
		return fmt.Sprintf("at or after line %d: %s", f.Line, f.Message)
	}
	return fmt.Sprintf("at line %d: %s", f.Line, f.Message)
}

// answer puts the notes of approvers first, so that a long output cannot push them out of the model's sight.
func (s *session) answer(messages []*model.Message) string {
	output := strings.Join(s.output, "\n")
	if strings.TrimSpace(output) == "" {
		output = "The script ended with no output. To see a value, await it and return it."
	}
	return notes(messages) + output
}

func (s *session) failure(err error, messages []*model.Message) string {
	text := clip.Bytes(err.Error(), maxFaultBytes) + "\n" + tally.Succeeded(messages) + notes(messages)
	if len(s.output) > 0 {
		text += "Its output so far:\n" + strings.Join(s.output, "\n")
	}
	return strings.TrimSpace(text)
}

// notes returns what approvers wrote or changed. The script never sees that, and the model must.
func notes(messages []*model.Message) string {
	var text strings.Builder
	left := 0
	for _, m := range messages {
		switch {
		case m.Role != model.ToolResult || len(m.Parts) < 2:
		case text.Len() > maxNotesBytes:
			left++
		default:
			fmt.Fprintf(&text, "On a call of %s: %s\n", m.Tool, m.Parts[1].Text)
		}
	}
	if left > 0 {
		fmt.Fprintf(&text, "People changed or remarked on %d more calls.\n", left)
	}
	return text.String()
}

func size(bytes int) string {
	if bytes%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d bytes", bytes)
}
