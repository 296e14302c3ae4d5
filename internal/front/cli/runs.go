package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/store"
)

func runsCommand(out *printer, global *globalFlags, open *opener, fg *foreground) *cobra.Command {
	cmd := parent("runs", "List, show, resume, write to, cancel, fork and save runs",
		runsList(out, open),
		runsShow(out, global, open),
		runsResume(out, global, open, fg),
		runsSend(out, global, open, fg),
		runsCancel(out, global, open),
		runsFork(out, global, open, fg),
		runsSave(out, global, open),
		runsPrune(out, open),
	)
	cmd.Long = "These commands work from any folder, on the runs of every pack unless --pack names one.\n" +
		"An ID may be a unique prefix, or last."
	return cmd
}

// runAction is what a command does with the run that it names. args are those after the ID.
type runAction func(ctx context.Context, svc *service.Service, run *service.Result, args []string) error

// onRun makes a command whose first argument is a run.
func onRun(global *globalFlags, open *opener, cmd *cobra.Command, do runAction) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = takes("an ID")
	}
	cmd.ValidArgsFunction = completeRuns(open)
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		svc, err := open.reader(ctx)
		if err != nil {
			return err
		}
		run, err := findRun(ctx, svc, args[0])
		if errors.Is(err, store.ErrNotFound) && svc.Pack() != "" && args[0] != last { // it may be an evaluation's
			svc, err = open.readerOf(ctx, store.EvaluationSuffix)
			if err == nil {
				run, err = findRun(ctx, svc, args[0])
			}
		}
		if err != nil {
			return fmt.Errorf("%w (see %s)", err, global.command("runs list"))
		}
		return do(ctx, svc, run, args[1:])
	})
	return cmd
}

