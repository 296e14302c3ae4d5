package mcphost

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/tool"
)

const statusTool = "run_status"

func (h *host) addStatusTool() error {
	return h.server.addTool(mcpwire.Tool(tool.Spec{
		Name: statusTool,
		Description: "Follows an agent's run that was not over when its call returned. " +
			"Gives its answer, or says what it still waits for. A run that needs a retry goes on from where it stopped.",
		Input: json.RawMessage(`{"type":"object","required":["run"],` +
			`"properties":{"run":{"type":"string","description":"The run's ID."}}}`),
		Idempotent: true, // not read-only, since the run that it resumes may write
	}), asTool(h.status))
}

// asTool gives a refusal to the calling model, which can mend its call.
func asTool(handle mcp.ToolHandler) mcp.ToolHandler {
	return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		result, err := handle(ctx, req)
		if refused(err) && req.Params.RequestState == "" {
			return toolError(err), nil
		}
		return result, err
	}
}

func toolError(err error) *mcp.CallToolResult { return mcpwire.CallResult(tool.Error(err.Error())) }

// agentCall is a plain call of an agent or of the status tool, or one round of such a call.
type agentCall struct {
	params *mcp.CallToolParamsRaw
	peer   *peer
	agent  *hostedAgent
	state  roundState // names the run, even in a first round
}

// call runs an agent for a caller that waits for the result. Giving up the call cancels the run.
func (h *host) call(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	p, agent := peerOf(ctx), h.byTool[req.Params.Name]
	state, err := h.readState(ctx, p, req.Params)
	if err != nil {
		return nil, err
	}
	first := state.Run == ""
	if first {
		state.Run = service.NewID()
	}
	defer h.reportProgress(ctx, p, state.Run)()
	if first {
		if err := h.start(ctx, p, agent, req, state.Run); err != nil {
			return nil, err
		}
	}
	result, err := h.follow(ctx, agentCall{req.Params, p, agent, state})
	if err != nil && (ctx.Err() != nil || errors.Is(err, errCallerGone)) {
		err = errors.Join(err, h.service.Abandon(ctx, p.user, state.Run))
	}
	return result, err
}

// status takes up a run where its call left off.
func (h *host) status(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	p := peerOf(ctx)
	state, err := h.readState(ctx, p, req.Params)
	if err != nil {
		return nil, err
	}
	if state.Run == "" {
		var args struct{ Run string }
		if json.Unmarshal(req.Params.Arguments, &args) != nil || args.Run == "" {
			return nil, refuse("missing required 'run' string")
		}
		state.Run = args.Run
	}
	run, agent, err := h.task(ctx, p, state.Run)
	if err != nil {
		return nil, err
	}
	defer h.reportProgress(ctx, p, state.Run)()
	if req.Params.RequestState == "" && run.Status == journal.RetryRequired {
		if err := h.retry(ctx, p, state.Run); err != nil {
			return nil, err
		}
	}
	return h.follow(ctx, agentCall{req.Params, p, agent, state})
}

// follow takes a run as far as this caller can. If the process hands its runs back first, the
// caller learns where the run stands, and can follow it through the next process.
func (h *host) follow(ctx context.Context, c agentCall) (*mcp.CallToolResult, error) {
	result, err := h.exchange(ctx, c)
	handedBack := errors.Is(err, service.ErrDraining) || h.service.Drained()
	if err == nil || !handedBack {
		return result, err
	}
	run, err := h.service.Result(context.WithoutCancel(ctx), c.peer.user, c.state.Run)
	if err != nil {
		return nil, err
	}
	return c.agent.result(run, false), nil
}

func (h *host) exchange(ctx context.Context, c agentCall) (*mcp.CallToolResult, error) {
	if c.peer.stateless {
		return h.round(ctx, c)
	}
	run, err := h.converse(ctx, c.peer, c.state.Run, false)
	if err != nil {
		return nil, err
	}
	return c.agent.result(run, false), nil
}
