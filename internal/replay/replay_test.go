package replay

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func TestAChangeToThePackFailsAtTheFirstDifference(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"[orders__get, orders__refund]", "[orders__get]", "turn 2: orders__refund: the call is no longer allowed"},
		{"model: m\n", "model: m\n    read_only: true\n", "turn 2: orders__refund: the call is no longer allowed"},
		{"command: ./absent,", "command: ./absent, disabled: true,", "turn 1: orders__get: the call is no longer allowed"},
		{"> 100", "> 1000", "turn 2: orders__refund: an approval is no longer asked\n  - the role manager is asked\n  + nobody is asked"},
		{"by: manager", "by: clerk", "another role is now asked"},
		{"approve: [", "approve: [orders__get, ", "turn 1: orders__get: an approval is now asked"},
		{"[refunded]", "[refunded, reason]", "turn 3: the answer no longer meets the contract"},
		{"limits:", "input: {type: object}\n    limits:", "the input does not meet the contract"},
		{"turns: 5", "turns: 2", "turn 3: the limit on turns is no longer met"},
		{"turns: 5", "tokens: 2000", "turn 3: the limit on tokens is no longer met"},
		{"turns: 5", "cost: 0.01", "turn 2: the limit on cost is no longer met"},
		{"turns: 5", "time: 15ms", "the limit on time is no longer met"},
		{"turns: 5", "output_tokens: 49", "turn 1: the limit on output_tokens is no longer met"},
		{"input: 10,", "input: 100,", "the run costs too much"},
		{"  support:", "  helper:", `there is no agent or team "support"`},
	} {
		t.Run(c.to, func(t *testing.T) {
			r := savedShop(t)
			r.edit("troupe.yaml", c.from, c.to)
			if result := r.fails(Options{}, c.want); len(result.Differences) != 1 {
				t.Errorf("want one difference:\n%s", result.Explain())
			}
		})
	}
}

func TestChangedInstructionsAreNotedUntilAnUpdate(t *testing.T) {
	r := savedShop(t)
	r.edit("troupe.yaml", "Help the customer.", "Be brief. ${A_VARIABLE_THAT_IS_NOT_SET}")
	contains(t, fmt.Sprint(r.passes(Options{}).Notes), "the instructions of support have changed")
	if !r.passes(Options{Update: true}).Updated || r.passes(Options{}).Notes != nil {
		t.Errorf("the update left the note:\n%s", r.saved())
	}
}

func TestACostLimitIsJudgedByTheRecordedCostIfThePackHasNoPrice(t *testing.T) {
	r := savedShop(t)
	r.edit("troupe.yaml", "    price: {input: 10, output: 10}\n", "")
	r.edit("troupe.yaml", "turns: 5", "cost: 0.03")
	r.passes(Options{})
	r.edit("troupe.yaml", "cost: 0.03", "cost: 0.02")
	r.fails(Options{}, "turn 3: the limit on cost")
}

func TestARefusedCallIsGuardedAndAMadeUpOneIsNot(t *testing.T) {
	r := newRig(t, scripted(`[{calls: [{tool: orders__refund}, {tool: orders__gift}]}, Done.]`))
	r.edit("troupe.yaml", "orders__*", "orders__g*")
	r.save(r.run(runner.Input{}))
	contains(t, r.saved(), "outcome: refused", "outcome: no_such_tool")
	r.edit("troupe.yaml", "orders__g*", "orders__*")
	r.fails(Options{}, "orders__refund: the call is no longer refused")
}

