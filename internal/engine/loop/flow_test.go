package loop

import (
	"slices"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

var labelledTools = []tool.Spec{
	{Name: "page", ReadOnly: true, Untrusted: true},
	{Name: "file", ReadOnly: true, Private: true},
	{Name: "post", Sends: true},
}

// play has the model give the replies, and returns the tools that were called.
func (d *driver) play(replies ...*model.Reply) (called []string) {
	d.drive(
		func(*model.Request) (reply *model.Reply, _ error) {
			reply, replies = replies[0], replies[1:]
			return reply, nil
		},
		func(c *tool.Call) string {
			called = append(called, c.Name)
			return "ok"
		})
	return called
}

func TestAThreadThatWasStoredWithoutMarksGainsThem(t *testing.T) {
	d := newDriver(Agent{}, "go", tool.Spec{Name: "page"}, tool.Spec{Name: "file"})
	d.play(calls("page {}", "file {}"), says("done"))
	d.world.Tools = must(NewToolset(d.world.Agent, labelledTools))
	d.record(&journal.RunStarted{Input: []model.Part{model.Text("go on")}})
	if called := d.play(calls("post {}"), says("done")); called != nil || d.Waits()[0].Cause != policy.Exposed {
		t.Errorf("%v were called, and the run waits for %v", called, d.Waits())
	}
}

// A worker of the first release stops at an event type that it does not know, and a fork may leave at any event.
func TestAMarkIsStoredBeforeTheTextThatBringsIt(t *testing.T) {
	d := newDriver(Agent{}, "go", labelledTools...)
	d.play(calls("page {}"), calls(`page {"n":2}`), says("done"))
	var types []string
	for _, e := range d.stored {
		if e.Type == "run.marked" || e.Type == "tool.finished" {
			types = append(types, e.Type)
		}
	}
	if !slices.Equal(types, []string{"run.marked", "tool.finished", "tool.finished"}) {
		t.Errorf("the journal has %v", types)
	}
	// Such a worker may hold the parent, which has no mark yet. It reads an answer only if it is approved.
	if report := d.Report(d.world.Agent); report.Decision == journal.Approve || len(report.Read) != 1 {
		t.Errorf("it reports %+v", report)
	}
}

func TestAGuestCannotLetPrivateDataOut(t *testing.T) {
	d := newDriver(Agent{Approve: []policy.Rule{{Tool: "post", By: policy.Guest}}}, "go", labelledTools...)
	d.play(calls("page {}", "file {}"), calls("post {}"))
	d.record(&journal.WaitClosed{ID: d.Waits()[0].ID, Decision: journal.Approve})
	if called := d.play(says("done")); called != nil || d.Waits()[0].Role != "" {
		t.Errorf("%v were called, and the run waits for %v", called, d.Waits())
	}
}
