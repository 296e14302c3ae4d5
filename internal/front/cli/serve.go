package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/troupe/troupe/internal/app/check"
	"github.com/troupe/troupe/internal/front/daemon"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
)

// storeRetryFor is how long a server's runs sit out an outage of the database.
const storeRetryFor = time.Minute

func serveCommand(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var config daemon.Options
	var level slog.Level
	cmd := &cobra.Command{
		Use: "serve", Short: "Serve the HTTP API, MCP endpoint, gateway and console, and work on runs", Args: takes(),
		Long: `Serve the HTTP API, the MCP endpoint, the gateway and the console, and work on the pack's runs as
they are decided, come due or lose their process.

Tokens come from the pack's users, or TROUPE_TOKEN. With none, serve listens only on loopback.
SIGTERM lets the calls in flight finish, and hands their runs back.`,
		Example: "  troupe serve\n  TROUPE_TOKEN=... troupe serve --addr :8443 --tls-cert cert.pem --tls-key key.pem",
		RunE:    action(func(ctx context.Context, _ []string) error { return serve(ctx, out, global, open, config, level) }),
	}
	f := cmd.Flags()
	f.StringVar(&config.Addr, "addr", envOr("TROUPE_ADDR", daemon.DefaultAddr), "where to listen (TROUPE_ADDR)")
	f.StringVar((*string)(&config.Role), "role", envOr("TROUPE_ROLE", string(daemon.RoleAll)), "all, api or worker (TROUPE_ROLE)")
	f.StringVar(&config.TLSCert, "tls-cert", "", "serve HTTPS with the certificate in this PEM `FILE`")
	f.StringVar(&config.TLSKey, "tls-key", "", "the certificate's key, in a PEM `FILE`")
	addLoadFlags(f, &config)
	f.DurationVar(&config.DrainTimeout, "drain-timeout", service.DrainTime, "how long calls in flight get after SIGTERM")
	f.TextVar(&level, "log-level", slog.LevelInfo,
		"log from this `LEVEL` up: debug, which adds the reads that succeed, info, warn or error")
	global.addModelFlags(cmd)
	return cmd
}

func serve(ctx context.Context, out *printer, global *globalFlags, open *opener, flags daemon.Options, level slog.Level) error {
	flags.Logger = out.logger(level)
	options := global.options
	options.Command = false
	options.StoreRetryFor = storeRetryFor
	options.Warn = func(message string) { flags.Logger.Warn(message) }
	a, err := open.app(ctx, options)
	if err != nil {
		return err
	}
	if global.databaseURL != "" && flags.Role != daemon.RoleAPI {
		if err := errors.Join(check.Volumes(ctx, a)...); err != nil {
			return usage("%v", err)
		}
	}
	site, err := daemon.SiteOf(ctx, a)
	if err != nil {
		return err
	}
	server, err := daemon.New(site, flags)
	if err != nil {
		return err
	}
	listener, err := server.Listen()
	if err != nil {
		return fmt.Errorf("%w: pick another address with --addr", err)
	}
	out.say("Serving %s at %s", a.Pack.Name, server.URL(listener.Addr()))
	if flags.Role != daemon.RoleWorker {
		out.say("Console: %s", server.ConsoleLink(listener.Addr()))
	}
	if a.Pack.Unnamed {
		flags.Logger.Warn("the pack has no name, so a deploy to another folder would leave its runs and threads behind: " +
			"add name: " + a.Pack.Name)
	}
	return server.Serve(ctx, listener)
}

// addLoadFlags adds the limits that serve and mcp share.
func addLoadFlags(f *pflag.FlagSet, o *daemon.Options) {
	f.IntVar(&o.MaxRunning, "max-running", service.DefaultMaxRunning, "the most runs to work on at once")
	f.IntVar(&o.MaxQueued, "max-queued", service.DefaultMaxQueued, "the most runs that may wait for a worker")
	f.IntVar(&o.MaxBodyBytes, "max-body-bytes", web.DefaultMaxBodyBytes, "the largest request over HTTP")
}

// logger writes text to a terminal, and JSON Lines to anything else.
func (p *printer) logger(level slog.Level) *slog.Logger {
	out, options := p.redactor.Writer(os.Stderr), &slog.HandlerOptions{Level: level}
	if p.stderr.Live && !p.json {
		return slog.New(slog.NewTextHandler(out, options))
	}
	return slog.New(slog.NewJSONHandler(out, options))
}
