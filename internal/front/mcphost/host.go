// Package mcphost serves MCP, over stdio or HTTP: agents as tools (New), or plain tools (NewTools).
//
// A call of an agent, or a task, is a run. What the run waits for becomes input requests, and the
// caller's responses close those waits (step.go). They travel in one of four ways:
//
//	             a plain call                    a task
//	2025-11-25   server requests (converse.go)   the same, inside tasks/result
//	2026-07-28   input rounds (round.go)         tasks/get and tasks/update (tasks.go)
//
// The host keeps nothing that the store does not, so any process can take the next request.
package mcphost

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
)

// Config sets up a server of agents.
type Config struct {
	Service       *service.Service
	Name, Version string
	Agents        []Agent
	// LLM, if set, is the alias that answers a sampling request which a client sends.
	LLM string
	// Protocol, if set, is the latest version to serve. Pinning one that has no sessions also drops those that have.
	Protocol string
}

// host answers the requests of a server of agents.
type host struct {
	service         *service.Service
	server          *Server
	byTool, byAgent map[string]*hostedAgent
	key             atomic.Pointer[[]byte]
}

// New returns a server that offers agents as tools. It starts no goroutine.
func New(c Config) (*Server, error) {
	h, err := newHost(c)
	if err != nil {
		return nil, service.Refuse(service.Invalid, "%v", err)
	}
	return h.server, nil
}

func newHost(c Config) (*host, error) {
	versions, err := versionsOf(c.Protocol)
	if err != nil {
		return nil, err
	}
	// The SDK answers for prompts and resources, with empty lists, and what is answered must be declared.
	capabilities := &mcp.ServerCapabilities{
		Tools:     &mcp.ToolCapabilities{},
		Prompts:   &mcp.PromptCapabilities{},
		Resources: &mcp.ResourceCapabilities{},
	}
	capabilities.AddExtension(mcpwire.TasksExtension, nil)
	sdk := mcp.NewServer(
		&mcp.Implementation{Name: cmp.Or(c.Name, "troupe"), Version: cmp.Or(c.Version, "dev")},
		&mcp.ServerOptions{Capabilities: capabilities, SupportedProtocolVersions: versions, SetCacheable: cachePrivately},
	)
	h := &host{
		service: c.Service,
		server:  &Server{sdk: sdk, tasks: true, guests: true},
		byTool:  map[string]*hostedAgent{},
		byAgent: map[string]*hostedAgent{},
	}
	h.server.Use(h.receiving)
	for _, a := range c.Agents {
		if err := h.add(a); err != nil {
			return nil, fmt.Errorf("agent %s cannot be an MCP tool: %w", a.Name, err)
		}
	}
	if c.LLM != "" {
		if err := h.addLLM(c.LLM); err != nil {
			return nil, err
		}
	}
	return h, h.addTaskMethods()
}

// versionsOf returns the protocol versions that a pin leaves.
func versionsOf(pin string) ([]string, error) {
	all := mcp.SupportedProtocolVersions()
	if pin == "" {
		return all, nil
	}
	if !slices.Contains(all, pin) {
		return nil, fmt.Errorf("there is no protocol version %q: use one of %s", pin, strings.Join(all, ", "))
	}
	dropped := func(version string) bool {
		return version > pin || pin >= mcpwire.Protocol2026 && version < mcpwire.Protocol2026
	}
	return slices.DeleteFunc(all, dropped), nil
}

func (h *host) add(a Agent) error {
	agent, spec := newHostedAgent(a)
	if agent.Tool == statusTool || h.byTool[agent.Tool] != nil || h.byAgent[agent.Name] != nil {
		return fmt.Errorf("the name %s is taken: rename the agent, or name it only once", agent.Tool)
	}
	h.byTool[agent.Tool] = agent
	h.byAgent[agent.Name] = agent
	if agent.StatusTool {
		if err := h.addStatusTool(); err != nil {
			return err
		}
	}
	return h.server.addTool(mcpwire.Tool(spec), asTool(h.call))
}
