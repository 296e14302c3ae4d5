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

func (s *session) runsCommand() *cobra.Command {
	cmd := parent("runs", "List, show, resume, cancel, fork and save runs",
		s.runsList(), s.runsShow(), s.runsResume(), s.runsCancel(), s.runsFork(), s.runsSave(), s.runsPrune())
	cmd.Long = "These commands work from any folder, on the runs of every pack unless --pack names one.\n" +
		"An ID may be a unique prefix, or last."
	return cmd
}

// runAction is what a command does with the run that it names. args are those after the ID.
type runAction func(ctx context.Context, svc *service.Service, run *service.Result, args []string) error

// onRun makes a command whose first argument is a run.
func (s *session) onRun(cmd *cobra.Command, do runAction) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = takes("an ID")
	}
	cmd.ValidArgsFunction = s.completeRuns
	cmd.RunE = s.action(func(ctx context.Context, args []string) error {
		svc, err := s.reader(ctx)
		if err != nil {
			return err
		}
		run, err := findRun(ctx, svc, args[0])
		if err != nil {
			return fmt.Errorf("%w (see %s)", err, s.command("runs list"))
		}
		return do(ctx, svc, run, args[1:])
	})
	return cmd
}

func (s *session) completeRuns(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	ids := []cobra.Completion{last}
	if svc, err := s.reader(cmd.Context()); err == nil {
		query := service.RunQuery{Page: service.Page{Size: 20}, IDPrefix: prefix}
		runs, _, _ := svc.Runs(cmd.Context(), operator(), query)
		for _, run := range runs {
			ids = append(ids, cobra.CompletionWithDesc(run.ID, run.Agent+" "+string(run.Status)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func (s *session) runsList() *cobra.Command {
	var query service.RunQuery
	var status string
	cmd := &cobra.Command{
		Use: "list", Short: "List runs, the latest first", Args: takes(),
		Example: "  troupe runs list --status waiting\n  troupe runs list --limit 0 --json",
		RunE: s.action(func(ctx context.Context, _ []string) error {
			if known := journal.Statuses(); status != "" && !slices.Contains(known, status) {
				return usage("there is no status %q%s", status, suggest.Hint(status, known))
			}
			if query.Size < 0 {
				return usage("--limit is a number of runs, or 0 for all")
			}
			svc, err := s.reader(ctx)
			if err != nil {
				return err
			}
			query.Status = journal.Status(status)
			runs, more, err := svc.Runs(ctx, operator(), query)
			if err != nil {
				return err
			}
			if more != "" {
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
	f.StringVarP(&query.Agent, "agent", "a", "", "only runs of the agent or team of this `NAME`")
	f.StringVar(&query.Thread, "thread", "", "only runs on the thread of this `NAME`")
	f.IntVarP(&query.Size, "limit", "n", 100, "how many to list; 0 is all")
	f.BoolVar(&query.Children, "children", false, "list child runs too")
	return cmd
}

func (s *session) printRuns(runs []*service.Result) {
	if len(runs) == 0 {
		s.say("No runs.")
		return
	}
	var rows [][]string
	for _, r := range runs {
		rows = append(rows, []string{
			r.ID, string(r.Status), r.Agent, r.Pack, r.Thread,
			strconv.Itoa(r.Turns), trace.CostOf(r.Usage), r.Created.Local().Format(time.DateTime),
		})
	}
	s.stdout.Table([]string{"ID", "STATUS", "AGENT", "PACK", "THREAD", "TURNS", "COST", "STARTED"}, rows)
}

func (s *session) runsShow() *cobra.Command {
	var events bool
	cmd := s.onRun(&cobra.Command{
		Use: "show ID", Short: "Show a run, or its journal",
		Example: "  troupe runs show last\n  troupe runs show k3x9 --events | jq .type",
	}, func(ctx context.Context, svc *service.Service, run *service.Result, _ []string) error {
		if events {
			return svc.Events(ctx, operator(), run.ID, 0, func(e journal.Event) error { return s.printLine(e) })
		}
		if s.json {
			return s.printJSON(run)
		}
		past := trace.New(s.stdout)
		if err := replayTree(ctx, svc, run.ID, past); err != nil {
			return err
		}
		past.Close(run)
		defer s.advise(run)
		if run.Status == journal.Completed {
			return s.print(run.Text())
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

func (s *session) runsResume() *cobra.Command {
	var with service.Resumption
	var limits limitsFlag
	var show display
	cmd := s.onRun(&cobra.Command{
		Use: "resume ID", Short: "Go on with a run that was interrupted, is waiting, needs a retry or reached a limit",
		Long:    "Go on with a run in this process. Its pack is read afresh, with the flags that the run was started with.",
		Example: "  troupe runs resume last\n  troupe runs resume k3x9 --limit turns=30",
	}, func(ctx context.Context, svc *service.Service, run *service.Result, _ []string) error {
		a, err := s.reopen(ctx, svc, run)
		if err != nil {
			return err
		}
		with.Limits = limits.value()
		svc = serviceOf(a)
		root, err := svc.Resume(ctx, operator(), run.ID, with)
		if errors.Is(err, service.ErrFinished) {
			s.warn(err.Error())
		} else if err != nil {
			return err
		}
		return s.carryOn(ctx, svc, show, root)
	})
	s.addModelFlags(cmd)
	limits.addTo(cmd)
	show.addTo(cmd)
	addYesFlag(cmd, &with.AutoApprove)
	return cmd
}

// carryOn drives a stored run.
func (s *session) carryOn(ctx context.Context, svc *service.Service, show display, root string) error {
	tree, _, err := svc.Runs(ctx, operator(), service.RunQuery{Root: root})
	if err != nil {
		return err
	}
	for _, run := range slices.Backward(tree) {
		s.trace.Continue(run)
	}
	return s.carry(ctx, svc, show, func(ctx context.Context) (*service.Result, error) {
		return svc.Drive(ctx, operator(), root)
	})
}

func (s *session) runsCancel() *cobra.Command {
	return s.onRun(&cobra.Command{
		Use: "cancel ID", Short: "Cancel a run and its children, wherever they are running",
	}, func(ctx context.Context, svc *service.Service, run *service.Result, _ []string) error {
		// Cancelling needs no pack, but the pack's webhook should hear of it.
		if a, err := s.reopen(ctx, svc, run); err == nil {
			svc = serviceOf(a)
			defer svc.FlushWebhook(ctx)
		}
		result, err := svc.Cancel(ctx, operator(), run.ID)
		if err != nil {
			return err
		}
		if s.json {
			return s.printJSON(result)
		}
		return s.print(fmt.Sprintf("run %s is %s", result.ID, result.Status))
	})
}
