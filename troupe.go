// Package troupe runs AI agents, and teams of agents, on the Model Context Protocol.
//
// Define agents in code with [New], or read a pack with [Load]. Either gives a [Runtime],
// whose runs are journals in a store: they survive a crash, and wait days for a person
// without holding a goroutine.
//
// A run reaches the world through three seams, each a small interface that you can
// implement: [model.Model], [tool.Set] and [store.Store]. [NewModel], [Connect] and
// [OpenSQLite] return the implementations that the troupe command uses.
//
// A service queues runs with [Runtime.Start], works on them with [Runtime.Work], and can
// mount the HTTP API of package troupehttp.
package troupe

import (
	"cmp"
	"sync"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// Options sets up a Runtime. The zero value keeps runs in memory.
type Options struct {
	// Store keeps the runs. The caller closes it, after the Runtime.
	Store store.Store
	// Name scopes runs, threads and memories in a store that is shared.
	// It is by default the pack's name, or "troupe" for agents defined in code.
	Name string
	// Secrets are kept out of journals, results and requests, beside the credentials that NewModel and
	// Connect were given, a pack's, and those in troupe's own variables, such as OPENAI_API_KEY.
	Secrets []string
	// Model, if set, replaces the model of every agent.
	Model model.Model
	// Warn hears of what is wrong but stops nothing, such as a server that is down.
	Warn func(message string)

	// MaxRunning bounds the runs that Work holds at once, and MaxQueued those that wait for it.
	// They are by default 64 and 1,000.
	MaxRunning, MaxQueued int

	// Tools are the program's own, for a pack. An agent gets those that its `tools` names.
	Tools tool.Set
	// Station lays env/STATION.yaml over a pack.
	Station string
	// DataDir holds teams' files. It is by default the troupe command's.
	DataDir string
}

// Runtime runs a set of agents. It is safe for concurrent use.
type Runtime struct {
	service *service.Service
	config  service.Config // of the service, for a Host to make its own
	choose  func(name string) (string, error)
	close   func()
	cors    []string
	sharing sharing
}

// program is the user as whom a Go program calls: it holds the store, so nothing is kept from it.
var program = service.User{Operator: true}

// New returns a Runtime for agents defined in code.
func New(opts Options, agents ...Agent) (*Runtime, error) {
	if err := opts.load().Check(); err != nil {
		return nil, err
	}
	if opts.Tools != nil {
		return nil, runner.Invalid("Options.Tools is for a pack: give an agent defined in code its Agent.Tools")
	}
	built := map[string]*runner.Agent{}
	var entries []app.Entry
	for _, agent := range agents {
		agent.Name = cmp.Or(agent.Name, "agent")
		if built[agent.Name] != nil {
			return nil, runner.Invalid("two agents are named %q", agent.Name)
		}
		if opts.Model != nil {
			agent.Model, agent.Fallback = opts.Model, nil
		}
		var err error
		built[agent.Name], err = agent.build(opts.Warn)
		if err != nil {
			return nil, err
		}
		entries = append(entries, app.Entry{
			Name: agent.Name, Description: agent.Description, Input: agent.Input, Output: agent.Output,
			Public: agent.Public,
		})
	}
	choose := func(name string) (string, error) { return app.Choose(entries, name) }
	config := service.Config{Store: opts.store(), Agents: entries, Load: opts.load(), Takes: service.TakesAll}
	config.Runner = runner.New(runner.Config{
		Store:    config.Store,
		Pack:     cmp.Or(opts.Name, "troupe"),
		Redactor: opts.redactor(),
		Origin:   app.InCode,
		Agents: func(name string) (*runner.Agent, error) {
			name, err := choose(name)
			return built[name], err
		},
	})
	if opts.Warn != nil {
		config.Fault = func(run string, err error) { opts.Warn("run " + run + ": " + err.Error()) }
	}
	return &Runtime{service: service.New(config), config: config, choose: choose, close: func() {}}, nil
}

// Load returns a Runtime for the pack at path: a folder, a YAML file or a PMCP package.
// Its servers start when an agent first needs them. Its webhook gets its events until Close.
func Load(path string, opts Options) (*Runtime, error) {
	if err := opts.load().Check(); err != nil {
		return nil, err
	}
	loaded, err := app.Load(opts.forPack(path))
	if err != nil {
		return nil, err
	}
	return runtimeOf(app.New(loaded, opts.store()), opts), nil
}

func runtimeOf(a *app.App, opts Options) *Runtime {
	config := service.ConfigOf(a)
	config.Load = opts.load()
	config.Takes = service.TakesAll
	svc := service.New(config)
	stopWebhook := svc.DeliverWebhook("")
	return &Runtime{service: svc, config: config, choose: a.Choose, cors: a.Pack.CORS, close: sync.OnceFunc(func() {
		stopWebhook()
		a.Close()
	})}
}

func (o Options) load() service.Load {
	return service.Load{MaxRunning: o.MaxRunning, MaxQueued: o.MaxQueued}
}

func (o Options) store() store.Store {
	if o.Store == nil {
		return memstore.New()
	}
	return o.Store
}

func (o Options) forPack(path string) app.Options {
	return app.Options{
		Path: path, Station: o.Station, DataDir: o.DataDir, Name: o.Name,
		EveryModel: o.Model, GoTools: o.Tools, Warn: o.Warn, Redactor: o.redactor(),
	}
}

// Close waits for the calls in flight, leaves unfinished runs queued in the store, and stops the pack's servers.
func (rt *Runtime) Close() error {
	rt.service.Shutdown()
	rt.sharing.close()
	rt.close()
	return nil
}
