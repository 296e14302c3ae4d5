package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
)

func approvalsCommand(out *printer, global *globalFlags, open *opener, fg *foreground) *cobra.Command {
	approve := decideCommand(out, global, open, fg, true, takes("an ID", "[OPTION]"), &cobra.Command{
		Use: "approve ID [OPTION]", Short: "Approve a call, or pick an option (by default the first)",
		Example: "  troupe approvals approve appr-k3x9 --resume\n" +
			`  troupe approvals approve appr-k3x9 --arguments '{"order_id": "1002", "amount": 120}'`,
	})
	approve.Flags().String("arguments", "", "make the call with this `JSON` in place of all its arguments")
	cmd := parent("approvals", "List and decide what runs are waiting for",
		approvalsList(out, open),
		approve,
		decideCommand(out, global, open, fg, false, takes("an ID"), &cobra.Command{
			Use: "deny ID", Short: "Deny a call, or decline a question",
			Example: `  troupe approvals deny appr-k3x9 --note "Offer a voucher instead."`,
		}),
		decideCommand(out, global, open, fg, true, takes("an ID", "the answer as JSON"), &cobra.Command{
			Use: "answer ID JSON", Short: "Answer a question",
			Example: `  troupe approvals answer ask-k3x9 '{"confirm": true}' --resume`,
		}))
	cmd.Long = "A decision is recorded under your login name, and the first one stands. The run goes on\n" +
		"under troupe serve, or here with --resume. An ID may be a unique prefix, or last."
	return cmd
}

func approvalsList(out *printer, open *opener) *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List open approvals and questions, the latest first", Args: takes(),
		RunE: action(func(ctx context.Context, _ []string) error {
			svc, err := open.reader(ctx)
			if err != nil {
				return err
			}
			waits, _, err := svc.Waits(ctx, operator(), service.WaitQuery{})
			switch {
			case err != nil:
				return err
			case out.json:
				return out.printJSON(waits)
			case len(waits) == 0:
				out.say("Nothing is waiting.")
				return nil
			}
			var rows [][]string
			for _, w := range waits {
				asks := cmp.Or(w.Message, string(w.Arguments))
				if len(w.Options) > 0 {
					asks += " [" + strings.Join(w.Options, ", ") + "]"
				}
				rows = append(rows, []string{w.ID, w.Root, w.Role, w.Opened.Local().Format(time.DateTime), w.Tool, asks})
			}
			out.stdout.Table([]string{"ID", "RUN", "ROLE", "SINCE", "TOOL", "ASKS"}, rows)
			out.say("%d waiting. troupe runs show RUN prints one in full.", len(waits))
			return nil
		}),
	}
}

func decideCommand(
	out *printer, global *globalFlags, open *opener, fg *foreground,
	approve bool, args cobra.PositionalArgs, cmd *cobra.Command,
) *cobra.Command {
	decision := service.Decision{Approve: approve}
	var resume bool
	var show display
	cmd.Args = args
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		svc, err := open.reader(ctx)
		if err != nil {
			return err
		}
		w, err := findWait(ctx, svc, args[0])
		if err != nil {
			return fmt.Errorf("%w (see %s)", err, global.command("approvals list"))
		}
		if len(args) > 1 {
			decision.Content = contentFor(w, args[1])
		}
		if edit := cmd.Flags().Lookup("arguments"); edit != nil && edit.Changed {
			// Even an empty value is an edit, or an unset shell variable would approve the original.
			decision.Arguments = append(json.RawMessage{}, edit.Value.String()...)
		}
		run, err := svc.Result(ctx, operator(), w.Root)
		if err != nil {
			return err
		}
		// The pack knows the secrets to keep out of the journal, but deciding works without it.
		a, packErr := open.appOf(ctx, svc, run)
		if packErr == nil {
			svc = serviceOf(a)
		}
		if _, err := svc.Decide(ctx, operator(), w.ID, decision); err != nil {
			return err
		}
		if !resume || w.Held {
			return reportDecision(ctx, out, global, svc, w, approve)
		}
		if packErr == nil {
			_, packErr = a.Runner.Agents(run.Agent)
		}
		if packErr != nil {
			out.say("The decision is recorded, but the run cannot go on here.")
			return packErr
		}
		return fg.resume(ctx, svc, show, w.Root)
	})
	cmd.Flags().StringVar(&decision.Note, "note", "", "`TEXT` for the agent and the journal")
	cmd.Flags().BoolVar(&resume, "resume", false, "also go on with the run here")
	show.addTo(cmd)
	return cmd
}

// contentFor lets an option be typed without JSON's quotes.
func contentFor(w service.Wait, typed string) json.RawMessage {
	if len(w.Options) > 0 && !strings.HasPrefix(typed, `"`) {
		quoted, _ := json.Marshal(typed) // a string always encodes
		return quoted
	}
	return json.RawMessage(typed)
}

func reportDecision(ctx context.Context, out *printer, global *globalFlags, svc *service.Service, w service.Wait, approved bool) error {
	result, err := svc.Result(ctx, operator(), w.Root)
	if err != nil {
		return err
	}
	if out.json {
		return out.printJSON(result)
	}
	if !w.Held {
		defer out.say("%s", global.howItGoesOn(result))
	}
	switch {
	case !approved:
		return out.print("denied " + w.ID)
	case w.Kind == journal.Input:
		return out.print("answered " + w.ID)
	}
	return out.print("approved " + w.ID)
}
