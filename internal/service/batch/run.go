package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/store"
)

const (
	// Pruned is the status of a row whose run has finished, and has since been deleted.
	Pruned journal.Status = "pruned"

	// maxOutages is how many rows in a row may lack a model or a server before the batch stops.
	maxOutages = 20
	// noLimit replaces a share once there is no budget, since a run's limit cannot be taken away.
	noLimit = 1e9
)

// Row is a run that a batch asks for.
type Row struct {
	Service *service.Service
	Request service.Request // with an ID from RunID
	// Retry gives it another run, however its last one went. It needs Options.RetryDown.
	Retry bool
}

// Find returns a row's runs, of which there are several only after a retry. The last one counts.
func (b *Batch) Find(ctx context.Context, row Row) (runs []*service.Result, err error) {
	for id := row.Request.ID; ; id = nextAttempt(id) {
		run, err := row.Service.Result(ctx, b.User, id)
		if errors.Is(err, store.ErrNotFound) {
			var receipt any
			began, err := b.home.KeptRow(ctx, b.User, b.ID, id, &receipt)
			if !began || err != nil {
				return runs, err
			}
			run = &service.Result{ID: id, Status: Pruned, Ended: true}
		} else if err != nil {
			return nil, err
		}
		runs = append(runs, run)
		if !failed(run) && run.Status != Pruned && !b.RetryDown {
			return runs, nil
		}
	}
}

func nextAttempt(id string) string { return runner.HashID("again", id) }

func failed(run *service.Result) bool {
	return run.Status == journal.Failed || run.Status == journal.Cancelled
}

// Recall counts what a row has cost under earlier commands against the budget. Call it for every row, before any runs.
func (b *Batch) Recall(ctx context.Context, row Row) error {
	if b.purse == nil || !b.Resumed {
		return nil
	}
	runs, err := b.Find(ctx, row)
	for _, run := range runs {
		b.purse.add(run)
	}
	return err
}

// Run starts a row's run or goes on with it, and returns once it has ended or waits.
// If ctx is cancelled, the calls in flight finish and the run is left for the next command.
func (b *Batch) Run(ctx context.Context, row Row) (*service.Result, error) {
	runs, err := b.Find(ctx, row)
	if err != nil {
		return nil, err
	}
	w := &work{Batch: b, Row: row}
	if n := len(runs); n > 0 {
		w.run = runs[n-1]
		w.Request.ID = w.run.ID
	}
	if w.run != nil && b.purse != nil {
		b.purse.catchUp(w.run)
	}
	if w.run != nil && (row.Retry || failed(w.run) && (b.RetryFailed || b.RetryDown && Down(w.run))) {
		w.Request.ID, w.run = nextAttempt(w.run.ID), nil
	}
	w.own, err = row.Service.LimitsOf(b.User, row.Request)
	if err != nil || !w.canGoOn() {
		return w.run, err
	}
	for again := true; again; again = w.outgrewShare() {
		if err := w.step(ctx); err != nil {
			return w.run, err
		}
	}
	return w.run, w.checkHealth(ctx)
}

// work is one command's work on one run.
type work struct {
	*Batch
	Row
	own journal.Limits  // those that the run would have without a budget
	run *service.Result // nil until it has begun
}

func (w *work) canGoOn() bool {
	switch run := w.run; {
	case run == nil || !run.AtRest() || run.Status == journal.RetryRequired:
		return true
	case run.Status != journal.LimitReached:
		return false
	default:
		asked := w.Request.Limits
		asked.Cost = 0 // outgrewShare covers it
		return run.Limit == budget.LimitBudget || w.outgrewShare() || asked.Or(run.Limits) != run.Limits
	}
}

func (w *work) outgrewShare() bool { return outgrewShare(w.run, w.own) }

// outgrewShare reports whether a run has stopped at a limit on cost that is lower than its own.
func outgrewShare(run *service.Result, own journal.Limits) bool {
	return run.Status == journal.LimitReached && run.Limit == "cost" && run.Limits.Cost < cmp.Or(own.Cost, noLimit)
}

// Done reports whether a row's run has an outcome that the same command would not change.
func (b *Batch) Done(row Row, run *service.Result) bool {
	own, _ := row.Service.LimitsOf(b.User, row.Request) // if it fails, so has the batch
	return run.Ended && run.Status != journal.RetryRequired && run.Limit != budget.LimitBudget && !outgrewShare(run, own)
}

// step works on the run until it is at rest, within a share of the budget if there is one.
func (w *work) step(ctx context.Context) error {
	limits := w.Request.Limits
	if w.purse == nil {
		if w.run != nil && w.outgrewShare() {
			limits.Cost = cmp.Or(w.own.Cost, noLimit)
		}
		return w.advance(ctx, limits)
	}

	committed := commitment(w.run)
	if w.run != nil && !w.run.Ended && w.run.Limits.Cost > 0 {
		limits.Cost = 0
		w.purse.enter()
	} else {
		own := cmp.Or(w.own.Cost, noLimit)
		c := claim{most: own - committed}
		if w.run != nil && w.outgrewShare() {
			c.least = max(w.run.Needed, math.Nextafter(w.run.Limits.Cost, noLimit)) - committed
		}
		share, err := w.purse.take(c)
		if err != nil {
			return err
		}
		committed += share
		if share == c.most { // exactly, whatever the sum has rounded to
			committed = own
		}
		limits.Cost = committed
	}
	err := w.advance(ctx, limits)
	if err == nil {
		err = w.returnShare(ctx)
	}
	w.purse.settle(committed, w.run)
	return err
}

