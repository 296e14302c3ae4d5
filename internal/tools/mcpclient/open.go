package mcpclient

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/tool"
)

// call is a tool's call, or a listing, for as long as it is open on a session.
type call struct {
	*tool.Call // nil in a listing
	session    *session
	id         int64
	ctx        context.Context
	cancel     context.CancelCauseFunc
	meta       mcp.Meta
	task       string // guarded by session.mu

	page        int                  // in a listing, the pages so far
	headerTools *mcp.ListToolsResult // of the last page, those that the SDK can make headers for

	mu       sync.Mutex // guards the clock
	timer    *time.Timer
	timeout  time.Duration // without progress
	deadline time.Time     // whatever the progress
	pauses   int
	pausedAt time.Time
}

// open registers a call and starts its clock. It must be closed.
func (s *session) open(ctx context.Context, tc *tool.Call, timeout time.Duration) *call {
	c := &call{Call: tc, session: s, timeout: timeout, deadline: time.Now().Add(max(timeout, s.server.pool.pace.callCap))}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.timer = time.AfterFunc(timeout, c.expire)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	c.id = s.lastID
	s.calls[c.id] = c
	if s.ctx.Err() != nil {
		c.cancel(context.Cause(s.ctx))
	}
	return c
}

func (c *call) close() {
	c.cancel(nil)
	c.pause()
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.calls, c.id)
	if len(s.calls) == 0 && s.retired.Load() {
		s.end(errHungUp)
	}
}

func (c *call) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.deadline) {
		if c.Call != nil {
			c.session.timedOut()
		}
		c.cancel(fmt.Errorf("timed out after %v with no answer or progress (the server's `timeout` sets this)", c.timeout))
	} else {
		limit := max(c.timeout, c.session.server.pool.pace.callCap)
		c.cancel(fmt.Errorf("timed out after %v, the limit for any call", limit))
	}
}

// progressed gives the call its timeout afresh.
func (c *call) progressed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses == 0 {
		c.timer.Reset(min(c.timeout, time.Until(c.deadline)))
	}
}

// pause stops the clock while it is the server that waits, until unpause.
func (c *call) pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pauses++
	if c.pauses == 1 {
		c.pausedAt = time.Now()
		c.timer.Stop()
	}
}

func (c *call) unpause() {
	c.mu.Lock()
	c.pauses--
	if c.pauses == 0 {
		c.deadline = c.deadline.Add(time.Since(c.pausedAt))
	}
	c.mu.Unlock()
	c.progressed()
}

func (c *call) report(message string) {
	if c.Call != nil && c.Host != nil {
		c.Host.Progress(message)
	}
}
