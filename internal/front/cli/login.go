package cli

import (
	"context"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"
)

func loginCommand(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var noBrowser bool
	cmd := &cobra.Command{
		Use: "login SERVER", Short: "Sign in to a remote MCP server with OAuth", Args: takes("a server's name"),
		Long: "Sign in to one of the pack's remote MCP servers. The tokens are kept in the store, for this pack alone.",
		RunE: action(func(ctx context.Context, args []string) error {
			a, err := open.app(ctx, global.options)
			if err != nil {
				return err
			}
			if err := a.ServerError(args[0]); err != nil {
				return err
			}
			err = a.Pool.Login(ctx, args[0], func(url string) {
				out.say("To sign in, open:\n  %s", url)
				if !noBrowser && out.stderr.Live {
					openBrowser(url)
				}
			})
			if err != nil {
				return err
			}
			return out.print("signed in to " + args[0])
		}),
	}
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the link")
	global.addServerFlag(cmd)
	return cmd
}

// openBrowser does its best: the link is on the screen anyway.
func openBrowser(url string) {
	browser.Stdout, browser.Stderr = nil, nil
	go browser.OpenURL(url) //nolint:errcheck // it may last as long as the browser does
}

func logoutCommand(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: "logout --all", Short: "Delete every stored login to the pack's servers", Args: takes(),
		Long: "Delete every stored login to the pack's servers, yours and each user's. It needs no key,\n" +
			"and the next login may use a new one. To delete one user's, run troupe users forget.",
		RunE: action(func(ctx context.Context, _ []string) error {
			if !all {
				return usage("this deletes every user's logins as well as yours: say so with --all")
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
