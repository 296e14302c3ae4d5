package mcphost

import (
	"context"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// hintTimeout bounds how long a list of tools waits for the agents' own servers to start.
const hintTimeout = 10 * time.Second

// withHints marks each agent that can be destructive unasked, so that the client asks in its place.
// That depends on what the agent's servers list, so it is worked out for each list.
func (h *host) withHints(ctx context.Context, list *mcp.ListToolsResult) *mcp.ListToolsResult {
	ctx, stop := context.WithTimeout(ctx, hintTimeout)
	defer stop()
	destructive := map[string]bool{} // by tool
	for name, agent := range h.byTool {
		if h.service.MayDestroy(ctx, agent.Name) {
			destructive[name] = true
			destructive[statusTool] = true // it takes such a run further
		}
	}

	// The SDK's own tools are shared between requests, so they are copied.
	hinted := *list
	hinted.Tools = slices.Clone(list.Tools)
	for i, t := range hinted.Tools {
		if destructive[t.Name] {
			marked := *t
			marked.Annotations = new(*t.Annotations)
			marked.Annotations.DestructiveHint = new(true)
			hinted.Tools[i] = &marked
		}
	}
	return &hinted
}
