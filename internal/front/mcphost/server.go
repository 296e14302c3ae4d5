package mcphost

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Server is an MCP server, of agents (New) or of plain tools (NewTools). Serve it once: by Stdio or by Handler.
type Server struct {
	sdk *mcp.Server
	// tasks says that a call of protocol 2025-11-25 may ask for a task. See legacytasks.go.
	tasks bool
	// guests says that each call passes through the service, which knows what a guest may do. Plain tools do not.
	guests bool
}

// Use adds middleware that sees each request before the server does.
func (s *Server) Use(middleware mcp.Middleware) { s.sdk.AddReceivingMiddleware(middleware) }

// addTool is the SDK's AddTool, with an error for a schema that it refuses.
func (s *Server) addTool(t *mcp.Tool, handler mcp.ToolHandler) (err error) {
	defer func() {
		if p := recover(); p != nil { // the SDK's only way to say so
			err = fmt.Errorf("tool %q cannot be served: %v", t.Name, p)
		}
	}()
	s.sdk.AddTool(t, handler)
	return nil
}

// Stdio serves one client until in or ctx ends, neither of which is an error.
func (s *Server) Stdio(ctx context.Context, in io.Reader, out io.Writer) error {
	s.sdk.AddReceivingMiddleware(recovering, until(ctx))
	reader, ok := in.(io.ReadCloser)
	if !ok {
		reader = io.NopCloser(in)
	}
	if s.tasks {
		reader = markTasks(reader)
	}
	err := s.sdk.Run(ctx, &mcp.IOTransport{Reader: reader, Writer: keptOpen{out}})
	if errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }

// recovering fails the request that panicked, where the SDK would let the process die.
func recovering(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (result mcp.Result, err error) {
		defer func() {
			if p := recover(); p != nil {
				result, err = nil, wireError(jsonrpc.CodeInternalError, "%s panicked: %v", method, p)
			}
		}()
		return next(ctx, method, req)
	}
}

// until cancels open requests once life ends. The SDK would wait for them instead.
func until(life context.Context) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(life, cancel)()
			return next(ctx, method, req)
		}
	}
}