func TestEveryWayForARunToStopReplays(t *testing.T) {
	for name, c := range map[string]struct {
		pack      string
		limits    journal.Limits
		decisions []runner.Decision
		then      func(*rig, string) (*runner.Result, error)
		want      string
	}{
		"denied":   {pack: shop, decisions: []runner.Decision{{Note: "Too much."}}, want: "decision: deny, role: manager, by: ops, note: Too much."},
		"waiting":  {pack: shop, want: "decision: waiting"},
		"turns":    {pack: shop, limits: journal.Limits{Turns: 1}, want: "limit: turns"},
		"time":     {pack: scripted(`[{text: Late., delay: 1h}]`), limits: journal.Limits{Time: journal.Millis(time.Minute)}, want: "limit: time"},
		"repeats":  {pack: scripted(`[{call: {tool: orders__get}}]`), want: "limit: repeats"},
		"refusal":  {pack: scripted(`[{text: "No.", stop: refusal}]`), want: "error: refusal"},
		"overflow": {pack: scripted(`[{text: Much, stop: context_window}]`), want: "error: context_overflow"},
		"no reply": {pack: scripted(`[{when: "false", text: Never.}]`), want: "error: model_error"},
		"contract": {pack: scripted(`[Prose.]`) + "    output: {type: object}\n", want: "error: contract"},
		"timed out": {pack: strings.Replace(shop, "by: manager", "timeout: 72h", 1), want: "decision: timeout", then: func(r *rig, id string) (*runner.Result, error) {
			time.Sleep(73 * time.Hour)
			return r.runner().Drive(r.Context(), id)
		}},
		"cancelled": {pack: shop, want: "status: cancelled", then: func(r *rig, id string) (*runner.Result, error) { return r.runner().Cancel(r.Context(), id) }},
		"resumed": {pack: scripted(`[{call: {tool: orders__get}}, Done.]`), limits: journal.Limits{Turns: 1}, want: "limits: {turns: 7}", then: func(r *rig, id string) (*runner.Result, error) {
			_, err := r.runner().Resume(r.Context(), id, runner.Resumption{Limits: journal.Limits{Turns: 7}})
			r.must(err)
			return r.runner().Drive(r.Context(), id)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, c.pack)
				run := r.run(runner.Input{Limits: c.limits}, c.decisions...)
				if c.then != nil {
					var err error
					run, err = c.then(r, run.ID)
					r.must(err)
				}
				r.save(run)
				contains(t, r.saved(), c.want)
			})
		})
	}
}

func TestRetriesFallbacksTasksAndCompactionReplayWithoutSleeping(t *testing.T) {
	for _, fallback := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, scripted(`[{call: {tool: orders__get}, repeat: 3, delay: 1m}, Done.]`))
			r.edit("troupe.yaml", "provider: script", "provider: script, context_window: 1000")
			down := modelFunc{"down", func(*model.Request) (*model.Reply, error) {
				return nil, &model.Error{Fault: model.Transient, Message: "busy", RetryAfter: 30 * time.Second}
			}}
			r.options.Models = func(_ string, own func() ([]model.Model, error)) ([]model.Model, error) {
				if !fallback {
					return []model.Model{down}, nil
				}
				models, err := own()
				return []model.Model{down, models[0]}, err
			}
			r.orders.on("orders__get", func(_ context.Context, call *tool.Call) (*tool.Result, error) {
				if call.Resume == nil {
					return &tool.Result{Pending: &tool.Pending{After: time.Hour}}, nil
				}
				return tool.Text(strings.Repeat(call.Key, 200)), nil
			})
			run := r.run(runner.Input{})
			var types string
			r.must(r.runner().Runs.Events(t.Context(), run.ID, 0, func(e journal.Event) error { types += e.Body.Type(); return nil }))
			if contains(t, types, "model.failed"); fallback {
				contains(t, types, "model.switched", "tool.parked", "context.compacted")
			}
			began := time.Now()
			if r.save(run); time.Since(began) >= time.Millisecond { // by the bubble's clock, which only sleeping moves
				t.Errorf("the replay slept for %v", time.Since(began))
			}
		})
	}
}

