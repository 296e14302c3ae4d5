package telemetry

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/models/steps"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// draft is the span that an event ends, by the GenAI and MCP semantic conventions.
type draft struct {
	span
	runner  *runner.Runner
	run     store.Run
	outer   spanID // the span above the top-level run, if its caller named one
	event   journal.Event
	content bool
	overMCP func(tool string) bool
}

func endsSpan(body journal.Body) bool {
	switch body.(type) {
	case *journal.RunEnded, *journal.ModelReplied, *journal.ModelLent, *journal.ModelFailed, *journal.ToolFinished, *journal.WaitClosed:
		return true
	}
	return false
}

// fill leaves the span without a name if there is none to send.
func (d *draft) fill(ctx context.Context) error {
	d.set("troupe.run.id", d.run.ID)
	d.set("gen_ai.agent.name", d.run.Agent)
	d.set("gen_ai.conversation.id", d.run.Thread)
	switch b := d.event.Body.(type) {
	case *journal.RunEnded:
		return d.invocation(ctx, b)
	case *journal.ModelReplied:
		if info := d.model(b.Model); info.Provider != steps.Name { // a team's fixed order asks no model
			d.chat(info, b.Duration)
			d.reply(b.Reply)
		}
	case *journal.ModelLent:
		d.parent = callSpan(d.run.ID, b.Call)
		d.chat(d.model(b.Model), b.Duration)
		d.reply(b.Reply)
	case *journal.ModelFailed:
		d.chat(d.model(b.Model), b.Duration)
		d.fail(string(b.Fault), b.Message)
	case *journal.ToolFinished:
		return d.execution(ctx, b)
	case *journal.WaitClosed:
		return d.wait(ctx, b)
	}
	return nil
}

func (d *draft) operation(name, target string) {
	d.name = name + " " + target
	d.set("gen_ai.operation.name", name)
}

// invocation is the run's span. If the run had ended before and was resumed, that span
// has been sent, and this one is its child.
func (d *draft) invocation(ctx context.Context, end *journal.RunEnded) (err error) {
	events, err := eventsUpTo(ctx, d.runner, 0, d.event)
	if err != nil {
		return err
	}
	resumed := false
	for _, e := range events {
		d.start = cmp.Or(d.start, e.Time)
		switch b := e.Body.(type) {
		case *journal.RunStarted:
			d.capture("gen_ai.system_instructions", partsOf([]model.Part{model.Text(b.Instructions)}))
			d.capture("gen_ai.input.messages", []chatMessage{{Role: "user", Parts: partsOf(b.Input)}})
		case *journal.RunEnded:
			resumed, d.start = true, time.Time{}
		}
	}
	d.start = cmp.Or(d.start, d.end)
	d.operation("invoke_agent", d.run.Agent)
	d.set("gen_ai.provider.name", providerName(d.model("").Provider))
	d.outcome(end)
	if !resumed {
		d.id = runSpan(d.run.ID)
		d.parent, err = d.caller(ctx)
	}
	return err
}

func (d *draft) outcome(end *journal.RunEnded) {
	d.set("troupe.pack", d.run.Pack)
	d.set("troupe.run.status", string(end.Status))
	d.set("troupe.run.cost_usd", d.run.Usage.CostUSD)
	switch {
	case end.Error != nil:
		d.fail(end.Error.Code, end.Error.Message)
	case end.Status == journal.LimitReached:
		d.fail(string(end.Status), "the run reached its limit on "+end.Limit)
	case end.Status == journal.Completed:
		answer := model.Text((&runner.Result{Output: end.Output}).Text())
		d.capture("gen_ai.output.messages", []chatMessage{{"assistant", partsOf([]model.Part{answer}), "stop"}})
	}
}

// caller returns the span that handed work to a child run.
func (d *draft) caller(ctx context.Context) (spanID, error) {
	if d.run.Parent == "" {
		return d.outer, nil
	}
	call, err := d.runner.Runs.CallOf(ctx, d.run)
	if call != "" {
		return callSpan(d.run.Parent, call), nil
	}
	return runSpan(d.run.Parent), err
}

