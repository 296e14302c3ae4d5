package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/pack/rows"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/batch"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/internal/text/textfile"
)

type batchFlags struct {
	rowFlags
	out                               string
	again, resume, retryFailed, local bool
}

func batchCommand(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var flags batchFlags
	cmd := &cobra.Command{
		Use: "batch FILE", Short: "Run an agent on each row of a file", Args: takes("a FILE of JSON Lines or CSV"),
		Long: `Run an agent on each row of JSON Lines or CSV, or of standard input for the FILE -.
A row's input is its input column, or else all of it.

However it was stopped, the same command goes on, and repeats no finished row.
On Postgres, the pack's workers run the rows, unless a flag changes the pack.

Exit codes: 0 all completed, 1 some failed, 2 wrong flags, pack or file, 3 out of budget,
4 some wait for a person, 5 some need a retry, 130 stopped.`,
		Example: `  troupe batch tickets.csv --out sorted.csv --budget 5
  troupe batch reviews.jsonl --input "Rate this review of {{ product }}: {{ text }}"`,
	}
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		job, err := flags.newJob(ctx, cmd, global, open, args[0])
		if err != nil {
			return err
		}
		return runBatch(ctx, out, global, &flags, job)
	})
	flags.addTo(cmd, global, "8, or 64 on a fleet")
	global.addModelFlags(cmd)
	f := cmd.Flags()
	f.StringVarP(&flags.out, "out", "o", "", "write the results to `FILE`: CSV if it is named so, and else JSON Lines (default stdout)")
	f.BoolVar(&flags.again, "again", false, "run every row anew, though this command has run before")
	f.BoolVar(&flags.resume, "resume", false, "keep the finished rows, though the file or the pack has changed")
	f.BoolVar(&flags.retryFailed, "retry-failed", false, "give each row that failed or was cancelled another run")
	f.BoolVar(&flags.local, "local", false, "on Postgres, run the rows in this process")
	cmd.MarkFlagsMutuallyExclusive("again", "resume")
	return cmd
}

func (f *batchFlags) newJob(
	ctx context.Context, cmd *cobra.Command, global *globalFlags, open *opener, path string,
) (*batch.Job, error) {
	file, inputs, err := f.open(cmd, open, path)
	if err != nil {
		return nil, err
	}
	if err := checkOutputs(path, f.out); err != nil {
		return nil, err
	}
	a, err := open.app(ctx, global.options)
	if err != nil {
		return nil, err
	}
	f.request.Agent, err = a.Choose(f.request.Agent)
	if err != nil {
		return nil, err
	}
	return &batch.Job{
		Service: serviceOf(a), File: file, Inputs: inputs, Request: f.request,
		Flags:      append(f.identity(global), global.options.Model, global.options.Station),
		PackDigest: a.Pack.Digest, Again: f.again, Resume: f.resume,
		Local: f.local, OwnStation: cmd.Flags().Changed("station"),
	}, a.Buildable(f.request.Agent)
}

func runBatch(ctx context.Context, out *printer, global *globalFlags, flags *batchFlags, job *batch.Job) error {
	bar := &progress{printer: out, queued: job.OnFleet()}
	options, stop := bar.options(ctx, &flags.rowFlags)
	defer stop()
	job.Options, job.RetryFailed = options, flags.retryFailed
	if err := job.Check(); err != nil {
		return err
	}
	out.noteLayout(job.File, job.Layout)

	state, err := job.Run(ctx, func(results batch.Results) error {
		stop()
		return out.writeResults(flags.out, job.Layout, results)
	})
	if err != nil && !batch.Stopped(err) {
		return err
	}
	job.Service.FlushWebhook(ctx)
	if out.json && flags.out != "" {
		err = cmp.Or(out.printJSON(state), err)
	}
	const listed = 10
	for _, row := range state.FailedRows[:min(len(state.FailedRows), listed)] {
		out.say("%s:%d: %s: %s (run %s)", state.File, row.Line, row.Status, row.Reason, row.Run)
	}
	out.say("%s", tally(state))
	if err != nil {
		return out.explainStop(err)
	}
	return out.adviseOnBatch(global, state)
}

func (p *printer) writeResults(path string, layout rows.Layout, results batch.Results) error {
	if path == "" {
		return results.WriteLines(safeOnTerminal{p.stdout}, p.redactor)
	}
	return textfile.Replace(path, func(w io.Writer) error {
		switch {
		case !rows.IsTable(path):
			return results.WriteLines(w, p.redactor)
		case strings.EqualFold(filepath.Ext(path), ".tsv"):
			return results.WriteTable(w, p.redactor, '\t')
		case layout.Separator == ';': // as the spreadsheet that saved the input expects
			return results.WriteTable(w, p.redactor, ';')
		}
		return results.WriteTable(w, p.redactor, ',')
	})
}

// safeOnTerminal writes whole lines to stdout: exactly in a pipe, and made safe on a terminal.
type safeOnTerminal struct{ io.Writer }

func (w safeOnTerminal) Write(line []byte) (int, error) {
	if !terminal.Is(os.Stdout) {
		return w.Writer.Write(line)
	}
	_, err := io.WriteString(w.Writer, terminal.Safe(string(line)))
	return len(line), err
}

// adviseOnBatch says what is left to do, and returns the exit code.
func (p *printer) adviseOnBatch(global *globalFlags, b service.Batch) error {
	has := func(status journal.Status) bool { return b.Statuses[string(status)] > 0 }
	if has(journal.Failed) || has(journal.Cancelled) {
		p.say("--retry-failed gives the rows that failed another run.")
	}
	switch {
	case has(journal.Waiting):
		p.say("Some rows wait for a person: see %s. Then give this command again.", global.command("approvals list"))
		return exitWaiting
	case b.Status != service.BatchFinished:
		p.say("Some rows could not finish yet. The same command tries them again.")
		return exitRetry
	case b.Failed > 0:
		return exitFailed
	}
	return nil
}
