package runner

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func TestToolResultsReachTheModelAndTheAnswerEndsTheRun(t *testing.T) {
	r, m := newRig(t), plays(calls("read", "write"), says("done"))
	r.define(loop.Agent{}, m)
	result := r.run(task("go"))
	r.expect(result, journal.Completed)
	contains(t, m.heard(), "go\n", "did read\ndid write")
	if result.Text() != "done" || result.Turns != 2 || result.ToolCalls != 2 || result.Usage.CostUSD != 0.02 {
		t.Errorf("got %+v", result)
	}
}

func TestCutOrRefusedReplyIsNeverCompleted(t *testing.T) {
	for stop, want := range map[model.Stop]string{
		model.StopLength: "output_tokens", model.StopRefusal: "refusal", model.StopFiltered: "content_filter",
		model.StopWindow: "context_overflow", "SOMETHING_NEW": "unknown_stop",
	} {
		r, reply := newRig(t), says("half an ans")
		reply.Stop = stop
		r.define(loop.Agent{}, plays(reply))
		result := r.run(task("go"))
		got := result.Limit
		if result.Error != nil {
			got = result.Error.Code
		}
		if got != want || result.Output != nil {
			t.Errorf("stop %s: got %+v, want %s", stop, result, want)
		}
	}
}

func TestBadCallsAreRefusedAndTheRunGoesOn(t *testing.T) {
	cut := calls("read", "write")
	cut.Stop = model.StopLength
	r, m := newRig(t), plays(calls(`read {"path":"a`, "reed", "destroy", "read [1]"), cut, says("done"))
	r.define(loop.Agent{ToolGlobs: []string{"read", "write"}}, m)
	r.expect(r.run(task("go")), journal.Completed)
	r.expectCalls("read")
	contains(t, m.heard(), `You wrote: {"path":"a`, "Did you mean read?", `no tool named "destroy"`, "You wrote: [1]", "length limit")
}

func TestReadOnlyAgentCannotCallAWrite(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{ReadOnly: true}, plays(calls("write", "read"), says("done")))
	r.run(task("go"))
	r.expectCalls("read")
}

func TestReadsRunSideBySideAndWritesInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := newRig(t), time.Now()
		starts := make(chan time.Duration, 5)
		r.handle = func(context.Context, *tool.Call) (*tool.Result, error) {
			starts <- time.Since(began)
			time.Sleep(time.Second)
			return tool.Text("ok"), nil
		}
		r.define(loop.Agent{}, plays(calls("read", "read", "write", "write", "read"), says("done")))
		r.run(task("go"))
		for i, want := range []time.Duration{0, 0, 1, 2, 3} {
			if got := <-starts; got != want*time.Second {
				t.Errorf("call %d started at %v, want %ds", i+1, got, want)
			}
		}
	})
}

func TestEachLimitStopsTheRunAndCanBeRaised(t *testing.T) {
	for name, c := range map[string]struct {
		limits, raised journal.Limits
		turns          int
	}{
		"turns":   {journal.Limits{Turns: 2}, journal.Limits{Turns: 9}, 2},
		"tokens":  {journal.Limits{Tokens: 25}, journal.Limits{Tokens: 999}, 3},
		"cost":    {journal.Limits{Cost: 0.015}, journal.Limits{Cost: 9}, 2},
		"time":    {journal.Limits{Time: journal.Millis(2500 * time.Millisecond)}, journal.Limits{Time: journal.Millis(time.Hour)}, 3},
		"repeats": {journal.Limits{Repeats: 2}, journal.Limits{Repeats: 9}, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.handle = func(ctx context.Context, _ *tool.Call) (*tool.Result, error) {
				_ = ctxtime.Sleep(ctx, time.Second)
				return tool.Text("same"), ctx.Err()
			}
			r.define(loop.Agent{Limits: c.limits}, plays(calls("read"), calls("read"), calls("read"), calls("read"), says("done")))
			result := r.run(task("go"))
			for range 2 {
				if result.Limit != name || result.Turns != c.turns {
					t.Fatalf("%s: got %+v", name, result)
				}
				r.restart()
				result = r.resume(result.ID, Resumption{})
			}
			r.expect(r.resume(result.ID, Resumption{Limits: c.raised}), journal.Completed)
		})
	}
}

