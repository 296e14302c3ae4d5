package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/front/cli/trace"
)

func usersCommand(out *printer, global *globalFlags, open *opener) *cobra.Command {
	return parent("users", "Remove what is stored of a user", usersForget(out, global, open))
}

func usersForget(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use: "forget NAME", Short: "Delete a user's runs, files, memories and logins", Args: takes("NAME"),
		Long: "NAME is one of the pack's users, a customer, or a whole ID such as via:shop:42. Their unfinished\n" +
			"runs are cancelled, and forks of their runs go too. What they spent stays, under a random alias.",
		Example: "  troupe users forget 42\n  troupe users forget via:shop:42 --yes",
		RunE: action(func(ctx context.Context, args []string) error {
			a, err := open.app(ctx, global.options)
			if err != nil {
				return err
			}
			svc := serviceOf(a)
			id, err := svc.FindUser(ctx, operator(), args[0])
			if err != nil {
				return err
			}
			if !yes && !out.confirm(ctx, "Delete all that is stored of "+out.clean(id)+"? [y/N] ") {
				return usage("nothing was deleted: to forget %s, add --yes", id)
			}
			gone, err := svc.Forget(ctx, operator(), id)
			if err != nil {
				return err
			}
			if out.json {
				return out.printJSON(gone)
			}
			out.say("Forgot %s: %s, with their files (memories: %d, logins: %d). What they spent now stands under %s.",
				id, trace.Count(gone.Runs, "run"), gone.Memories, gone.Logins, gone.Alias)
			return nil
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "delete without asking")
	return cmd
}
