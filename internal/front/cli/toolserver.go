package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/front/daemon"
	"github.com/troupe/troupe/internal/front/pmcp/teamserve"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/text/suggest"
)

// transport is how a command serves MCP.
type transport struct {
	kind string // stdio or http
	daemon.Options
	asksNobody bool             // so a token to decide approvals is of no use
	ready      func(url string) // if set, hears the address of the server once it listens
}

func (t *transport) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&t.kind, "transport", envOr("TROUPE_TRANSPORT", "stdio"), "stdio or http (TROUPE_TRANSPORT)")
	cmd.Flags().StringVar(&t.Addr, "addr", envOr("TROUPE_ADDR", daemon.DefaultAddr), "where to listen, for http (TROUPE_ADDR)")
}

func (t *transport) check() error {
	if t.kind != "stdio" && t.kind != "http" {
		return usage("the transport is stdio or http, not %q", t.kind)
	}
	return t.Check()
}

func toolsServe(out *printer, global *globalFlags, open *opener) *cobra.Command {
	names := []string{"toolbox", "tools", teamserve.Files, teamserve.Memory, teamserve.Approvals, teamserve.Members}
	var over transport
	var teamName string
	cmd := &cobra.Command{
		Use: "serve NAME", Short: "Serve one built-in server to any MCP client", Args: takes("a server's name"), ValidArgs: names,
		Long: "Serve one built-in server to any MCP client: toolbox, tools, team-fs, mem-mcp, approval-mcp or team-mcp.\n" +
			"The last two take their roles and members from the pack's team.",
		Example: "  troupe tools serve toolbox\n  troupe tools serve team-mcp -a desk --transport http --addr 127.0.0.1:8081",
		RunE: action(func(ctx context.Context, args []string) error {
			if name := args[0]; !slices.Contains(names, name) {
				return usage("there is no built-in server %q%s", name, suggest.Hint(name, names))
			}
			if err := over.check(); err != nil {
				return err
			}
			return serveBuiltin(ctx, out, global, open, args[0], teamName, over)
		}),
	}
	over.addTo(cmd)
	global.addAgentFlag(cmd, &teamName)
	global.addModelFlags(cmd)
	return cmd
}

func serveBuiltin(ctx context.Context, out *printer, global *globalFlags, open *opener, name, teamName string, over transport) error {
	options, needsTeam := global.options, name == teamserve.Approvals || name == teamserve.Members
	if _, err := pack.Load(options.Path, pack.Options{}); options.Path == "" && errors.Is(err, pack.ErrNoPack) {
		if needsTeam {
			return usage("%s serves a team, and there is no pack here: name a pack or a PMCP team package with --pack", name)
		}
		options.NoPack = true
	}
	if !needsTeam && name != teamserve.Memory {
		open.keepNothing()
	}
	a, err := open.app(ctx, options)
	if err != nil {
		return err
	}
	var team *pack.Team
	if needsTeam || teamName != "" || name == teamserve.Files && len(a.Pack.Teams) == 1 {
		team, err = a.Team(teamName)
		if err != nil {
			return err
		}
	}
	served, err := teamserve.New(a, team, name, out.log)
	if err != nil {
		return err
	}
	over.asksNobody = !needsTeam
	return serveMCP(ctx, out, a, name, served.Service, served.Server, over)
}
