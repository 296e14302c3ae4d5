package mcpclient

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/tool"
)

const (
	firstPoll     = 20 * time.Millisecond // after news; then it doubles, up to the task's interval
	defaultPoll   = time.Second
	cancelTimeout = 2 * time.Second
)

// task is the answer to tasks/get, in either protocol version.
type task struct {
	Status, StatusMessage        string
	PollInterval, PollIntervalMs float64

	// Only 2026-07-28 has these.
	Result        json.RawMessage
	Error         *jsonrpc.Error
	InputRequests map[string]inputRequest
}

func (t *task) interval() time.Duration {
	ms := cmp.Or(t.PollIntervalMs, t.PollInterval, float64(defaultPoll.Milliseconds()))
	return max(firstPoll, time.Duration(min(ms, float64(maxParkDelay.Milliseconds())))*time.Millisecond)
}

// follow polls a task for a while, and parks it again if it has not ended by then.
func (c *call) follow(p *parked) (*tool.Result, error) {
	c.session.mu.Lock()
	c.task = p.Task
	c.session.mu.Unlock()

	until, said := time.Now().Add(c.session.server.pool.pace.polling), ""
	for polls := 0; ; polls++ {
		if len(p.Responses) > 0 {
			polls = 0
		}
		t, err := c.poll(p)
		if err != nil {
			return nil, err
		}
		if t.StatusMessage != said && t.StatusMessage != "" {
			said = t.StatusMessage
			c.report(said)
		}
		if result, err := c.act(t, p); result != nil || err != nil {
			return result, err
		}
		if len(p.Responses) > 0 {
			continue
		}
		delay := t.interval()
		if p.Waits == 0 {
			delay = backoff(firstPoll, polls, delay)
		}
		if time.Until(until) < delay {
			return p.wait(t.interval()), nil
		}
		c.pause()
		err = ctxtime.Sleep(c.ctx, delay)
		c.unpause()
		if err != nil {
			return nil, err
		}
	}
}

// poll delivers the responses that are ready, and returns the task less the requests they answer.
func (c *call) poll(p *parked) (*task, error) {
	var refused error
	if len(p.Responses) > 0 {
		_, refused = c.send(methodTaskUpdate, &params{TaskID: p.Task, InputResponses: p.Responses})
		if _, ok := refused.(*refusedError); refused != nil && !ok { //nolint:errorlint // send does not wrap it
			return nil, refused
		}
		p.Delivered, p.Responses = slices.AppendSeq(p.Delivered, maps.Keys(p.Responses)), nil
	}
	raw, err := c.send(methodTaskGet, &params{TaskID: p.Task})
	if err != nil {
		return nil, err
	}
	t := new(task)
	if err := json.Unmarshal(raw, t); err != nil || t.Status == "" {
		return nil, fmt.Errorf("its answer to %s is not a task: %s", methodTaskGet, excerpt(raw))
	}
	p.Faults = 0
	p.Delivered = slices.DeleteFunc(p.Delivered, func(key string) bool {
		_, listed := t.InputRequests[key]
		delete(t.InputRequests, key)
		return !listed
	})
	// A refusal does not matter if an earlier resume has delivered the same responses.
	if refused != nil && len(p.Delivered) > 0 {
		c.cancelTask(p.Task)
		return nil, refused
	}
	return t, nil
}

// act does what the task's status calls for, and returns nothing if that is to poll again.
func (c *call) act(t *task, p *parked) (*tool.Result, error) {
	switch {
	case t.Status == "cancelled":
		return tool.Error("The server's task was cancelled. " + t.StatusMessage), nil
	case t.Status == "working":
		return nil, nil
	case !p.In2026:
		return c.fetchResult(t, p)
	case t.Status == "completed":
		return decodeOutcome(t.Result).result(), nil
	case t.Status == "failed" && t.Error != nil:
		return nil, &refusedError{t.Error}
	case t.Status == "failed":
		return tool.Error("The server's task failed. " + t.StatusMessage), nil
	case len(t.InputRequests) == 0:
		return nil, nil
	}
	stop, err := c.gather(t.InputRequests, p)
	if stop != nil && stop.IsError {
		c.cancelTask(p.Task)
	}
	return stop, err
}

// fetchResult blocks until a task of 2025-11-25 ends. Its questions arrive meanwhile.
func (c *call) fetchResult(t *task, p *parked) (*tool.Result, error) {
	raw, err := c.send(methodTaskResult, &params{TaskID: p.Task})
	if err != nil && t.Status == "failed" && t.StatusMessage != "" {
		return tool.Error("The server's task failed. " + t.StatusMessage), nil
	}
	if err != nil {
		return nil, err
	}
	result := decodeOutcome(raw).result()
	result.IsError = result.IsError || t.Status == "failed"
	return result, nil
}

// cancelTask asks the server to stop, even if the call's own context has ended.
func (c *call) cancelTask(id string) {
	last := c.session.open(context.WithoutCancel(c.ctx), nil, cancelTimeout)
	defer last.close()
	last.meta = maps.Clone(c.meta)                          // the server may ask whose task it is
	_, _ = last.send(methodTaskCancel, &params{TaskID: id}) // nobody is left to tell
}
