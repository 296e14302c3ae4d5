package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/front/httpapi/console"
	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/replay"
)

// storePatience is how long a server's runs sit out an outage of the database.
const storePatience = time.Minute

func (s *session) serveCommand() *cobra.Command {
	var config httpapi.Config
	var level slog.Level
	cmd := &cobra.Command{
		Use: "serve", Short: "Serve the HTTP API, MCP endpoint, gateway and console, and work on runs", Args: takes(),
		Long: `Serve the HTTP API, the MCP endpoint, the gateway and the console, and carry on the pack's runs as
they are decided, come due or lose their process.

Tokens come from the pack's users, or TROUPE_TOKEN. With none, serve listens only on loopback.
SIGTERM lets the calls in flight finish, and hands their runs back.`,
		Example: "  troupe serve\n  TROUPE_TOKEN=... troupe serve --addr :8443 --tls-cert cert.pem --tls-key key.pem",
		RunE:    s.action(func(ctx context.Context, _ []string) error { return s.serve(ctx, config, level) }),
	}
	f := cmd.Flags()
	f.StringVar(&config.Addr, "addr", envOr("TROUPE_ADDR", httpapi.DefaultAddr), "where to listen (TROUPE_ADDR)")
	f.StringVar((*string)(&config.Role), "role", envOr("TROUPE_ROLE", string(httpapi.RoleAll)), "all, api or worker (TROUPE_ROLE)")
	f.StringVar(&config.TLSCert, "tls-cert", "", "serve HTTPS with the certificate in this PEM `FILE`")
	f.StringVar(&config.TLSKey, "tls-key", "", "the certificate's key, in a PEM `FILE`")
	addLoadFlags(f, &config.MaxRunning, &config.MaxQueued, &config.MaxBodyBytes)
	f.DurationVar(&config.DrainTimeout, "drain-timeout", httpapi.DefaultDrainTimeout, "how long calls in flight get after SIGTERM")
	f.TextVar(&level, "log-level", slog.LevelInfo, "log from this `LEVEL` up: debug, which adds the reads that succeed, info, warn or error")
	s.addModelFlags(cmd)
	return cmd
}

func (s *session) serve(ctx context.Context, config httpapi.Config, level slog.Level) error {
	config.Logger, config.Console = s.logger(level), http.HandlerFunc(console.Serve)
	options := s.options
	options.Patience, options.Warn = storePatience, func(message string) { config.Logger.Warn(message) }
	a, err := s.open(ctx, options)
	if err != nil {
		return err
	}
	if s.databaseURL != "" && config.Role != httpapi.RoleAPI {
		if err := errors.Join(a.CheckVolumes(ctx)...); err != nil {
			return usage("%v", err)
		}
	}
	if err := describePack(ctx, a, &config); err != nil {
		return err
	}
	hosting, err := a.HostConfig()
	if err != nil {
		return err
	}
	var srv *httpapi.Server
	if len(hosting.Agents) > 0 {
		hosting.Enqueue = func(ctx context.Context, in runner.Input) (string, error) { return srv.Enqueue(ctx, in) }
		hosting.MaxBodyBytes = config.MaxBodyBytes
		hosted, err := mcphost.New(hosting)
		if err != nil {
			return usage("%v", err)
		}
		defer hosted.Close()
		config.MCP = func(authenticate func(*http.Request) (runner.User, bool, error)) http.Handler {
			return hosted.Handler(identify(authenticate))
		}
	}
	s.measure(&config)
	if srv, err = httpapi.New(config); err != nil {
		return usage("%v", err)
	}
	listener, err := net.Listen("tcp", config.Addr)
	if err != nil {
		return fmt.Errorf("%w: pick another address with --addr", err)
	}
	s.say("Serving %s at %s", a.Pack.Name, srv.URL(listener.Addr()))
	if config.Role != httpapi.RoleWorker {
		s.say("Console: %s", srv.ConsoleLink(listener.Addr()))
	}
	if a.Pack.Unnamed {
		config.Logger.Warn("the pack has no name, so a deploy to another folder would leave its runs and threads behind: add name: " + a.Pack.Name)
	}
	return srv.Serve(ctx, listener)
}

// logger writes text to a terminal, and JSON Lines to anything else.
func (s *session) logger(level slog.Level) *slog.Logger {
	out, options := s.redactor.Writer(os.Stderr), &slog.HandlerOptions{Level: level}
	if s.stderr.Live && !s.json {
		return slog.New(slog.NewTextHandler(out, options))
	}
	return slog.New(slog.NewJSONHandler(out, options))
}

func describePack(ctx context.Context, a *app.App, config *httpapi.Config) (err error) {
	config.Runner, config.Version, config.Models = a.Runner, app.Version(), a.Models
	config.Fork, config.Test = a.Fork, func(ctx context.Context, id string) ([]byte, error) { return replay.Export(ctx, a, id) }
	if config.Users, config.AdminToken, err = credentials(a); err != nil {
		return err
	}
	if config.Notify, err = a.Webhook(); err != nil {
		return err
	}
	for _, e := range a.Entries() {
		config.Agents = append(config.Agents, httpapi.Agent{Name: e.Name, Kind: e.Kind, Description: e.Description, Examples: e.Examples, Schema: e.Input})
	}
	for _, alias := range pack.InOrder(a.Pack.Models) {
		if _, err := a.Models(alias.Name); err == nil && alias.Provider != "sampling" {
			config.Aliases = append(config.Aliases, alias.Name)
		}
	}
	monitor := a.Monitor(ctx)
	config.Wiring = func(ctx context.Context) any { return monitor.Report(ctx) }
	config.Health = func(ctx context.Context) (any, bool) {
		r := monitor.Report(ctx)
		return map[string]any{"pack": r.Pack, "station": r.Station, "servers": r.Servers, "models": r.Models}, r.Ready()
	}
	return nil
}

func credentials(a *app.App) (users []httpapi.User, adminToken string, err error) {
	listed, err := a.Users()
	for _, u := range listed {
		users = append(users, httpapi.User{Name: u.Name, Token: u.Token, Roles: u.Roles})
	}
	return users, a.Pack.Getenv("TROUPE_TOKEN"), err
}
