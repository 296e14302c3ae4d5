package mcpclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/tools/mcpclient/child"
)

var errHungUp = errors.New("the connection was closed")

// session is one connection to a server, shared by all the calls of one instance.
type session struct {
	server    *server
	instance  *instance
	transport string
	began     time.Time
	sdk       *mcp.ClientSession
	process   *child.Process // on stdio
	lines     *lines         // on stdio and in process

	instructions string        // its notes on its tools, for the model
	takesTasks   bool          // it declared 2025-11-25's tasks for tools
	listLife     time.Duration // how long its last list of tools may be trusted
	stocked      sync.Map      // by a list's method, whether its first page had entries
	probeErr     error         // why 2026-07-28 was not used
	listening    atomic.Bool   // it has a stream on which to announce changes
	suspect      atomic.Bool   // a call has timed out, and the server has not been heard from since
	retired      atomic.Bool   // it takes no new call, and ends with its last

	ctx context.Context
	end context.CancelCauseFunc

	mu      sync.Mutex
	lastID  int64
	calls   map[int64]*call          // the open ones, by progress token
	waiting map[jsonrpc.ID]*exchange // where all answers share one stream
	asked   map[jsonrpc.ID]question  // on their way from intercept to their handler
	gone    map[string]time.Time     // when each run last gave up on a call
}

func newSession(in *instance, transport string) *session {
	session := &session{
		server: in.server, instance: in, transport: transport, began: time.Now(),
		calls: map[int64]*call{}, waiting: map[jsonrpc.ID]*exchange{},
		asked: map[jsonrpc.ID]question{}, gone: map[string]time.Time{},
	}
	session.ctx, session.end = context.WithCancelCause(in.ctx)
	return session
}

// in2026 reports whether the session speaks 2026-07-28 or later.
func (s *session) in2026() bool {
	return s.sdk.InitializeResult().ProtocolVersion >= mcpwire.Protocol2026
}

func (s *session) client() *mcp.Client {
	capabilities := &mcp.ClientCapabilities{
		Elicitation: &mcp.ElicitationCapabilities{
			Form: &mcp.FormElicitationCapabilities{}, URL: &mcp.URLElicitationCapabilities{},
		},
	}
	capabilities.AddExtension(mcpwire.TasksExtension, nil)
	if s.instance.hasRoot() {
		capabilities.RootsV2 = &mcp.RootCapabilities{} //nolint:staticcheck // deprecated, and still in use
	}
	if s.server.Sampling {
		//nolint:staticcheck // deprecated, and still in use
		capabilities.Sampling = &mcp.SamplingCapabilities{Tools: &mcp.SamplingToolsCapabilities{}}
	}
	troupe := &mcp.Implementation{Name: "troupe", Version: cmp.Or(s.server.pool.opts.Version, "dev")}
	client := mcp.NewClient(troupe, &mcp.ClientOptions{
		Capabilities:   capabilities,
		MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
		// Having a handler makes the SDK subscribe. By the time it runs, intercept has acted.
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {},
	})
	custom := [...]string{methodTaskGet, methodTaskResult, methodTaskUpdate, methodTaskCancel, methodListSkills}
	for _, method := range custom {
		// This fails only for a method of the SDK's own.
		_ = mcp.AddSendingCustomMethod[*mcp.ParamsBase, *mcp.ResultBase](client, method)
	}
	client.AddSendingMiddleware(s.sending)
	client.AddReceivingMiddleware(s.receiving)
	return client
}

// watch closes the session once either side has ended it.
func (s *session) watch() {
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		err := s.sdk.Wait()
		s.retired.Store(true)
		s.end(cmp.Or(err, errHungUp))
	}()
	<-s.ctx.Done()
	s.retired.Store(true)
	s.changed()
	s.mu.Lock()
	for _, c := range s.calls {
		c.cancel(context.Cause(s.ctx))
	}
	s.mu.Unlock()
	s.hangUp()
	_ = s.sdk.Close() // the server may be gone already
	<-hungUp
}

// hangUp stops the session's process, if it has one, and waits for that.
func (s *session) hangUp() {
	if s.lines != nil {
		s.lines.stop()
	}
}

// changed outdates the server's list of tools, unless another session has replaced this one.
func (s *session) changed() {
	if s.ctx.Err() == nil || s.instance.state.Load().session == s {
		s.instance.changed()
	}
}

// timedOut has the session probed at once. A server that is only slow at one call answers that, and keeps its state.
func (s *session) timedOut() {
	s.suspect.Store(true)
	s.changed()
}

// relist lists the tools again, which also shows whether the session still works.
func (s *session) relist(ctx context.Context) (*catalog, error) {
	timeout := s.server.Timeout
	if s.suspect.Load() {
		timeout = min(timeout, s.server.pool.pace.probe)
	}
	cat, err := s.listTools(ctx, timeout)
	if err == nil {
		s.suspect.Store(false)
	}
	return cat, err
}

// retire sends new calls to another session, and ends this one once its open calls are over.
func (s *session) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired.Store(true)
	if len(s.calls) == 0 {
		s.end(errHungUp)
	}
}

// explain strips the SDK's wrapping from an error, and adds what a process said before it ended.
func (s *session) explain(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // without the URL, which may hold a key
	}
	if s.process == nil {
		return err
	}
	if s.lines.ended.Load() {
		s.process.Stop()
		err = fmt.Errorf("%s ended (%s)", s.server.Command, s.process.Status())
	}
	if tail := s.process.Tail(); tail != "" {
		return fmt.Errorf("%w; its last output: %s", err, tail)
	}
	return err
}

// sending gives every request an exchange, and puts a call's own params in place of the SDK's.
func (s *session) sending(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if ex := exchangeOf(ctx); ex != nil && ex.method == method {
			ex.reply.Store(nil) // the SDK sends a call again after a header mismatch
			ex.params.Meta = req.GetParams().GetMeta()
			return next(ctx, method, &mcp.ClientRequest[*params]{Session: s.sdk, Params: ex.params})
		}
		send := func(ctx context.Context) (mcp.Result, error) { return next(ctx, method, req) }
		switch method {
		case methodDiscover:
			return s.probe(ctx, send)
		case methodListen:
			return s.listen(ctx, send)
		case "notifications/initialized":
			return send(ctx)
		}
		ctx, ex := withExchange(ctx, &exchange{method: method})
		defer s.forget(ex)
		result, err := send(ctx)
		if err == nil && method == "initialize" {
			s.takesTasks = declaresTasks(ex.reply.Load().Result)
		}
		return result, err
	}
}

func declaresTasks(initialized json.RawMessage) bool {
	var result struct {
		Capabilities struct {
			Tasks struct {
				Requests struct{ Tools struct{ Call *struct{} } }
			}
		}
	}
	return json.Unmarshal(initialized, &result) == nil && result.Capabilities.Tasks.Requests.Tools.Call != nil
}
