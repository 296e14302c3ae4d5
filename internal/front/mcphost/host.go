// Package mcphost offers agents as MCP tools, in both protocol eras.
//
// A call or a task is a run. What the run waits for becomes input requests, and the caller's
// responses close those waits (step.go). Four drivers carry them to and fro:
//
//	             a plain call                    a task
//	2025-11-25   server requests (converse.go)   the same, inside tasks/result
//	2026-07-28   input rounds (round.go)         tasks/get and tasks/update (tasks.go)
//
// The host keeps nothing that the store does not, so any process can take the next request.
package mcphost

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/mcpserve"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/model"
)

// Whether a tool runs as a task.
const (
	TaskOptional  = "optional"
	TaskRequired  = "required"
	TaskForbidden = "forbidden"
)

// Config sets up a Host.
type Config struct {
	Runner        *runner.Runner
	Name, Version string
	Agents        []Agent
	// Enqueue, if set, stores each run for a Runner.Work loop to take, or refuses it.
	// Otherwise the host works on its runs itself.
	Enqueue func(context.Context, runner.Input) (id string, err error)
	Limits
	// LLM, if set, is a model and its fallbacks, which answer a sampling request that a client sends.
	LLM []model.Model
	// Protocol pins the era of that version. By default both are served.
	Protocol string
}

// Limits are those of the HTTP API, and a zero stands for its default.
type Limits struct {
	MaxBodyBytes int
	// MaxRunning and MaxQueued bound the runs that the host works on itself.
	MaxRunning, MaxQueued int
}

// Agent is one of the runner's agents, offered as a tool.
type Agent struct {
	Name, Description string
	// Tool is the tool's name, if not the agent's.
	Tool string
	// Input and Output are the agent's contracts, or nil.
	Input, Output json.RawMessage
	// TaskSupport is TaskOptional by default.
	TaskSupport string
	// PMCP gives the tool the arguments and results of a PMCP hosted agent. Like one, it says
	// that it requires a task, and takes a plain call too.
	PMCP bool
	// Member makes the tool a hand-over to a team's member. It takes only a message, and a run
	// that outlasts its call is followed as a task.
	Member bool
	// Limits override the agent's.
	Limits journal.Limits
	// Admit, if set, sees each call before its run is stored. It refuses the call, or says
	// which team members handed the work down.
	Admit func(*mcp.CallToolRequest) (journal.Ancestry, error)
}

// Host is an MCP server of agents. Serve it once: by Stdio, by Handler or through Server.
type Host struct {
	runner          *runner.Runner
	enqueue         func(context.Context, runner.Input) (string, error)
	server          *mcp.Server
	byTool, byAgent map[string]*offer
	key             atomic.Pointer[[]byte]
	maxBody         int64
	maxQueued       int
	slots           runner.Slots

	open     context.Context
	shut     context.CancelFunc
	mu       sync.Mutex
	carried  map[string]*carriage
	starting int // runs that have a place, and are not yet carried
	carriers sync.WaitGroup
}

// New returns a Host. It starts no goroutine.
func New(c Config) (*Host, error) {
	versions, err := versionsOf(c.Protocol)
	if err != nil {
		return nil, err
	}
	if min(c.MaxBodyBytes, c.MaxRunning, c.MaxQueued) < 0 {
		return nil, errors.New("the limits on body size, running runs and queued runs cannot be negative")
	}
	// The SDK answers for prompts and resources, with empty lists, and what is answered must be declared.
	capabilities := &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}, Prompts: &mcp.PromptCapabilities{}, Resources: &mcp.ResourceCapabilities{}}
	capabilities.AddExtension(mcpwire.TasksExtension, nil)
	h := &Host{
		runner: c.Runner, enqueue: c.Enqueue, maxBody: int64(c.MaxBodyBytes),
		slots: make(runner.Slots, cmp.Or(c.MaxRunning, runner.DefaultMaxRunning)), maxQueued: cmp.Or(c.MaxQueued, runner.DefaultMaxQueued),
		byTool: map[string]*offer{}, byAgent: map[string]*offer{}, carried: map[string]*carriage{},
		server: mcp.NewServer(
			&mcp.Implementation{Name: cmp.Or(c.Name, "troupe"), Version: cmp.Or(c.Version, "dev")},
			&mcp.ServerOptions{Capabilities: capabilities, SupportedProtocolVersions: versions},
		),
	}
	h.open, h.shut = context.WithCancel(context.Background())
	h.server.AddReceivingMiddleware(h.receiving)
	for _, a := range c.Agents {
		if err := h.add(a); err != nil {
			return nil, fmt.Errorf("agent %s cannot be an MCP tool: %w", a.Name, err)
		}
		if h.byAgent[a.Name].followed() {
			h.addStatusTool()
		}
	}
	if len(c.LLM) > 0 {
		if err := h.addLLM(c.LLM); err != nil {
			return nil, err
		}
	}
	return h, h.addTaskMethods()
}

// versionsOf returns the protocol versions that a pin leaves: those of its era, up to itself.
func versionsOf(pin string) ([]string, error) {
	all := mcp.SupportedProtocolVersions()
	if pin == "" {
		return all, nil
	}
	if !slices.Contains(all, pin) {
		return nil, fmt.Errorf("there is no protocol version %q: use one of %s", pin, strings.Join(all, ", "))
	}
	return slices.DeleteFunc(all, func(v string) bool { return v > pin || pin >= mcpwire.Modern && v < mcpwire.Modern }), nil
}

func (h *Host) add(a Agent) error {
	o, t, err := newOffer(a)
	if err != nil {
		return err
	}
	if o.Tool == statusTool || h.byTool[o.Tool] != nil || h.byAgent[o.Name] != nil {
		return fmt.Errorf("the name %s is taken: rename the agent, or name it only once", o.Tool)
	}
	h.byTool[o.Tool], h.byAgent[o.Name] = o, o
	return mcpserve.AddTool(h.server, t, asTool(h.call))
}

// Server returns the MCP server, for clients in this process and for adding other tools.
// Only a client of the newer era can start a task through it.
func (h *Host) Server() *mcp.Server { return h.server }

// Stdio serves one client until in or ctx ends.
func (h *Host) Stdio(ctx context.Context, in io.Reader, out io.Writer) error {
	return mcpserve.Stdio(ctx, h.server, markTasks(in), out)
}

// Handler serves both eras on one URL, and is also an io.Closer. A caller that authenticate
// names owns its runs and may decide their approvals. Any other is anonymous and may not,
// since it could be one of an agent's own tools.
func (h *Host) Handler(authenticate func(*http.Request) (mcpserve.Caller, error)) http.Handler {
	return mcpserve.Handler(h.server, mcpserve.Options{Authenticate: authenticate, MaxBody: h.maxBody, RewriteClassic: markTask})
}

// Close stops the host's work. Runs in progress are left as a crash would leave them, to be
// picked up when next polled, so call Runner.Drain first to let their calls finish.
func (h *Host) Close() error {
	h.mu.Lock()
	h.shut()
	h.mu.Unlock()
	h.carriers.Wait()
	return nil
}
