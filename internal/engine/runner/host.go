package runner

import (
	"context"
	"errors"
	"sync"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/tool"
)

// openCall is a tool call in flight, and the tool.Host through which it reaches its run.
type openCall struct {
	x     *execution
	id    string
	after int64 // the Seq of the latest event when it began
	clock stopwatch
	// ctx ends when the call returns. Sampling requests hold the lock for reading, so that the call can wait for them.
	ctx      context.Context
	sampling sync.RWMutex
	// askers holds who is blocked in Ask, by wait. Only the execution's goroutine touches it.
	askers map[string]chan tool.Answer
}

// inRun calls do on the execution's goroutine, unless the call has returned meanwhile.
func (c *openCall) inRun(do func() error) error {
	done := make(chan error, 1)
	posted := c.x.post(func() error {
		if c.x.calls[c.id] != c {
			done <- errRunOver
			return nil
		}
		err := do()
		done <- err
		return err
	})
	if !posted {
		return errRunOver
	}
	select {
	case err := <-done:
		return err
	case <-c.x.over: // an execution that is halted drops what it was handed
		return errRunOver
	}
}

// Ask implements tool.Host.
func (c *openCall) Ask(ctx context.Context, q tool.Question) (tool.Answer, error) {
	defer c.clock.pause()()
	var id string
	answers := make(chan tool.Answer, 1)
	err := c.inRun(func() error {
		opened := c.x.state.Ask(c.id, q)
		id = opened.ID
		if c.askers == nil {
			c.askers = map[string]chan tool.Answer{}
		}
		c.askers[id] = answers
		return c.x.record(opened)
	})
	if err != nil {
		return tool.Answer{}, err
	}
	select {
	case answer := <-answers:
		return answer, nil
	case <-c.x.over:
		return tool.Answer{}, errRunOver
	case <-ctx.Done():
		return tool.Answer{}, errors.Join(ctx.Err(), c.inRun(func() error {
			return c.x.record(c.x.state.Answered(&c.x.world, &journal.WaitClosed{ID: id, Decision: journal.Withdrawn})...)
		}))
	}
}

func (c *openCall) deliver(closed *journal.WaitClosed) {
	if asker, ok := c.askers[closed.ID]; ok {
		asker <- loop.AnswerOf(closed)
		delete(c.askers, closed.ID)
	}
}

// hangUp frees those still asking when the call returns.
func (c *openCall) hangUp() {
	for id := range c.askers {
		c.deliver(&journal.WaitClosed{ID: id, Decision: journal.Withdrawn})
	}
}

// Progress implements tool.Host.
func (c *openCall) Progress(message string) {
	c.x.r.observers.delta(c.x.row.Root, Delta{Run: c.x.row.ID, Call: c.id, Text: c.x.r.Redactor.String(message), After: c.after})
}