// returnShare lowers the limit of a run that waits for a person, so that its share holds up no other row.
func (w *work) returnShare(ctx context.Context) error {
	enough := w.run.Usage.CostUSD + w.purse.usual(w.snapshot().Total)
	if w.run.Status != journal.Waiting || w.run.Limits.Cost <= enough || holdsCall(w.run) {
		return nil
	}
	return w.advance(ctx, journal.Limits{Cost: enough})
}

func holdsCall(run *service.Result) bool {
	return slices.ContainsFunc(run.Waiting, func(w service.Wait) bool { return w.Held })
}

// advance starts or resumes the run with these limits, and sees it to its rest.
func (w *work) advance(ctx context.Context, limits journal.Limits) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if w.run != nil {
		with := service.Resumption{Limits: limits}
		if limits.Or(w.run.Limits) == w.run.Limits {
			with.Limits = journal.Limits{}
		}
		_, err := w.Service.Resume(ctx, w.User, w.run.ID, with)
		if err != nil && !errors.Is(err, store.ErrOwned) && !errors.Is(err, service.ErrFinished) {
			return err
		}
		return w.follow(ctx)
	}

	req := w.Request
	req.Limits = limits
	req.Records = []store.Record{service.RowRecord(w.ID, req.ID)}
	req.Unqueued = !w.queue
	var err error
	if w.queue {
		err = w.enqueue(ctx, req)
	} else {
		err = w.drive(ctx, func(ctx context.Context) (*service.Result, error) { return w.Service.Run(ctx, w.User, req) })
	}
	if errors.Is(err, store.ErrExists) || err == nil && w.queue { // the same command may be at work elsewhere
		return w.follow(ctx)
	}
	return err
}

// enqueue waits for room in the queue.
func (w *work) enqueue(ctx context.Context, req service.Request) error {
	for {
		_, err := w.Service.Start(ctx, w.User, req)
		if service.CodeOf(err) != service.QueueFull {
			return err
		}
		if ctxtime.Sleep(ctx, time.Second) != nil {
			return ctx.Err()
		}
	}
}

// follow sees a run to its rest. One that an earlier command began itself is no worker's to take.
func (w *work) follow(ctx context.Context) error {
	id := w.Request.ID
	run, err := w.Service.Result(ctx, w.User, id)
	if err != nil {
		return err
	}
	if w.queue && !run.Unqueued {
		return w.note(w.Service.Await(ctx, w.User, id))
	}
	return w.drive(ctx, func(ctx context.Context) (*service.Result, error) { return w.Service.Drive(ctx, w.User, id) })
}

func (w *work) note(run *service.Result, err error) error {
	if err == nil {
		w.run = run
	}
	return err
}

// drive works on the run in this process. If a question holds a call open, it returns while that work goes on.
func (w *work) drive(ctx context.Context, begin func(context.Context) (*service.Result, error)) error {
	asked := make(chan struct{}, 1)
	stop, err := w.Service.Observe(ctx, w.User, w.Request.ID, service.Observer{Event: func(e journal.Event) {
		if wait, ok := e.Body.(*journal.WaitOpened); ok && wait.Held {
			select {
			case asked <- struct{}{}:
			default:
			}
		}
	}})
	if err != nil {
		return err
	}
	defer stop()

	type ending struct {
		run *service.Result
		err error
	}
	ended := make(chan ending, 1)
	w.held.Go(func() {
		defer context.AfterFunc(ctx, w.Service.Shutdown)()
		run, err := begin(context.WithoutCancel(ctx))
		ended <- ending{run, err}
	})
	select {
	case end := <-ended:
		return w.note(end.run, end.err)
	case <-asked:
		return w.note(w.Service.Await(ctx, w.User, w.Request.ID))
	}
}

// checkHealth stops the batch if the run has met what every later one would.
func (w *work) checkHealth(ctx context.Context) error {
	run := w.run
	switch {
	case !run.Settled():
		return ctx.Err()
	case run.Limit == budget.LimitBudget:
		return service.Refuse(service.BudgetExceeded, "one of the pack's budgets is spent")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !Down(run) {
		w.outages = 0
		return nil
	}
	w.outages++
	if w.outages < maxOutages {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrOutage, run.Error.Message)
}

// Down reports whether a run has stopped for want of a model or a server.
func Down(run *service.Result) bool {
	codes := []string{"model_error", "tools_unavailable"}
	return run.Error != nil && (run.Status == journal.RetryRequired || slices.Contains(codes, run.Error.Code))
}

// Reason says why a run has no answer. It is empty for one that has completed.
func Reason(run *service.Result) string {
	switch {
	case run.Status == journal.Completed || run.Status == Pruned:
		return ""
	case run.Error != nil:
		return run.Error.Message
	case run.Limit != "":
		return "it reached its limit on " + run.Limit
	case len(run.Waiting) > 0:
		return "it waits for " + run.Waiting[0].ID
	}
	return "it is " + string(run.Status)
}
