package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/batch"
	"github.com/troupe/troupe/internal/text/terminal"
)

// progress shows how far a batch has come: as a bar on a terminal, and elsewhere as a line now and then.
type progress struct {
	*printer
	queued bool // other processes do the work

	mu      sync.Mutex
	began   time.Time
	printed time.Time
	first   *service.Batch // what the rate is measured from
}

const (
	progressEvery = 30 * time.Second
	// workerPatience is how long a queue may stand still before it is worth a hint.
	workerPatience = 10 * time.Second
)

// options returns a batch's options, which report here. Call stop when the batch has ended.
func (p *progress) options(ctx context.Context, f *rowFlags) (_ batch.Options, stop func()) {
	unhook := context.AfterFunc(ctx, func() {
		if !p.queued {
			p.say("Stopping once the calls in flight are done. A second Ctrl-C stops at once.")
		}
	})
	options := batch.Options{
		User: operator(), Parallel: f.parallel, Budget: f.budget,
		Began: p.begin, Progress: p.show, Say: p.say,
	}
	return options, func() {
		unhook()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.stderr.ClearLine()
	}
}

func (p *progress) begin(b service.Batch, resumed bool) {
	p.began, p.printed = time.Now(), time.Now()
	switch {
	case !resumed:
	case b.Status == service.BatchFinished:
		p.say("This command has run before, as %s %s, and no finished row runs twice. --again starts over.", b.Kind, b.ID)
	default:
		p.say("Going on with %s %s.", b.Kind, b.ID)
	}
}

func (p *progress) say(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stderr.ClearLine()
	p.printer.say(format, args...)
}

func (p *progress) show(b service.Batch) {
	if p.queued && len(b.Statuses) == 0 && p.first == nil && time.Since(p.began) > workerPatience {
		p.first = &b
		p.say("No row has finished yet. The pack's workers run them: start troupe serve, or add --local.")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stderr.Live {
		if time.Since(p.printed) > progressEvery {
			p.printed = time.Now()
			fmt.Fprintln(p.stderr, tally(b))
		}
		return
	}
	const width = 24
	filled := width * b.Done / max(b.Total, 1)
	line := strings.Repeat("━", filled) + strings.Repeat("·", width-filled) + " " + tally(b) + p.timeLeft(b)
	fmt.Fprint(p.stderr, "\r"+terminal.Line(line, p.stderr.Width()-1)+"\x1b[K")
}

// timeLeft leaves the first moments out of the rate, since rows that were done before go by at once.
func (p *progress) timeLeft(b service.Batch) string {
	const warmUp = 2 * time.Second
	if p.first == nil && time.Since(p.began) > warmUp && b.Done > 0 {
		p.first, p.began = &b, time.Now()
	}
	if p.first == nil || b.Done <= p.first.Done {
		return ""
	}
	left := time.Since(p.began) / time.Duration(b.Done-p.first.Done) * time.Duration(b.Total-b.Done)
	return " · about " + left.Round(time.Second).String() + " left"
}

// tally says in a line where a batch stands.
func tally(b service.Batch) string {
	parts := []string{fmt.Sprintf("%d of %d done", b.Done, b.Total)}
	add := func(n int, what string) {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", what))
		}
	}
	add(b.Failed, "failed")
	if b.Kind == service.KindBatch {
		add(b.Statuses[string(journal.Waiting)], "waiting")
	}
	add(b.Statuses[string(journal.RetryRequired)], "to retry")
	return strings.Join(append(parts, trace.CostOf(b.Usage)), " · ")
}

// explainStop says why a batch has stopped early and how it goes on, and returns the exit code. Any other error it returns.
func (p *printer) explainStop(err error) error {
	switch {
	case errors.Is(err, context.Canceled):
		p.say("Stopped. The same command goes on from here.")
		return exitCancelled
	case service.CodeOf(err) == service.BudgetExceeded:
		p.say("Stopped: %v. With a higher budget, the same command goes on from here.", err)
		return exitLimit
	case errors.Is(err, batch.ErrOutage):
		p.say("Stopped: %v\nOnce that is mended, the same command goes on from here.", err)
		return exitRetry
	}
	return err
}
