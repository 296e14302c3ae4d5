package runner

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

var yes, no = Decision{Approve: true}, Decision{Note: "not today"}

func TestWhichCallsAsk(t *testing.T) {
	over100 := policy.Rule{Tool: "destroy", When: must(policy.NewCondition("args.amount > 100"))}
	for _, c := range []struct {
		call   string
		policy loop.Agent
		asks   bool
	}{
		{"destroy", loop.Agent{}, true},
		{"write", loop.Agent{}, false},
		{"destroy", loop.Agent{NeverAsk: true}, false},
		{"write", loop.Agent{Approve: []policy.Rule{{Tool: policy.Writes}}}, true},
		{"read", loop.Agent{Approve: []policy.Rule{{Tool: policy.Writes}}}, false},
		{"read", loop.Agent{Approve: []policy.Rule{{Tool: "re*"}}}, true},
		{`destroy {"amount":100}`, loop.Agent{Approve: []policy.Rule{over100}}, false},
		{`destroy {"amount":100.5}`, loop.Agent{Approve: []policy.Rule{over100}}, true},
		{`destroy {"amount":"7"}`, loop.Agent{Approve: []policy.Rule{over100}}, true},
		{`destroy {}`, loop.Agent{Approve: []policy.Rule{over100}}, true},
		{`destroy {"amount":1}`, loop.Agent{Approve: []policy.Rule{over100, {Tool: policy.Writes}}}, true},
	} {
		r := newRig(t)
		r.define(c.policy, plays(calls(c.call), says("done")))
		result := r.run(task("go"))
		if asked := result.Status == journal.Waiting; asked != c.asks || asked == (len(r.called) == 1) {
			t.Errorf("%s under %+v: %s, called %v", c.call, c.policy.Approve, result.Status, r.called)
		}
	}
}

func TestApprovalIsTheRolesToGiveAndTheFirstStands(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{Approve: []policy.Rule{{Tool: "write", By: "manager"}}}, plays(calls(`write {"n":9007199254740993}`), says("done")))
	in := task("go")
	in.Owner, in.AutoApprove = "clerk", true
	result := r.run(in)
	r.expect(result, journal.Waiting)
	id := result.Waiting[0].ID

	check(r.Decide(t.Context(), must(r.Runs.Wait(t.Context(), id)), "boss", yes))
	if err := r.Decide(t.Context(), must(r.Runs.Wait(t.Context(), id)), "", no); !errors.Is(err, store.ErrAnswered) {
		t.Errorf("a second decision: %v", err)
	}
	r.expect(must(r.Drive(t.Context(), result.ID)), journal.Completed)
	r.expectCalls("write")
	contains(t, r.journal(result.ID), `"by":"boss"`, `"tool":"write","arguments":{"n":9007199254740993}}`)
}

func TestALateDecisionIsToldWhoCameFirstEvenPastTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.define(loop.Agent{Approve: []policy.Rule{{Tool: "write", Timeout: time.Hour}}}, plays(calls("write"), says("done")))
		result := r.run(task("go"))
		id := result.Waiting[0].ID
		expectRefusal := func() {
			t.Helper()
			if err := r.Decide(t.Context(), must(r.Runs.Wait(t.Context(), id)), "", no); err == nil || err.Error() != id+" has already been approved by boss" {
				t.Error(err)
			}
		}
		check(r.Decide(t.Context(), must(r.Runs.Wait(t.Context(), id)), "boss", yes))
		expectRefusal()
		must(r.Drive(t.Context(), result.ID))
		time.Sleep(2 * time.Hour)
		expectRefusal()
	})
}

func TestDenialAndTimeoutReachTheModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, m := newRig(t), plays(calls("destroy", "write"), says("done"))
		r.define(loop.Agent{Approve: []policy.Rule{{Tool: "write", Timeout: 72 * time.Hour}}, Limits: journal.Limits{Time: journal.Millis(time.Minute)}}, m)
		result := r.run(task("go"))
		if len(result.Waiting) != 2 {
			t.Fatalf("both approvals should open at once: %+v", result.Waiting)
		}
		result = r.decide(result, no)
		time.Sleep(73 * time.Hour)
		if err := r.Decide(t.Context(), result.Waiting[0], "", yes); !errors.Is(err, store.ErrAnswered) {
			t.Errorf("a late decision: %v", err)
		}
		r.expect(r.resume(result.ID, Resumption{}), journal.Completed)
		r.expectCalls()
		contains(t, m.heard(), "denied by ops. Note: not today", "timed out")
	})
}

