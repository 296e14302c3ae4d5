package teamserve

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/version"
)

// Hosting is a team's attached servers at work in this process, each on a goroutine of
// its own and with one client.
type Hosting struct {
	clients map[string]*mcp.ClientSession
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	running atomic.Int32
}

// Host starts the servers that attach to a team. The context bounds only the start.
func Host(ctx context.Context, a *app.App, team *pack.Team, log func(string)) (*Hosting, error) {
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	h := &Hosting{clients: map[string]*mcp.ClientSession{}, stop: stop}
	client := mcp.NewClient(
		&mcp.Implementation{Name: "troupe", Version: version.String()},
		&mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}},
	)
	for _, attached := range app.Attachments(team) {
		server, err := New(a, team, attached.Server, log)
		if err == nil {
			conn := h.start(life, server, func(err error) { log(fmt.Sprintf("%s stopped: %v", attached.Server, err)) })
			h.clients[attached.Server], err = client.Connect(ctx, &mcp.IOTransport{Reader: conn, Writer: conn}, nil)
		}
		if err != nil {
			h.Shutdown()
			return nil, err
		}
	}
	return h, nil
}

// start serves one end of a connection until life ends, and returns the other.
func (h *Hosting) start(life context.Context, server Server, failed func(error)) net.Conn {
	near, far := net.Pipe()
	h.running.Add(1)
	h.tasks.Go(func() {
		defer h.running.Add(-1)
		defer server.Service.Close()
		defer far.Close()
		if err := server.Stdio(life, far, far); err != nil && life.Err() == nil {
			failed(err)
		}
	})
	return near
}

// Client returns the session with a server, or nil if it is not attached.
func (h *Hosting) Client(server string) *mcp.ClientSession { return h.clients[server] }

// Tasks returns how many servers are at work.
func (h *Hosting) Tasks() int { return int(h.running.Load()) }

// Shutdown stops the servers, and returns how many it waited for.
func (h *Hosting) Shutdown() (joined int) {
	joined = h.Tasks()
	h.stop()
	h.tasks.Wait()
	for _, client := range h.clients {
		if client != nil {
			client.Close()
		}
	}
	return joined
}
