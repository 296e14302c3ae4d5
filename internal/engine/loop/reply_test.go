package loop

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func TestCallsWithEmptyOrRepeatedIDsEachRunOnce(t *testing.T) {
	d := newDriver(Agent{}, task, readTool)
	var req *model.Request
	for range 2 {
		reply := calls("read", "read", "read")
		reply.Parts[0].ID, reply.Parts[1].ID = "call_2", "call_2"
		req = d.turn(reply, "ok")
	}
	expectWholeRounds(t, req)
	ids := map[string]bool{}
	for _, m := range req.Messages {
		if m.Role == model.ToolResult {
			ids[m.CallID] = true
		}
	}
	if len(ids) != 6 || ids[""] || d.ToolCalls != 6 {
		t.Errorf("%d calls ran, with the IDs %v", d.ToolCalls, ids)
	}
}

func TestACallWithoutItsServersNameIsToldTheWholeOne(t *testing.T) {
	d := newDriver(Agent{}, task, tool.Spec{Name: "web__search"})
	if got := lastText(d.turn(calls("search"), "")); !strings.HasSuffix(got, "Did you mean web__search?") || d.ToolCalls != 0 {
		t.Errorf("after %d calls the model got %q", d.ToolCalls, got)
	}
}

func TestAnEmptyReplyEndsTheRunWithoutANudge(t *testing.T) {
	d := newDriver(Agent{}, task)
	if d.turn(&model.Reply{}, "") != nil || d.Ended.Status != journal.Completed {
		t.Errorf("got %+v", d.Ended)
	}
}
