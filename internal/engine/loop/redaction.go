package loop

import (
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/redact"
)

// The life of a hidden secret:
//
//  1. The runner puts a marker in its place in an event, and notes that in the event's Redaction.
//     The model and the loop see only what the journal holds, even of the model's own replies.
//  2. The run gains the mark SecretHidden, which travels as all marks do and is never lifted.
//  3. From then on a marker in a call's arguments may be troupe's. A tool would store it as if it
//     were the data, so the call is refused. Until then a marker can only be the user's own text.

var secretHidden = journal.Mark{Kind: journal.SecretHidden}

const markerRefusal = notMade + "its arguments hold " + redact.Marker + ", or its like in base64, " +
	"where troupe hid a secret. The tool would get that in place of the real value, which you cannot see or send. " +
	"Leave that part out: change only the other parts, or ask the user to make the change."

func (s *State) noteRedaction(body journal.Body) {
	if r := journal.RedactionOf(body); r != nil && r.Redacted {
		s.marks.add(secretHidden)
	}
}

// carriesMarker reports whether a call would give a tool a marker in a secret's place. Work may be
// handed to a member with one, since the member's run has the mark too.
func (s *State) carriesMarker(c *call, t *toolEntry) bool {
	return s.marks.gainOf(secretHidden) != 0 && t.member == nil && redact.HasMarker(c.arguments)
}

// NoteRedaction records that a secret was hidden in the tools' descriptions or schemas.
// It must be called before the Toolset is used.
func (ts *Toolset) NoteRedaction() { ts.offered.Redacted = true }