// model describes the agent's model of that name or, given none, its first.
func (d *draft) model(name string) model.Info {
	if d.runner.Agents != nil {
		if agent, err := d.runner.Agents(d.run.Agent); err == nil {
			for _, info := range agent.Models {
				if name == "" || info.Name == name {
					return info
				}
			}
		}
	}
	return model.Info{Name: name}
}

func providerName(provider string) string {
	switch provider {
	case "gemini":
		return "gcp.gemini"
	case "azure":
		return "azure.ai.openai"
	}
	return provider
}

func (d *draft) chat(info model.Info, took journal.Millis) {
	d.client, d.start = true, d.end.Add(-time.Duration(took))
	d.operation("chat", cmp.Or(info.ID, info.Name))
	d.set("gen_ai.provider.name", providerName(info.Provider))
	d.set("gen_ai.request.model", cmp.Or(info.ID, info.Name))
	d.set("troupe.model.alias", info.Name)
}

func (d *draft) reply(r model.Reply) {
	reason := finishReason(r)
	d.set("gen_ai.response.finish_reasons", []string{reason})
	d.set("gen_ai.usage.input_tokens", r.Usage.InputTokens)
	d.set("gen_ai.usage.cache_read.input_tokens", r.Usage.CachedInputTokens)
	d.set("gen_ai.usage.cache_creation.input_tokens", r.Usage.CacheWriteTokens)
	d.set("gen_ai.usage.output_tokens", r.Usage.OutputTokens)
	d.set("troupe.cost_usd", r.Usage.CostUSD)
	d.capture("gen_ai.output.messages", []chatMessage{{"assistant", partsOf(r.Parts), reason}})
}

// execution spans a call from its first start, so it covers the call's questions and child run.
func (d *draft) execution(ctx context.Context, b *journal.ToolFinished) error {
	turn, err := turnOf(ctx, d.runner, d.event)
	d.id, d.start = callSpan(d.run.ID, b.Call), d.end
	for _, e := range turn {
		if started, ok := e.Body.(*journal.ToolStarted); ok && started.Call == b.Call {
			d.start = e.Time
			d.capture("gen_ai.tool.call.arguments", started.Arguments)
			if d.client = d.overMCP(b.Tool); d.client {
				d.set("mcp.method.name", "tools/call")
			}
			break
		}
	}
	d.operation("execute_tool", toolLabel(b))
	d.set("gen_ai.tool.name", b.Tool)
	d.set("gen_ai.tool.call.id", d.run.ID+"-"+b.Call)
	if d.content {
		d.set("gen_ai.tool.call.result", cmp.Or(string(b.Structured), model.TextOf(b.Content)))
	}
	if outcome := toolOutcome(b); outcome != "ok" {
		d.fail(outcome, "") // what the tool said is content
	}
	return err
}

// toolLabel leaves out a name that the model may have made up.
func toolLabel(b *journal.ToolFinished) string {
	if b.Outcome == journal.NotStarted {
		return other
	}
	return b.Tool
}

func toolOutcome(b *journal.ToolFinished) string {
	switch {
	case b.Outcome != journal.Returned:
		return string(b.Outcome)
	case b.IsError:
		return "tool_error"
	}
	return "ok"
}

// wait spans the time that a person took.
func (d *draft) wait(ctx context.Context, b *journal.WaitClosed) error {
	turn, err := turnOf(ctx, d.runner, d.event)
	for _, e := range turn {
		if w, ok := e.Body.(*journal.WaitOpened); ok && w.ID == b.ID && (w.Kind == journal.Approval || w.Kind == journal.Input) {
			d.name, d.start = strings.TrimSpace("wait "+string(w.Kind)+" "+w.Tool), e.Time
			d.set("troupe.wait.role", w.Role)
			d.set("troupe.wait.decision", string(b.Decision))
		}
	}
	return err
}
