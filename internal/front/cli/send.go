package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

func runsSend(out *printer, global *globalFlags, open *opener, fg *foreground) *cobra.Command {
	var m service.Steering
	var resume bool
	var show display
	cmd := onRun(global, open, &cobra.Command{
		Use: "send ID TEXT", Short: "Give a message to a run that is working or waiting", Args: takes("an ID", "[TEXT]"),
		Long: "Give a message to a run that is working or waiting. Its model reads it at its next turn.\n" +
			"A run that waits for an approval answers meanwhile, and the approval stays open.",
		Example: `  troupe runs send last "Leave the vendor folder alone"
  troupe runs send k3x9 "Any news?" --resume
  troupe runs send k3x9 --withdraw`,
	}, func(ctx context.Context, svc *service.Service, run *service.Result, args []string) error {
		if text := strings.Join(args, ""); strings.TrimSpace(text) != "" {
			m.Parts = []model.Part{model.Text(text)}
		} else if !m.Withdraw {
			return usage("runs send needs TEXT, or --withdraw")
		}
		// Only the pack knows the secrets to keep out of the store, and whether a model will read the message.
		a, err := open.appOf(ctx, svc, run)
		if err != nil {
			return err
		}
		svc = serviceOf(a)
		if _, err := svc.Send(ctx, operator(), run.ID, m); err != nil {
			return err
		}
		if resume {
			return fg.resume(ctx, svc, show, run.Root)
		}
		return reportSent(ctx, advisor{out, global}, svc, run)
	})
	cmd.Flags().BoolVar(&m.Withdraw, "withdraw", false, "take back the calls that have not begun, with their approvals")
	cmd.Flags().BoolVar(&resume, "resume", false, "also go on with the run here")
	addUntrustedFlag(cmd, &m.Untrusted)
	show.addTo(cmd)
	return cmd
}

// reportSent takes the run as it stood before the message.
func reportSent(ctx context.Context, v advisor, svc *service.Service, run *service.Result) error {
	if v.json {
		result, err := svc.Result(ctx, operator(), run.ID)
		if err != nil {
			return err
		}
		return v.printJSON(result)
	}
	if run.Status != journal.Running {
		defer v.say("%s", v.global.howItGoesOn(run))
	}
	return v.print("sent to run " + run.ID)
}
