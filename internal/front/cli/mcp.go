package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/front/daemon"
	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
	"github.com/troupe/troupe/internal/text/terminal"
)

func mcpCommand(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var over transport
	var llm, protocol, client string
	cmd := &cobra.Command{
		Use: "mcp [AGENT...]", Short: "Offer agents as MCP tools, on stdio or HTTP",
		Example: `  troupe mcp support
  troupe mcp --model sampling          # borrow the caller's model
  troupe mcp --print-config claude-code`,
		ValidArgsFunction: global.completeAgents,
	}
	cmd.RunE = action(func(ctx context.Context, names []string) error {
		if err := over.check(); err != nil {
			return err
		}
		if over.kind == "stdio" && cmd.Flags().Changed("addr") {
			return usage("--addr is for HTTP, and the transport is stdio: add --transport http")
		}
		if client != "" && over.kind != "stdio" {
			return usage("--print-config has the client start troupe on stdio: " +
				"leave out --transport, or give the client the URL instead")
		}
		if client != "" {
			return printClientConfig(out, global, client, names, cmd.Flags())
		}
		a, err := open.app(ctx, global.options)
		if err != nil {
			return err
		}
		config, err := daemon.HostingOf(a, names...)
		if err == nil && llm != "" {
			err = checkLLM(a, llm)
		}
		if err != nil {
			return err
		}
		config.LLM = llm
		config.Protocol = protocol
		if over.kind == "stdio" && terminal.Is(os.Stdin) {
			out.say("This waits for an MCP client on stdio. --print-config CLIENT shows how to have one start it, and Ctrl-C leaves.")
		}
		return hostAgents(ctx, out, a, config, over)
	})
	over.addTo(cmd)
	global.addModelFlags(cmd)
	addLoadFlags(cmd.Flags(), &over.Options)
	cmd.Flags().StringVar(&llm, "llm", "", "also answer the client's own sampling requests, from this `ALIAS`")
	cmd.Flags().StringVar(&protocol, "protocol", "", "speak no later protocol than this `VERSION`, such as 2025-11-25")
	cmd.Flags().StringVar(&client, "print-config", "",
		"print what to paste into this `CLIENT`: "+strings.Join(mcphost.Clients(), ", "))
	return cmd
}

// hostAgents serves agents until the client leaves or ctx is done, and then hands their runs back.
func hostAgents(ctx context.Context, out *printer, a *app.App, hosting mcphost.Config, over transport) error {
	config := service.ConfigOf(a)
	config.Load = over.Load
	config.Takes = service.TakesCalledFor
	hosting.Service = service.New(config)
	server, err := mcphost.New(hosting)
	if err != nil {
		return err
	}
	return serveMCP(ctx, out, a, hosting.Name, hosting.Service, server, over)
}

// serveMCP serves one client on stdio or, over HTTP, the pack's users or else this machine. It closes svc.
func serveMCP(
	ctx context.Context, out *printer, a *app.App,
	name string, svc *service.Service, served *mcphost.Server, over transport,
) error {
	defer svc.Close()
	if over.kind == "stdio" {
		return daemon.ServeStdio(ctx, svc, served, os.Stdin, os.Stdout)
	}
	tokens, err := auth.TokensOf(a.Pack)
	if err != nil {
		return err
	}
	server, err := daemon.NewMCP(svc, tokens, served, over.Options)
	if err != nil {
		return err
	}
	listener, err := server.Listen()
	if err != nil {
		return err
	}
	url := server.URL(listener.Addr())
	out.say("Serving %s at %s/mcp", name, url)
	if token := tokens.Generated(); token != "" && !over.asksNobody {
		out.say("No token is set. A client that is to decide approvals needs this one: %s", token)
	}
	if over.ready != nil {
		over.ready(url)
	}
	return server.Serve(ctx, listener)
}

// printClientConfig repeats this command in a form that works from any folder.
func printClientConfig(out *printer, global *globalFlags, client string, names []string, flags *pflag.FlagSet) error {
	a, err := app.Load(global.options)
	if err != nil {
		return err
	}
	for _, name := range names {
		if _, err := a.Choose(name); err != nil {
			return err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := append([]string{self, "mcp"}, names...)
	if a.Pack.Path != "" {
		command = append(command, "--pack", a.Pack.Path)
	}
	if os.Getenv("XDG_STATE_HOME") != "" { // which the client will not pass on
		global.options.DataDir = global.dataDir()
	}
	repeated := []string{
		"station", "data-dir", "mcp-config", "model", "endpoint",
		"llm", "protocol", "allow-insecure-http", "max-running", "max-queued",
	}
	for _, name := range repeated {
		switch value := flags.Lookup(name).Value.String(); {
		case value == "" || value == "false" || strings.HasPrefix(name, "max-") && !flags.Changed(name):
		case value == "true":
			command = append(command, "--"+name)
		case name == "data-dir" || name == "mcp-config":
			value, err = filepath.Abs(value)
			if err != nil {
				return err
			}
			fallthrough
		default:
			command = append(command, "--"+name, value)
		}
	}
	config, file, err := mcphost.ClientConfig(client, a.Pack.Name, command)
	if err != nil {
		return usage("%v", err)
	}
	out.say("Add this to %s. The client does not pass on your shell's variables, so put keys in the pack's .env.", file)
	if global.databaseURL != "" {
		out.warn("the database's URL may hold a password, so it is left out: set TROUPE_DATABASE_URL under this entry's env")
	}
	return out.print(strings.TrimSpace(config))
}

// checkLLM refuses a value of --llm that could answer no request.
func checkLLM(a *app.App, alias string) error {
	models, err := a.OwnModels(alias)
	if err == nil && len(models) == 0 {
		return usage("--llm %s would borrow the model that the client is asking for: name an alias with a model of its own", alias)
	}
	return err
}
