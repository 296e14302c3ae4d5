package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	methodDiscover      = "server/discover"
	methodListen        = "subscriptions/listen"
	methodListTools     = "tools/list"
	methodCallTool      = "tools/call"
	methodListResources = "resources/list"
	methodListTemplates = "resources/templates/list"
	methodReadResource  = "resources/read"
	methodListPrompts   = "prompts/list"
	methodGetPrompt     = "prompts/get"
	methodListSkills    = "skills/list"
	methodTaskGet       = "tasks/get"
	methodTaskResult    = "tasks/result"
	methodTaskUpdate    = "tasks/update"
	methodTaskCancel    = "tasks/cancel"
	methodElicit        = "elicitation/create"
	methodSample        = "sampling/createMessage"
	methodListRoots     = "roots/list"
)

// params holds the parameters of any request that a call sends.
type params struct {
	mcp.ParamsBase
	Name           string                     `json:"name,omitempty"`
	Arguments      json.RawMessage            `json:"arguments,omitempty"`
	URI            string                     `json:"uri,omitempty"`
	Cursor         json.RawMessage            `json:"cursor,omitempty"`
	Task           *struct{}                  `json:"task,omitempty"`
	TaskID         string                     `json:"taskId,omitempty"`
	InputResponses map[string]json.RawMessage `json:"inputResponses,omitempty"`
	RequestState   *string                    `json:"requestState,omitempty"`
}

// exchange is one request and its answer. It rides through the SDK in the request's context.
type exchange struct {
	method string
	params *params // nil, like call, in a request of the SDK's own
	call   *call
	done   <-chan struct{} // of its context
	id     jsonrpc.ID      // under which it is in session.waiting

	sent  atomic.Bool // the server may have acted on it
	reply atomic.Pointer[jsonrpc.Response]
}

type exchangeKey struct{}

func withExchange(ctx context.Context, ex *exchange) (context.Context, *exchange) {
	ex.done = ctx.Done()
	return context.WithValue(ctx, exchangeKey{}, ex), ex
}

// exchangeOf returns the exchange that is being sent under ctx. The notification that cancels one
// inherits its context's values but not its end, and so has none.
func exchangeOf(ctx context.Context) *exchange {
	if ex, ok := ctx.Value(exchangeKey{}).(*exchange); ok && ex.done == ctx.Done() {
		return ex
	}
	return nil
}

// keep stores the answer, unless its call was given up first. What a server says to a cancelled
// request, such as a partial result or an error, does not tell whether the work was done.
func (ex *exchange) keep(reply *jsonrpc.Response) {
	if ex.call != nil && ex.call.ctx.Err() != nil {
		return
	}
	ex.reply.Store(reply)
}

// result returns the answer, if there is one and it is no error.
func (ex *exchange) result() *jsonrpc.Response {
	if reply := ex.reply.Load(); reply != nil && reply.Error == nil {
		return reply
	}
	return nil
}

// refusal returns the JSON-RPC error that the server answered with, if it did.
func (ex *exchange) refusal() *jsonrpc.Error {
	if reply := ex.reply.Load(); reply != nil {
		refusal, _ := errors.AsType[*jsonrpc.Error](reply.Error)
		return refusal
	}
	return nil
}

// expect notes which exchange the answer to msg belongs to.
func (s *session) expect(ctx context.Context, msg jsonrpc.Message) *exchange {
	req, ok := msg.(*jsonrpc.Request)
	ex := exchangeOf(ctx)
	if !ok || !req.IsCall() || ex == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waiting, ex.id)
	ex.id = req.ID
	s.waiting[req.ID] = ex
	return ex
}

// awaiting returns the exchange whose answer will have this ID, if there is one.
func (s *session) awaiting(id jsonrpc.ID) *exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiting[id]
}

func (s *session) forget(ex *exchange) {
	if ex.id.IsValid() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiting, ex.id)
	}
}

// refusedError is a JSON-RPC error that a server sent, as opposed to one that the SDK made up.
type refusedError struct{ answer *jsonrpc.Error }

func (e *refusedError) Error() string {
	label := fmt.Sprintf("MCP error %d: ", e.answer.Code) // which the TypeScript SDK has already put there
	text := label + strings.TrimPrefix(e.answer.Message, label)
	if data := excerpt(e.answer.Data); data != "" && data != "null" {
		return text + " " + data
	}
	return text
}

// unsentError is the failure of a request that the server certainly did not act on.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// send makes one request, and returns its result as the server wrote it. A failure is a
// *refusedError, an unsentError, or else leaves the outcome unknown.
func (c *call) send(method string, p *params) (json.RawMessage, error) {
	ctx, ex := withExchange(c.ctx, &exchange{method: method, params: p, call: c})
	err := c.dispatch(ctx, method, p)
	c.session.forget(ex)
	if refusal := ex.refusal(); refusal != nil {
		return nil, &refusedError{refusal}
	}
	if reply := ex.result(); reply != nil {
		c.progressed()
		return reply.Result, nil
	}
	if err == nil {
		err = errors.New("its answer belongs to another request")
	}
	if c.ctx.Err() != nil {
		err = context.Cause(c.ctx)
		c.session.abandon(c)
	}
	if errors.Is(err, mcp.ErrConnectionClosed) {
		c.session.retire()
	}
	err = c.session.explain(err)
	if !ex.sent.Load() {
		return nil, unsentError{err}
	}
	return nil, err
}

// dispatch goes through the SDK's own method, which adds what the protocol version requires of a request.
func (c *call) dispatch(ctx context.Context, method string, p *params) (err error) {
	sdk, meta := c.session.sdk, c.meta
	switch method {
	case methodCallTool:
		_, err = sdk.CallTool(ctx, &mcp.CallToolParams{Meta: meta, Name: p.Name, Arguments: p.Arguments})
	case methodListTools:
		// The SDK keeps each page by its cursor, to make 2026-07-28's headers from.
		c.page++
		c.headerTools, err = sdk.ListTools(ctx, &mcp.ListToolsParams{Cursor: fmt.Sprint("page ", c.page)})
	case methodListResources:
		_, err = sdk.ListResources(ctx, &mcp.ListResourcesParams{Meta: meta})
	case methodListTemplates:
		_, err = sdk.ListResourceTemplates(ctx, &mcp.ListResourceTemplatesParams{Meta: meta})
	case methodReadResource:
		_, err = sdk.ReadResource(ctx, &mcp.ReadResourceParams{Meta: meta})
	case methodListPrompts:
		_, err = sdk.ListPrompts(ctx, &mcp.ListPromptsParams{Meta: meta})
	case methodGetPrompt:
		_, err = sdk.GetPrompt(ctx, &mcp.GetPromptParams{Meta: meta})
	default:
		_, err = mcp.CallCustomMethod[*mcp.ParamsBase, *mcp.ResultBase](ctx, sdk, method, &mcp.ParamsBase{Meta: meta})
	}
	return err
}