// crash runs until the first call is in flight, and leaves the run as a dead process would.
func (r *rig) crash(in Input) string {
	doomed := r.Runner
	r.handle = func(ctx context.Context, _ *tool.Call) (*tool.Result, error) {
		doomed.halt()
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if _, err := r.Run(r.t.Context(), in); err == nil {
		r.t.Fatal("the run survived")
	}
	r.handle = nil
	r.restart()
	id := r.onlyRun().ID
	r.expect(must(r.Runs.Result(r.t.Context(), id)), journal.Interrupted)
	return id
}

func TestCutOffReadIsRepeated(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{}, plays(calls("read"), says("done")))
	r.expect(r.resume(r.crash(task("go")), Resumption{}), journal.Completed)
	r.expectCalls("read", "read")
}

func TestCutOffWriteIsRepeatedOnlyIfAPersonSaysSo(t *testing.T) {
	r, m := newRig(t), plays(calls("write"), calls("write"), calls("write"), says("done"))
	r.define(loop.Agent{NeverAsk: true}, m)
	result := r.resume(r.crash(task("go")), Resumption{AutoApprove: true})
	r.expectCalls("write")
	contains(t, m.heard(), "outcome is unknown")
	r.expect(r.decide(result, yes), journal.Completed)
	r.expectCalls("write", "write", "write")
}

func TestThreadGoesOnAfterACrashWithEveryCallAnswered(t *testing.T) {
	r, m := newRig(t), plays(calls("write", "write"), says("done"))
	r.define(loop.Agent{}, m)
	in := task("first")
	in.Thread = "t"
	crashed := r.crash(in)
	in.Parts = task("second").Parts
	r.expect(r.run(in), journal.Completed)
	r.expect(must(r.Runs.Result(t.Context(), crashed)), journal.Cancelled)
	contains(t, m.heard(), "first", "outcome is unknown", "not started", "second")

	in.Owner = "someone else"
	r.run(in)
	if got := m.heard(); got != "second\n" {
		t.Errorf("another owner's thread of the same name heard %q", got)
	}
}

func TestThreadWithAWaitingRunRefusesAnother(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{}, plays(calls("destroy")))
	in := task("go")
	in.Thread = "t"
	r.run(in)
	if _, err := r.Run(t.Context(), in); !errors.Is(err, store.ErrThread) {
		t.Errorf("got %v", err)
	}
}

func TestCancelledContextCancelsTheRun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r := newRig(t)
	r.define(loop.Agent{}, plays(func(ctx context.Context) any { cancel(); <-ctx.Done(); return ctx.Err() }))
	r.expect(must(r.Run(ctx, task("go"))), journal.Cancelled)
}

func TestDrainFinishesTheCallAndHandsTheRunBack(t *testing.T) {
	r := newRig(t)
	r.handle = func(context.Context, *tool.Call) (*tool.Result, error) {
		go r.Drain(t.Context())
		<-r.draining
		return tool.Text("ok"), nil
	}
	r.define(loop.Agent{}, plays(calls("write", "write"), says("done")))
	result := r.run(task("go"))
	r.expect(result, journal.Queued)
	r.expectCalls("write")
	r.handle = nil
	r.restart()
	r.expect(r.resume(result.ID, Resumption{}), journal.Completed)
	r.expectCalls("write", "write")
}

var askName = tool.Question{Key: "q", Message: "Name?", Schema: json.RawMessage(`{"type":"object","required":["name"]}`)}

func TestParkedQuestionIsCheckedAndAnsweredInAnotherProcess(t *testing.T) {
	r, m := newRig(t), plays(calls("write"), says("done"))
	r.handle = func(_ context.Context, call *tool.Call) (*tool.Result, error) {
		if call.Resume == nil {
			return &tool.Result{Pending: &tool.Pending{Questions: []tool.Question{askName}, State: json.RawMessage(`7`)}}, nil
		}
		return tool.Text(string(call.Resume.State) + string(call.Resume.Answers["q"].Content)), nil
	}
	r.define(loop.Agent{}, m)
	result := r.run(task("go"))
	if err := r.Decide(t.Context(), must(r.Runs.Waits(t.Context(), store.WaitFilter{}))[0], "", yes); !errors.Is(err, ErrInvalid) {
		t.Errorf("an answer that misses the schema: %v", err)
	}
	r.Redactor = redact.New("hunter2-hunter2")
	withSecret := Decision{Approve: true, Content: json.RawMessage(`{"name":"hunter2-hunter2"}`)}
	wait := must(r.Runs.Waits(t.Context(), store.WaitFilter{}))[0]
	if err := r.Decide(t.Context(), wait, "", withSecret); !errors.Is(err, ErrInvalid) {
		t.Errorf("an answer that would reach the server as a marker: %v", err)
	}
	r.expect(r.decide(result, Decision{Approve: true, Content: json.RawMessage(`{"name":"x"}`)}), journal.Completed)
	contains(t, m.heard(), `7{"name":"x"}`)
}

