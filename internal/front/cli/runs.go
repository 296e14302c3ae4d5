package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/store"
)

func (s *session) runsCommand() *cobra.Command {
	cmd := parent("runs", "List, show, resume, cancel, fork and save runs",
		s.runsList(), s.runsShow(), s.runsResume(), s.runsCancel(), s.runsFork(), s.runsSave(), s.runsPrune())
	cmd.Long = "These commands work from any folder, on the runs of every pack unless --pack names one.\nAn ID may be a unique prefix, or last."
	return cmd
}

// onRun makes a command whose first argument is a run.
func (s *session) onRun(cmd *cobra.Command, do func(ctx context.Context, r *runner.Runner, run store.Run, args []string) error) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = takes("an ID")
	}
	cmd.ValidArgsFunction = s.completeRuns
	cmd.RunE = s.action(func(ctx context.Context, args []string) error {
		r, err := s.reader(ctx)
		if err != nil {
			return err
		}
		run, err := r.Find(ctx, args[0])
		if err != nil {
			return fmt.Errorf("%w (see %s)", err, s.command("runs list"))
		}
		return do(ctx, r, run, args[1:])
	})
	return cmd
}

func (s *session) completeRuns(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	ids := []cobra.Completion{"last"}
	if r, err := s.reader(cmd.Context()); err == nil {
		runs, _ := r.List(cmd.Context(), store.Filter{TopLevel: true, IDPrefix: prefix, Limit: 20}, "")
		for _, run := range runs {
			ids = append(ids, cobra.CompletionWithDesc(run.ID, run.Agent+" "+string(run.Status)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func (s *session) runsList() *cobra.Command {
	var filter store.Filter
	var status string
	var children bool
	cmd := &cobra.Command{
		Use: "list", Short: "List runs, the latest first", Args: takes(),
		Example: "  troupe runs list --status waiting\n  troupe runs list --limit 0 --json",
		RunE: s.action(func(ctx context.Context, _ []string) error {
			if known := journal.Statuses(); status != "" && !slices.Contains(known, status) {
				return usage("there is no status %q%s", status, suggest.Hint(status, known))
			}
			if filter.Limit < 0 {
				return usage("--limit is a number of runs, or 0 for all")
			}
			r, err := s.reader(ctx)
			if err != nil {
				return err
			}
			filter.TopLevel = !children
			runs, err := r.List(ctx, filter, journal.Status(status))
			if err != nil {
				return err
			}
			if len(runs) > 0 && len(runs) == filter.Limit {
				defer s.say("These are the latest %d. For all, add --limit 0.", len(runs))
			}
			if s.json {
				return s.printJSON(runs)
			}
			s.printRuns(runs)
			return nil
		}),
	}
	f := cmd.Flags()
	f.StringVar(&status, "status", "", "only runs with this `STATUS`")
	f.StringVarP(&filter.Agent, "agent", "a", "", "only runs of the agent or team of this `NAME`")
	f.StringVar(&filter.Thread, "thread", "", "only runs on the thread of this `NAME`")
	f.IntVarP(&filter.Limit, "limit", "n", 100, "how many to list; 0 is all")
	f.BoolVar(&children, "children", false, "list child runs too")
	return cmd
}

func (s *session) printRuns(runs []*runner.Result) {
	if len(runs) == 0 {
		s.say("No runs.")
		return
	}
	var rows [][]string
	for _, r := range runs {
		rows = append(rows, []string{
			r.ID, string(r.Status), r.Agent, r.Pack, r.Thread, strconv.Itoa(r.Turns), trace.Cost(r.Usage.CostUSD), r.Created.Local().Format(time.DateTime),
		})
	}
	s.stdout.Table([]string{"ID", "STATUS", "AGENT", "PACK", "THREAD", "TURNS", "COST", "STARTED"}, rows)
}

func (s *session) runsShow() *cobra.Command {
	var events bool
	cmd := s.onRun(&cobra.Command{
		Use: "show ID", Short: "Show a run, or its journal",
		Example: "  troupe runs show last\n  troupe runs show k3x9 --events | jq .type",
	}, func(ctx context.Context, r *runner.Runner, run store.Run, _ []string) error {
		if events {
			return r.Events(ctx, run.ID, 0, func(e journal.Event) error { return s.printLine(e) })
		}
		result, err := r.Result(ctx, run.ID)
		if err != nil {
			return err
		}
		if s.json {
			return s.printJSON(result)
		}
		past := trace.New(s.stdout)
		if err := replayTree(ctx, r, run.ID, past); err != nil {
			return err
		}
		past.Close(result)
		defer s.advise(result)
		if result.Status == journal.Completed {
			return s.print(result.Text())
		}
		return nil
	})
	cmd.Flags().BoolVar(&events, "events", false, "print the journal as JSON Lines")
	return cmd
}

// replayTree traces a stored run, with each child where it was started.
func replayTree(ctx context.Context, r *runner.Runner, id string, t *trace.Trace) error {
	return r.Events(ctx, id, 0, func(e journal.Event) error {
		t.Event(e)
		w, ok := e.Body.(*journal.WaitOpened)
		if !ok || w.Child == "" {
			return nil
		}
		if err := replayTree(ctx, r, w.Child, t); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		return nil
	})
}

func (s *session) runsResume() *cobra.Command {
	var with runner.Resumption
	var limits limitsFlag
	var show display
	cmd := s.onRun(&cobra.Command{
		Use: "resume ID", Short: "Carry on a run that was interrupted, is waiting, needs a retry or reached a limit",
		Long:    "Carry a run on in this process. Its pack is read afresh, with the flags that the run was started with.",
		Example: "  troupe runs resume last\n  troupe runs resume k3x9 --limit turns=30",
	}, func(ctx context.Context, r *runner.Runner, run store.Run, _ []string) error {
		a, err := s.reopen(ctx, r, run)
		if err != nil {
			return err
		}
		with.Limits = limits.value()
		root, err := a.Runner.Resume(ctx, run.ID, with)
		if errors.Is(err, runner.ErrFinished) {
			s.warn(err.Error())
		} else if err != nil {
			return err
		}
		return s.carryOn(ctx, a, show, root)
	})
	s.addModelFlags(cmd)
	limits.addTo(cmd)
	show.addTo(cmd)
	addYesFlag(cmd, &with.AutoApprove)
	return cmd
}

// carryOn drives a stored run.
func (s *session) carryOn(ctx context.Context, a *app.App, show display, root string) error {
	tree, err := a.Runner.List(ctx, store.Filter{Root: root}, "")
	if err != nil {
		return err
	}
	for _, run := range slices.Backward(tree) {
		s.trace.Continue(run)
	}
	return s.carry(ctx, a, show, func(ctx context.Context) (*runner.Result, error) { return a.Runner.Drive(ctx, root) })
}

func (s *session) runsCancel() *cobra.Command {
	return s.onRun(&cobra.Command{
		Use: "cancel ID", Short: "Cancel a run and its children, wherever they are running",
	}, func(ctx context.Context, r *runner.Runner, run store.Run, _ []string) error {
		// Cancelling needs no pack, but the pack's webhook should hear of it.
		if a, err := s.reopen(ctx, r, run); err == nil {
			r = a.Runner
			defer a.SendNotices(ctx)
		}
		result, err := r.Cancel(ctx, run.ID)
		if err != nil {
			return err
		}
		if s.json {
			return s.printJSON(result)
		}
		return s.print(fmt.Sprintf("run %s is %s", result.ID, result.Status))
	})
}
