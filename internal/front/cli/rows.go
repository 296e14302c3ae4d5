package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/pack/rows"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/batch"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/internal/text/textfile"
)

// rowFlags are those that batch and eval share.
type rowFlags struct {
	request   service.Request
	limits    limitsFlag
	template  string
	header    int
	separator string
	parallel  int
	budget    float64
}

func (f *rowFlags) addTo(cmd *cobra.Command, global *globalFlags, parallelDefault string) {
	global.addAgentFlag(cmd, &f.request.Agent)
	f.limits.addTo(cmd)
	addYesFlag(cmd, &f.request.AutoApprove)
	addUntrustedFlag(cmd, &f.request.Labels.Untrusted)
	flags := cmd.Flags()
	flags.StringVar(&f.template, "input", "", "build each input from a `TEMPLATE`, with {{ column }} for a cell")
	flags.IntVar(&f.header, "header", 0, "the `LINE` of a table's header, if that is not plain")
	flags.StringVar(&f.separator, "separator", "", "the `CHARACTER` between a table's cells, or tab, if that is not plain")
	flags.IntVar(&f.parallel, "parallel", 0, "work on `N` rows at once (default "+parallelDefault+")")
	flags.Float64Var(&f.budget, "budget", 0, "spend at most this many US `DOLLARS` on all rows together")
}

// open checks the flags, and opens the file. Columns are names, besides the input's, that mark its header.
func (f *rowFlags) open(cmd *cobra.Command, open *opener, path string, columns ...string) (*rows.File, *rows.Inputs, error) {
	separator := []rune(strings.NewReplacer("tab", "\t", `\t`, "\t").Replace(f.separator))
	switch {
	case f.parallel < 0 || f.parallel > batch.MaxParallel:
		return nil, nil, usage("--parallel is from 1 to %d", batch.MaxParallel)
	case cmd.Flags().Changed("budget") && !(f.budget > 0 && f.budget < 1e9):
		return nil, nil, usage("--budget is an amount in US dollars, above zero")
	case f.header < 0:
		return nil, nil, usage("--header is the number of a line")
	case len(separator) > 1 || strings.ContainsAny(f.separator, "\"\r\n\uFFFD"):
		return nil, nil, usage("--separator is one character, such as ';', or the word tab")
	}
	inputs, err := rows.NewInputs(f.template)
	if err != nil {
		return nil, nil, usage("--input: %v", err)
	}
	options := rows.Options{Columns: append(inputs.Columns(), columns...), Header: f.header}
	if len(separator) == 1 {
		options.Separator = separator[0]
	}
	file, err := rows.Open(path, options)
	if err != nil {
		return nil, nil, err
	}
	open.atClose(file.Close)
	f.request.Limits = f.limits.value()
	return file, inputs, nil
}

// identity returns the flags that change what a row's run is.
func (f *rowFlags) identity(global *globalFlags) []string {
	o := global.options
	return []string{f.template, strconv.Itoa(f.header), f.separator, o.Endpoint, o.MCPConfig}
}

// checkOutputs refuses, before anything is spent, a file that cannot be written or that another flag names too.
func checkOutputs(input string, outputs ...string) error {
	taken := []string{input}
	for _, path := range outputs {
		if path == "" {
			continue
		}
		for _, other := range taken {
			if sameFile(path, other) {
				return usage("%s is named twice, so one use of it would replace the other: pick another name", path)
			}
		}
		if err := textfile.CheckWritable(path); err != nil {
			return usage("%v", err)
		}
		taken = append(taken, path)
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return filepath.Clean(a) == filepath.Clean(b) || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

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
		User: operator(), Parallel: f.parallel, Budget: f.budget, Queue: p.queued,
		Began: p.begin, Progress: p.show, Say: p.say,
	}
	return options, func() {
		unhook()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.clear()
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
	p.clear()
	p.printer.say(format, args...)
}

func (p *progress) clear() {
	if p.stderr.Live {
		fmt.Fprint(p.stderr, "\r\x1b[K")
	}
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

func (p *printer) noteLayout(file *rows.File, layout rows.Layout) {
	if layout.Skipped > 0 {
		p.say("%s: left out %s above the header.", file.Name, trace.Count(layout.Skipped, "line"))
	}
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
		return exitCodeOf(journal.RetryRequired)
	}
	return err
}