func TestHeldQuestionStopsTheClockAndLentModelIsOnTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, m := newRig(t), plays(calls("write"), says("sampled"), says("done"))
		r.handle = func(ctx context.Context, call *tool.Call) (*tool.Result, error) {
			answer := must(call.Host.Ask(ctx, askName))
			reply := must(call.Host.Complete(ctx, &model.Request{}))
			return tool.Text(string(answer.Content) + model.TextOf(reply.Parts)), ctx.Err()
		}
		r.define(loop.Agent{Limits: journal.Limits{Time: journal.Millis(time.Minute)}}, m)
		go func() {
			time.Sleep(time.Hour)
			r.expect(must(r.Runs.Until(t.Context(), r.onlyRun().ID, (*Result).AtRest)), journal.Waiting)
			check(r.Decide(t.Context(), must(r.Runs.Waits(t.Context(), store.WaitFilter{}))[0], "", Decision{Approve: true, Content: json.RawMessage(`{"name":"x"}`)}))
		}()
		result := r.run(task("go"))
		r.expect(result, journal.Completed)
		contains(t, m.heard(), `{"name":"x"}sampled`)
		if result.Usage.InputTokens != 24 {
			t.Errorf("usage %+v", result.Usage)
		}
	})
}

func TestRemoteTaskIsPolledWithoutAPerson(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.handle = func(context.Context, *tool.Call) (*tool.Result, error) {
			if len(r.called) < 3 {
				return &tool.Result{Pending: &tool.Pending{After: time.Minute, Repeatable: true}}, nil
			}
			return tool.Text("ok"), nil
		}
		r.define(loop.Agent{}, plays(calls("write"), says("done")))
		if result := r.run(task("go")); result.Status != journal.Completed || result.ToolCalls != 1 || len(r.called) != 3 {
			t.Errorf("got %+v after %v", result, r.called)
		}
	})
}

func TestCallerSuppliesTheReplies(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{}, plays(model.ErrAskCaller))
	r.expect(r.run(task("no caller")), journal.Failed)

	in := task("go")
	in.HasCaller = true
	result := r.run(in)
	for i, reply := range []*model.Reply{calls("read"), says("done")} {
		r.expect(result, journal.Waiting)
		if req := must(r.OwedRequest(t.Context(), result.Waiting[0])); len(req.Messages) != 1+2*i {
			t.Errorf("request %d has %d messages", i, len(req.Messages))
		}
		if err := r.Supply(t.Context(), result.Waiting[0], reply, nil); err != nil {
			t.Fatal(err)
		}
		result = must(r.Drive(t.Context(), result.ID))
	}
	r.expect(result, journal.Completed)
}

func TestDamagedJournalFailsOnlyItsRun(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{}, plays(calls("destroy")))
	result := r.run(task("go"))
	writer := must(r.store.Claim(t.Context(), result.ID, func() {}))
	junk := store.Event{Seq: writer.Run().Seq + 1, Time: now(), Type: "tool.finished", Data: []byte("{")}
	if err := writer.Append(t.Context(), store.Change{Events: []store.Event{junk}, State: store.Ready}); err != nil {
		t.Fatal(err)
	}
	if result = must(r.Drive(t.Context(), result.ID)); result.Error.Code != "damaged" {
		t.Errorf("got %+v", result)
	}
	if waits := must(r.Runs.Waits(t.Context(), store.WaitFilter{})); len(waits) != 0 {
		t.Errorf("it left %+v", waits)
	}
	r.expect(r.run(task("go")), journal.Waiting)
}

func TestARunOfALaterVersionIsLeftAsItIsUntilCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.define(loop.Agent{}, plays(calls("destroy")))
		id := r.run(task("go")).ID
		writer := must(r.store.Claim(t.Context(), id, func() {}))
		novel := store.Event{Seq: writer.Run().Seq + 1, Time: now(), Type: "run.dreamed", Data: []byte("{}")}
		if err := writer.Append(t.Context(), store.Change{Events: []store.Event{novel}, State: store.Ready}); err != nil {
			t.Fatal(err)
		}
		before := r.journal(id)

		var reports []string
		ctx, stop := context.WithTimeout(t.Context(), 10*time.Second)
		defer stop()
		r.NewWorker(1, func(_ string, err error) { reports = append(reports, err.Error()) }).Work(ctx)
		if len(reports) == 0 || len(reports) > 11 {
			t.Fatalf("the worker tried %d times in 10 s", len(reports))
		}
		contains(t, reports[0], "a later version of troupe", "run.dreamed")
		if waits := must(r.Runs.Waits(t.Context(), store.WaitFilter{})); r.journal(id) != before || len(waits) != 1 {
			t.Errorf("%d waits are left, after:\n%s", len(waits), r.journal(id))
		}
		r.expect(must(r.Cancel(t.Context(), id)), journal.Failed)
	})
}

