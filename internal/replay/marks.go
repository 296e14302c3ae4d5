package replay

import (
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/model"
)

// marksFor returns the marks that one of the test's runs had, and that playing it would not bring about.
// A test holds markers and no secrets, so nothing is hidden while it plays.
func (t *Test) marksFor(script *Run) []journal.Mark {
	marks := journal.MarkTools(journal.EarlierWrite, t.Ask)
	for _, c := range script.calls() {
		reason := model.TextOf(c.Error)
		if c.outcome() == refused && redact.HasMarker(c.Arguments) && strings.Contains(reason, redact.Marker) {
			return append(marks, journal.Mark{Kind: journal.SecretHidden})
		}
	}
	return marks
}
