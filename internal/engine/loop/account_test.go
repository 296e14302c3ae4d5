package loop

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// readUntil calls a tool at each turn before the given one, and answers at that.
func (d *driver) readUntil(turn int) {
	d.drive(func(*model.Request) (*model.Reply, error) {
		if d.Turns+1 == turn {
			return says("The book is about whales."), nil
		}
		return calls(fmt.Sprintf(`read {"page":%d}`, d.Turns)), nil
	}, func(*tool.Call) string { return strings.Repeat("A page. ", 500) })
}

func TestACappedRunIsUnfinishedWhateverItsAccountSays(t *testing.T) {
	const account = "All done! I have read the pages."
	d := newDriver(Agent{Limits: journal.Limits{Turns: 30}}, task, readTool)
	d.summarise = func(req *model.Request) (*model.Reply, error) {
		text := lastText(req)
		if len(req.Tools) > 0 || len(text) > 40_000 || !strings.Contains(text, task) || !strings.Contains(text, `"page":29`) {
			t.Errorf("the account is written from %d bytes: %.300s", len(text), text)
		}
		return says(account), nil
	}
	d.readUntil(32)
	if end := d.Ended; end.Status != journal.LimitReached || end.Limit != "turns" || end.RawOutput != account || d.ToolCalls != 30 {
		t.Fatalf("after %d calls: %+v", d.ToolCalls, end)
	}
	if note := d.Report(d.world.Agent).Note; !strings.HasSuffix(note, account) {
		t.Errorf("a parent would hear %q", note)
	}

	d.record(&journal.RunResumed{Requested: true})
	if d.readUntil(32); d.Ended.RawOutput != account || d.count("model.summarised") != 1 {
		t.Errorf("a resume with no more turns gives %+v, after %d accounts", d.Ended, d.count("model.summarised"))
	}

	d.record(&journal.RunResumed{Requested: true, Limits: journal.Limits{Turns: 32}})
	if strings.Contains(textOf(d.ask().Request), account) {
		t.Error("the account has joined the conversation")
	}
	if d.readUntil(32); d.Ended.Status != journal.Completed || len(d.Warnings) > 0 {
		t.Errorf("an answer at the last turn gives %+v, warning of %q", d.Ended, d.Warnings)
	}
}

func TestARunWhoseAccountFailsStillEndsAtItsLimit(t *testing.T) {
	d := newDriver(Agent{Limits: journal.Limits{Turns: 1}}, task, readTool)
	d.summarise = func(*model.Request) (*model.Reply, error) { return nil, errors.New("no more replies") }
	if d.readUntil(2); d.Ended.Limit != "turns" || d.Ended.RawOutput != "" || d.count("model.summarised") != 1 {
		t.Errorf("after %d attempts: %+v", d.count("model.summarised"), d.Ended)
	}
}

func TestAScriptedModelIsAskedForNoAccount(t *testing.T) {
	d := newDriver(Agent{Limits: journal.Limits{Turns: 1}, Models: []model.Info{{Scripted: true}}}, task, readTool)
	if d.readUntil(2); d.Ended.Limit != "turns" || d.count("model.summarised") > 0 {
		t.Errorf("after %d attempts: %+v", d.count("model.summarised"), d.Ended)
	}
}
