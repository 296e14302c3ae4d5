package gateway

import (
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

// narrator streams the text of a run's replies, a paragraph each. Deltas may be lost, or
// be heard only by another process, so each stored reply makes up what its deltas lacked.
type narrator struct {
	out    *response
	silent bool

	seq     int64           // of the latest event
	partial strings.Builder // what has been sent of the reply in progress
	last    string          // the latest paragraph that has ended
}

func (n *narrator) delta(d service.Delta) error {
	switch {
	case d.Call != "":
		return nil
	case d.Thinking:
		return n.out.say(d.Text, true)
	}
	text := d.Text
	if n.partial.Len() == 0 {
		text = n.paragraph(text)
	}
	n.partial.WriteString(d.Text)
	return n.out.say(text, false)
}

func (n *narrator) event(e journal.Event) (err error) {
	n.seq = e.Seq
	switch b := e.Body.(type) {
	case *journal.ModelReplied:
		var whole strings.Builder // joined as deltas are, with nothing between
		for _, p := range b.Parts {
			if p.Type == model.TextPart {
				whole.WriteString(p.Text)
			}
		}
		err = n.out.say(n.unsent(whole.String()), false)
		n.endParagraph(model.TextOf(b.Parts))
	case *journal.ModelFailed:
		n.endParagraph(n.partial.String())
	}
	return err
}

func (n *narrator) endParagraph(text string) {
	n.partial.Reset()
	if text != "" {
		n.last = text
	}
}

// unsent returns what must follow for the reply in progress to read as text.
func (n *narrator) unsent(text string) string {
	if n.partial.Len() == 0 {
		return n.paragraph(text)
	}
	if rest, ok := strings.CutPrefix(text, n.partial.String()); ok {
		return rest
	}
	return "\n\n" + text
}

func (n *narrator) paragraph(text string) string {
	if n.last == "" || text == "" {
		return text
	}
	return "\n\n" + text
}

// remainder returns what is still to be said of a run's outcome.
func (n *narrator) remainder(outcome string) string {
	if strings.TrimSpace(n.last) == strings.TrimSpace(outcome) {
		return ""
	}
	return n.unsent(outcome)
}
