package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/model"
)

// Complete implements tool.Host. A server's sampling request goes to the model that the run is using,
// under the run's limits, with no wait for a retry and no fallback.
func (c *openCall) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	// The request ends with the tool call at the latest, and the call's outcome waits for it.
	c.sampling.RLock()
	defer c.sampling.RUnlock()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(c.ctx, stop)()

	x := c.x
	call := modelcall.Call{Kind: modelcall.Sampling, Request: req, ID: NewID()}
	var limit string
	err := c.inRun(func() error {
		call.For = x.caller()
		call.Model = x.samplingModel()
		call.Traceparent = x.state.Started.Traceparent
		if end := x.state.Exhausted(&x.world); end != nil {
			limit = end.Limit
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case c.ctx.Err() != nil:
		return nil, errRunOver
	case limit != "":
		return nil, fmt.Errorf("the run has reached its limit on %s", limit)
	}
	purse := &samplingPurse{call: c}
	if n := len(req.Messages); n > 0 {
		purse.prompt = model.TextOf(req.Messages[n-1].Parts) // the journal redacts it
	}
	return x.r.Calls.Negotiate(ctx, call, purse)
}

// awaitSampling returns once the requests of a call whose context has ended are in the journal.
func (c *openCall) awaitSampling() {
	c.sampling.Lock()
	defer c.sampling.Unlock()
}

// samplingPurse pays for a server's sampling request out of the run, and journals each attempt.
type samplingPurse struct {
	call   *openCall
	prompt string
	began  time.Time
	held   bool
}

func (p *samplingPurse) Reserve(ctx context.Context, id string, sizing budget.Call) (grant budget.Grant, err error) {
	x := p.call.x
	var refusal error // of this request alone, which must not stop the run
	err = p.call.inRun(func() (err error) {
		limits := x.limits(sizing.Model)
		refusal = budget.CheckPrice(sizing.Model, limits)
		if refusal != nil || len(limits) == 0 {
			return nil //nolint:nilerr // the refusal is not the run's
		}
		grant, err = x.reserve(context.WithoutCancel(ctx), id, sizing, limits)
		return err
	})
	if err != nil {
		return budget.Grant{}, err
	}
	p.began, p.held = time.Now(), grant.Worst != model.Usage{}
	return grant, refusal
}

func (p *samplingPurse) Settle(_ context.Context, id string, m model.Info, reply *model.Reply, failure error) error {
	x, took := p.call.x, journal.Since(p.began)
	return p.call.inRun(func() error {
		if p.held {
			x.batch.Release = append(x.batch.Release, id)
		}
		if failure == nil {
			return x.record(&journal.ModelLent{Call: p.call.id, Model: m.Name, Prompt: p.prompt, Reply: *reply, Duration: took})
		}
		if used := modelcall.Used(nil, failure); used != (model.Usage{}) {
			return x.record(&journal.ModelInterrupted{Call: p.call.id, Model: m.Name, Cause: journal.Abandoned, Usage: used})
		}
		return nil
	})
}
