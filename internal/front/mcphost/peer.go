package mcphost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
)

// peer is the sender of one request.
type peer struct {
	user      service.User
	stateless bool // it speaks 2026-07-28 or later
	can       *mcp.ClientCapabilities
	session   *mcp.ServerSession
	meta      map[string]any
	header    http.Header // nil unless it came over HTTP
}

func (p *peer) takesTasks() bool { return p.can.Extensions[mcpwire.TasksExtension] != nil }

// wantsTask reports whether a call is to be answered with a task. In 2025-11-25 the caller
// chooses. In 2026-07-28 the server does, for a caller that takes tasks.
func (p *peer) wantsTask() bool {
	if p.stateless {
		return p.takesTasks()
	}
	return p.meta[taskMark] != nil
}

type peerKey struct{}

func peerOf(ctx context.Context) *peer { return ctx.Value(peerKey{}).(*peer) }

func (h *host) newPeer(ctx context.Context, req mcp.Request) (p *peer, err error) {
	p = &peer{session: req.GetSession().(*mcp.ServerSession)}
	if extra := req.GetExtra(); extra != nil {
		p.header = extra.Header
	}
	if mcp.HasParams(req) {
		p.meta = req.GetParams().GetMeta()
	}
	version, _ := p.meta[mcp.MetaKeyProtocolVersion].(string)
	p.stateless = version >= mcpwire.Protocol2026
	declared := req.(interface {
		ClientCapabilities() *mcp.ClientCapabilities
	})
	p.can = cmp.Or(declared.ClientCapabilities(), &mcp.ClientCapabilities{})
	p.user, err = h.userOf(ctx, p.meta)
	return p, err
}

// receiving is the middleware that every request passes through.
func (h *host) receiving(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if r, ok := req.(*mcp.ServerRequest[*taskParams]); ok && r.Params == nil {
			r.Params = new(taskParams)
		}
		p, err := h.newPeer(ctx, req)
		if err != nil {
			return nil, h.onWire(err)
		}
		result, err := h.dispatch(context.WithValue(ctx, peerKey{}, p), p, method, req, next)
		if err != nil {
			return nil, h.onWire(err)
		}
		if list, ok := result.(*mcp.ListToolsResult); ok {
			result = h.withHints(ctx, h.reachedBy(p.user, list))
		}
		if !p.user.SeesDeployment() {
			hideDeployment(p, result)
		}
		if !p.stateless {
			result = h.advertiseTasks(result)
		}
		return result, nil
	}
}

// dispatch takes the calls that become tasks, since a tool's handler cannot return a handle.
func (h *host) dispatch(ctx context.Context, p *peer, method string, req mcp.Request, next mcp.MethodHandler) (mcp.Result, error) {
	call, ok := req.(*mcp.CallToolRequest)
	if ok && h.hides(p.user, call.Params.Name) { // in the SDK's words for a tool that does not exist
		return nil, wireError(jsonrpc.CodeInvalidParams, "unknown tool %q", call.Params.Name)
	}
	if ok && call.Params.RequestState == "" && p.wantsTask() {
		if agent := h.byTool[call.Params.Name]; agent != nil {
			return h.createTask(ctx, p, agent, call)
		}
	}
	return next(ctx, method, req)
}

// hides reports whether a tool is that of an agent which the user may not start.
func (h *host) hides(user service.User, tool string) bool {
	agent := h.byTool[tool]
	return agent != nil && !user.Reaches(agent.Agent.Agent)
}

// reachedBy returns the tools that a user may call.
func (h *host) reachedBy(user service.User, list *mcp.ListToolsResult) *mcp.ListToolsResult {
	reached := *list
	reached.Tools = slices.DeleteFunc(slices.Clone(list.Tools), func(t *mcp.Tool) bool { return h.hides(user, t.Name) })
	return &reached
}

// cachePrivately keeps results out of shared caches, since what they tell depends on who asks.
func cachePrivately(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.CacheScope = "private" }

// hideDeployment keeps the pack's name and troupe's version out of a result. In 2025-11-25 only the
// greeting has them. In 2026-07-28 the SDK adds them to every result that does not yet name a server.
func hideDeployment(p *peer, result mcp.Result) {
	nameless := &mcp.Implementation{Name: "agents", Version: "0"} // the protocol requires both
	if greeting, ok := result.(*mcp.InitializeResult); ok {
		greeting.ServerInfo = nameless
	} else if p.stateless && result != nil { // a notification has no result
		meta := map[string]any{}
		maps.Copy(meta, result.GetMeta())
		meta[mcp.MetaKeyServerInfo] = nameless
		result.SetMeta(meta)
	}
}

// codeTryLater is for a sound request that is refused for load. MCP has no code for that,
// and wants new ones outside JSON-RPC's range of -32768 to -32000.
const codeTryLater = http.StatusTooManyRequests

// onWire gives an error its code, and keeps secrets out of it.
func (h *host) onWire(err error) error {
	if coded, ok := errors.AsType[*jsonrpc.Error](err); ok && coded.Code == jsonrpc.CodeMethodNotFound {
		return verbatim{coded}
	} else if ok {
		return err
	}
	coded := wireError(jsonrpc.CodeInternalError, "%s", h.service.Redact(err.Error()))
	refusal := service.RefusalOf(err)
	if refusal == nil {
		return coded
	}
	coded.Code = jsonrpc.CodeInvalidParams
	if refusal.Transient() || refusal.Code == service.BudgetExceeded {
		coded.Code = codeTryLater
	}
	coded.Data = encode(object{"code": encode(refusal.Code)})
	return coded
}

// verbatim keeps its message. The SDK replaces that of any error that unwraps to "method not found".
type verbatim struct{ coded *jsonrpc.Error }

func (v verbatim) Error() string      { return v.coded.Message }
func (v verbatim) As(target any) bool { return errors.As(v.coded, target) }

func wireError(code int64, format string, args ...any) *jsonrpc.Error {
	return &jsonrpc.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}
