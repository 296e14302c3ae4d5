package troupe

import (
	"context"
	"io"
	"net/http"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/front/mcpserve"
)

// Host offers a Runtime's agents as MCP tools, in both protocol eras. An agent whose
// model has the provider "sampling" borrows its caller's. Serve a Host once.
type Host struct{ host *mcphost.Host }

// Host returns an MCP server of all the agents and teams.
func (rt *Runtime) Host() (*Host, error) {
	config := mcphost.Config{Runner: rt.runner, Name: rt.runner.Pack, Version: app.Version()}
	for _, entry := range rt.entries {
		config.Agents = append(config.Agents, entry.Hosted())
	}
	h, err := mcphost.New(config)
	if err != nil {
		return nil, err
	}
	return &Host{h}, nil
}

// ServeStdio serves one client until in or ctx ends.
func (h *Host) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	return h.host.Stdio(ctx, in, out)
}

// Handler serves streamable HTTP. identify names the user who sent a request, or refuses it
// with an error. A user has their own tasks and threads, and may decide their own approvals.
// If identify is nil, callers are anonymous, decide nothing, and must be on this machine.
func (h *Host) Handler(identify func(*http.Request) (user string, err error)) http.Handler {
	if identify == nil {
		return h.host.Handler(nil)
	}
	return h.host.Handler(func(r *http.Request) (mcpserve.Caller, error) {
		user, err := identify(r)
		return mcpserve.Caller{Name: user}, err
	})
}

// Close stops the Host's work. Its unfinished tasks go on when a Host on the same store is next asked for them.
func (h *Host) Close() error { return h.host.Close() }
