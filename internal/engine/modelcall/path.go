// Package modelcall is the one path to a model. A run's turn, a server's sampling request, the
// gateway and `troupe mcp --llm` all call [Path.Attempt], and nothing else calls Model.Complete.
//
//	path.go      one attempt: redact, call, price, report
//	meter.go     what an attempt has used, where its provider does not say
//	ledger.go    reservations, and alerts on budgets
//	pay.go       reserving and settling for a caller that has no loop
//	health.go    which models are down, and whose call is the next probe
//	redact.go    what is redacted in a request, a reply and an error
//	negotiate.go getting past an endpoint's refusals, for a caller that has no loop
//	ask.go       fallbacks for a caller that has no run, and so no loop
//	controls.go  holding a reply to the controls that its request had
package modelcall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/model"
)

// Kind says who asks.
type Kind int

// The kinds of call.
const (
	// Direct is a call outside any run.
	Direct Kind = iota
	// Sampling is a server's request during a tool call. The run's journal keeps it if it succeeds.
	Sampling
	// Turn is a run's own call. Its request comes from the journal and its outcome goes there, and
	// the journal redacts both, so the path redacts only the stream.
	Turn
)

// Payer is who a call is for. Agent and Run are empty in a Direct call.
type Payer struct {
	User  string
	Agent string
	Run   string
}

// Call asks a model for one attempt at a reply.
type Call struct {
	Kind  Kind
	For   Payer
	Model model.Model
	// Request is not changed, and its OnDelta is not used.
	Request *model.Request
	// Grant is what has been reserved for the call. Its cap, if it has one, replaces the request's.
	Grant budget.Grant
	// OnDelta, if set, hears the reply as it arrives, without secrets. A delta may be empty.
	OnDelta func(model.Delta)

	// ID and Traceparent place the span of a call that no journal tells of.
	ID          string
	Traceparent string
}

// Report tells of an attempt that has just ended. Unless it is of a Turn, it holds no secret.
type Report struct {
	Kind        Kind
	For         Payer
	ID          string // of the request, which its attempts share
	Traceparent string
	Model       model.Info
	Took        journal.Millis

	Usage   model.Usage
	Reply   *model.Reply // nil if it failed
	Fault   model.Fault
	Status  int    // of the provider's refusal, if it was one
	Code    string // of its error, if that has one
	Message string
}

// Cancelled is the fault of an attempt that its caller gave up. It is not the model's failure.
const Cancelled model.Fault = "cancelled"

// Journaled reports whether an event will tell of the attempt. Whoever counts events must then skip the report.
func (r Report) Journaled() bool { return r.Kind == Turn || r.Kind == Sampling && r.Reply != nil }

// Path makes model calls. It is safe for concurrent use.
type Path struct {
	Redactor *redact.Redactor
	Ledger   *Ledger
	Health   Health

	mu        sync.RWMutex
	observers []func(Report) // never changed in place
}

// Observe has hear told of every attempt from now on, on the attempt's goroutine.
func (p *Path) Observe(hear func(Report)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.observers = append(slices.Clip(p.observers), hear)
}

// Attempt calls a model once, and returns its reply priced. It neither retries nor falls back.
// An attempt that fails may have been paid for too: see Used.
func (p *Path) Attempt(ctx context.Context, c *Call) (*model.Reply, error) {
	meter := p.prepare(c)
	reply, err := p.stream(ctx, c, meter)
	return p.conclude(ctx, c, meter, reply, err)
}

// prepare returns a call's meter, which holds the request as it is to be sent.
func (p *Path) prepare(c *Call) *meter {
	req := *c.Request
	if c.Kind != Turn {
		req = p.redactRequest(req)
	}
	req.MaxTokens = cmp.Or(c.Grant.Cap, req.MaxTokens)
	return &meter{info: c.Model.Info(), req: &req, reserved: c.Grant.Worst, began: time.Now()}
}

// conclude prices, redacts and reports what came of an attempt.
func (p *Path) conclude(ctx context.Context, c *Call, meter *meter, reply *model.Reply, err error) (*model.Reply, error) {
	report := Report{
		Kind: c.Kind, For: c.For, ID: c.ID, Traceparent: c.Traceparent,
		Model: meter.info, Took: journal.Since(meter.began),
	}

	if err == nil {
		reply = new(*reply) // a Model may return one reply twice
		reply.Usage = meter.replied(reply)
		report.Usage = reply.Usage
	} else {
		report.Usage = meter.failed(ctx, err)
		err = withUsage(cmp.Or(context.Cause(ctx), err), report.Usage)
	}
	switch {
	case c.Kind == Turn:
	case err == nil:
		reply, err = p.release(c.Request, loop.Tidy(*reply, meter.info.Price))
	default:
		err = p.redactError(err)
	}

	report.Reply = reply
	if err != nil {
		report.Fault, report.Message = faultOf(ctx, err), err.Error()
	}
	if refusal, ok := errors.AsType[*model.Error](err); ok {
		report.Status, report.Code = refusal.Status, refusal.Code
	}
	p.report(report)
	return reply, err
}

// stream calls the model, and relays what it writes.
func (p *Path) stream(ctx context.Context, c *Call, meter *meter) (*model.Reply, error) {
	req := meter.req
	if c.OnDelta == nil {
		req.OnDelta = meter.hear
		return complete(ctx, c.Model, req)
	}
	relay := p.Redactor.Relay(c.OnDelta)
	req.OnDelta = func(d model.Delta) {
		meter.hear(d)
		relay.Write(d)
	}
	reply, err := complete(ctx, c.Model, req)
	if err == nil { // what a broken reply has left unsent may be the start of a secret
		relay.Flush()
	}
	return reply, err
}

// complete returns a reply or an error, never both. A fault in the model does not take the process with it.
func complete(ctx context.Context, m model.Model, req *model.Request) (reply *model.Reply, err error) {
	defer func() {
		if p := recover(); p != nil {
			reply, err = nil, fmt.Errorf("panic: %v", p)
		}
	}()
	reply, err = m.Complete(ctx, req)
	switch {
	case err != nil:
		return nil, err
	case reply == nil:
		return nil, errors.New("it returned neither a result nor an error")
	}
	return reply, nil
}

func faultOf(ctx context.Context, err error) model.Fault {
	if ctx.Err() != nil {
		return Cancelled
	}
	if known, ok := errors.AsType[*model.Error](err); ok {
		return known.Fault
	}
	return model.Permanent
}

func (p *Path) report(r Report) {
	p.Health.note(r)
	p.mu.RLock()
	observers := p.observers
	p.mu.RUnlock()
	for _, hear := range observers {
		hear(r)
	}
}
