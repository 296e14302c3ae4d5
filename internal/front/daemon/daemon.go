// Package daemon puts a serving process together: the listener, the front ends on it, the worker,
// the webhook, and the order in which they stop.
package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/front/agui"
	"github.com/troupe/troupe/internal/front/gateway"
	"github.com/troupe/troupe/internal/front/hooks"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/front/slackapp"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
	"github.com/troupe/troupe/internal/service/trigger"
)

// DefaultAddr is where a server listens unless told otherwise.
const DefaultAddr = "127.0.0.1:8080"

// Role is the part that a process plays in a fleet.
type Role string

// The roles.
const (
	RoleAll    Role = "all"
	RoleAPI    Role = "api"    // accepts runs, and leaves them to workers
	RoleWorker Role = "worker" // works on runs, and serves only /health and /metrics
)

// Options are the flags of a serving command. A zero stands for the default.
type Options struct {
	Addr            string
	TLSCert, TLSKey string // paths of PEM files
	Role            Role

	service.Load
	MaxBodyBytes int
	DrainTimeout time.Duration
	Logger       *slog.Logger
}

// Check refuses options that make no sense.
func (o Options) Check() error {
	switch {
	case !slices.Contains([]Role{"", RoleAll, RoleAPI, RoleWorker}, o.Role):
		return invalid("the role %q is not one of all, api and worker", o.Role)
	case o.MaxBodyBytes < 0 || o.DrainTimeout < 0:
		return invalid("the limits on body size and draining cannot be negative")
	case (o.TLSCert == "") != (o.TLSKey == ""):
		return invalid("TLS needs both a certificate and its key")
	}
	return o.Load.Check()
}

func invalid(format string, args ...any) error {
	return service.Refuse(service.Invalid, format, args...)
}

// Site is what `troupe serve` offers. Only Service and Tokens are required.
type Site struct {
	Service service.Config
	Tokens  *auth.Tokens
	CORS    []string

	Triggers map[string]*pack.Trigger
	Slack    *slackapp.Config // nil if approvals are not shown there

	Chores []func(context.Context) // each runs beside the worker, until its context is done

	// The front ends. New gives each the service.
	API     httpapi.API
	Gateway gateway.Gateway
	MCP     mcphost.Config

	Console http.Handler // static files, which need no token
	Metrics http.Handler
}

// Server is an HTTP server that is yet to listen.
type Server struct {
	options Options
	service *service.Service
	tokens  *auth.Tokens
	cors    []string
	tls     *tls.Config

	chores     []func(context.Context) // each runs beside the worker, until its context is done
	routes     []web.Route
	mcp        *mcphost.Handler // nil if it serves none
	hasConsole bool
	grace      time.Duration // for the last answers to be written, once the runs have drained
}

// New returns the server of `troupe serve`. It starts no goroutine.
func New(site Site, o Options) (*Server, error) {
	s, err := newServer(site.Tokens, o)
	if err != nil {
		return nil, err
	}
	o = s.options
	s.service = service.New(o.serviceConfig(site.Service))
	if err := s.service.CheckWebhook(); err != nil {
		return nil, err
	}
	triggers := trigger.New(s.service, site.Service.Store, site.Triggers)
	if err := triggers.Check(); err != nil {
		return nil, err
	}
	s.chores = append(s.chores, func(ctx context.Context) { triggers.Keep(ctx, o.Logger) })
	s.chores = append(s.chores, s.service.KeepPruned)
	s.chores = append(s.chores, site.Chores...)
	site.API.Service, site.Gateway.Service, site.MCP.Service = s.service, s.service, s.service
	site.API.Role, site.API.Logger = string(o.Role), o.Logger
	site.API.Provider, site.API.Triggers = site.Tokens.Provider(), triggers

	metrics := web.Mount("/metrics", site.Metrics)
	metrics.Summary = "Prometheus metrics, for the roles metrics and admin."
	metrics.Check = service.User.CheckReadsMetrics
	if o.Role == RoleWorker {
		s.routes = append(site.API.HealthRoutes(), metrics, web.Mount("/v1/", nil), public(web.Mount("/", nil)))
		return s, nil
	}
	if site.Slack != nil {
		slack, err := slackapp.New(*site.Slack, s.service, site.Service.Store, o.Logger)
		if err != nil {
			return nil, err
		}
		s.chores = append(s.chores, slack.Run)
	}
	s.hasConsole = true
	s.cors = site.CORS
	s.routes = site.API.Routes(site.Gateway.Routes()...)
	s.routes = append(s.routes, site.API.LoginRoutes()...)
	s.routes = append(s.routes, gateway.NoResponses(), agui.Route(s.service), hooks.Route(triggers, o.Logger))
	console := public(web.Mount("/", site.Console))
	console.Summary = "The console's files."
	s.routes = append(s.routes, metrics, web.Mount("/v1/", nil), console)
	if len(site.MCP.Agents) > 0 {
		host, err := mcphost.New(site.MCP)
		if err != nil {
			return nil, err
		}
		s.mountMCP(host, "/mcp")
	}
	return s, nil
}

