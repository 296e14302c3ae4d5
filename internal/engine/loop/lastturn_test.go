package loop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// workUntilTold calls tools until the model is told of its last turn, and then gives the reply.
func (d *driver) workUntilTold(last *model.Reply) {
	d.drive(func(req *model.Request) (*model.Reply, error) {
		if lastText(req) == lastTurnNotice {
			return last, nil
		}
		return calls(fmt.Sprintf(`read {"page":%d}`, d.Turns)), nil
	}, func(*tool.Call) string { return "a page" })
}

func TestACappedRunEndsWithAnAccountOfWhereItStands(t *testing.T) {
	insists := calls("read")
	insists.Parts = append(insists.Parts, model.Text("One page is left."))
	for _, last := range []*model.Reply{says("UNFINISHED: one page is left."), says("**Unfinished**: a page."), insists} {
		d := newDriver(Agent{Limits: journal.Limits{Turns: 3}}, task, readTool)
		d.workUntilTold(last)
		account := model.TextOf(last.Parts)
		if d.Ended.Limit != "turns" || d.Ended.RawOutput != account || d.Turns != 3 {
			t.Fatalf("after %d turns: %+v", d.Turns, d.Ended)
		}
		if note := d.Report(d.world.Agent).Note; !strings.HasSuffix(note, account) {
			t.Errorf("a parent would hear %q", note)
		}

		d.record(&journal.RunResumed{Requested: true, Limits: journal.Limits{Turns: 6}})
		if got := lastText(d.ask().Request); got != moreTurnsNotice {
			t.Errorf("a resumed run is told %q", got)
		}
		d.workUntilTold(says("The book is about whales."))
		if d.Ended.Status != journal.Completed || d.Turns != 6 || len(d.Warnings) != 1 {
			t.Errorf("after %d turns: %+v, warning of %q", d.Turns, d.Ended, d.Warnings)
		}
	}
}

func TestNoNoticeGoesToAModelThatCannotUseIt(t *testing.T) {
	oneTurn := journal.Limits{Turns: 1}
	for _, d := range []*driver{
		newDriver(Agent{Limits: oneTurn}, task),
		newDriver(Agent{Limits: oneTurn, Models: []model.Info{{Scripted: true}}}, task, readTool),
	} {
		if got := lastText(d.ask().Request); got != task {
			t.Errorf("it was told %q", got)
		}
	}
}

func TestTheNoticeDoesNotCostTheModelItsLatestResult(t *testing.T) {
	agent := narrow(2000)
	agent.Limits.Turns, agent.ResultBytes = 2, 100_000
	req := newDriver(agent, task, readTool).turn(calls("read"), strings.Repeat("The page. ", 1000))
	if n := len(req.Messages); lastText(req) != lastTurnNotice || req.Messages[n-2].Role != model.ToolResult {
		t.Errorf("the model got %s", wire(req))
	}
}
