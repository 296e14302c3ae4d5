package cli

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/mcpserve"
	"github.com/troupe/troupe/internal/memstore"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/suggest"
)

// transport is how a command serves MCP.
type transport struct{ kind, addr string }

func (t *transport) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&t.kind, "transport", envOr("TROUPE_TRANSPORT", "stdio"), "stdio or http (TROUPE_TRANSPORT)")
	cmd.Flags().StringVar(&t.addr, "addr", envOr("TROUPE_ADDR", "127.0.0.1:8080"), "where to listen, for http (TROUPE_ADDR)")
}

func (t *transport) check() error {
	if t.kind != "stdio" && t.kind != "http" {
		return usage("the transport is stdio or http, not %q", t.kind)
	}
	return nil
}

func (s *session) toolsServe() *cobra.Command {
	names := []string{"toolbox", "tools", "team-fs", "mem-mcp"}
	var over transport
	cmd := &cobra.Command{
		Use: "serve NAME", Short: "Serve one built-in server to any MCP client", Args: takes("a server's name"), ValidArgs: names,
		Example: "  troupe tools serve toolbox\n  troupe tools serve tools --transport http --addr 127.0.0.1:8081",
		RunE: s.action(func(ctx context.Context, args []string) error {
			name := args[0]
			if !slices.Contains(names, name) {
				return usage("there is no built-in server %q%s", name, suggest.Hint(name, names))
			}
			if err := over.check(); err != nil {
				return err
			}
			options := s.options
			if _, err := pack.Load(options.Path, pack.Options{}); options.Path == "" && errors.Is(err, pack.ErrNoPack) {
				options.NoPack = true
			}
			if name == "toolbox" || name == "tools" {
				s.store = memstore.New() // they keep nothing
			}
			a, err := s.open(ctx, options)
			if err != nil {
				return err
			}
			set, err := a.Builtin(name)
			if err != nil {
				return err
			}
			server, err := mcpserve.NewServer(name, app.Version(), set, mcpserve.Options{})
			if err != nil {
				return err
			}
			if over.kind == "stdio" {
				return mcpserve.Stdio(ctx, server, os.Stdin, os.Stdout)
			}
			return mcpserve.ListenAndServe(ctx, over.addr, mcpserve.Handler(server, mcpserve.Options{}), func(url string) { s.say("Serving %s at %s", name, url) })
		}),
	}
	over.addTo(cmd)
	return cmd
}
