// Package eval measures an agent on a data set. It is a batch, run by package batch, whose runs
// package replay then judges as it does a saved test.
//
//	cases.go    reading and checking the data set, and adding a run to one
//	eval.go     running each case under each variant
//	refusal.go  which runs say nothing of the agent
//	report.go   the result
//	compare.go  what has changed since another result, and whether that is noise
package eval

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack/rows"
	"github.com/troupe/troupe/internal/replay"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/batch"
	"github.com/troupe/troupe/internal/text/clip"
)

// Variant is one way to run the cases.
type Variant struct {
	Name    string
	App     *app.App
	service *service.Service
}

// NewVariant takes an App that was loaded with Options.Evaluation.
func NewVariant(name string, a *app.App) *Variant {
	return &Variant{name, a, service.New(service.ConfigOf(a))}
}

// Evaluation runs each case of a file under each variant. The first variant's pack gives the judges.
type Evaluation struct {
	batch.Options
	File     *rows.File
	Inputs   *rows.Inputs
	Request  service.Request // for every case, but for what the case says itself
	Variants []*Variant
	Repeat   int
	Only     *regexp.Regexp // if set, what a case's name must match
	// FreshServers gives each run servers of its own, for those that keep state.
	FreshServers bool

	// Flags are whatever else makes a command another. Again drops an unfinished evaluation of the same command.
	Flags []string
	Again bool

	Layout rows.Layout // as Load found it
	cases  []*testCase
}

// IncompleteError says that some runs have no outcome yet, so that no result can be given.
type IncompleteError struct {
	Runs   int
	Reason string // of one of them
}

func (e *IncompleteError) Error() string {
	return fmt.Sprintf("%d of the runs could not finish, so there is no result: %s", e.Runs, e.Reason)
}

// job is one run of one case.
type job struct {
	*testCase
	variant *Variant
	row     batch.Row
	trial   *Trial // where its verdict goes
}

// Run comes after Load. If it fails, the same command goes on from there.
func (e *Evaluation) Run(ctx context.Context) (*Report, error) {
	b, err := e.begin(ctx)
	if err != nil {
		return nil, err
	}
	report, jobs := e.plan(b)
	err = e.work(ctx, b, jobs)
	state, endErr := b.End(ctx)
	if err := cmp.Or(err, endErr); err != nil {
		return nil, err
	}
	report.Created = state.Created
	for _, v := range e.Variants {
		report.Variants = append(report.Variants, report.summarise(v.Name))
	}
	return report.redacted(e.home())
}

func (e *Evaluation) home() *service.Service { return e.Variants[0].service }

// defaultParallel keeps under a provider's rate limits, and keeps runs that write from meeting.
func (e *Evaluation) defaultParallel() int {
	if e.Variants[0].App.Options().NoWrites {
		return 4
	}
	return 1
}

func (e *Evaluation) begin(ctx context.Context) (*batch.Batch, error) {
	path, err := filepath.Abs(e.File.Name)
	if err != nil {
		return nil, err
	}
	next := service.StoredBatch{Again: e.Again, Batch: service.Batch{
		Kind: service.KindEvaluation, File: e.File.Name, Agent: e.Request.Agent,
		Total: len(e.cases) * len(e.Variants) * e.Repeat,
	}}
	command := append([]string{service.KindEvaluation, path, e.Request.Agent, strconv.Itoa(e.Repeat)}, e.Flags...)
	digests := []string{e.File.Digest}
	for _, v := range e.Variants {
		next.Variants = append(next.Variants, service.BatchVariant{Name: v.Name})
		command, digests = append(command, v.Name), append(digests, v.App.Pack.Digest)
	}
	next.Command, next.Digest = runner.HashID(command...), runner.HashID(digests...)
	e.RetryDown = true
	return batch.Begin(ctx, e.home(), e.Options, next, func(latest service.StoredBatch) (bool, error) {
		return latest.Status != service.BatchFinished && latest.Digest == next.Digest && (latest.Again || !e.Again), nil
	})
}

// plan returns a report that lacks its verdicts, and the jobs that give them. Those of a
// variant are neighbours, so that a local server need not swap models all the time.
func (e *Evaluation) plan(b *batch.Batch) (*Report, []job) {
	report := &Report{Version: reportVersion, ID: b.ID, File: e.File.Name, Repeat: e.Repeat}
	for _, c := range e.cases {
		report.Cases = append(report.Cases, c.result())
	}
	var jobs []job
	for _, v := range e.Variants {
		for i, c := range e.cases {
			for n := range e.Repeat {
				req := e.request(c)
				req.ID = b.RunID(v.Name, c.key, strconv.Itoa(n))
				trial := &Trial{Variant: v.Name}
				report.Cases[i].Trials = append(report.Cases[i].Trials, trial)
				jobs = append(jobs, job{c, v, batch.Row{Service: v.service, Request: req}, trial})
			}
		}
	}
	return report, jobs
}

func (e *Evaluation) work(ctx context.Context, b *batch.Batch, jobs []job) (err error) {
	for _, j := range jobs {
		err := b.Recall(ctx, j.row)
		if err == nil && j.Expect.Judge != nil {
			err = b.Recall(ctx, e.judgeRow(b, j))
		}
		if err != nil {
			return err
		}
	}
	var unfinished atomic.Pointer[service.Result]
	for _, j := range jobs {
		err = b.Go(ctx, func() error {
			stalled, err := e.try(ctx, b, j)
			if stalled != nil {
				unfinished.Store(stalled)
			}
			return err
		})
		if err != nil {
			break
		}
	}
	if err := cmp.Or(b.Wait(), err, ctx.Err()); err != nil || unfinished.Load() == nil {
		return err
	}
	left := slices.DeleteFunc(jobs, func(j job) bool { return j.trial.Run != "" })
	return &IncompleteError{len(left), batch.Reason(unfinished.Load())}
}

