package replay

import (
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// marksFor returns the marks that one of the test's runs had, and that playing it would not bring about.
// A test holds markers and no secrets, so nothing is hidden while it plays.
func (t *Test) marksFor(script *Run, id string) []journal.Mark {
	marks := journal.MarkTools(journal.EarlierWrite, t.Ask)
	marks = append(marks, journal.Mark{Source: journal.FromInput, Run: id}.For(policy.LabelsNamed(script.Marks))...)
	for _, c := range script.calls() {
		reason := model.TextOf(c.Error)
		if c.outcome() == refused && redact.HasMarker(c.Arguments) && strings.Contains(reason, redact.Marker) {
			return append(marks, journal.Mark{Kind: journal.SecretHidden})
		}
	}
	return marks
}

// markNames returns labels as a test holds them, where none is nil.
func markNames(labels tool.Labels) []string {
	return append([]string(nil), policy.LabelNames(labels)...)
}

// checkMarks refuses a misspelt mark, which would let a test pass without it.
func checkMarks(d *strictyaml.Decoder, n *strictyaml.Node) {
	marks := n.Get("marks")
	if !marks.Is(strictyaml.List) {
		return
	}
	for _, mark := range marks.Items {
		if mark.Text != policy.Untrusted && mark.Text != policy.Private {
			d.Problems.Add(mark.Position, "a mark is untrusted or private")
		}
	}
}