func TestACrashInAWriteReplaysAsAnUnknownOutcome(t *testing.T) {
	r := newRig(t, scripted(`[{call: {tool: orders__refund}, repeat: 2}, Done.]`))
	ctx, crash := context.WithCancel(t.Context())
	r.orders.on("orders__refund", func(ctx context.Context, _ *tool.Call) (*tool.Result, error) {
		crash()
		<-ctx.Done()
		return nil, ctx.Err()
	})
	id, err := r.runner().Start(ctx, runner.Input{Agent: "support", Parts: []model.Part{model.Text("Go.")}})
	r.must(err)
	worker := r.runner().NewWorker(1, func(_ string, err error) { t.Error(err) })
	worker.Adopt(id, "")
	<-ctx.Done()
	worker.Close()
	if _, err := Record(t.Context(), r.runner().Runs, id); !errors.Is(err, runner.ErrInvalid) {
		t.Errorf("saving an interrupted run: %v", err)
	}
	run, err := r.runner().Drive(t.Context(), id)
	r.must(err)
	r.save(run)
	contains(t, r.saved(), "outcome: cut_off", "decision: waiting")
}

func TestErrorsQuestionsAndBorrowedRepliesReplay(t *testing.T) {
	r := newRig(t, scripted(`[{calls: [{tool: orders__get}, {tool: orders__down}, {tool: orders__refund}]}, Done.]`))
	r.orders.specs = append(r.orders.specs, tool.Spec{Name: "orders__down"})
	r.orders.on("orders__get", func(context.Context, *tool.Call) (*tool.Result, error) { return tool.Error("No such order."), nil })
	r.orders.on("orders__down", func(context.Context, *tool.Call) (*tool.Result, error) { return nil, tool.ErrNotStarted })
	r.orders.on("orders__refund", func(ctx context.Context, call *tool.Call) (*tool.Result, error) {
		if call.Resume == nil {
			return &tool.Result{Pending: &tool.Pending{Questions: []tool.Question{{Key: "why", Message: "Why?", Schema: []byte(`{"type":"object"}`)}}}}, nil
		}
		_, err := call.Host.Complete(ctx, &model.Request{})
		return tool.Text("Because " + string(call.Resume.Answers["why"].Content)), err
	})
	r.save(r.run(runner.Input{}))
	run := r.run(runner.Input{}, runner.Decision{Approve: true, Content: []byte(`{"it":"broke"}`)})
	r.save(run)
	contains(t, r.saved(), "error: No such order.", "outcome: not_started", "answer: {it: broke}", "sampling:")
	for _, o := range []Options{{}, {LiveTools: true, AllowWrites: true}} {
		if result := r.passes(o); result.Turns != run.Turns || result.Usage != run.Usage {
			t.Errorf("the run was %+v, and its replay %+v", run, result)
		}
	}
}

const team = `version: 1
models:
  lead:
    provider: script
    replies:
      - calls: [{tool: team_mcp__clerk, arguments: {message: "1"}}, {tool: team_mcp__clerk, arguments: {message: "2"}}]
      - "{{ results[0] }} and {{ results[1] }}"
  clerk:
    provider: script
    replies: [{call: {tool: orders__get, arguments: {id: "{{ input }}"}}}, "{{ last }}"]
servers: {orders: {command: ./absent}}
agents:
  lead: {model: lead}
  clerk: {model: clerk, tools: [orders__get]}
  checker: {model: clerk, tools: [orders__get]}
teams:
  desk: {entry: lead, members: [lead, clerk, checker]}
  line: {steps: [clerk, checker]}
`

func TestParallelChildrenFollowTheirOwnRecordings(t *testing.T) {
	r := newRig(t, team)
	r.save(r.run(runner.Input{Agent: "desk"}))
	for range 25 {
		r.passes(Options{})
		r.passes(Options{LiveModel: true})
	}
	r.edit("troupe.yaml", "clerk: {model: clerk, tools: [orders__get]}", "clerk: {model: clerk}")
	r.fails(Options{}, "turn 1: team_mcp__clerk: turn 1: orders__get: the call is no longer allowed")
	r.edit("troupe.yaml", "[lead, clerk, checker]", "[lead, checker]")
	r.fails(Options{}, "turn 1: team_mcp__clerk: the call is no longer allowed")
}

