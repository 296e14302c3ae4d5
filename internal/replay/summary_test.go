package replay

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

const summarising = `version: 1
models:
  m: {provider: script, context_window: 2000, replies: [{call: {tool: orders__get, arguments: {id: "{{turn}}"}}, repeat: 15}, Done.]}
  cheap: {provider: script, price: {input: 100, output: 100}, replies: [{text: "Plan: read 15 orders.", usage: {input_tokens: 1000}}]}
servers: {orders: {command: ./absent}}
agents:
  support: {model: m, tools: [orders__*], limits: {turns: 20}, context: {summary_model: cheap}}
`

func TestSummariesAreReplayedWithTheirCost(t *testing.T) {
	r := newRig(t, summarising)
	r.orders.on("orders__get", func(context.Context, *tool.Call) (*tool.Result, error) {
		return tool.Text(strings.Repeat("An order. ", 120)), nil
	})
	run := r.run(runner.Input{})
	r.save(run)
	contains(t, r.saved(), "summaries:", "Plan: read 15 orders.", "model: cheap")
	if got := r.passes(Options{}).Usage.CostUSD; run.Usage.CostUSD < 0.2 || fmt.Sprintf("%.6f", got) != fmt.Sprintf("%.6f", run.Usage.CostUSD) {
		t.Errorf("the run cost %v, and its replay %v", run.Usage.CostUSD, got)
	}

	r.edit("troupe.yaml", "turns: 20", "turns: 20, cost: 0.15")
	if result := r.suite(Options{}).Run(t.Context(), r.file); result.Passed || result.Status != journal.LimitReached {
		t.Errorf("a limit that the summaries pass gives %+v", result)
	}
}

func TestARunThatGaveAnAccountIsReplayedWithItsCost(t *testing.T) {
	r := newRig(t, scripted(`[Unused.]`))
	r.options.Models = func(string, func() ([]model.Model, error)) ([]model.Model, error) {
		return []model.Model{modelFunc{"live", func(req *model.Request) (*model.Reply, error) {
			switch {
			case len(req.Messages) > 6:
				return &model.Reply{Parts: []model.Part{model.Text("Done.")}}, nil
			case len(req.Tools) == 0:
				return &model.Reply{Parts: []model.Part{model.Text("One order is left.")}, Usage: model.Usage{CostUSD: 0.25}}, nil
			}
			return &model.Reply{Parts: []model.Part{{Type: model.CallPart, Name: "orders__get"}}}, nil
		}}}, nil
	}
	replays := func(run *runner.Result) {
		t.Helper()
		r.save(run)
		if got := r.passes(Options{}).Usage.CostUSD; got < 0.25 || got != run.Usage.CostUSD {
			t.Errorf("the run cost %v, and its replay %v", run.Usage.CostUSD, got)
		}
	}
	run := r.run(runner.Input{Limits: journal.Limits{Turns: 2}})
	if run.Status != journal.LimitReached || run.RawOutput != "One order is left." {
		t.Fatalf("%+v", run)
	}
	replays(run)

	runs := r.runner()
	id, err := runs.Resume(t.Context(), run.ID, runner.Resumption{Limits: journal.Limits{Turns: 9}})
	r.must(err)
	run, err = runs.Drive(t.Context(), id)
	if r.must(err); run.Text() != "Done." {
		t.Fatalf("%+v", run)
	}
	replays(run)
}
