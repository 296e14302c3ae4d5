package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

func (r *rig) send(id string, m journal.MessageReceived, text string) error {
	m.ID, m.Input = NewID(), []model.Part{model.Text(text)}
	_, err := r.Send(context.Background(), must(r.store.Get(context.Background(), id)), m)
	return err
}

// ask sends a run a message, and drives it in a new process.
func (r *rig) ask(run *Result, text string) *Result {
	check(r.send(run.ID, journal.MessageReceived{}, text))
	r.restart()
	return must(r.Drive(r.t.Context(), run.ID))
}

// interrupted is a step of a model that is sent a message while it writes its reply.
func (r *rig) interrupted(text string, reply any) func(context.Context) any {
	return func(ctx context.Context) any {
		check(r.send(RunOf(ctx), journal.MessageReceived{}, text))
		return reply
	}
}

// expectHeard compares the latest request with one line for each message: its role, and the start of what it holds.
func (m *fakeModel) expectHeard(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, message := range m.requests[len(m.requests)-1].Messages {
		got = append(got, fmt.Sprint(message.Role, " ", message.Parts[0].Name, message.Parts[0].Text))
	}
	same := len(got) == len(want)
	for i := 0; same && i < len(got); i++ {
		same = strings.HasPrefix(got[i], want[i])
	}
	if !same {
		t.Fatalf("the model heard:\n%s\n\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

var needsManager = []policy.Rule{{Tool: "write", By: "manager"}}

const stillWaiting = "tool This call has not been made yet: it is waiting for approval from manager"

func TestAMessageFollowsTheResultsOfTheCallsInFlight(t *testing.T) {
	r, m := newRig(t), plays(calls("read", "write"), says("done"))
	r.define(loop.Agent{}, m)
	r.handle = func(_ context.Context, call *tool.Call) (*tool.Result, error) {
		return tool.Text("did"), r.send(call.Run, journal.MessageReceived{}, "during "+call.Name)
	}
	r.expect(r.run(task("go")), journal.Completed)
	m.expectHeard(t, "user go", "assistant read", "tool did", "tool did", "user during read", "user during write")
}

func TestAMessageThatBeatsTheEndIsAnsweredEvenAtTheLastTurn(t *testing.T) {
	r := newRig(t)
	m := plays(r.interrupted("and in French", says("hello")), says("bonjour"))
	r.define(loop.Agent{Limits: journal.Limits{Turns: 1}}, m)
	result := r.run(task("greet"))
	m.expectHeard(t, "user greet", "assistant hello", "user and in French", "user [This is your last turn")
	if result.Text() != "bonjour" || strings.Count(r.journal(result.ID), "run.ended") != 1 {
		t.Errorf("got %+v after:\n%s", result, r.journal(result.ID))
	}
	if err := r.send(result.ID, journal.MessageReceived{}, "late"); !errors.Is(err, store.ErrEnded) {
		t.Errorf("a message after the end got %v", err)
	}
}

func TestAMessageThatARunStopsShortOfIsCountedAndStaysOnTheThread(t *testing.T) {
	r := newRig(t)
	m := plays(r.interrupted("no peanuts", errors.New("bad key")), says("fine"))
	r.define(loop.Agent{}, m)
	in := task("cook")
	in.Thread = "t"
	if failed := r.run(in); failed.Status != journal.Failed || failed.Unanswered != 1 {
		t.Fatalf("got %+v", failed)
	}
	r.restart()
	r.expect(r.run(in), journal.Completed)
	m.expectHeard(t, "user cook", "user no peanuts", "user cook")
}

func TestAWaitingRunAnswersWithItsApprovalOpenAndAtNoCostInTurns(t *testing.T) {
	r := newRig(t)
	m := plays(calls("read", "write"), calls("read", "destroy"), says("not yet"), says("still not"), says("refunded"))
	m.info.Scripted = true
	r.define(loop.Agent{Approve: needsManager, Limits: journal.Limits{Turns: 2}}, m)
	run := r.run(task("refund"))
	approval := run.Waiting[0].ID
	for _, want := range []string{"not yet", "still not"} {
		run = r.ask(run, "any news?")
		if run.Reply != want || run.Unanswered != 0 || len(run.Waiting) != 1 || run.Waiting[0].ID != approval {
			t.Fatalf("got %+v after:\n%s", run, r.journal(run.ID))
		}
	}
	run = r.decide(run, Decision{Approve: true})
	r.expectCalls("read", "read", "write")
	m.expectHeard(t, "user refund", "assistant read", "tool did read", stillWaiting,
		"user any news?", "assistant read", "tool did read", "tool The call was not made: earlier calls are still waiting",
		"assistant not yet", "user any news?", "assistant still not",
		"user [A call that was waiting", "assistant write", "tool did write")
	if run.Text() != "refunded" || run.Reply != "" {
		t.Errorf("got %+v", run)
	}
}

func TestARunThatIsTakenToAnswerAMessageIsNotAtRest(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{Approve: needsManager}, plays(calls("write")))
	run := r.run(task("refund"))
	check(r.send(run.ID, journal.MessageReceived{}, "any news?"))
	r.expect(must(r.Runs.Result(t.Context(), run.ID)), journal.Queued)
	defer must(r.store.Claim(t.Context(), run.ID, func() {})).Abandon()
	r.expect(must(r.Runs.Result(t.Context(), run.ID)), journal.Running)
}

func TestAnAsideThatGoesWrongLeavesTheApprovalOpen(t *testing.T) {
	for problem, step := range map[string]any{
		"bad key":     errors.New("bad key"),
		"busy":        &model.Error{Fault: model.Transient, Message: "busy", RetryAfter: 2 * loop.ShortRetry},
		"in 4 turns":  calls("read"),
		"cut or":      &model.Reply{Stop: model.StopRefusal},
		"limit on to": &model.Reply{Parts: calls("read").Parts, Usage: model.Usage{InputTokens: 5000}},
	} {
		r, m := newRig(t), plays(calls("write"), step)
		r.define(loop.Agent{Approve: needsManager, Limits: journal.Limits{Tokens: 1000}}, m)
		run := r.ask(r.run(task("refund")), "any news?")
		r.expect(run, journal.Waiting)
		if contains(t, fmt.Sprint(run.Warnings), problem); run.Unanswered != 1 {
			t.Errorf("%s: got %+v", problem, run)
		}
		m.steps, r.called = []any{says("done")}, nil
		r.decide(run, Decision{Approve: true})
		r.expectCalls("write")
	}
}

func TestAWithdrawnCallIsNeverMadeThoughItsApprovalComes(t *testing.T) {
	approve := func(r *rig) {
		check(r.Decide(r.t.Context(), must(r.Runs.Waits(r.t.Context(), store.WaitFilter{}))[0], "ops", Decision{Approve: true}))
	}
	t.Run("by the user", func(t *testing.T) {
		r, m := newRig(t), plays(calls("write", "read"), says("dropped"))
		r.define(loop.Agent{Approve: needsManager}, m)
		run := r.run(task("refund"))
		check(r.send(run.ID, journal.MessageReceived{Withdraw: true}, "never mind"))
		approve(r)
		r.expect(must(r.Drive(t.Context(), run.ID)), journal.Completed)
		r.expectCalls()
		const withdrawn = "tool The call was not made: the user withdrew"
		m.expectHeard(t, "user refund", "assistant write", withdrawn, withdrawn, "user never mind")
	})
	t.Run("by the model", func(t *testing.T) {
		r := newRig(t)
		meanwhile := func(context.Context) any { approve(r); return calls(policy.WithdrawTool) }
		m := plays(calls("write"), meanwhile, says("dropped"))
		r.define(loop.Agent{Approve: needsManager}, m)
		r.expect(r.ask(r.run(task("refund")), "never mind"), journal.Completed)
		r.expectCalls()
		m.expectHeard(t, "user refund", "assistant write", stillWaiting, "user never mind",
			"assistant troupe__withdraw", "tool Withdrawn", "user [The waiting call of write was withdrawn")
	})
}

func leadOf(member string) loop.Agent {
	return loop.Agent{Members: []loop.Member{{ID: member, Agent: member, Tool: tool.Spec{Name: member}}}}
}

func TestALeadAnswersForAMemberThatWaitsAndCanWithdrawItsWork(t *testing.T) {
	r, m := newRig(t), plays(calls(`clerk {"message":"refund"}`), says("not yet"), calls(policy.WithdrawTool), says("dropped"))
	r.define(leadOf("clerk"), m)
	r.define(loop.Agent{Name: "clerk", Approve: needsManager}, plays(calls("write")))
	run := r.ask(r.run(task("refund")), "any news?")
	if r.expect(run, journal.Waiting); run.Reply != "not yet" {
		t.Errorf("got %+v", run)
	}
	approval := run.Waiting[0]
	r.expect(r.ask(run, "never mind"), journal.Completed)
	contains(t, m.heard(), "clerk did not finish: it was cancelled")
	contains(t, fmt.Sprint(r.Decide(t.Context(), approval, "ops", Decision{Approve: true})), "withdrawn")
	r.expectCalls()
}

func TestAMemberActsOnNoApprovalOnceItsWorkIsWithdrawn(t *testing.T) {
	r := newRig(t)
	r.define(leadOf("clerk"), plays(calls(`clerk {"message":"refund"}`, "write"), says("dropped")))
	r.define(loop.Agent{Name: "clerk", Approve: needsManager}, plays(calls("write")))
	run := r.run(task("refund"))
	approval := run.Waiting[0]
	check(r.Decide(t.Context(), approval, "ops", Decision{Approve: true}))
	check(r.send(run.ID, journal.MessageReceived{Withdraw: true}, "never mind"))
	if !must(r.store.Get(t.Context(), approval.Run)).Cancel {
		t.Error("a worker that took the member before its lead would make the call")
	}
	r.expect(must(r.Drive(t.Context(), run.ID)), journal.Completed)
	r.expectCalls()
}

func TestAWriteThatAWithdrawalCutsOffTwoLevelsDownNeedsAnApprovalToRepeat(t *testing.T) {
	r := newRig(t)
	r.define(leadOf("clerk"), plays(calls(`clerk {"message":"a"}`), calls("write"), says("done")))
	clerk := leadOf("intern")
	clerk.Name = "clerk"
	r.define(clerk, plays(calls(`intern {"message":"b"}`)))
	r.define(loop.Agent{Name: "intern"}, plays(calls("write")))
	in := task("go")
	in.ID = "top"
	r.handle = func(ctx context.Context, call *tool.Call) (*tool.Result, error) {
		if call.Run == in.ID {
			return tool.Text("again"), nil
		}
		check(r.send(in.ID, journal.MessageReceived{Withdraw: true}, "stop"))
		<-ctx.Done()
		return nil, ctx.Err()
	}
	r.expect(r.run(in), journal.Waiting)
	r.expectCalls("write")
}

func TestAForkFromAnyEventOfAnAsideAsksAgain(t *testing.T) {
	r, m := newRig(t), plays(calls("write"), calls("read"), says("not yet"))
	r.define(loop.Agent{Approve: needsManager}, m)
	run := r.ask(r.run(task("refund")), "any news?")
	for i, e := range must(r.store.Events(t.Context(), run.ID, 3, 0)) {
		id := fmt.Sprint("fork", i)
		must(r.Fork(t.Context(), run.ID, Forking{ID: id, At: e.Seq}))
		fork := must(r.Drive(t.Context(), id))
		r.expect(fork, journal.Waiting)
		r.expect(r.decide(fork, Decision{Approve: true}), journal.Completed)
		if got, want := strings.Count(m.heard(), "any news?"), min(i, 1); got != want {
			t.Errorf("a fork at %s has the message %d times, want %d", e.Type, got, want)
		}
	}
}

func TestAMessageIsRefusedIfNoModelWouldReadIt(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{Program: true}, plays(says("done")))
	id := must(r.Start(t.Context(), task("go")))
	if err := r.send(id, journal.MessageReceived{}, "hello"); !errors.Is(err, ErrNoModel) {
		t.Errorf("got %v", err)
	}
	r.define(loop.Agent{}, plays(says("done")))
	for _, text := range []string{" \n", strings.Repeat("x", MaxMessageBytes+1)} {
		if err := r.send(id, journal.MessageReceived{}, text); !errors.Is(err, ErrInvalid) {
			t.Errorf("a message of %d bytes got %v", len(text), err)
		}
	}
}

func TestAnUntrustedMessageMarksItsRun(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{}, plays(says("done")))
	id := must(r.Start(t.Context(), task("go")))
	check(r.send(id, journal.MessageReceived{Untrusted: true}, "from a mail"))
	if marks := must(r.Drive(t.Context(), id)).Marks; len(marks) != 1 || marks[0].Source != journal.FromMessage {
		t.Errorf("got %+v", marks)
	}
}
