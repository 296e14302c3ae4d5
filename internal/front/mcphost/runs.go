package mcphost

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
)

const traceparentBytes = 55

// refuse returns an error that the caller can fix by calling differently.
func refuse(format string, args ...any) error {
	return service.Refuse(service.Invalid, format, args...)
}

func refused(err error) bool { return service.RefusalOf(err) != nil }

// start stores the run that a call asks for, under the given ID.
func (h *host) start(ctx context.Context, p *peer, agent *hostedAgent, call *mcp.CallToolRequest, id string) error {
	req, err := agent.request(call)
	if err != nil {
		return refuse("%v", err)
	}
	req.ID = id
	req.HasCaller = p.samples()
	if span, _ := call.Params.Meta["traceparent"].(string); len(span) == traceparentBytes {
		req.Traceparent = span // the tracer ignores one that is not valid
	}
	_, err = h.service.Start(ctx, p.user, req)
	if service.CodeOf(err) == service.ThreadBusy && agent.StatusTool {
		return fmt.Errorf("%w (%s follows it)", err, statusTool)
	}
	return err
}

// task returns a run as a task of this server, with the tool that started it.
func (h *host) task(ctx context.Context, p *peer, id string) (*service.Result, *hostedAgent, error) {
	run, err := h.service.Result(ctx, p.user, id)
	if err != nil && !refused(err) {
		return nil, nil, err
	}
	if err != nil || run.Parent != "" || h.byAgent[run.Agent] == nil {
		return nil, nil, refuse("there is no run or task %.80q", id)
	}
	return run, h.byAgent[run.Agent], nil
}

// stalled reports whether a run needs a retry that nothing will make unasked. A team whose member does has not ended.
func stalled(run *service.Result) bool {
	return run.Status == journal.RetryRequired && (run.Ended || run.RetryAt.IsZero())
}

// over reports whether a task has come as far as polling can take it.
func over(run *service.Result) bool { return run.Ended || stalled(run) }

// retry queues a stalled run again. Another caller may be doing the same, or have seen it to its end.
func (h *host) retry(ctx context.Context, p *peer, id string) error {
	_, err := h.service.Resume(ctx, p.user, id, service.Resumption{})
	if service.CodeOf(err) == service.RunBusy || errors.Is(err, service.ErrFinished) {
		return nil
	}
	return err
}
