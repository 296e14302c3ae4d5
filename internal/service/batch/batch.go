// Package batch runs an agent on many inputs. An evaluation is a batch whose runs are then judged.
//
// A row is an ordinary run, whose ID follows from its batch and its input. So the store alone says
// which rows are done, and a command that is given again after any crash finds its runs there.
//
//	batch.go  which batch a command means, its slots and its progress
//	run.go    bringing one row's run to rest
//	purse.go  the cap on what all rows spend
//	file.go   a batch on a file of rows, and its results
package batch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/model"
)

// maxParallel is the most rows that one command has under way.
const maxParallel = 1000

// Options says how a batch is run. They may change when it goes on.
type Options struct {
	User     service.User // an operator
	Parallel int          // how many rows are under way at once; zero is the default
	Budget   float64      // in US dollars, over all the times that it is worked on; zero is none
	// RetryFailed gives a row that failed or was cancelled another run.
	RetryFailed bool
	// RetryDown does so only for a row that was [Down].
	RetryDown bool

	// Began hears which batch the command means, and Progress where that stands, several times a second.
	Began    func(b service.Batch, resumed bool)
	Progress func(service.Batch)
	Say      func(format string, args ...any)

	queue bool // the pack's workers run the rows
}

// CheckParallel refuses more rows at once than one command may have.
func (o Options) CheckParallel() error {
	if o.Parallel < 0 || o.Parallel > maxParallel {
		return runner.Invalid("--parallel is from 1 to %d", maxParallel)
	}
	return nil
}

// Batch is a batch that this process is working on. It is safe for concurrent use.
type Batch struct {
	Options
	ID      string
	Resumed bool

	home  *service.Service
	slots chan struct{}
	rows  sync.WaitGroup
	held  sync.WaitGroup // runs in which a question holds a call open
	purse *purse         // nil without a budget

	mu        sync.Mutex
	state     service.StoredBatch
	stopped   error
	outages   int // rows in a row
	reporting sync.WaitGroup
	ended     chan struct{}
}

// Begin goes on with the latest batch of next's command if goesOn says so, and otherwise begins next. End must follow.
func Begin(
	ctx context.Context, svc *service.Service, o Options,
	next service.StoredBatch, goesOn func(latest service.StoredBatch) (bool, error),
) (*Batch, error) {
	next.Status, next.Budget, next.Statuses = service.BatchRunning, o.Budget, map[string]int{}
	stored, resumed, err := svc.BeginBatch(ctx, o.User, next, goesOn)
	if err != nil {
		return nil, err
	}
	next.ID, next.Key, next.Pack, next.Created = stored.ID, stored.Key, stored.Pack, stored.Created
	next.Again, next.Edited = stored.Again, stored.Edited || stored.Digest != next.Digest
	b := &Batch{
		Options: o, ID: next.ID, Resumed: resumed,
		home: svc, state: next, slots: make(chan struct{}, o.Parallel), ended: make(chan struct{}),
	}
	if o.Budget > 0 {
		b.purse = newPurse(o.Budget, o.Parallel)
	}
	o.Began(stored.Batch, resumed)
	b.reporting.Go(func() { b.keepReporting(ctx) })
	return b, nil
}

// RunID returns the ID of the run that stands for some parts in this batch.
func (b *Batch) RunID(parts ...string) string {
	return runner.HashID(append([]string{"batch", b.ID}, parts...)...)
}

// Go works on a row, once fewer than Parallel are under way. After a row's error no other begins, and Go returns that error.
func (b *Batch) Go(ctx context.Context, row func() error) error {
	select {
	case b.slots <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := b.stop(ctx.Err()); err != nil {
		<-b.slots
		return err
	}
	b.rows.Go(func() {
		_ = b.stop(row()) // Wait returns it
		<-b.slots
	})
	return nil
}

// Wait returns when no row is under way, with the error that has stopped the batch, if one has.
func (b *Batch) Wait() error {
	b.rows.Wait()
	return b.stop(nil)
}

// stop notes an error, which may be nil, and returns the first.
func (b *Batch) stop(err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopped == nil {
		b.stopped = err
	}
	return b.stopped
}

// Outcome is what has come of a row so far.
type Outcome struct {
	service.FailedRow // its Reason is empty unless it has failed
	Done              bool
	Usage             model.Usage
}

// Count adds a row to the progress.
func (b *Batch) Count(o Outcome) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &b.state
	s.Statuses[o.Status]++
	s.Usage = s.Usage.Add(o.Usage)
	if !o.Done {
		return
	}
	s.Done++
	if i := slices.IndexFunc(s.Variants, func(v service.BatchVariant) bool { return v.Name == o.Variant }); i >= 0 {
		s.Variants[i].Done++
		if o.Reason == "" {
			s.Variants[i].Passed++
		}
	}
	if o.Reason == "" {
		return
	}
	s.Failed++
	if len(s.FailedRows) < service.MaxFailedRows {
		const idBytes, reasonBytes = 200, 500
		o.ID = clip.Line(b.home.Redact(o.ID), idBytes)
		o.Reason = clip.Line(b.home.Redact(o.Reason), reasonBytes)
		s.FailedRows = append(s.FailedRows, o.FailedRow)
	}
}

// recount starts the progress over.
func (b *Batch) recount() {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &b.state
	s.Done, s.Failed, s.Statuses, s.Usage, s.FailedRows = 0, 0, map[string]int{}, model.Usage{}, nil
}

func (b *Batch) snapshot() service.StoredBatch {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.state
	s.Statuses, s.Variants, s.FailedRows = maps.Clone(s.Statuses), slices.Clone(s.Variants), slices.Clone(s.FailedRows)
	return s
}

func (b *Batch) keepReporting(ctx context.Context) {
	const showEvery, storeEvery = 200 * time.Millisecond, 2 * time.Second
	show, store := time.NewTicker(showEvery), time.NewTicker(storeEvery)
	defer show.Stop()
	defer store.Stop()
	for {
		select {
		case <-show.C:
			b.Progress(b.snapshot().Batch)
		case <-store.C:
			_ = b.home.ReportBatch(ctx, b.User, b.snapshot()) // the next try, or End, makes up for it
		case <-b.ended:
			return
		}
	}
}

// quiet ends the reports of progress.
func (b *Batch) quiet() {
	select {
	case <-b.ended:
	default:
		close(b.ended)
	}
	b.reporting.Wait()
}

// End stores where the batch stands, and returns that. It comes after Wait.
func (b *Batch) End(ctx context.Context) (service.Batch, error) {
	b.quiet()
	b.held.Wait()
	state := b.snapshot()
	state.Status, state.Updated = service.BatchUnfinished, time.Now().UTC()
	if state.Done == state.Total {
		state.Status = service.BatchFinished
	}
	return state.Batch, b.home.ReportBatch(context.WithoutCancel(ctx), b.User, state)
}

// ErrOutage is wrapped by the error of a batch that has stopped because row after row could not run.
var ErrOutage = errors.New("row after row has failed for want of a model or a server, so the rest were not started")
