package mcphost

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/text/userid"
	"github.com/troupe/troupe/tool"
)

// NewTools returns a server of the tools that set lists now. Its calls are no runs.
func NewTools(name, version string, set tool.Set) (*Server, error) {
	specs, err := set.List(context.Background())
	if err != nil {
		return nil, err
	}
	s := &Server{sdk: mcp.NewServer(
		&mcp.Implementation{Name: name, Version: version},
		&mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}},
	)}
	handler := func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return callTool(ctx, set, req.Params)
	}
	for _, spec := range specs {
		if err := s.addTool(mcpwire.LabelledTool(spec), handler); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func callTool(ctx context.Context, set tool.Set, params *mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) {
	c := &tool.Call{Name: params.Name, Arguments: params.Arguments, Labels: mcpwire.LabelsOf(params.Meta)}
	c.User.ID = clientOf(ctx).Name // a program that acts for a user has none of their roles
	c.User.Via, c.User.Name = userid.Split(c.User.ID)
	c.Key, _ = params.Meta[mcpwire.CallIDKey].(string)
	if len(c.Arguments) == 0 || string(c.Arguments) == "null" {
		c.Arguments = []byte("{}")
	}
	var related atomic.Pointer[string]
	result, err := set.Call(context.WithValue(ctx, relatedKey{}, &related), c)
	switch {
	case errors.Is(err, tool.ErrNotStarted):
		result = tool.Error(err.Error())
	case err != nil: // an error result would claim to know the outcome
		return nil, wireError(jsonrpc.CodeInternalError, "%v", err)
	case result.Pending != nil:
		result = tool.Error(fmt.Sprintf("tool %q has to wait, which it can do only inside a run", c.Name))
	}
	reply := mcpwire.CallResult(result)
	if !bytes.HasPrefix(bytes.TrimSpace(result.Structured), []byte("{")) {
		reply.StructuredContent = nil // up to 2025-11-25, clients refuse anything but an object
	}
	if task := related.Load(); task != nil {
		reply.Meta = mcpwire.WithLabels(relatedTo(*task), result.Labels)
	}
	return reply, nil
}

type relatedKey struct{}

// RelateTask points the result of the call in progress at a task. It is for the tools of NewTools.
func RelateTask(ctx context.Context, id string) {
	if related, ok := ctx.Value(relatedKey{}).(*atomic.Pointer[string]); ok {
		related.Store(&id)
	}
}
