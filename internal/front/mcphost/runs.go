package mcphost

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/store"
)

const (
	// A deadline that passes, or an owner that dies, changes nothing in the store.
	lookEvery = time.Second
	// cancelPatience bounds the wait for a cancelled run to stop. The request itself is stored.
	cancelPatience = 5 * time.Second

	traceparentBytes = 55
)

var errShutdown = errors.New("the server is shutting down")

// refusal is an error that the caller can fix by calling differently.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// start stores the run that a call asks for, under the given ID.
func (h *Host) start(ctx context.Context, p *peer, o *offer, req *mcp.CallToolRequest, id string) error {
	in, err := o.input(req.Params.Arguments)
	if err == nil && o.Admit != nil {
		in.Ancestry, err = o.Admit(req)
	}
	if err != nil {
		return refusal{err}
	}
	in.ID, in.Owner, in.HasCaller = id, p.name, p.samples()
	if span, _ := req.Params.Meta["traceparent"].(string); len(span) == traceparentBytes {
		in.Traceparent = span // the tracer ignores one that is not valid
	}
	start := h.startHere
	if h.enqueue != nil {
		start = h.enqueue
	}
	if _, err = start(ctx, in); errors.Is(err, store.ErrThread) && h.settleOverdue(ctx, in) {
		_, err = start(ctx, in)
	}
	switch {
	case errors.Is(err, store.ErrThread) && o.TaskSupport != TaskRequired:
		return refusal{fmt.Errorf("%w (%s follows it)", err, statusTool)}
	case errors.Is(err, store.ErrThread), errors.Is(err, runner.ErrInvalid), errors.Is(err, runner.ErrBusy):
		return refusal{err}
	}
	return err
}

// startHere stores a run and carries it, unless the queue is full.
func (h *Host) startHere(ctx context.Context, in runner.Input) (string, error) {
	h.mu.Lock()
	if h.full() { // a fault that nobody has come to hear of must not keep its place
		maps.DeleteFunc(h.carried, func(_ string, c *carriage) bool { return c.fault != nil })
	}
	if h.full() {
		h.mu.Unlock()
		return "", refusal{fmt.Errorf("%d runs are queued, which is the limit: try again later", h.maxQueued)}
	}
	h.starting++
	h.mu.Unlock()

	id, err := h.runner.Start(ctx, in)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.starting--; err == nil {
		h.launch(id)
	}
	return id, err
}

func (h *Host) full() bool { return len(h.carried)+h.starting >= cap(h.slots)+h.maxQueued }

// settleOverdue carries on a thread's run whose wait has timed out, and reports whether there was one.
// Without a worker, nothing else would look at a run that its caller has left.
func (h *Host) settleOverdue(ctx context.Context, in runner.Input) bool {
	latest, err := h.runner.List(ctx, store.Filter{Owner: &in.Owner, Thread: in.Thread, Limit: 1}, "")
	if err != nil || len(latest) == 0 || !latest[0].Overdue {
		return false
	}
	_, err = h.until(ctx, latest[0].ID, settled)
	return err == nil
}

// own returns the tool behind one of the caller's runs. Another's run looks like none at all.
func (h *Host) own(ctx context.Context, p *peer, id string) (*offer, error) {
	row, err := h.runner.Get(ctx, id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if o := h.byAgent[row.Agent]; o != nil && row.Owner == p.name && row.Parent == "" {
		return o, nil
	}
	return nil, refusal{fmt.Errorf("there is no run or task %.80q", id)}
}

// look returns where a run stands, and picks it up if there is work to do on it.
func (h *Host) look(ctx context.Context, id string) (*runner.Result, error) {
	run, err := h.runner.Result(ctx, id)
	if err == nil && h.enqueue == nil && (!run.Settled() || run.Overdue) {
		err = h.carry(id)
	}
	return run, err
}

// until looks at a run whenever it changes, and returns once it is as wanted.
func (h *Host) until(ctx context.Context, id string, wanted func(*runner.Result) bool) (*runner.Result, error) {
	changed := make(chan struct{}, 1)
	defer h.runner.Store.Watch(id, func() { offerTo(changed, struct{}{}) })()
	for {
		if run, err := h.look(ctx, id); err != nil || wanted(run) {
			return run, err
		}
		select {
		case <-changed:
		case <-time.After(lookEvery):
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-h.open.Done():
			return nil, errShutdown
		case <-h.runner.Drained():
			return nil, errShutdown
		}
	}
}

func settled(run *runner.Result) bool { return run.Settled() && !run.Overdue }

// stalled reports whether a run needs a retry that nothing will make unasked. A team whose member does has not ended.
func stalled(run *runner.Result) bool {
	return run.Status == journal.RetryRequired && (run.Ended || run.RetryAt.IsZero())
}

// over reports whether a task has come as far as polling can take it.
func over(run *runner.Result) bool { return run.Ended || stalled(run) }

// retry queues a run again if it has stalled. Another caller may be doing the same.
func (h *Host) retry(ctx context.Context, id string) error {
	run, err := h.runner.Result(ctx, id)
	if err != nil || !stalled(run) {
		return err
	}
	switch _, err = h.runner.Resume(ctx, id, runner.Resumption{}); {
	case errors.Is(err, store.ErrOwned), errors.Is(err, runner.ErrFinished):
		return nil
	case errors.Is(err, store.ErrThread):
		return refusal{err}
	}
	return err
}

// offerTo sends without blocking, or not at all.
func offerTo[T any](c chan<- T, v T) {
	select {
	case c <- v:
	default:
	}
}

// carriage is this host's work on one run. It belongs to no request, so it outlives them.
type carriage struct {
	again bool // the run may have come due since the last pass looked
	fault error
}

// carry has a run worked on in the background. If the last attempt failed, it says why instead.
func (h *Host) carry(id string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.carried[id]
	switch {
	case c == nil:
		h.launch(id)
	case c.fault != nil:
		delete(h.carried, id)
		return c.fault
	default:
		c.again = true
	}
	return nil
}

// launch gives a run a carriage, unless it has one or the host is closed. h.mu must be held.
func (h *Host) launch(id string) {
	if h.carried[id] != nil || h.open.Err() != nil {
		return
	}
	c := new(carriage)
	h.carried[id] = c
	h.carriers.Go(func() {
		for again := true; again; {
			_, err := h.runner.Carry(h.open, id, h.slots)
			again = h.passed(id, c, err)
		}
	})
}

// passed notes the end of a pass over a run, and reports whether to make another.
func (h *Host) passed(id string, c *carriage, err error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	again := c.again && err == nil
	if c.again, c.fault = false, err; !again && err == nil {
		delete(h.carried, id)
	}
	return again
}

// cancel stops a run, even if the request that asks for it is already gone.
func (h *Host) cancel(ctx context.Context, id string) error {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelPatience)
	defer stop()
	_, err := h.runner.Cancel(ctx, id)
	return err
}
