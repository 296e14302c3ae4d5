package loop

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func TestAReplyThatArrivesEmptyIsAskedForAgain(t *testing.T) {
	spent := func(tokens int, parts ...model.Part) *model.Reply {
		return &model.Reply{Parts: parts, Usage: model.Usage{OutputTokens: tokens}}
	}
	dropped, roll, done := spent(34), calls("dice__roll"), says("Done.")
	thought := spent(90, model.Part{Type: model.ThinkingPart, Text: "I will roll."}, model.Text("\n"))
	image := spent(1290, model.Part{Type: model.MediaPart, MIME: "image/png", Data: []byte("png")})
	dice := []tool.Spec{{Name: "dice__roll", ReadOnly: true}}

	for name, c := range map[string]struct {
		tools   []tool.Spec
		replies []*model.Reply
		notes   int
		status  journal.Status
	}{
		"a dropped call":         {dice, []*model.Reply{dropped, roll, done}, 1, journal.Completed},
		"only thinking":          {dice, []*model.Reply{thought, done}, 1, journal.Completed},
		"three in a row":         {dice, []*model.Reply{dropped, dropped, dropped}, 2, journal.Failed},
		"three, not in a row":    {dice, []*model.Reply{dropped, dropped, roll, dropped, done}, 3, journal.Completed},
		"nothing more to say":    {dice, []*model.Reply{roll, spent(3)}, 0, journal.Completed},
		"an image":               {dice, []*model.Reply{image}, 0, journal.Completed},
		"an agent without tools": {nil, []*model.Reply{dropped}, 0, journal.Completed},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDriver(Agent{}, "Roll.", c.tools...)
			d.drive(
				func(*model.Request) (*model.Reply, error) { return c.replies[d.Turns], nil },
				func(*tool.Call) string { return "4" },
			)
			if d.Ended.Status != c.status || d.Turns != len(c.replies) {
				t.Errorf("it ended as %s after %d turns", d.Ended.Status, d.Turns)
			}
			notes := 0
			for _, m := range d.fold().Request(&d.world).Messages {
				if strings.HasSuffix(model.TextOf(m.Parts), "exact name: dice__roll.") {
					notes++
				}
			}
			if notes != c.notes {
				t.Errorf("the model was told the tools' names %d times, want %d", notes, c.notes)
			}
		})
	}
}
