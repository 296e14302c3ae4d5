package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/engine/runner"
)

func logoutCommand(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: "logout --all", Short: "Delete every stored login to the pack's servers", Args: takes(),
		Long: "Delete every stored login to the pack's servers, yours and each user's. It needs no key,\n" +
			"and the next login may use a new one. To delete one user's, run troupe users forget.",
		RunE: action(func(ctx context.Context, _ []string) error {
			if !all {
				return runner.Invalid("this deletes every user's logins as well as yours: say so with --all")
			}
			a, err := open.app(ctx, global.options)
			if err != nil {
				return err
			}
			if err := a.Pool.LogoutAll(ctx); err != nil {
				return err
			}
			return out.print("deleted every login of the pack " + a.Pack.Name)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "confirm that every login is meant")
	return cmd
}
