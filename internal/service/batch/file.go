package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack/rows"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// How many rows are under way at once by default, here and on a fleet.
const (
	localParallel = 8
	fleetParallel = 64
)

// Job is a batch on a file of rows.
type Job struct {
	Options
	Service *service.Service
	File    *rows.File
	Inputs  *rows.Inputs
	Request service.Request // for every row, but for its input

	// Flags are whatever else makes a command another, such as its model. PackDigest changes with the pack.
	Flags      []string
	PackDigest string
	// Again runs every row anew, and Resume keeps the finished rows although a file has changed.
	Again, Resume bool
	// Local asks that the rows run in this process. OwnStation says that the command has named a station for itself.
	Local, OwnStation bool

	Layout rows.Layout // as Check found it
}

// OnFleet reports whether the pack's workers run the rows. They have a station of their own.
func (j *Job) OnFleet() bool { return j.Service.HasFleet() && !j.Local && !j.OwnStation }

// placed returns the options, with where the rows run and how many at once.
func (j *Job) placed() Options {
	o := j.Options
	o.queue = j.OnFleet()
	if o.queue {
		o.Parallel = cmp.Or(o.Parallel, fleetParallel)
	} else {
		o.Parallel = cmp.Or(o.Parallel, localParallel)
	}
	return o
}

// Check reads every row, so that a fault in the last is found before anything is spent.
func (j *Job) Check() (err error) {
	if err := j.CheckParallel(); err != nil {
		return err
	}
	if err := j.Service.CheckPriced(j.Request.Agent, cmp.Or(j.Request.Limits.Cost, j.Budget)); err != nil {
		return err
	}
	j.Layout, err = j.each(func(row rows.Row, input string) error {
		req := j.Request
		req.Parts = []model.Part{model.Text(input)}
		if err := j.Service.CheckInput(j.User, req); err != nil {
			return row.Problem("%v", err)
		}
		return nil
	})
	return err
}

func (j *Job) each(visit func(row rows.Row, input string) error) (rows.Layout, error) {
	return j.File.Each(func(row rows.Row) error {
		input, err := j.Inputs.Of(row)
		if err != nil {
			return err
		}
		return visit(row, rows.Text(input))
	})
}

// eachRun names a row by its input, and by how many rows before it have the same. So a row keeps
// its run when others are added or moved. Those counts are all that grows with the file.
func (j *Job) eachRun(b *Batch, visit func(source rows.Row, row Row) error) error {
	seed, seen := maphash.MakeSeed(), map[uint64]int32{}
	_, err := j.each(func(source rows.Row, input string) error {
		sum := maphash.String(seed, input)
		seen[sum]++
		req := j.Request
		req.ID, req.Parts = b.RunID(input, strconv.Itoa(int(seen[sum]))), []model.Part{model.Text(input)}
		return visit(source, Row{Service: j.Service, Request: req})
	})
	return err
}

// Run works on every row that is not done, and then gives report a function that lists all their results.
// It does so even if the batch was stopped, and then returns why.
func (j *Job) Run(ctx context.Context, report func(Results) error) (service.Batch, error) {
	b, err := j.begin(ctx)
	if err != nil {
		return service.Batch{}, err
	}
	stopped := j.work(ctx, b)
	b.quiet()
	b.recount()
	ctx = context.WithoutCancel(ctx)
	err = report(func(visit func(Result) error) error { return j.results(ctx, b, visit) })
	state, endErr := b.End(ctx)
	return state, cmp.Or(err, endErr, stopped)
}

func (j *Job) begin(ctx context.Context) (*Batch, error) {
	path, err := filepath.Abs(j.File.Name)
	if err != nil {
		return nil, err
	}
	if j.File.Name == "-" {
		path = j.File.Digest
	}
	next := service.StoredBatch{
		Batch:   service.Batch{Kind: service.KindBatch, File: j.File.Name, Agent: j.Request.Agent, Total: j.Layout.Rows},
		Command: runner.HashID(append([]string{service.KindBatch, path, j.Request.Agent}, j.Flags...)...),
		Digest:  runner.HashID(j.File.Digest, j.PackDigest),
		Again:   j.Again,
	}
	return Begin(ctx, j.Service, j.placed(), next, func(latest service.StoredBatch) (bool, error) {
		same := latest.Digest == next.Digest
		switch {
		case j.Again: // which is also given again after a crash
			return same && latest.Again && latest.Status != service.BatchFinished, nil
		case same || j.Resume:
			return true, nil
		}
		return false, runner.Invalid("%s or the pack has changed since batch %s ran on it: "+
			"add --resume to keep the rows that are done, or --again to run every row anew", j.File.Name, latest.ID)
	})
}

