package telemetry

import (
	"cmp"
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// draft is the span that an event ends, by the GenAI and MCP semantic conventions.
type draft struct {
	Span
	runner  *runner.Runner
	run     store.Run
	outer   trace.SpanID // the span above the top-level run, if its caller named one
	event   journal.Event
	content bool
	overMCP func(tool string) bool
}

func endsSpan(body journal.Body) bool {
	switch body.(type) {
	case *journal.RunEnded, *journal.ModelReplied, *journal.ModelLent, *journal.ModelFailed,
		*journal.ModelSummarised, *journal.ToolFinished, *journal.WaitClosed:
		return !journal.ByProgram(body)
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
		d.chat(d.model(b.Model), b.Duration)
		d.reply(b.Reply)
	case *journal.ModelLent:
		d.Parent = callSpan(d.run.ID, b.Call)
		d.chat(d.model(b.Model), b.Duration)
		d.reply(b.Reply)
	case *journal.ModelSummarised:
		d.chat(d.model(b.Model), b.Duration)
		d.set("troupe.purpose", "summary")
		d.usage(b.Usage)
		if b.Error != "" {
			d.fail("no_summary", b.Error)
		}
	case *journal.ModelFailed:
		d.chat(d.model(b.Model), b.Duration)
		if b.Usage != (model.Usage{}) {
			d.usage(b.Usage)
		}
		if b.Fault != journal.Probed {
			d.fail(string(b.Fault), b.Message)
		}
	case *journal.ToolFinished:
		return d.execution(ctx, b)
	case *journal.WaitClosed:
		return d.wait(ctx, b)
	}
	return nil
}

func (d *draft) operation(name, target string) {
	d.Name = sendable(name + " " + target)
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
		d.Start = cmp.Or(d.Start, e.Time)
		switch b := e.Body.(type) {
		case *journal.RunStarted:
			d.capture("gen_ai.system_instructions", partsOf([]model.Part{model.Text(b.Instructions)}))
			d.capture("gen_ai.input.messages", []chatMessage{{Role: "user", Parts: partsOf(b.Input)}})
		case *journal.RunEnded:
			resumed = true
			d.Start = time.Time{}
		}
	}
	d.Start = cmp.Or(d.Start, d.End)
	d.operation("invoke_agent", d.run.Agent)
	d.set("gen_ai.provider.name", providerName(d.model("").Provider))
	d.outcome(end)
	if !resumed {
		d.ID = runSpan(d.run.ID)
		d.Parent, err = d.caller(ctx)
	}
	return err
}

func (d *draft) outcome(end *journal.RunEnded) {
	d.set("troupe.pack", d.run.Pack)
	d.set("troupe.run.status", string(end.Status))
	d.cost("troupe.run.cost_usd", d.run.Usage)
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
func (d *draft) caller(ctx context.Context) (trace.SpanID, error) {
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
			for _, info := range agent.AllModels() {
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
	d.Kind = trace.SpanKindClient
	d.Start = d.End.Add(-time.Duration(took))
	d.operation("chat", cmp.Or(info.ID, info.Name))
	d.set("gen_ai.provider.name", providerName(info.Provider))
	d.set("gen_ai.request.model", cmp.Or(info.ID, info.Name))
	d.set("server.address", info.Host)
	d.set("troupe.model.alias", info.Name)
}

func (d *draft) reply(r model.Reply) {
	reason := finishReason(r)
	d.add(attribute.StringSlice("gen_ai.response.finish_reasons", []string{sendable(reason)}))
	d.set("gen_ai.response.model", r.ServedBy)
	d.usage(r.Usage)
	if r.ReasoningTokens > 0 {
		d.add(attribute.Int("gen_ai.usage.reasoning.output_tokens", r.ReasoningTokens))
	}
	d.capture("gen_ai.output.messages", []chatMessage{{"assistant", partsOf(r.Parts), reason}})
}

func (d *draft) usage(u model.Usage) {
	d.add(
		attribute.Int("gen_ai.usage.input_tokens", u.InputTokens),
		attribute.Int("gen_ai.usage.cache_read.input_tokens", u.CachedInputTokens),
		// Dashboards read writes to the cache under either name.
		attribute.Int("gen_ai.usage.cache_creation.input_tokens", u.CacheWriteTokens),
		attribute.Int("gen_ai.usage.cache_write.input_tokens", u.CacheWriteTokens),
		attribute.Int("gen_ai.usage.output_tokens", u.OutputTokens),
	)
	d.cost("troupe.cost_usd", u)
}

// cost leaves out a cost that is not known, which is not zero.
func (d *draft) cost(key string, u model.Usage) {
	if !u.Unpriced {
		d.add(attribute.Float64(key, u.CostUSD))
	}
}

// execution spans a call from its first start, so it covers the call's questions and child run.
func (d *draft) execution(ctx context.Context, b *journal.ToolFinished) error {
	turn, err := turnOf(ctx, d.runner, d.event)
	d.ID = callSpan(d.run.ID, b.Call)
	d.Start = d.End
	for _, e := range turn {
		if started, ok := e.Body.(*journal.ToolStarted); ok && started.Call == b.Call {
			d.Start = e.Time
			d.capture("gen_ai.tool.call.arguments", started.Arguments)
			if d.overMCP(b.Tool) {
				d.Kind = trace.SpanKindClient
				d.set("mcp.method.name", "tools/call")
			}
			break
		}
	}
	d.operation("execute_tool", toolLabel(b))
	d.set("gen_ai.tool.name", b.Tool)
	d.set("gen_ai.tool.call.id", d.run.ID+"-"+b.Call)
	if len(b.Structured) > 0 {
		d.capture("gen_ai.tool.call.result", b.Structured)
	} else if d.content {
		d.set("gen_ai.tool.call.result", model.TextOf(b.Content))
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
		w, ok := e.Body.(*journal.WaitOpened)
		if ok && w.ID == b.ID && w.Kind.ForPerson() {
			d.Name = strings.TrimSpace("wait " + string(w.Kind) + " " + w.Tool)
			d.Start = e.Time
			d.set("troupe.wait.role", w.Role)
			d.set("troupe.wait.decision", string(b.Decision))
		}
	}
	return err
}