// try gives a job its verdict, or returns the run that has no outcome yet. A verdict is stored,
// since a run that waits is cancelled once it has one: nobody is to find it among their approvals.
func (e *Evaluation) try(ctx context.Context, b *batch.Batch, j job) (stalled *service.Result, err error) {
	key := "verdict/" + j.row.Request.ID
	known, err := e.home().KeptRow(ctx, e.User, b.ID, key, j.trial)
	if err != nil {
		return nil, err
	}
	if !known {
		if e.FreshServers {
			own := app.New(j.variant.App.Loaded, j.variant.App.Store)
			defer own.Close()
			j.row.Service = service.New(service.ConfigOf(own))
		}
		stalled, err = e.measure(ctx, b, j)
		if stalled != nil || err != nil {
			return stalled, err
		}
	}
	// If the evaluation stops, the cause may be mended before it goes on. A run that was down then gets another try.
	if !known && (j.trial.Passed || !j.trial.down) {
		if err := e.home().KeepRow(ctx, e.User, b.ID, key, j.trial); err != nil {
			return nil, err
		}
	}
	b.Count(j.outcome())
	if j.trial.Status == journal.Waiting {
		_, err = j.row.Service.Cancel(ctx, e.User, j.trial.Run)
	}
	return nil, err
}

func (e *Evaluation) measure(ctx context.Context, b *batch.Batch, j job) (stalled *service.Result, err error) {
	run, err := e.runCase(ctx, b, j)
	if err != nil {
		return nil, err
	}
	if refused, err := j.variant.refused(ctx, run.ID); refused != nil || err != nil {
		if err == nil && run.Status == journal.Waiting {
			_, err = j.row.Service.Cancel(ctx, e.User, run.ID)
		}
		return refused, err
	}
	if !b.Done(j.row, run) && run.Status != journal.Waiting && run.Status != j.Expect.Status {
		return run, nil
	}
	recorded, err := replay.Record(ctx, j.variant.App.Runner.Runs, run.ID)
	if err != nil {
		return nil, err
	}
	const answerBytes = 16 << 10
	trial := Trial{
		Variant: j.variant.Name, Run: run.ID, Status: run.Status, Answer: clip.Bytes(run.Text(), answerBytes),
		Calls: recorded.Made(), Differences: j.Expect.Check(recorded), Notes: j.Expect.Notes(recorded),
		Turns: run.Turns, Usage: run.Usage, Duration: recorded.Took(), down: batch.Down(run),
	}
	trial.Notes = append(trial.Notes, run.Warnings...)
	if run.Status == journal.Waiting && trial.Differences != nil && j.Approval == nil {
		trial.Notes = append(trial.Notes, "nobody answers in an evaluation: give the case an approval of approve or deny")
	}

	if input := j.Expect.JudgeInput(recorded); input != nil {
		row := e.judgeRow(b, j)
		row.Request.Parts = input
		judged, err := b.Run(ctx, row)
		if err != nil {
			return nil, err
		}
		if !b.Done(row, judged) || batch.Down(judged) { // which says nothing of the agent
			return judged, nil
		}
		score, missed := j.Expect.Judge.Read(judged)
		trial.Score, trial.JudgeUsage = score, judged.Usage
		trial.Differences = append(trial.Differences, missed...)
	}
	trial.Passed = len(trial.Differences) == 0
	*j.trial = trial
	return nil, nil
}

// runCase runs a case, and says to its approvals what the case does.
func (e *Evaluation) runCase(ctx context.Context, b *batch.Batch, j job) (*service.Result, error) {
	// A write that a crash has cut off is not for the case to repeat.
	unforeseen := func(w service.Wait) bool { return !w.Gates() || w.Why() == policy.UnknownOutcome }
	earlier, err := b.Find(ctx, j.row)
	if err != nil {
		return nil, err
	}
	if n := len(earlier); n > 0 {
		refused, err := j.variant.refused(ctx, earlier[n-1].ID)
		if err != nil {
			return nil, err
		}
		j.row.Retry = refused != nil
	}
	for ; ; j.row.Retry = false {
		run, err := b.Run(ctx, j.row)
		if err != nil || run.Status != journal.Waiting || j.Approval == nil || slices.ContainsFunc(run.Waiting, unforeseen) {
			return run, err
		}
		decision := service.Decision{Approve: j.Approval.Decision == journal.Approve, Note: j.Approval.Note}
		for _, w := range run.Waiting {
			_, err := j.row.Service.Decide(ctx, e.User, w.ID, decision)
			if err != nil && service.CodeOf(err) != service.AlreadyDecided {
				return nil, err
			}
		}
	}
}

func (e *Evaluation) judgeRow(b *batch.Batch, j job) batch.Row {
	req := service.Request{ID: b.RunID("judge", j.row.Request.ID), Agent: j.Expect.Judge.Agent()}
	return batch.Row{Service: e.home(), Request: req}
}

func (j job) outcome() batch.Outcome {
	t := j.trial
	row := service.FailedRow{Line: j.line, ID: j.ID, Variant: t.Variant, Run: t.Run, Status: string(t.Status), Reason: t.Reason()}
	return batch.Outcome{FailedRow: row, Done: true, Usage: t.Usage.Add(t.JudgeUsage)}
}
