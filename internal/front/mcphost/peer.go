package mcphost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/front/mcpserve"
	"github.com/troupe/troupe/internal/mcpwire"
)

// The owners of runs whose callers have no name. They stay the same from one process to the
// next, because a task must.
const (
	local     = "mcp:local" // on stdio or in this process, so whoever can write the store
	anonymous = "mcp:anonymous"
)

// peer is the sender of one request.
type peer struct {
	name    string
	modern  bool
	can     *mcp.ClientCapabilities
	session *mcp.ServerSession
	meta    map[string]any
	header  http.Header // nil unless it came over HTTP
}

func (p *peer) takesTasks() bool { return p.can.Extensions[mcpwire.TasksExtension] != nil }

type peerKey struct{}

func peerOf(ctx context.Context) *peer { return ctx.Value(peerKey{}).(*peer) }

func newPeer(ctx context.Context, req mcp.Request) *peer {
	p := &peer{name: local, session: req.GetSession().(*mcp.ServerSession)}
	if caller, overHTTP := mcpserve.CallerOf(ctx); overHTTP {
		p.name = cmp.Or(caller.Name, anonymous)
	}
	if extra := req.GetExtra(); extra != nil {
		p.header = extra.Header
	}
	if mcp.HasParams(req) {
		p.meta = req.GetParams().GetMeta()
	}
	version, _ := p.meta[mcp.MetaKeyProtocolVersion].(string)
	p.modern = version >= mcpwire.Modern
	declared := req.(interface {
		ClientCapabilities() *mcp.ClientCapabilities
	})
	p.can = cmp.Or(declared.ClientCapabilities(), &mcp.ClientCapabilities{})
	return p
}

// receiving is the middleware that every request passes through.
func (h *Host) receiving(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if r, ok := req.(*mcp.ServerRequest[*taskParams]); ok && r.Params == nil {
			r.Params = new(taskParams)
		}
		p := newPeer(ctx, req)
		result, err := h.dispatch(context.WithValue(ctx, peerKey{}, p), p, method, req, next)
		if err != nil {
			return nil, h.onWire(err)
		}
		if !p.modern {
			result = h.advertiseTasks(result)
		}
		return result, nil
	}
}

// dispatch takes the calls that become tasks, since a tool's handler cannot return a handle.
func (h *Host) dispatch(ctx context.Context, p *peer, method string, req mcp.Request, next mcp.MethodHandler) (mcp.Result, error) {
	if call, ok := req.(*mcp.CallToolRequest); ok && call.Params.RequestState == "" && h.byTool[call.Params.Name] != nil {
		o := h.byTool[call.Params.Name]
		if asTask, err := o.wantsTask(p); err != nil {
			return nil, err
		} else if asTask {
			return h.createTask(ctx, p, o, call)
		}
	}
	return next(ctx, method, req)
}

// onWire gives an error its code, and keeps secrets out of it.
func (h *Host) onWire(err error) error {
	if coded, ok := errors.AsType[*jsonrpc.Error](err); ok && coded.Code == jsonrpc.CodeMethodNotFound {
		return verbatim{coded}
	} else if ok {
		return err
	}
	code := int64(jsonrpc.CodeInternalError)
	if errors.As(err, new(refusal)) {
		code = jsonrpc.CodeInvalidParams
	}
	return wireError(code, "%s", h.runner.Redactor.String(err.Error()))
}

// verbatim keeps its message. The SDK replaces that of any error that unwraps to "method not found".
type verbatim struct{ coded *jsonrpc.Error }

func (v verbatim) Error() string      { return v.coded.Message }
func (v verbatim) As(target any) bool { return errors.As(v.coded, target) }

func wireError(code int64, format string, args ...any) *jsonrpc.Error {
	return &jsonrpc.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}