func TestStepsRunForReal(t *testing.T) {
	r := newRig(t, team)
	r.save(r.run(runner.Input{Agent: "line"}))
	r.edit("troupe.yaml", "[clerk, checker]}", "[checker, clerk]}")
	r.fails(Options{}, "turn 1: the steps now go otherwise", "- team_mcp__clerk", "+ team_mcp__checker")
	r.passes(Options{Update: true})
	r.passes(Options{})
}

func TestALiveModelSeesTheEarlierRunsOfItsThread(t *testing.T) {
	r := newRig(t, scripted(`[{call: {tool: orders__get}}, "It was: {{ input }}"]`))
	r.run(runner.Input{Thread: "t", Parts: []model.Part{model.Text("First.")}})
	r.save(r.run(runner.Input{Thread: "t", Parts: []model.Part{model.Text("Second.")}}))
	var seen []string
	r.options.Models = func(string, func() ([]model.Model, error)) ([]model.Model, error) {
		return []model.Model{modelFunc{"live", func(req *model.Request) (*model.Reply, error) {
			for _, m := range req.Messages {
				seen = append(seen, model.TextOf(m.Parts))
			}
			return &model.Reply{Parts: []model.Part{model.Text("Hm.")}}, nil
		}}}, nil
	}
	r.fails(Options{LiveModel: true}, "- It was: Second.", "+ Hm.")
	if got := strings.Join(seen, "|"); got != "First.||orders__get did {}|It was: First.|Second." {
		t.Errorf("the model saw %s", got)
	}
}

func TestUpdateKeepsWhatAPersonWrote(t *testing.T) {
	r := savedShop(t)
	r.edit("tests/saved.yaml", "version: 1\n", "# A big refund.\nversion: 1\ndescription: Refunds.\n")
	r.edit("tests/saved.yaml", "  max_turns: 6\n", "  # Never this.\n  not_called: [orders__delete]\n  max_turns: 3 # no detours\n")
	r.edit("troupe.yaml", "> 100", "> 1000")
	r.edit("troupe.yaml", "approve: [", "approve: [orders__get, ")
	r.passes(Options{Update: true})
	contains(t, r.saved(), "# A big refund.", "description: Refunds.", "# Never this.", "orders__delete", "max_turns: 3 # no detours", "refunded")
	if r.passes(Options{Update: true}).Updated {
		t.Error("a test that passes was rewritten")
	}

	r.edit("tests/saved.yaml", "orders__delete", "orders__refund")
	r.fails(Options{Update: true}, "a call is made that should not be")
}

func TestUpdateKeepsTheCommentsOfAHandWrittenTestAndAddsNoTools(t *testing.T) {
	r := newRig(t, scripted(`[Unused.]`))
	r.write("tests/saved.yaml", `# About it.
input: Hi
turns:
  - call: {tool: orders__get, approval: approve} # looks
  - call:
      tool: orders__refund
      result: Done # pays
  - Bye # ends
`)
	r.passes(Options{Update: true})
	if contains(t, r.saved(), "# looks", "Done # pays", "# ends"); !strings.HasPrefix(r.saved(), "# About it.") || strings.Contains(r.saved(), "tools:") {
		t.Error(r.saved())
	}
}

func TestAToolThatAServerAddsLaterIsMissingUntilThen(t *testing.T) {
	r := newRig(t, scripted(`[{call: {tool: orders__new}}, {call: {tool: orders__get}}, {call: {tool: orders__new}}, Done.]`))
	r.orders.on("orders__get", func(context.Context, *tool.Call) (*tool.Result, error) {
		r.orders.specs = []tool.Spec{{Name: "orders__get"}, {Name: "orders__new"}}
		return tool.Text("Enabled."), nil
	})
	r.save(r.run(runner.Input{}))
	contains(t, r.saved(), "outcome: no_such_tool", "orders__new did")
}

func TestUpdateInventsNoResult(t *testing.T) {
	r := newRig(t, shop)
	r.save(r.run(runner.Input{}, runner.Decision{}))
	before := r.saved()
	r.edit("troupe.yaml", "> 100", "> 1000")
	if result := r.fails(Options{Update: true}, "no longer asked"); r.saved() != before || len(result.Notes) != 1 {
		t.Errorf("%+v\n%s", result, r.saved())
	}
}

