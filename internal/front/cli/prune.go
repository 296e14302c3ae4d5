package cli

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/terminal"
)

func runsPrune(out *printer, open *opener) *cobra.Command {
	var olderThan string
	var yes, dryRun bool
	cmd := &cobra.Command{
		Use: "prune", Short: "Delete old, finished runs", Args: takes(),
		Long: "List the finished runs past a certain age, and delete them, with their children and\n" +
			"workspaces, once you confirm. Unfinished runs stay, a thread goes whole or not at all, and\n" +
			"a fork that stays keeps its original.",
		Example: "  troupe runs prune --older-than 7d\n  troupe runs prune --older-than 0 --yes",
		RunE: action(func(ctx context.Context, _ []string) error {
			age, ok := strictyaml.ParseDuration(olderThan)
			if !ok || age < 0 {
				return usage("--older-than takes an age such as 12h or 30d, not %q", olderThan)
			}
			svc, err := open.reader(ctx)
			if err != nil {
				return err
			}
			chosen, err := svc.Prunable(ctx, operator(), time.Now().Add(-age))
			if err != nil {
				return err
			}
			if err := out.printPrunable(chosen.Runs); err != nil {
				return err
			}
			switch count := trace.Count(len(chosen.Runs), "run"); {
			case len(chosen.Runs) == 0:
				out.say("Nothing to delete: no run finished more than %s ago.", olderThan)
			case dryRun || !yes && !out.confirm(ctx, "Delete "+count+"? [y/N] "):
				out.say("Nothing was deleted. To delete %s, add --yes.", count)
			default:
				return deleteRuns(ctx, out, svc, chosen)
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&olderThan, "older-than", "30d", "only runs that finished more than this `AGE` ago")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "delete without asking")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only list")
	return cmd
}

func (p *printer) printPrunable(results []*service.Result) error {
	if p.json {
		return p.printJSON(results)
	}
	if len(results) > 0 {
		p.printRuns(results)
	}
	return nil
}

func (p *printer) confirm(ctx context.Context, question string) bool {
	if !terminal.Is(os.Stdin) {
		return false
	}
	typed, err := newLineReader(os.Stdin, p.stderr).read(ctx, question)
	return err == nil && (strings.EqualFold(typed, "y") || strings.EqualFold(typed, "yes"))
}

func deleteRuns(ctx context.Context, out *printer, svc *service.Service, chosen *service.Prunable) error {
	pruned, err := svc.Prune(ctx, operator(), chosen)
	for _, id := range pruned.Kept {
		out.warn("kept run " + id + ", which is in use again")
	}
	if err != nil {
		return err
	}
	out.say("Deleted %s.", trace.Count(pruned.Deleted, "run"))
	return nil
}
