package loop

import (
	"errors"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func TestAnApprovalThatHasNoCauseFoldsAsTheFirstReleaseDid(t *testing.T) {
	d := newDriver(Agent{}, "go", tool.Spec{Name: "write"})
	d.record(&journal.RunResumed{Requested: true, AutoApprove: true})
	// next records what the loop asks to, and returns its first other action.
	next := func() Action {
		for {
			action := d.Next(&d.world)
			record, ok := action.(Record)
			if !ok {
				return action
			}
			if opened, ok := record.Body.(*journal.WaitOpened); ok {
				opened.Cause = ""
				opened.Reason = "an earlier call of this tool was cut off, and may have taken effect"
			}
			d.record(record.Body)
		}
	}
	callWrite := func() Action {
		d.record(d.ModelReturned(&d.world, next().(AskModel), calls("write {}"), nil, 0)...)
		return next()
	}
	returns := func(call CallTool, result *tool.Result, err error) {
		d.record(call.Started)
		d.record(d.ToolReturned(&d.world, call.Started.Call, result, err, 0)...)
	}

	returns(callWrite().(CallTool), nil, errors.New("the connection closed"))
	if _, waits := callWrite().(Idle); !waits || d.Waits()[0].Why() != policy.UnknownOutcome {
		t.Fatalf("--yes got past an unknown outcome: %+v", d.Waits())
	}
	d.record(&journal.WaitClosed{ID: d.Waits()[0].ID, Decision: journal.Approve})
	returns(next().(CallTool), tool.Text("ok"), nil)
	if marks := d.fold().Marks(); len(marks) > 0 {
		t.Errorf("the approved call has returned, and the run still has %v", marks)
	}
}

func TestAnEditThatLostItsArgumentsIsADenial(t *testing.T) {
	d := newDriver(Agent{}, "go", tool.Spec{Name: "wipe", Destructive: true})
	replies := []*model.Reply{calls("wipe {}"), says("done")}
	drive := func() {
		d.drive(
			func(*model.Request) (reply *model.Reply, _ error) {
				reply, replies = replies[0], replies[1:]
				return reply, nil
			},
			func(*tool.Call) string {
				t.Error("the original call was made")
				return ""
			})
	}
	drive()
	d.record(&journal.WaitClosed{ID: d.Waits()[0].ID, Decision: journal.Edit}) // as the first release journals it
	drive()
	if d.Ended == nil {
		t.Error("the run did not go on")
	}
}
