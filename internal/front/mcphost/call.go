package mcphost

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/tool"
)

const statusTool = "run_status"

func (h *Host) addStatusTool() {
	h.server.AddTool(mcpwire.Tool(tool.Spec{
		Name: statusTool, Idempotent: true, // not read-only, since the run that it carries on may write
		Description: "Follows an agent's run that was not over when its call returned. Gives its answer, or says what it still waits for. A run that needs a retry goes on from where it stopped.",
		Input:       json.RawMessage(`{"type":"object","required":["run"],"properties":{"run":{"type":"string","description":"The run's ID."}}}`),
	}), asTool(h.status))
}

// asTool gives a refusal to the calling model, which can mend its call.
func asTool(handle mcp.ToolHandler) mcp.ToolHandler {
	return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		result, err := handle(ctx, req)
		if errors.As(err, new(refusal)) && req.Params.RequestState == "" {
			return toolError(err), nil
		}
		return result, err
	}
}

func toolError(err error) *mcp.CallToolResult { return mcpwire.CallResult(tool.Error(err.Error())) }

// call runs an agent for a caller that waits for the result. Giving up the call cancels the run.
func (h *Host) call(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	p, o := peerOf(ctx), h.byTool[req.Params.Name]
	state, err := h.readState(ctx, p, req.Params)
	if err != nil {
		return nil, err
	}
	first := state.Run == ""
	if first {
		state.Run = runner.NewID()
	}
	defer h.reportProgress(ctx, p, state.Run)()
	if first {
		if err := h.start(ctx, p, o, req, state.Run); err != nil {
			return nil, err
		}
	}
	result, err := h.follow(ctx, p, o, state, req.Params)
	if err != nil && (ctx.Err() != nil || errors.Is(err, errCallerGone)) {
		err = errors.Join(err, h.cancel(ctx, state.Run))
	}
	return result, err
}

// status takes up a run where its call left off.
func (h *Host) status(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	p := peerOf(ctx)
	state, err := h.readState(ctx, p, req.Params)
	if err != nil {
		return nil, err
	}
	if state.Run == "" {
		var args struct{ Run string }
		if json.Unmarshal(req.Params.Arguments, &args) != nil || args.Run == "" {
			return nil, refusal{errors.New("missing required 'run' string")}
		}
		state.Run = args.Run
	}
	o, err := h.own(ctx, p, state.Run)
	if err != nil {
		return nil, err
	}
	defer h.reportProgress(ctx, p, state.Run)()
	if req.Params.RequestState == "" {
		if err := h.retry(ctx, state.Run); err != nil {
			return nil, err
		}
	}
	return h.follow(ctx, p, o, state, req.Params)
}

// follow takes a run as far as this caller can. If the process hands its runs back first, the
// caller learns where the run stands, and can follow it through the next process.
func (h *Host) follow(ctx context.Context, p *peer, o *offer, state roundState, params *mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) {
	result, err := h.exchange(ctx, p, o, state, params)
	if err == nil || !h.drained() {
		return result, err
	}
	run, err := h.runner.Result(context.WithoutCancel(ctx), state.Run)
	if err != nil {
		return nil, err
	}
	return o.result(run, false), nil
}

func (h *Host) exchange(ctx context.Context, p *peer, o *offer, state roundState, params *mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) {
	if p.modern {
		return h.round(ctx, p, o, state, params)
	}
	run, err := h.converse(ctx, p, state.Run, false)
	if err != nil {
		return nil, err
	}
	return o.result(run, false), nil
}

func (h *Host) drained() bool {
	select {
	case <-h.runner.Drained():
		return true
	default:
		return false
	}
}
