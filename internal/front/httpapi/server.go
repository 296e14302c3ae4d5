// Package httpapi is the HTTP front end: the API, the gateway, and the mounts for MCP, the
// console and metrics. It translates; the runner decides.
package httpapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service/notify"
	"github.com/troupe/troupe/internal/service/telemetry"
	"github.com/troupe/troupe/model"
)

// The defaults of a Config.
const (
	DefaultAddr         = "127.0.0.1:8080"
	DefaultMaxBodyBytes = web.DefaultMaxBodyBytes
	DefaultMaxRunning   = runner.DefaultMaxRunning
	DefaultMaxQueued    = runner.DefaultMaxQueued
	DefaultDrainTimeout = runner.DrainTime
)

// Role is the part that a process plays in a fleet.
type Role string

// The roles.
const (
	RoleAll    Role = "all"
	RoleAPI    Role = "api"    // accepts runs, and leaves them to workers
	RoleWorker Role = "worker" // works on runs, and serves only /health and /metrics
)

// Agent is an agent or a team that may be started.
type Agent struct {
	Name        string          `json:"name"`
	Kind        string          `json:"kind"` // "agent" or "team"
	Description string          `json:"description,omitempty"`
	Examples    []string        `json:"examples,omitempty"`
	Schema      json.RawMessage `json:"schema,omitempty" jsonschema:"The contract of its input, if it has one."`
}

// User is someone with a token.
type User struct {
	Name  string
	Token string
	Roles []string
}

// Config sets up a Server. Only Runner is required.
type Config struct {
	Runner *runner.Runner
	Agents []Agent
	// Wiring returns the body of GET /agents.
	Wiring func(context.Context) any
	// Health returns an object whose fields join the body of GET /health for those who may see them.
	Health func(context.Context) (body any, ready bool)
	// Models returns the model and the fallbacks of one of Aliases.
	Models  func(alias string) ([]model.Model, error)
	Aliases []string
	// Called hears of each call that the gateway makes to those models.
	Called func(telemetry.Call)
	// Fork defaults to the Runner's.
	Fork func(ctx context.Context, id string, f runner.Forking) (ask []string, err error)
	// Test returns a run as the file of a saved test.
	Test func(ctx context.Context, id string) ([]byte, error)

	Users      []User
	AdminToken string

	// Addr is where the caller means to listen. New checks that it may.
	Addr            string
	TLSCert, TLSKey string // paths of PEM files

	MaxBodyBytes int
	// MaxRunning bounds the runs that the worker has in flight, and also the requests held
	// open for a run or a model.
	MaxRunning int
	// MaxQueued bounds the pack's runs that wait for a worker.
	MaxQueued    int
	Role         Role
	DrainTimeout time.Duration

	// Notify is used by Serve if it has a URL. Its Warn defaults to the log, and its
	// ConsoleURL to the listener's address where that names one host.
	Notify  notify.Config
	Logger  *slog.Logger
	Version string

	// MCP makes the handler of /mcp. Requests reach it only if authenticate accepts them.
	MCP func(authenticate func(*http.Request) (user runner.User, canDecide bool, err error)) http.Handler
	// Console serves static files at /, without a token.
	Console http.Handler
	Metrics http.Handler
}

// Server is an http.Handler. Runs that it accepts are worked on by Serve, or by another process.
type Server struct {
	config Config
	runner *runner.Runner
	tokens *tokens
	tls    *tls.Config
	mux    *http.ServeMux

	replies  *web.Replies  // nil in a worker, which has no readers
	held     chan struct{} // a token for each request that is held open for a run or a model
	backlog  backlog
	draining atomic.Bool
}

// New checks c and returns a Server. It starts no goroutine.
func New(c Config) (*Server, error) {
	if err := c.complete(); err != nil {
		return nil, err
	}
	tokens, err := newTokens(c.Users, c.AdminToken)
	if err != nil {
		return nil, err
	}
	s := &Server{config: c, runner: c.Runner, tokens: tokens, held: make(chan struct{}, c.MaxRunning)}
	if err := s.tokens.checkBind(c.Addr); err != nil {
		return nil, err
	}
	if c.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("loading the TLS certificate and key: %w", err)
		}
		s.tls = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	if c.Role != RoleWorker {
		s.replies = web.NewReplies(c.Runner)
	}
	s.mux = s.newMux()
	return s, nil
}

func (c *Config) complete() error {
	c.Addr, c.Role = cmp.Or(c.Addr, DefaultAddr), cmp.Or(c.Role, RoleAll)
	c.MaxBodyBytes = cmp.Or(c.MaxBodyBytes, DefaultMaxBodyBytes)
	c.MaxRunning, c.MaxQueued = cmp.Or(c.MaxRunning, DefaultMaxRunning), cmp.Or(c.MaxQueued, DefaultMaxQueued)
	c.DrainTimeout, c.Version = cmp.Or(c.DrainTimeout, DefaultDrainTimeout), cmp.Or(c.Version, "dev")
	if c.Fork == nil {
		c.Fork = c.Runner.Fork
	}
	if c.Called == nil {
		c.Called = func(telemetry.Call) {}
	}
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	switch {
	case !slices.Contains([]Role{RoleAll, RoleAPI, RoleWorker}, c.Role):
		return fmt.Errorf("the role %q is not one of all, api and worker", c.Role)
	case min(c.MaxBodyBytes, c.MaxRunning, c.MaxQueued) < 0 || c.DrainTimeout < 0:
		return errors.New("the limits on body size, running runs, queued runs and draining cannot be negative")
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("TLS needs both a certificate and its key")
	}
	return nil
}

// routes lists the API. To add a route, write it in a file of its own and name it here.
func (s *Server) routes() []route {
	if s.config.Role == RoleWorker {
		return s.healthRoutes()
	}
	return slices.Concat(
		s.healthRoutes(),
		s.aboutRoutes(),
		s.startRoutes(),
		s.runRoutes(),
		s.reuseRoutes(),
		s.eventRoutes(),
		s.approvalRoutes(),
		s.spendingRoutes(),
		s.markdownRoutes(),
		s.gatewayRoutes(),
		s.openAPIRoutes(),
	)
}

func (s *Server) agentNames() []string {
	names := make([]string, len(s.config.Agents))
	for i, a := range s.config.Agents {
		names[i] = a.Name
	}
	return names
}