// NewMCP returns a server of nothing but MCP and /health. The service decides which runs it works on.
func NewMCP(svc *service.Service, tokens *auth.Tokens, served *mcphost.Server, o Options) (*Server, error) {
	s, err := newServer(tokens, o)
	if err != nil {
		return nil, err
	}
	s.service = svc
	s.grace = toolCallGrace
	api := httpapi.API{Service: svc, Logger: s.options.Logger}
	s.routes = append(api.HealthRoutes(), public(web.Mount("/", nil)))
	s.mountMCP(served, "/mcp", "/{$}") // some clients are given only the server's address
	return s, svc.CheckWebhook()
}

func newServer(tokens *auth.Tokens, o Options) (*Server, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	o.Addr = cmp.Or(o.Addr, DefaultAddr)
	o.Role = cmp.Or(o.Role, RoleAll)
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, web.DefaultMaxBodyBytes)
	o.DrainTimeout = cmp.Or(o.DrainTimeout, service.DrainTime)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if err := tokens.CheckBind(o.Addr); err != nil {
		return nil, err
	}
	s := &Server{options: o, tokens: tokens, grace: closeGrace}
	if o.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(o.TLSCert, o.TLSKey)
		if err != nil {
			return nil, invalid("loading the TLS certificate and key: %v", err)
		}
		s.tls = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	return s, nil
}

// serviceConfig fits a service to the role, and has it report to the log.
func (o Options) serviceConfig(c service.Config) service.Config {
	c = c.AsServer(o.Role != RoleAPI)
	c.Load = o.Load
	c.Fault = func(run string, err error) { o.Logger.Error("worker fault", "run", run, "error", err.Error()) }
	return c
}

func (s *Server) mountMCP(served *mcphost.Server, patterns ...string) {
	s.mcp = served.Handler(s.tokens.Identify, s.options.MaxBodyBytes)
	for _, pattern := range patterns {
		route := web.Mount(pattern, s.mcp)
		route.Summary = "Agents as MCP tools."
		route.Guests = true
		s.routes = append(s.routes, route)
	}
	// After a 401, an MCP client looks here for a way to sign in.
	s.routes = append(s.routes, web.Route{
		Pattern: "/.well-known/", Public: true, Serve: s.wellKnown,
		Summary: "Where an MCP client learns how to sign in.",
	})
}

func (s *Server) wellKnown(x *web.Exchange) error {
	provider := s.tokens.Provider()
	if provider == nil {
		return web.Errorf(http.StatusNotFound, "not_found",
			"this server has no OAuth sign-in: have the client send the header Authorization: Bearer TOKEN")
	}
	resource, isMetadata := strings.CutPrefix(x.URL.Path, auth.MetadataPath)
	if !isMetadata || resource != "" && resource != "/mcp" {
		return web.Errorf(http.StatusNotFound, "not_found", "%s/mcp says where to sign in", auth.MetadataPath)
	}
	return web.WriteJSON(x.Writer, http.StatusOK, provider.Metadata(x.Request, resource))
}

func public(route web.Route) web.Route {
	route.Public = true
	return route
}
