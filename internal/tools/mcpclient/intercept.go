package mcpclient

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/mcpwire"
)

// abandonedFor is how long a server is assumed to go on with a call that troupe gave up on.
const abandonedFor = 30 * time.Second

var emptyObject = json.RawMessage("{}")

// intercept sees each message from the server before the SDK does, and returns what the SDK should
// see of it, if anything. via is the exchange on whose HTTP response it came.
func (s *session) intercept(msg jsonrpc.Message, via *exchange) jsonrpc.Message {
	switch msg := msg.(type) {
	case *jsonrpc.Response:
		return s.capture(msg, via)
	case *jsonrpc.Request:
		switch msg.Method {
		case "notifications/progress":
			s.progress(msg.Params)
			return nil
		case "notifications/message":
			return nil
		case "notifications/subscriptions/acknowledged":
			s.listening.Store(true)
			s.changed() // a change before now was announced to nobody
		case "notifications/tools/list_changed":
			s.changed()
		case methodElicit, methodSample:
			if msg.IsCall() {
				s.route(msg, via)
				return &jsonrpc.Request{ID: msg.ID, Method: msg.Method, Params: emptyObject}
			}
		}
	}
	return msg
}

// capture keeps an answer for its exchange. A call reads its own result, so the SDK gets an empty one.
func (s *session) capture(reply *jsonrpc.Response, ex *exchange) jsonrpc.Message {
	if ex == nil {
		ex = s.awaiting(reply.ID)
	}
	if ex == nil {
		return reply
	}
	ex.keep(reply)
	switch {
	case ex.call == nil, reply.Error != nil:
		return reply
	case ex.method == methodListTools:
		return &jsonrpc.Response{ID: reply.ID, Result: headerToolsOf(reply.Result)}
	}
	return &jsonrpc.Response{ID: reply.ID, Result: emptyObject}
}

func (s *session) progress(raw json.RawMessage) {
	var note struct {
		Token           json.RawMessage `json:"progressToken"`
		Message         string
		Progress, Total float64
	}
	_ = json.Unmarshal(raw, &note) // a field of the wrong type is still a sign of life
	id, _ := strconv.ParseInt(strings.Trim(string(note.Token), `"`), 10, 64)
	s.mu.Lock()
	c := s.calls[id]
	s.mu.Unlock()
	if c == nil {
		return
	}
	c.progressed()
	switch {
	case note.Message != "":
		c.report(note.Message)
	case note.Total > 0:
		c.report(fmt.Sprintf("%g of %g", note.Progress, note.Total))
	default:
		c.report(fmt.Sprintf("%g", note.Progress))
	}
}

// question is a request that a server of 2025-11-25 sends in the middle of a call.
type question struct {
	asker  *call // nil if it cannot be known
	params json.RawMessage
}

// route ties a question to the call that caused it: by its task, its stream, or the fact that
// only one run could have.
func (s *session) route(req *jsonrpc.Request, via *exchange) {
	var p struct {
		Meta map[string]struct{ TaskID string } `json:"_meta"`
	}
	_ = json.Unmarshal(req.Params, &p) // other keys of _meta have other shapes
	task := p.Meta[mcpwire.RelatedTaskKey].TaskID

	q, ambiguous := question{params: req.Params}, false
	s.mu.Lock()
	switch {
	case via != nil && via.call != nil:
		q.asker = via.call
	case task != "":
		for _, c := range s.calls {
			if c.task == task {
				q.asker = c
			}
		}
	default:
		q.asker, ambiguous = s.soleRun()
	}
	s.asked[req.ID] = q
	s.mu.Unlock()

	if ambiguous && !s.instance.oneAtATime.Swap(true) {
		s.server.pool.opts.Warn(fmt.Sprintf("server %q asked a question while several runs were calling it, "+
			"and troupe could not tell which one it meant: "+
			"it was declined, and the server now gets one call at a time", s.server.Name))
	}
}

// soleRun returns the latest open call if all that the server may be working on are one run's.
func (s *session) soleRun() (asker *call, ambiguous bool) {
	for _, c := range s.calls {
		if c.Call == nil {
			continue // a listing
		}
		if asker != nil && (c.Run == "" || c.Run != asker.Run) {
			return nil, true
		}
		if asker == nil || c.id > asker.id {
			asker = c
		}
	}
	for run, when := range s.gone {
		if asker != nil && run != asker.Run && time.Since(when) < abandonedFor {
			return nil, false
		}
	}
	return asker, false
}

// abandon remembers that the server may still be working on c.
func (s *session) abandon(c *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.Call == nil || c.task != "" {
		return
	}
	// Two runs are enough to make any asker ambiguous, so the older ones can go.
	if len(s.gone) > 1 {
		var latest time.Time
		for _, when := range s.gone {
			if when.After(latest) {
				latest = when
			}
		}
		maps.DeleteFunc(s.gone, func(_ string, when time.Time) bool { return when.Before(latest) })
	}
	s.gone[c.Run] = time.Now()
}

// receiving answers a server's requests, in place of the SDK's stricter handlers.
func (s *session) receiving(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		switch method {
		case methodListRoots:
			if s.instance.hasRoot() {
				return &rawResult{raw: s.instance.roots()}, nil
			}
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "troupe has no roots"}
		case methodElicit, methodSample:
			s.mu.Lock()
			q := s.asked[req.GetID()]
			delete(s.asked, req.GetID())
			s.mu.Unlock()
			answer, err := q.answer(ctx, method)
			return &rawResult{raw: answer}, err
		}
		return next(ctx, method, req)
	}
}

type rawResult struct {
	mcp.ResultBase
	raw json.RawMessage
}

func (r *rawResult) MarshalJSON() ([]byte, error) { return r.raw, nil }