func TestCostLimitNeedsAPrice(t *testing.T) {
	m := plays(says("done"))
	m.info.Price = nil
	if _, err := NewAgent(loop.Agent{Limits: journal.Limits{Cost: 1}}, nil, m); !errors.Is(err, ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestAnswerIsRepairedABoundedNumberOfTimes(t *testing.T) {
	schema := must(contract.Compile(json.RawMessage(`{"type":"object","required":["answer"]}`)))
	r, m := newRig(t), plays(says("sure!"), says("{}"), says("```json\n{\"answer\": 1}\n```"), says("never"))
	r.define(loop.Agent{Output: schema}, m)
	if result := r.run(task("go")); string(result.Output) != `{"answer":1}` {
		t.Errorf("got %+v", result)
	}
	contains(t, m.heard(), "not valid JSON", "answer")
	if result := r.run(task("go")); result.Error.Code != "contract" || result.RawOutput != "never" || result.Turns != 3 {
		t.Errorf("got %+v", result)
	}

	r.define(loop.Agent{Input: schema}, m)
	if _, err := r.Run(t.Context(), task("{}")); !errors.Is(err, ErrInvalid) {
		t.Errorf("input that misses its contract: got %v", err)
	}
}

func TestRetriesAreBoundedThenFallBackThenAskForARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy := &model.Error{Fault: model.Transient, Message: "busy"}
		r, first, second := newRig(t), plays(calls("read"), busy), plays(busy, busy, busy, busy, says("done"))
		second.info.Name = "backup"
		r.define(loop.Agent{}, first, second)
		result := r.run(task("go"))
		r.expect(result, journal.RetryRequired)
		if len(first.requests) != 3 || len(second.requests) != 4 {
			t.Errorf("%d and %d requests", len(first.requests), len(second.requests))
		}
		r.expect(r.resume(result.ID, Resumption{}), journal.Completed)
		r.expectCalls("read")
		contains(t, second.heard(), "did read")
	})
}

func TestLongRetryAfterParksTheRunUntilItIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, m := newRig(t), plays(&model.Error{Fault: model.Transient, Message: "quota", RetryAfter: 3 * time.Hour}, says("done"))
		r.define(loop.Agent{}, m)
		result := r.run(task("go"))
		r.expect(result, journal.RetryRequired)
		if time.Until(result.RetryAt) != 3*time.Hour || result.Error.Message != "quota" {
			t.Errorf("got %+v", result)
		}
		go r.NewWorker(1, func(_ string, err error) { t.Error(err) }).Work(t.Context())
		time.Sleep(3*time.Hour + 2*time.Second)
		r.expect(must(r.Runs.Result(t.Context(), result.ID)), journal.Completed)
		r.Drain(t.Context())
	})
}

func TestPermanentFaultIsNotRetried(t *testing.T) {
	r, m := newRig(t), plays(errors.New("no credit"))
	r.define(loop.Agent{}, m)
	if result := r.run(task("go")); result.Status != journal.Failed || len(m.requests) != 1 {
		t.Errorf("got %+v after %d requests", result, len(m.requests))
	}
}

func TestSecretsReachNeitherJournalNorModel(t *testing.T) {
	const secret = "hunter2-hunter2"
	r, m := newRig(t), plays(calls("read"), says("it is "+secret))
	r.Redactor = redact.New(secret)
	r.Calls.Redactor = r.Redactor
	r.specs[0].Description = "uses " + secret
	r.handle = func(context.Context, *tool.Call) (*tool.Result, error) { return tool.Text("key=" + secret), nil }
	r.define(loop.Agent{Instructions: secret}, m)
	result := r.run(task(secret))
	seen := r.journal(result.ID) + m.heard() + m.requests[0].Instructions + m.requests[0].Tools[0].Description + result.Text()
	if strings.Contains(seen, secret) || !strings.Contains(seen, "key=") {
		t.Error(seen)
	}
}

func TestAServerNeverGetsItsStateBackRedacted(t *testing.T) {
	const secret = "hunter2-hunter2"
	r, m := newRig(t), plays(calls("write"), says("done"))
	r.Redactor = redact.New(secret)
	r.handle = func(context.Context, *tool.Call) (*tool.Result, error) {
		return &tool.Result{Pending: &tool.Pending{State: []byte(`"key=` + secret + `"`), After: time.Hour}}, nil
	}
	r.define(loop.Agent{}, m)
	r.expect(r.run(task("go")), journal.Completed)
	r.expectCalls("write")
	contains(t, m.heard(), "holds a secret")
}

func TestPanickingToolHarmsOnlyItsCall(t *testing.T) {
	r, m := newRig(t), plays(calls("write"), says("done"))
	r.handle = func(context.Context, *tool.Call) (*tool.Result, error) { panic("oops") }
	r.define(loop.Agent{}, m)
	r.expect(r.run(task("go")), journal.Completed)
	contains(t, m.heard(), "oops", "outcome is unknown")
}

func TestChangedToolsAreSeenAtTheNextTurn(t *testing.T) {
	r, m := newRig(t), plays(calls("write"), calls("fresh"), says("done"))
	r.handle = func(context.Context, *tool.Call) (*tool.Result, error) {
		r.specs = []tool.Spec{{Name: "fresh"}}
		return tool.Text("ok"), nil
	}
	r.define(loop.Agent{}, m)
	r.run(task("go"))
	r.expectCalls("write", "fresh")
}