func TestPruneKeepsUnfinishedRunsAndTheirThreads(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{}, plays(says("done"), says("done"), calls("destroy")))
	alone, threaded := r.run(task("go")), task("go")
	threaded.Thread = "t"
	r.run(threaded)
	r.run(threaded)
	if got := must(NewRetention(r.store, "").Prunable(t.Context(), time.Now().Add(time.Hour))); len(got) != 1 || got[0].ID != alone.ID {
		t.Errorf("got %+v", got)
	}
}

func TestPruneKeepsWhatAKeptForkReads(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{}, plays(says("first"), says("second"), calls("destroy"), says("forked")))
	threaded := task("go")
	threaded.Thread = "t"
	r.run(threaded)
	must(r.Fork(t.Context(), r.run(threaded).ID, Forking{ID: "fork", At: 1}))
	waiting := must(r.Drive(t.Context(), "fork"))
	if got := must(NewRetention(r.store, "").Prunable(t.Context(), time.Now().Add(time.Hour))); len(got) != 0 {
		t.Errorf("while the fork waits: %+v", got)
	}
	r.decide(waiting, yes)
	if got := must(NewRetention(r.store, "").Prunable(t.Context(), time.Now().Add(time.Hour))); len(got) != 3 || got[0].ID != "fork" {
		t.Errorf("once it has ended: %+v", got)
	}
}

func TestPruneKeepsWhatIsForkedOrContinuedAfterTheListing(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{}, plays(says("1"), says("2"), says("3"), says("4"), says("5"), says("6"), says("7")))
	say := func(thread string) string {
		in := task("go")
		in.Thread = thread
		return r.run(in).ID
	}
	forked, continued := say("forked"), say("continued")
	must(r.Fork(t.Context(), say("gone"), Forking{ID: "old-fork", At: 1}))
	must(r.Drive(t.Context(), "old-fork"))
	say("gone")
	listed := must(NewRetention(r.store, "").Prunable(t.Context(), time.Now().Add(time.Hour)))

	must(r.Fork(t.Context(), forked, Forking{ID: "new-fork", At: 1}))
	say("continued")
	scopes := 0
	pruned := must(NewRetention(r.store, "").Prune(t.Context(), listed, func(string) error { scopes++; return nil }))
	if pruned.Deleted != 3 || scopes != 2 || strings.Join(pruned.Kept, " ") != continued+" "+forked {
		t.Errorf("%+v, in %d scopes", pruned, scopes)
	}
	r.expect(must(r.Drive(t.Context(), "new-fork")), journal.Completed)
}

func TestARunOutlivesWhoeverHelpsWithIt(t *testing.T) {
	r := newRig(t)
	ctx, leave := context.WithCancel(t.Context())
	r.define(loop.Agent{}, plays(func(ctx context.Context) any {
		leave()
		<-ctx.Done()
		return ctx.Err()
	}, says("done")))
	id := must(r.Start(ctx, task("go")))
	if _, err := r.help(ctx, id, nil); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	r.expect(must(r.help(t.Context(), id, nil)), journal.Completed)
}

func TestReusedIDDoesNotWakeThePrunedRun(t *testing.T) {
	r, m := newRig(t), plays(calls("destroy"), says("done"))
	r.define(loop.Agent{}, m)
	in, first := task("the old task"), r.Runner
	in.ID = "key"
	r.decide(r.run(in), yes)
	if err := r.store.Delete(t.Context(), must(r.Runs.Get(t.Context(), in.ID))); err != nil {
		t.Fatal(err)
	}
	in.Parts = task("the new task").Parts
	must(r.Start(t.Context(), in))
	r.expect(must(first.Drive(t.Context(), in.ID)), journal.Completed)
	contains(t, m.heard(), "the new task")
}

func TestCancelReachesTheTaskOfAParkedCall(t *testing.T) {
	r, told := newRig(t), ""
	r.handle = func(_ context.Context, call *tool.Call) (*tool.Result, error) {
		if call.Resume != nil && call.Resume.Cancel {
			told = string(call.Resume.State)
		}
		return &tool.Result{Pending: &tool.Pending{Questions: []tool.Question{askName}, State: json.RawMessage(`7`), Repeatable: true}}, nil
	}
	r.define(loop.Agent{}, plays(calls("write")))
	r.expect(must(r.Cancel(t.Context(), r.run(task("go")).ID)), journal.Cancelled)
	if told != "7" {
		t.Errorf("the tool was told of %q", told)
	}
}
