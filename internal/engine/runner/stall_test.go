package runner

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// newServerRig returns a rig that also has a tool of the server s.
func newServerRig(t *testing.T) *rig {
	r := newRig(t)
	r.specs = append(r.specs, tool.Spec{Name: "s__destroy", Destructive: true})
	return r
}

// outage takes the server s down, until restore is called.
func (r *rig) outage() (restore func()) {
	specs := r.specs
	r.specs, r.servers = specs[:len(specs)-1], []tool.Server{{Name: "s", Down: "the server is down"}}
	return func() { r.specs, r.servers = specs, nil }
}

func onThread(text string) Input {
	in := task(text)
	in.Thread = "t"
	return in
}

func TestAnApprovedCallOutlastsAnOutageOfItsServer(t *testing.T) {
	r := newServerRig(t)
	r.define(loop.Agent{}, plays(calls("s__destroy"), says("done")))
	waiting := r.run(task("go"))
	restore := r.outage()
	r.expect(r.decide(waiting, yes), journal.RetryRequired)
	restore()
	r.expect(r.resume(waiting.ID, Resumption{}), journal.Completed)
	r.expectCalls("s__destroy")
}

func TestADenialReachesTheModelThoughItsServerIsDown(t *testing.T) {
	r := newServerRig(t)
	m := plays(calls("s__destroy"), says("done"))
	r.define(loop.Agent{}, m)
	waiting := r.run(task("go"))
	r.outage()
	r.expect(r.decide(waiting, Decision{Note: "not now"}), journal.Completed)
	contains(t, m.heard(), "it was denied", "not now")
}

func TestACallThatWasNeverOfferedDoesNotWaitForItsServer(t *testing.T) {
	r := newServerRig(t)
	r.define(loop.Agent{Members: members("child")}, plays(calls("child"+job, "s__destroy"), says("done")))
	r.define(loop.Agent{Name: "child"}, plays(says("did it")))
	r.outage()
	r.expect(r.run(task("go")), journal.Completed)
}

func TestANewCallOfAServerThatIsDownIsOnlyAnErrorResult(t *testing.T) {
	r := newServerRig(t)
	r.define(loop.Agent{}, plays(calls("s__destroy"), says("done")))
	r.outage()
	r.expect(r.run(task("go")), journal.Completed)
}

func TestARunThatNeedsARetryCanBeCancelledAndThenPruned(t *testing.T) {
	r := newServerRig(t)
	r.define(loop.Agent{}, plays(calls("s__destroy")))
	waiting := r.run(task("go"))
	r.outage()
	r.expect(r.decide(waiting, yes), journal.RetryRequired)
	r.expect(must(r.Cancel(t.Context(), waiting.ID)), journal.Cancelled)
	if old := must(NewRetention(r.store, "").Prunable(t.Context(), time.Now().Add(time.Hour))); len(old) != 1 {
		t.Errorf("%d runs can be pruned", len(old))
	}
}

func TestAThreadThatGoesOnWithdrawsTheApprovalsOfItsStalledRun(t *testing.T) {
	r := newServerRig(t)
	r.define(loop.Agent{}, plays(calls(`s__destroy {"n":1}`, `s__destroy {"n":2}`), says("done")))
	waiting := r.run(onThread("go"))
	r.outage()
	r.expect(r.decide(waiting, yes), journal.RetryRequired)
	r.expect(r.run(onThread("never mind")), journal.Completed)
	if open := must(r.Runs.Waits(t.Context(), store.WaitFilter{})); len(open) > 0 {
		t.Errorf("a person is still asked for %+v", open)
	}
}

func TestAChildThatNeedsARetryIsReportedToTheWebhookAndIsCancelledWithItsTree(t *testing.T) {
	r := newServerRig(t)
	r.chain(journal.Limits{})
	r.define(loop.Agent{Name: "grandchild"}, plays(calls("s__destroy")))
	waiting := r.run(task("go"))
	r.outage()
	r.Notify = true
	check(r.Decide(t.Context(), waiting.Waiting[0], "", yes))
	r.expect(must(r.Drive(t.Context(), waiting.ID)), journal.RetryRequired)
	events := must(r.store.FindRecords(t.Context(), store.RecordQuery{Scope: WebhookScope("test")}))
	if len(events) != 1 {
		t.Fatalf("there are %d webhook events", len(events))
	}
	contains(t, string(events[0].Value), `"run":"`+waiting.ID, `"status":"retry_required"`, "the server is down")
	must(r.Cancel(t.Context(), waiting.ID))
	r.expect(must(r.Runs.Result(t.Context(), waiting.Waiting[0].Run)), journal.Cancelled)
}

func TestAWriteThatCancellingCutOffInAChildIsNotRepeatedUnaskedOnTheThread(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{Members: members("child")}, plays(calls("child"+job)))
	r.define(loop.Agent{Name: "child", Members: members("grandchild")}, plays(calls("grandchild"+job)))
	r.define(loop.Agent{Name: "grandchild"}, plays(calls("write")))
	ctx, interrupt := context.WithCancel(t.Context())
	r.handle = func(ctx context.Context, _ *tool.Call) (*tool.Result, error) {
		interrupt()
		<-ctx.Done()
		return nil, ctx.Err()
	}
	r.expect(must(r.Run(ctx, onThread("go"))), journal.Cancelled)
	r.handle = nil
	r.expect(r.run(onThread("again")), journal.Waiting)
	r.expectCalls("write")
}

func TestLimitsMeantForAChildAreNotGivenToItsTree(t *testing.T) {
	r := newRig(t)
	r.chain(journal.Limits{})
	child := r.run(task("go")).Waiting[0].Run
	if _, err := r.Resume(t.Context(), child, Resumption{Limits: journal.Limits{Turns: 20}}); !errors.Is(err, ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestAnApprovedCallWithADoubledPrefixReachesItsTool(t *testing.T) {
	r := newRig(t)
	r.specs = []tool.Spec{{Name: "mem__mem__delete", Destructive: true}}
	r.define(loop.Agent{}, plays(calls("mem__mem__delete"), says("done")))
	waiting := r.run(task("go"))
	r.specs = []tool.Spec{{Name: "mem__delete", Destructive: true}}
	r.expect(r.decide(waiting, yes), journal.Completed)
	r.expectCalls("mem__delete")
}