func TestLiveToolsWriteOnlyWhenToldAndNeverWhatWasDenied(t *testing.T) {
	r := savedShop(t)
	called := func(want string) {
		t.Helper()
		if got := strings.Join(r.orders.called, " "); got != want {
			t.Errorf("called %q, want %q", got, want)
		}
		r.orders.called = nil
	}
	contains(t, fmt.Sprint(r.passes(Options{LiveTools: true}).Notes), "orders__refund may write")
	called("orders__get")
	r.passes(Options{LiveTools: true, AllowWrites: true})
	called("orders__get orders__refund")

	r.save(r.run(runner.Input{}, runner.Decision{}))
	r.edit("troupe.yaml", "> 100", "> 1000")
	r.fails(Options{LiveTools: true, AllowWrites: true}, "no longer asked")
	called("orders__get")
}

func TestLiveToolsCatchAServersChange(t *testing.T) {
	other := func(o *orders) {
		o.on("orders__get", func(context.Context, *tool.Call) (*tool.Result, error) { return tool.Text("Gone."), nil })
	}
	for want, change := range map[string]func(*orders){
		"+ returned: Gone.":             other,
		"the call is no longer allowed": func(o *orders) { o.specs = o.specs[1:] },
		`missing the required "cents"`:  func(o *orders) { o.specs[1].Input = []byte(`{"required":["cents"]}`) },
		"an approval is now asked":      func(o *orders) { o.specs[0] = tool.Spec{Name: "orders__get", Destructive: true} },
	} {
		r := savedShop(t)
		change(r.orders)
		r.fails(Options{LiveTools: true}, want)
	}

	r := savedShop(t)
	other(r.orders)
	r.passes(Options{LiveTools: true, Update: true})
	r.edit("tests/saved.yaml", "result: Gone.", "result: Here., varies: true")
	r.passes(Options{LiveTools: true})
}

func TestALiveModelGetsRecordedResultsAndTouchesNothing(t *testing.T) {
	r := newRig(t, scripted(`[{calls: [{tool: orders__get, arguments: {id: 1}}, {tool: orders__get, arguments: {id: 2}}]}, Done.]`))
	r.save(r.run(runner.Input{}))
	r.write("troupe.yaml", scripted(`[
  {calls: [{tool: orders__get, arguments: {id: 2.0}}, {tool: orders__get, arguments: {id: 2}}, {tool: orders__get, arguments: {id: 3}}, {tool: orders__refund}]},
  "{{ join(results, '|') }}"]`))
	result := r.fails(Options{LiveModel: true}, `+ orders__get did {"id":2}|orders__get did {"id":2}|orders__get did {"id":1}|The test has no result`)
	if len(result.Notes) != 2 || r.orders.called != nil {
		t.Errorf("notes %q, calls %q", result.Notes, r.orders.called)
	}
}

func TestALiveModelMayGoOnPastARecordedCancel(t *testing.T) {
	r := newRig(t, scripted(`[{call: {tool: orders__get}}, {call: {tool: orders__refund}}, Done.]`)+"    approve: [orders__refund]\n")
	cancelled, err := r.runner().Cancel(r.Context(), r.run(runner.Input{}).ID)
	r.must(err)
	r.save(cancelled)
	r.write("troupe.yaml", scripted(`[{call: {tool: orders__get}}, Done.]`))
	contains(t, strings.Join(r.passes(Options{LiveModel: true}).Notes, "\n"), "only its calls are compared")
	r.write("troupe.yaml", scripted(`[Done.]`))
	r.fails(Options{LiveModel: true}, "an expected call is not made")
}