func completeRuns(open *opener) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		ids := []cobra.Completion{last}
		if svc, err := open.reader(cmd.Context()); err == nil {
			query := service.RunQuery{Page: service.Page{Size: 20}, IDPrefix: prefix}
			runs, _, _ := svc.Runs(cmd.Context(), operator(), query)
			for _, run := range runs {
				ids = append(ids, cobra.CompletionWithDesc(run.ID, run.Agent+" "+string(run.Status)))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

func runsList(out *printer, open *opener) *cobra.Command {
	var query service.RunQuery
	var status string
	cmd := &cobra.Command{
		Use: "list", Short: "List runs, the latest first", Args: takes(),
		Example: "  troupe runs list --status waiting\n  troupe runs list --limit 0 --json",
		RunE: action(func(ctx context.Context, _ []string) error {
			if known := journal.Statuses(); status != "" && !slices.Contains(known, status) {
				return usage("there is no status %q%s", status, suggest.Hint(status, known))
			}
			if query.Size < 0 {
				return usage("--limit is a number of runs, or 0 for all")
			}
			svc, err := open.reader(ctx)
			if err != nil {
				return err
			}
			query.Status = journal.Status(status)
			runs, more, err := svc.Runs(ctx, operator(), query)
			if err != nil {
				return err
			}
			if more != "" {
				defer out.say("These are the latest %d. For all, add --limit 0.", len(runs))
			}
			if out.json {
				return out.printJSON(runs)
			}
			out.printRuns(runs)
			return nil
		}),
	}
	f := cmd.Flags()
	f.StringVar(&status, "status", "", "only runs with this `STATUS`")
	f.StringVarP(&query.Agent, "agent", "a", "", "only runs of the agent or team of this `NAME`")
	f.StringVar(&query.Thread, "thread", "", "only runs on the thread of this `NAME`")
	f.IntVarP(&query.Size, "limit", "n", 100, "how many to list; 0 is all")
	f.BoolVar(&query.Children, "children", false, "list child runs too")
	return cmd
}

func (p *printer) printRuns(runs []*service.Result) {
	if len(runs) == 0 {
		p.say("No runs.")
		return
	}
	var rows [][]string
	for _, r := range runs {
		rows = append(rows, []string{
			r.ID, string(r.Status), r.Agent, r.Pack, r.Thread,
			strconv.Itoa(r.Turns), trace.CostOf(r.Usage), r.Created.Local().Format(time.DateTime),
		})
	}
	p.stdout.Table([]string{"ID", "STATUS", "AGENT", "PACK", "THREAD", "TURNS", "COST", "STARTED"}, rows)
}

func runsShow(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var events bool
	cmd := onRun(global, open, &cobra.Command{
		Use: "show ID", Short: "Show a run, or its journal",
		Example: "  troupe runs show last\n  troupe runs show k3x9 --events | jq .type",
	}, func(ctx context.Context, svc *service.Service, run *service.Result, _ []string) error {
		if events {
			return svc.Events(ctx, operator(), run.ID, 0, func(e journal.Event) error { return out.printLine(e) })
		}
		if out.json {
			return out.printJSON(run)
		}
		past := trace.New(out.stdout)
		if err := replayTree(ctx, svc, run.ID, past); err != nil {
			return err
		}
		past.Close(run)
		defer advisor{out, global}.advise(run)
		if run.Status == journal.Completed {
			return out.print(run.Text())
		}
		if run.Reply != "" {
			return out.print(run.Reply)
		}
		return nil
	})
	cmd.Flags().BoolVar(&events, "events", false, "print the journal as JSON Lines")
	return cmd
}

// replayTree traces a stored run, with each child where it was started.
func replayTree(ctx context.Context, svc *service.Service, id string, t *trace.Trace) error {
	return svc.Events(ctx, operator(), id, 0, func(e journal.Event) error {
		t.Event(e)
		w, ok := e.Body.(*journal.WaitOpened)
		if !ok || w.Child == "" {
			return nil
		}
		if err := replayTree(ctx, svc, w.Child, t); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		return nil
	})
}

func runsResume(out *printer, global *globalFlags, open *opener, fg *foreground) *cobra.Command {
	with := service.Resumption{Move: true}
	var limits limitsFlag
	var show display
	cmd := onRun(global, open, &cobra.Command{
		Use: "resume ID", Short: "Go on with a run that was interrupted, is waiting, needs a retry or reached a limit",
		Long: "Go on with a run in this process. Its pack is read afresh, with the flags that the run was started with.\n" +
			"If you give another station, model, endpoint or MCP config, the run keeps that from then on.",
		Example: "  troupe runs resume last\n  troupe runs resume k3x9 --limit turns=30",
	}, func(ctx context.Context, svc *service.Service, run *service.Result, _ []string) error {
		a, err := open.appOf(ctx, svc, run)
		if err != nil {
			return err
		}
		with.Limits = limits.value()
		svc = serviceOf(a)
		root, err := svc.Resume(ctx, operator(), run.ID, with)
		if errors.Is(err, service.ErrFinished) {
			out.warn(err.Error())
		} else if err != nil {
			return err
		}
		return fg.resume(ctx, svc, show, root)
	})
	global.addModelFlags(cmd)
	limits.addTo(cmd)
	show.addTo(cmd)
	addYesFlag(cmd, &with.AutoApprove)
	return cmd
}

func runsCancel(out *printer, global *globalFlags, open *opener) *cobra.Command {
	return onRun(global, open, &cobra.Command{
		Use: "cancel ID", Short: "Cancel a run and its children, wherever they are running",
	}, func(ctx context.Context, svc *service.Service, run *service.Result, _ []string) error {
		// Cancelling needs no pack, but the pack's webhook should hear of it.
		if a, err := open.appOf(ctx, svc, run); err == nil {
			svc = serviceOf(a)
			defer svc.FlushWebhook(ctx)
		}
		result, err := svc.Cancel(ctx, operator(), run.ID)
		if err != nil {
			return err
		}
		if out.json {
			return out.printJSON(result)
		}
		return out.print(fmt.Sprintf("run %s is %s", result.ID, result.Status))
	})
}