func (j *Job) work(ctx context.Context, b *Batch) error {
	if err := j.recall(ctx, b); err != nil {
		return err
	}
	var mu sync.Mutex
	var waiting []string
	var held atomic.Bool
	err := j.eachRun(b, func(source rows.Row, row Row) error {
		return b.Go(ctx, func() error {
			run, err := b.Run(ctx, row)
			if run == nil {
				return err
			}
			b.Count(outcomeOf(source, run, b.Done(row, run)))
			if run.Status == journal.Waiting {
				held.CompareAndSwap(false, holdsCall(run))
				mu.Lock()
				defer mu.Unlock()
				waiting = append(waiting, row.Request.ID)
			}
			return err
		})
	})
	err = cmp.Or(b.Wait(), err)
	if err == nil {
		err = j.revisit(ctx, b, waiting)
	}
	if held.Load() && !b.queue && ctx.Err() == nil {
		j.Say("A server's question holds its call open, so troupe keeps running until that is answered: see troupe approvals list.")
	}
	b.held.Wait()
	return cmp.Or(err, ctx.Err())
}

// recall counts what earlier commands have spent. It follows the file, which takes no memory, unless that may lack some rows.
func (j *Job) recall(ctx context.Context, b *Batch) error {
	switch {
	case b.purse == nil || !b.Resumed:
		return nil
	case !b.snapshot().Edited:
		return j.eachRun(b, func(_ rows.Row, row Row) error { return b.Recall(ctx, row) })
	}
	ids, err := j.Service.RowKeys(ctx, j.User, b.ID)
	if err != nil {
		return err
	}
	for _, id := range ids {
		run, err := j.Service.Result(ctx, j.User, id)
		if errors.Is(err, store.ErrNotFound) { // it has been pruned
			continue
		}
		if err != nil {
			return err
		}
		b.purse.add(run)
	}
	return nil
}

// revisit goes on with the rows whose answer came while the others ran.
func (j *Job) revisit(ctx context.Context, b *Batch, ids []string) error {
	for _, id := range ids {
		row := Row{Service: j.Service, Request: j.Request}
		row.Request.ID = id
		err := b.Go(ctx, func() error {
			_, err := b.Run(ctx, row)
			return err
		})
		if err != nil {
			return cmp.Or(b.Wait(), err)
		}
	}
	return b.Wait()
}

func outcomeOf(source rows.Row, run *service.Result, done bool) Outcome {
	row := service.FailedRow{
		Line: source.Line, ID: rows.Text(source.Column("id")),
		Run: run.ID, Status: string(run.Status), Reason: Reason(run),
	}
	return Outcome{FailedRow: row, Done: done, Usage: run.Usage}
}

func (j *Job) results(ctx context.Context, b *Batch, visit func(Result) error) error {
	return j.eachRun(b, func(source rows.Row, row Row) error {
		runs, err := b.Find(ctx, row)
		if err != nil {
			return fmt.Errorf("reading the results: %w", err)
		}
		result := newResult(source, model.TextOf(row.Request.Parts))
		if len(runs) == 0 {
			return visit(result)
		}
		run := runs[len(runs)-1]
		outcome := outcomeOf(source, run, b.Done(row, run))
		for _, earlier := range runs[:len(runs)-1] {
			outcome.Usage = outcome.Usage.Add(earlier.Usage)
		}
		b.Count(outcome)
		result.fill(run, outcome)
		return visit(result)
	})
}

// Stopped reports whether an error is the reason why a batch stopped early, and no fault.
func Stopped(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, ErrOutage) || service.CodeOf(err) == service.BudgetExceeded
}