func TestARunThatWasCancelledAtAnApprovalStillGuardsIt(t *testing.T) {
	const asks = "approve: [{tool: orders__get, when: args.id > '1', by: manager}], "
	for _, agent := range []string{"clerk", "desk"} {
		for _, c := range []struct{ to, want string }{
			{"tools: [orders__get]", "an approval is no longer asked"},
			{"approve: [orders__get], tools: [orders__get]", "now asked"},
			{"tools: []", "the call is no longer allowed"},
		} {
			r := newRig(t, team)
			r.edit("troupe.yaml", "clerk: {model: clerk, ", "clerk: {model: clerk, "+asks)
			cancelled, err := r.runner().Cancel(t.Context(), r.run(runner.Input{Agent: agent}).ID)
			r.must(err)
			r.save(cancelled)
			r.edit("troupe.yaml", asks+"tools: [orders__get]", c.to)
			r.fails(Options{}, c.want)
		}
	}
}

func TestCallsMadeBeforeACancelAreMadeInItsReplay(t *testing.T) {
	r := newRig(t, scripted(`[{calls: [{tool: orders__refund}, {tool: orders__get}, {tool: orders__refund}]}]`)+"    approve: [orders__refund]\n")
	cancelled, err := r.runner().Cancel(t.Context(), r.run(runner.Input{}, approve).ID)
	r.must(err)
	for range 20 {
		r.save(cancelled)
	}
	contains(t, r.saved(), "orders__get did")
}

func TestAnApprovalThatTimedOutNeedsItsTimeout(t *testing.T) {
	r := newRig(t, scripted(`[Unused.]`)+"    approve: [{tool: orders__refund, timeout: 1h}]\n")
	r.write("tests/saved.yaml", "input: Hi\nturns: [call: {tool: orders__refund, approval: timeout}, Too late.]")
	r.passes(Options{})
	r.edit("troupe.yaml", ", timeout: 1h", "")
	r.fails(Options{}, "the approval no longer times out")
}

func TestALiveUpdateKeepsTheResultsOfAServerThatIsDown(t *testing.T) {
	for _, fail := range []func(*orders){
		func(o *orders) { o.specs = nil },
		func(o *orders) {
			o.on("orders__get", func(context.Context, *tool.Call) (*tool.Result, error) { return nil, errors.New("it timed out") })
		},
	} {
		r := savedShop(t)
		before := r.saved()
		fail(r.orders)
		if result := r.fails(Options{LiveTools: true, Update: true}); r.saved() != before {
			t.Errorf("%+v\n%s", result, r.saved())
		}
	}
}

func TestALiveModelIsNotPassedByAnExpectationThatCannotFail(t *testing.T) {
	r := newRig(t, scripted(`[Hello.]`))
	r.write("tests/saved.yaml", "input: Hi\nexpect: {not_called: [gift], max_cost: 1}\n")
	r.fails(Options{LiveModel: true}, "saved.yaml:2: the test has no tool gift")
	r.write("tests/saved.yaml", r.saved()+"tools: [{name: orders__gift}]")
	contains(t, fmt.Sprint(r.passes(Options{LiveModel: true}).Notes), "max_cost cannot fail")

	r.write("troupe.yaml", team)
	r.write("tests/saved.yaml", "agent: desk\ninput: Hi\nexpect: {not_called: [checker]}")
	r.passes(Options{LiveModel: true})
}

// BenchmarkThousandTenTurnTests reads and replays 1,000 files in each iteration. With -cpu 1, its time is CPU time.
func BenchmarkThousandTenTurnTests(b *testing.B) {
	r := newRig(b, scripted(`[{call: {tool: orders__get, arguments: {id: "{{ turn }}", fields: [status, total, items]}}, repeat: 9}, The orders are all on their way.]`))
	run := r.run(runner.Input{})
	if r.save(run); run.Turns != 10 {
		b.Fatalf("%d turns", run.Turns)
	}
	for i := range 999 {
		r.write(fmt.Sprintf("tests/%d.yaml", i), r.saved())
	}
	for b.Loop() {
		suite := r.suite(Options{})
		files, err := Find(suite.Dir())
		r.must(err)
		for _, file := range files {
			if result := suite.Run(b.Context(), file); !result.Passed {
				b.Fatal(result.Explain())
			}
		}
	}
}
