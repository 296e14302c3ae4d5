package daemon

import (
	"context"
	"net/http"
	"slices"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/app/check"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/front/httpapi/console"
	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/front/pmcp"
	"github.com/troupe/troupe/internal/front/slackapp"
	"github.com/troupe/troupe/internal/replay"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
	"github.com/troupe/troupe/internal/service/telemetry"
	"github.com/troupe/troupe/internal/version"
)

// SiteOf returns all that `troupe serve` offers for a pack. Its health checks end with ctx.
func SiteOf(ctx context.Context, a *app.App) (Site, error) {
	tokens, err := auth.TokensOf(a.Pack)
	if err != nil {
		return Site{}, err
	}
	hosting, err := HostingOf(a)
	if err != nil {
		return Site{}, err
	}
	monitor := check.NewMonitor(ctx, a)
	site := Site{
		Service:  service.ConfigOf(a),
		Tokens:   tokens,
		CORS:     a.Pack.CORS,
		Triggers: a.Pack.Triggers,
		API:      apiOf(monitor),
		Chores:   []func(context.Context){monitor.ShareCalls},
		MCP:      hosting,
		Console:  http.HandlerFunc(console.Serve),
		Metrics:  telemetry.NewMetrics(a.Runner),
	}
	site.Service.Export = func(ctx context.Context, id string) ([]byte, error) { return replay.Export(ctx, a, id) }
	if slack := a.Pack.Slack(); slack != nil {
		site.Slack = &slackapp.Config{Slack: slack, Users: a.Pack.Users, ConsoleURL: a.Pack.Getenv("TROUPE_PUBLIC_URL")}
	}
	site.Gateway.Aliases = a.UsableAliases()
	return site, nil
}

func apiOf(monitor *check.Monitor) httpapi.API {
	return httpapi.API{
		Version: version.String(),
		Wiring:  func(ctx context.Context) any { return monitor.Report(ctx) },
		Health: func(ctx context.Context) (any, bool) {
			r := monitor.Health(ctx)
			return map[string]any{"pack": r.Pack, "station": r.Station, "servers": r.Servers, "models": r.Models}, r.Ready()
		},
	}
}

// HostingOf returns what offers the named agents and teams, or all of them, as MCP tools. It still needs its Service.
func HostingOf(a *app.App, names ...string) (mcphost.Config, error) {
	config := mcphost.Config{Name: a.Pack.Name, Version: version.String()}
	for _, name := range names {
		if _, err := a.Choose(name); err != nil {
			return config, err
		}
	}
	var dialect *mcphost.Dialect
	if main := a.Pack.Main; main != "" { // the pack is a PMCP package
		dialect = pmcp.HostedAgent()
		if len(names) == 0 {
			config.Name, names = main, []string{main}
		}
	}
	for _, entry := range a.Entries() {
		if len(names) > 0 && !slices.Contains(names, entry.Name) {
			continue
		}
		if err := a.Buildable(entry.Name); err != nil {
			return config, err
		}
		config.Agents = append(config.Agents, mcphost.Agent{Agent: entry, Dialect: dialect})
	}
	return config, nil
}
