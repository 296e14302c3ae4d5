package cli

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/front/mcpserve"
	"github.com/troupe/troupe/internal/front/pmcp/teamserve"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/model"
)

func (s *session) mcpCommand() *cobra.Command {
	var over transport
	var llm, protocol, client string
	var limits mcphost.Limits
	cmd := &cobra.Command{
		Use: "mcp [AGENT...]", Short: "Offer agents as MCP tools, on stdio or HTTP",
		Example: `  troupe mcp support
  troupe mcp --model sampling          # borrow the caller's model
  troupe mcp --print-config claude-code`,
		ValidArgsFunction: s.completeAgents,
	}
	cmd.RunE = s.action(func(ctx context.Context, names []string) error {
		if err := over.check(); err != nil {
			return err
		}
		if over.kind == "stdio" && cmd.Flags().Changed("addr") {
			return usage("--addr is for HTTP, and the transport is stdio: add --transport http")
		}
		if client != "" && over.kind != "stdio" {
			return usage("--print-config has the client start troupe on stdio: leave out --transport, or give the client the URL instead")
		}
		if client != "" {
			return s.printClientConfig(client, names, cmd.Flags())
		}
		a, err := s.open(ctx, s.options)
		if err != nil {
			return err
		}
		config, err := a.HostConfig(names...)
		if err == nil && llm != "" {
			config.LLM, err = a.Models(llm)
		}
		if err != nil {
			return err
		}
		config.LLM = slices.DeleteFunc(config.LLM, func(m model.Model) bool { return m.Info().Provider == "sampling" })
		if llm != "" && len(config.LLM) == 0 {
			return usage("--llm %s would borrow the model that the client is asking for: name an alias with a model of its own", llm)
		}
		config.Protocol, config.Limits = protocol, limits
		if over.kind == "stdio" && terminal.Is(os.Stdin) {
			s.say("This waits for an MCP client on stdio. --print-config CLIENT shows how to have one start it, and Ctrl-C leaves.")
		}
		return s.host(ctx, a, config, over)
	})
	over.addTo(cmd)
	s.addModelFlags(cmd)
	addLoadFlags(cmd.Flags(), &limits.MaxRunning, &limits.MaxQueued, &limits.MaxBodyBytes)
	cmd.Flags().StringVar(&llm, "llm", "", "also answer the client's own sampling requests, from this `ALIAS`")
	cmd.Flags().StringVar(&protocol, "protocol", "", "speak only the era of this `VERSION`, such as 2025-11-25")
	cmd.Flags().StringVar(&client, "print-config", "", "print what to paste into this `CLIENT`: "+strings.Join(mcphost.Clients(), ", "))
	return cmd
}

// addLoadFlags adds the limits that mcp and serve share.
func addLoadFlags(f *pflag.FlagSet, running, queued, bodyBytes *int) {
	f.IntVar(running, "max-running", httpapi.DefaultMaxRunning, "the most runs to work on at once")
	f.IntVar(queued, "max-queued", httpapi.DefaultMaxQueued, "the most runs that may wait for a worker")
	f.IntVar(bodyBytes, "max-body-bytes", httpapi.DefaultMaxBodyBytes, "the largest request over HTTP")
}

// host serves agents until its client or ctx ends, and then hands their runs back.
func (s *session) host(ctx context.Context, a *app.App, config mcphost.Config, over transport) error {
	hosted, err := mcphost.New(config)
	if err != nil {
		return usage("%v", err)
	}
	return s.hostServer(ctx, a, config.Name, hosted, over)
}

// hostServer is serveMCP for a server behind which runs go on, or people are asked.
func (s *session) hostServer(ctx context.Context, a *app.App, name string, hosted teamserve.Server, over transport) error {
	defer a.DeliverNotices()()
	defer hosted.Close()
	defer a.Runner.Shutdown()
	if _, err := a.Webhook(); err != nil {
		return err
	}
	// Calls stay open while the runs drain, since a call that is cut off cancels its run.
	serving, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() {
		a.Runner.Shutdown()
		hangUp()
	})()
	return serveMCP(serving, a, hosted, over, func(url, madeToken string) {
		s.say("Serving %s at %s", name, url)
		if madeToken != "" {
			s.say("No token is set. A client that is to decide approvals needs this one: %s", madeToken)
		}
		if over.ready != nil {
			over.ready(url)
		}
	})
}

// serveMCP serves one client on stdio or, over HTTP, the pack's users or else this machine.
func serveMCP(ctx context.Context, a *app.App, served teamserve.Server, over transport, ready func(url, madeToken string)) error {
	if over.kind == "stdio" {
		return served.Stdio(ctx, os.Stdin, os.Stdout)
	}
	users, adminToken, err := credentials(a)
	if err != nil {
		return err
	}
	authenticate, made, err := httpapi.Gate(over.addr, users, adminToken)
	if err != nil {
		return usage("%v", err)
	}
	return mcpserve.ListenAndServe(ctx, over.addr, served.Handler(identify(authenticate)), func(url string) { ready(url, made) })
}

type identifier = func(*http.Request) (mcpserve.Caller, error)

// identify leaves a caller without a token anonymous, so that it cannot decide an approval.
func identify(authenticate func(*http.Request) (runner.User, bool, error)) identifier {
	return func(r *http.Request) (mcpserve.Caller, error) {
		user, hasToken, err := authenticate(r)
		if !hasToken {
			return mcpserve.Caller{}, err
		}
		return mcpserve.Caller(user), err
	}
}

// printClientConfig repeats this command in a form that works from any folder.
func (s *session) printClientConfig(client string, names []string, flags *pflag.FlagSet) error {
	a, err := app.Load(s.options)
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
	for _, name := range []string{"station", "data-dir", "mcp-config", "model", "endpoint", "llm", "protocol", "allow-insecure-http", "max-running", "max-queued"} {
		switch value := flags.Lookup(name).Value.String(); {
		case value == "" || value == "false" || strings.HasPrefix(name, "max-") && !flags.Changed(name):
		case value == "true":
			command = append(command, "--"+name)
		case name == "data-dir" || name == "mcp-config":
			if value, err = filepath.Abs(value); err != nil {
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
	s.say("Add this to %s. The client does not pass on your shell's variables, so put keys in the pack's .env.", file)
	if s.databaseURL != "" {
		s.warn("the database's URL may hold a password, so it is left out: set TROUPE_DATABASE_URL under this entry's env")
	}
	return s.print(strings.TrimSpace(config))
}
