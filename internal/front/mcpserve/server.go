// Package mcpserve puts tools on MCP, over stdio or HTTP, in both protocol eras.
package mcpserve

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/tool"
)

// Options adjusts a server and its Handler. The zero value is ready to use.
type Options struct {
	// Instructions tells a client's model how to use the server.
	Instructions string

	// Authenticate names the sender of an HTTP request; an error is a 401. If it is nil or
	// returns the zero Caller, the request is anonymous and must come over loopback.
	Authenticate func(*http.Request) (Caller, error)
	// SessionTimeout closes an idle session of the older era. The default is 30 minutes.
	SessionTimeout time.Duration
	// MaxBody caps an HTTP request, in bytes. The default is that of the HTTP API.
	MaxBody int64
	// RewriteClassic, if set, may change the body of each request of the older era.
	RewriteClassic func([]byte) []byte
}

// NewServer returns a server of the tools that set lists now.
func NewServer(name, version string, set tool.Set, opts Options) (*mcp.Server, error) {
	specs, err := set.List(context.Background())
	if err != nil {
		return nil, err
	}
	server := mcp.NewServer(&mcp.Implementation{Name: name, Version: version}, &mcp.ServerOptions{
		Instructions: opts.Instructions,
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	handler := func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return call(ctx, set, req.Params)
	}
	for _, spec := range specs {
		if err := AddTool(server, mcpwire.Tool(spec), handler); err != nil {
			return nil, err
		}
	}
	server.AddReceivingMiddleware(recovering, SayingNotFound)
	return server, nil
}

// AddTool is server.AddTool, with an error for a schema that the SDK refuses.
func AddTool(server *mcp.Server, t *mcp.Tool, handler mcp.ToolHandler) (err error) {
	defer func() {
		if p := recover(); p != nil { // the SDK's only way to say so
			err = fmt.Errorf("tool %q cannot be served: %v", t.Name, p)
		}
	}()
	server.AddTool(t, handler)
	return nil
}

func call(ctx context.Context, set tool.Set, params *mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) {
	c := &tool.Call{Name: params.Name, Arguments: params.Arguments}
	c.Key, _ = params.Meta[mcpwire.CallIDKey].(string)
	if len(c.Arguments) == 0 || string(c.Arguments) == "null" {
		c.Arguments = []byte("{}")
	}
	var task related
	result, err := set.Call(context.WithValue(ctx, relatedKey{}, &task), c)
	switch {
	case errors.Is(err, tool.ErrNotStarted):
		result = tool.Error(err.Error())
	case err != nil: // an error result would claim to know the outcome
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}
	case result.Pending != nil:
		result = tool.Error(fmt.Sprintf("tool %q has to wait, which it can do only inside a run", c.Name))
	}
	reply := mcpwire.CallResult(result)
	if !bytes.HasPrefix(bytes.TrimSpace(result.Structured), []byte("{")) {
		reply.StructuredContent = nil // clients of the older era refuse anything but an object
	}
	reply.Meta = task.meta()
	return reply, nil
}

// recovering fails the request that panicked, where the SDK would let the process die.
func recovering(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (result mcp.Result, err error) {
		defer func() {
			if p := recover(); p != nil {
				result, err = nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: fmt.Sprintf("%s panicked: %v", method, p)}
			}
		}()
		return next(ctx, method, req)
	}
}

// SayingNotFound adds the words by which PMCP's clients know an unknown tool.
func SayingNotFound(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, req)
		if e, ok := errors.AsType[*jsonrpc.Error](err); ok && strings.HasPrefix(e.Message, "unknown tool") {
			return nil, &jsonrpc.Error{Code: e.Code, Message: e.Message + ": not found"}
		}
		return result, err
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

// Stdio serves one client until in or ctx ends, neither of which is an error.
// It adds middleware to server, so a server is served once.
func Stdio(ctx context.Context, server *mcp.Server, in io.Reader, out io.Writer) error {
	server.AddReceivingMiddleware(recovering, until(ctx))
	reader, ok := in.(io.ReadCloser)
	if !ok {
		reader = io.NopCloser(in)
	}
	err := server.Run(ctx, &mcp.IOTransport{Reader: reader, Writer: keptOpen{out}})
	if errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }
