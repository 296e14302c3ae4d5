package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/front/hooks"
	"github.com/troupe/troupe/internal/service/trigger"
	"github.com/troupe/troupe/internal/text/textfile"
)

func triggersCommand(out *printer, global *globalFlags, open *opener, fg *foreground) *cobra.Command {
	return parent("triggers", "List and fire the schedules and webhooks that start runs",
		listTriggersCommand(out, global, open),
		runTriggerCommand(global, open, fg),
	)
}

func listTriggersCommand(out *printer, global *globalFlags, open *opener) *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "Show each trigger's next time and last outcome", Args: takes(),
		Long: "With --json it has the next five times and the last five outcomes.\n" +
			"Triggers fire by themselves only while troupe serve is running.",
		RunE: action(func(ctx context.Context, _ []string) error {
			a, err := open.app(ctx, global.options)
			if err != nil {
				return err
			}
			all, err := trigger.New(serviceOf(a), a.Store, a.Pack.Triggers).List(ctx, operator())
			switch {
			case err != nil:
				return err
			case out.json:
				return out.printJSON(all)
			case len(all) == 0:
				out.say("The pack has no triggers.")
			default:
				out.printTriggers(all)
			}
			return nil
		}),
	}
}

func (p *printer) printTriggers(all []trigger.Status) {
	const layout = "2006-01-02 15:04:05 MST"
	var rows [][]string
	for _, t := range all {
		fires, next, last, outcome := t.Schedule, "-", "-", "-"
		zone := time.UTC
		if t.Webhook != "" {
			fires = t.Webhook + " at /hooks/" + t.Name
		}
		if len(t.Next) > 0 {
			zone = t.Next[0].Location()
			next = t.Next[0].Format(layout)
		}
		if len(t.Last) > 0 {
			past := t.Last[0]
			last = past.Time.In(zone).Format(layout)
			outcome = string(past.Kind)
			if past.Run != "" {
				outcome = cmp.Or(string(past.Status), "pruned") + ": " + past.Run
			}
		}
		rows = append(rows, []string{t.Name, t.Agent, fires, next, last, outcome})
	}
	p.stdout.Table([]string{"NAME", "AGENT", "FIRES", "NEXT", "LAST", "OUTCOME"}, rows)
	for _, t := range all { // a table would cut a reason short
		if len(t.Last) > 0 && t.Last[0].Reason != "" {
			p.say("%s was %s: %s", t.Name, t.Last[0].Kind, t.Last[0].Reason)
		}
	}
}

func runTriggerCommand(global *globalFlags, open *opener, fg *foreground) *cobra.Command {
	var show display
	var bodyFile string
	cmd := &cobra.Command{
		Use: "run NAME", Short: "Fire a trigger now", Args: takes("NAME"),
		Long: "The run has the trigger's input and owner, and is shown as by troupe run, with the same exit codes.\n" +
			"It does not take the place of a due time.",
		Example: "  troupe triggers run nightly\n  troupe triggers run issues --body opened.json",
		RunE: action(func(ctx context.Context, args []string) error {
			var body []byte
			if bodyFile != "" {
				text, err := textfile.Read(bodyFile, hooks.MaxBodyBytes)
				if err != nil {
					return usage("--body: %v", err)
				}
				body = append([]byte{}, text...)
			}
			a, err := open.app(ctx, global.options)
			if err != nil {
				return err
			}
			if t := a.Pack.Triggers[args[0]]; t != nil && t.Agent != "" {
				if err := a.Buildable(t.Agent); err != nil {
					return err
				}
			}
			svc := serviceOf(a)
			order := trigger.Order{Trigger: args[0], Body: body}
			outcome, err := trigger.New(svc, a.Store, a.Pack.Triggers).Fire(ctx, operator(), order)
			if err != nil {
				return err
			}
			if outcome.Kind == trigger.Ignored {
				return usage("this body starts no run: %s", outcome.Reason)
			}
			return fg.resume(ctx, svc, show, outcome.Run)
		}),
	}
	show.addTo(cmd)
	global.addModelFlags(cmd)
	cmd.Flags().StringVar(&bodyFile, "body", "", "for a webhook, a `FILE` with the JSON of a delivery")
	return cmd
}
