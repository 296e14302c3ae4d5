package runner

import (
	"context"
	"errors"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

func members(names ...string) (all []loop.Member) {
	for _, name := range names {
		all = append(all, loop.Member{ID: name, Agent: name, Tool: tool.Spec{Name: name}})
	}
	return all
}

const job = ` {"message":"do it"}`

// chain defines main, child and grandchild, the last of which needs an approval.
func (r *rig) chain(limits journal.Limits) (lead *fakeModel) {
	lead = plays(calls("child"+job), says("all done"))
	r.define(loop.Agent{Members: members("child"), Limits: limits}, lead)
	r.define(loop.Agent{Name: "child", Members: members("grandchild")}, plays(calls("grandchild"+job), says("child done")))
	r.define(loop.Agent{Name: "grandchild"}, plays(calls("destroy"), says("grandchild done")))
	return lead
}

func TestGrandchildsApprovalIsTheWholeTreesWait(t *testing.T) {
	r := newRig(t)
	lead := r.chain(journal.Limits{})
	result := r.run(task("go"))
	if waiting := must(r.Runs.List(t.Context(), store.Filter{TopLevel: true}, journal.Waiting)); len(waiting) != 1 {
		t.Errorf("listed %d waiting runs", len(waiting))
	}
	result = r.decide(result, yes)
	r.expect(result, journal.Completed)
	r.expectCalls("destroy")
	contains(t, lead.heard(), "child done")
	if result.Usage.InputTokens != 6*8 || result.Turns != 2 {
		t.Errorf("got %+v", result)
	}
}

func TestCancelCoversTheTree(t *testing.T) {
	r := newRig(t)
	r.chain(journal.Limits{})
	id := r.run(task("go")).ID
	r.Agents = nil
	r.expect(must(r.Cancel(t.Context(), id)), journal.Cancelled)
	if cancelled := must(r.Runs.List(t.Context(), store.Filter{Root: id}, journal.Cancelled)); len(cancelled) != 3 {
		t.Errorf("%d of 3 runs are cancelled", len(cancelled))
	}
}

func TestBudgetCoversTheTree(t *testing.T) {
	r := newRig(t)
	r.chain(journal.Limits{Tokens: 20})
	if result := r.run(task("go")); result.Limit != "tokens" || result.Usage.InputTokens != 16 {
		t.Errorf("got %+v", result)
	}
}

func TestATreeThatItsBudgetStoppedGoesOnWithNothingRepeated(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{Members: members("child"), Limits: journal.Limits{Tokens: 25}}, plays(calls("child"+job), says("all done")))
	r.define(loop.Agent{Name: "child", Members: members("grandchild")}, plays(calls("grandchild"+job), says("child done")))
	r.define(loop.Agent{Name: "grandchild"}, plays(calls("write"), says("grandchild done")))
	id := r.run(task("go")).ID
	r.expectCalls("write")
	r.restart()
	r.expect(r.resume(id, Resumption{}), journal.LimitReached)
	result := r.resume(id, Resumption{Limits: journal.Limits{Tokens: 1000}})
	r.expectCalls("write")
	if result.Text() != "all done" || result.Usage.InputTokens != 6*8 || result.ToolCalls != 1 {
		t.Errorf("got %+v", result)
	}
}

func TestAChildsOwnBudgetHoldsWhenItsTreeIsResumed(t *testing.T) {
	for name, limits := range map[string]journal.Limits{"tokens": {Tokens: 40}, "cost": {Cost: 0.035}} {
		r, lead := newRig(t), plays(calls("child"+job), says("all done"))
		child := plays(calls("read"))
		r.define(loop.Agent{Members: members("child"), Limits: journal.Limits{Tokens: 20}}, lead)
		r.define(loop.Agent{Name: "child", Limits: limits}, child)
		id := r.run(task("go")).ID
		r.expect(r.resume(id, Resumption{Limits: journal.Limits{Tokens: 30}}), journal.LimitReached)
		r.expect(r.resume(id, Resumption{Limits: journal.Limits{Tokens: 1000}}), journal.Completed)
		contains(t, lead.heard(), "it reached its limit on "+name)
		if len(child.requests) != 4 {
			t.Errorf("a limit on %s that pays for 4 replies allowed %d", name, len(child.requests))
		}
	}
}

func TestGuardsComeFromTheRunsOwnAncestry(t *testing.T) {
	r, child := newRig(t), plays(calls("child"+job, "main"+job, "other"+job, "other"), says("done"))
	r.define(loop.Agent{Members: members("child"), Limits: journal.Limits{Depth: 2}}, plays(calls("child"+job), says("done")))
	r.define(loop.Agent{Name: "child", Members: members("child", "main", "other")}, child)
	other := plays(calls("deep"+job), says("done"))
	r.define(loop.Agent{Name: "other", Members: members("deep"), Limits: journal.Limits{Depth: 9, Turns: 2}}, other)
	r.expect(r.run(task("go")), journal.Completed)
	contains(t, child.heard(), "self-call rejected", "ancestor-cycle rejected", "missing required 'message'")
	contains(t, other.heard(), "excessive team depth: 3 exceeds max_team_depth 2")
}

func TestCappedOrMissingChildIsAnErrorToItsParent(t *testing.T) {
	r, lead := newRig(t), plays(calls("child"+job, "absent"+job), says("done"))
	r.define(loop.Agent{Members: members("child", "absent")}, lead)
	r.define(loop.Agent{Name: "child", Limits: journal.Limits{Turns: 1}}, plays(calls("read")))
	r.expect(r.run(task("go")), journal.Completed)
	contains(t, lead.heard(), "child did not finish: it reached its limit on turns", "no agent absent")
}

// deafToCancel is the store of a process that dies before it can cancel anything.
type deafToCancel struct{ store.Store }

func (deafToCancel) Cancel(context.Context, string) error { return nil }

func TestChildLeftBehindByAFailedParentCancelsItself(t *testing.T) {
	r := newRig(t)
	r.chain(journal.Limits{})
	waiting := r.run(task("go"))
	writer := must(r.store.Claim(t.Context(), waiting.ID, nil))
	if err := writer.Append(t.Context(), store.Change{State: store.Ready, Events: []store.Event{{Type: "tool.finished", Data: []byte("{")}}}); err != nil {
		t.Fatal(err)
	}
	r.restart()
	r.Runner.store = deafToCancel{r.store}
	r.expect(must(r.Drive(t.Context(), waiting.ID)), journal.Failed)

	r.decide(waiting, yes)
	r.expectCalls()
	r.expect(must(r.Runs.Result(t.Context(), waiting.Waiting[0].Run)), journal.Cancelled)
}

func TestNextChildDoesNotRepeatACutOffWriteUnasked(t *testing.T) {
	r := newRig(t)
	r.handle = func(context.Context, *tool.Call) (*tool.Result, error) { return nil, errors.New("the server died") }
	r.define(loop.Agent{Members: members("child")}, plays(calls("child"+job), calls("child"+job), calls("child"+job), says("done")))
	r.define(loop.Agent{Name: "child"}, plays(calls("write"), says("unsure"), calls("write"), says("sure"), calls("write"), says("sure")))
	result := r.run(task("go"))
	r.expectCalls("write")
	r.handle = nil
	r.expect(r.decide(result, yes), journal.Completed)
	r.expectCalls("write", "write", "write")
}
