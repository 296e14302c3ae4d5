package troupe

import (
	"context"
	"io"
	"net/http"

	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/version"
)

// Host offers a Runtime's agents as MCP tools, in every protocol version. An agent whose
// model has the provider "sampling" borrows its caller's. Serve a Host once.
type Host struct {
	server  *mcphost.Server
	service *service.Service
}

// Host returns an MCP server of all the agents and teams.
func (rt *Runtime) Host() (*Host, error) {
	config := rt.config
	config.Takes = service.TakesCalledFor
	svc := service.New(config)
	hosting := mcphost.Config{Service: svc, Name: svc.Pack(), Version: version.String()}
	for _, agent := range svc.Agents(program) {
		hosting.Agents = append(hosting.Agents, mcphost.Agent{Agent: agent})
	}
	server, err := mcphost.New(hosting)
	if err != nil {
		return nil, err
	}
	return &Host{server, svc}, nil
}

// ServeStdio serves one client until in or ctx ends.
func (h *Host) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	return h.server.Stdio(ctx, in, out)
}

// Handler serves streamable HTTP. identify names the user who sent a request, or refuses it
// with an error. A user has their own tasks and threads, and may decide their own approvals.
// If identify is nil, callers are anonymous, decide nothing, and must be on this machine.
func (h *Host) Handler(identify func(*http.Request) (user string, err error)) http.Handler {
	if identify == nil {
		return h.server.Handler(nil, 0)
	}
	return h.server.Handler(func(r *http.Request) (service.User, error) {
		name, err := identify(r)
		return service.User{Name: name}, err
	}, 0)
}

// Close stops the Host's work. Its unfinished tasks go on when a Host on the same store is next asked for them.
func (h *Host) Close() error {
	h.service.Close()
	return nil
}
