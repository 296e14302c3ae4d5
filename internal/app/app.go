// Package app wires a pack to its models, servers and store, giving the runner that every front end uses.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/models/catalogue"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// Options says which pack to load, and what to change in it. The zero value loads the current folder's.
type Options struct {
	Path    string
	Station string
	DataDir string // by default, DefaultDataDir

	// What the command line overrides. A run records these.
	Model             string
	Endpoint          string
	KeyVariable       string // holds the key of Model
	MCPConfig         string
	AllowInsecureHTTP bool
	ShareFiles        bool // a team without a workspace works in DataDir, and not in a folder for each run

	Name   string // replaces the pack's
	NoPack bool   // read no pack, even if the folder has one

	// Resolve, if set, finds the members of a PMCP team.
	Resolve pack.Resolver
	// EveryModel, if set, replaces the model of every agent, as Model does.
	EveryModel model.Model

	// Models and Tools, if set, replace what the pack gives an agent. The name is
	// AGENT, TEAM or TEAM/MEMBER; own builds the pack's, and need not be called.
	Models func(name string, own func() ([]model.Model, error)) ([]model.Model, error)
	Tools  func(name string, own func() (tool.Set, error)) (tool.Set, error)

	// CallMeta returns extra _meta for a call to an MCP server.
	CallMeta func(context.Context, *tool.Call) map[string]any

	RetryFor time.Duration // see runner.Config
	Warn     func(string)
	Redactor *redact.Redactor // learns the pack's secrets
}

// InCode is the origin of a run whose agent a Go program defines. Only that program can carry it on.
var InCode = journal.Origin{Flags: map[string]string{"defined": "in code"}}

// Continuing returns the options that rebuild what a run was started with, apart from those that o sets itself.
func (o Options) Continuing(origin journal.Origin) Options {
	if o.Path == "" {
		o.Path, o.NoPack = origin.Path, origin.Path == ""
	}
	o.Station = cmp.Or(o.Station, origin.Station)
	if o.Model == "" {
		o.Model, o.Endpoint = origin.Flags["model"], cmp.Or(o.Endpoint, origin.Flags["endpoint"])
		o.KeyVariable = origin.Flags["api-key-env"]
	}
	o.MCPConfig = cmp.Or(o.MCPConfig, origin.Flags["mcp-config"])
	o.AllowInsecureHTTP = o.AllowInsecureHTTP || origin.Flags["allow-insecure-http"] == "true"
	o.ShareFiles = o.ShareFiles || origin.Flags["share-files"] == "true"
	return o
}

// App is a pack that is ready to run. It builds each model, server and agent when first
// needed, so an entry that cannot be built fails only what uses it.
type App struct {
	Catalogue *catalogue.Catalogue
	Pack      *pack.Pack
	// Set by Attach.
	Store  store.Store
	Runner *runner.Runner
	Pool   *mcpclient.Pool

	options Options
	added   []string         // the servers of --mcp-config, all of whose tools every agent gets
	broken  map[string]error // servers that cannot be used, by name
	warned  sync.Map

	agents cache[*runner.Agent]
	models cache[model.Model]
}

// Load reads and checks a pack. It starts nothing, and writes nothing.
func Load(o Options) (*App, error) {
	o.DataDir = cmp.Or(o.DataDir, DefaultDataDir())
	packOptions := pack.Options{Station: o.Station, DataDir: o.DataDir, Resolve: o.Resolve}
	var p *pack.Pack
	err := pack.ErrNoPack
	if !o.NoPack {
		p, err = pack.Load(o.Path, packOptions)
	}
	if _, statErr := os.Stat(o.Path); o.Path != "" && errors.Is(statErr, fs.ErrNotExist) {
		return nil, runner.Invalid("there is no pack at %s: name the folder that holds troupe.yaml, or the file itself", o.Path)
	}
	switch {
	case !errors.Is(err, pack.ErrNoPack):
	case o.NoPack || o.Path == "" && o.Station == "" && (o.Model != "" || o.MCPConfig != ""):
		p, err = pack.Empty(packOptions), nil
		p.Agents = map[string]*pack.Agent{assistant: {Entry: pack.Entry{Name: assistant}, Description: "A general assistant."}}
	case o.Station != "":
		err = runner.Invalid("%v, or name one with --pack: the station %s needs a pack", err, o.Station)
	default:
		err = runner.Invalid("%v, or name one with --pack; to run without a pack, give --model PROVIDER/MODEL", err)
	}
	if err != nil {
		return nil, err
	}
	return fromPack(p, o)
}

// assistant is the agent of a run that has no pack.
const assistant = "assistant"

// fromPack returns the App of a pack that is already loaded.
func fromPack(p *pack.Pack, o Options) (*App, error) {
	o.DataDir = cmp.Or(o.DataDir, DefaultDataDir())
	if o.Redactor == nil {
		o.Redactor = redact.New()
	}
	p.Name = cmp.Or(o.Name, p.Name)
	a := &App{Pack: p, options: o}
	a.Catalogue = catalogue.Open(o.DataDir, a.warn)
	a.noteIdleLimits()
	if err := a.addServers(); err != nil {
		return nil, err
	}
	if o.KeyVariable != "" && p.Getenv(o.KeyVariable) == "" {
		return nil, runner.Invalid("the variable %s, which should hold the model's key, is unset or empty", o.KeyVariable)
	}
	o.Redactor.Add(append(p.Secrets(), p.Getenv(o.KeyVariable))...)
	return a, nil
}

// Attach gives the App its store, which the caller still closes, after the App.
func (a *App) Attach(s store.Store) {
	a.Store = s
	for _, warning := range a.Pack.Warnings {
		a.warn(warning.Error())
	}
	a.Pool = mcpclient.New(a.servers(s), mcpclient.Options{
		Warn: a.warn, Records: s, Scope: a.Pack.Name, Redactor: a.options.Redactor, Version: Version(), Meta: a.options.CallMeta,
	})
	a.Runner = runner.New(runner.Config{
		Budgets: a.Budgets(),
		Store:   s, Pack: a.Pack.Name, Agents: a.Agent, Origin: a.origin(), Redactor: a.options.Redactor,
		Notify: a.Pack.Notify != nil && (a.Pack.Notify.URL != "" || a.Pack.Notify.Unset != nil), RetryFor: a.options.RetryFor,
	})
}

// Budgets returns the pack's budgets over time.
func (a *App) Budgets() (budgets []budget.Budget) {
	for _, b := range a.Pack.Budgets {
		amount := store.Amount{Tokens: b.Tokens, CostUSD: b.Cost}
		budgets = append(budgets, budget.Budget{Per: budget.Period(b.Per), Each: budget.Each(b.Each), Max: amount, Zone: b.Zone})
	}
	return budgets
}

// Options returns the options that are in force.
func (a *App) Options() Options { return a.options }

// Close stops the servers.
func (a *App) Close() {
	if a.Pool != nil {
		a.Pool.Close()
	}
}

func (a *App) origin() journal.Origin {
	origin := journal.Origin{Path: a.Pack.Path, Station: a.Pack.Station, Flags: map[string]string{}}
	flags := map[string]string{"model": a.options.Model, "endpoint": a.options.Endpoint, "api-key-env": a.options.KeyVariable}
	if a.options.MCPConfig != "" {
		flags["mcp-config"], _ = filepath.Abs(a.options.MCPConfig) // it was just read from there
	}
	if a.options.AllowInsecureHTTP {
		flags["allow-insecure-http"] = "true"
	}
	if a.options.ShareFiles {
		flags["share-files"] = "true"
	}
	for name, value := range flags {
		if value != "" {
			origin.Flags[name] = value
		}
	}
	return origin
}

// Warn tells of something that is wrong but stops nothing.
func (a *App) Warn(message string) { a.warn(message) }

func (a *App) warn(message string) {
	if a.options.Warn != nil {
		a.options.Warn(a.options.Redactor.String(message))
	}
}

func (a *App) warnOnce(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if _, again := a.warned.LoadOrStore(message, true); !again {
		a.warn(message)
	}
}

// cache keeps what was built without error, so that runs share it.
type cache[T any] struct {
	mu    sync.Mutex
	built map[string]T
}

func (c *cache[T]) get(key string, build func() (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if v, ok := c.built[key]; ok {
		return v, nil
	}
	v, err := build()
	if err == nil {
		if c.built == nil {
			c.built = map[string]T{}
		}
		c.built[key] = v
	}
	return v, err
}

// Module is troupe's module path.
const Module = "github.com/troupe/troupe"

// version is set by the linker in a packaged build.
var version string

// nextRelease is what a build from a checkout leads up to.
const nextRelease = "v0.1.0"

// Version returns troupe's version.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == Module && strings.HasPrefix(module.Version, "v") {
				return module.Version
			}
		}
	}
	return cmp.Or(version, nextRelease+"+devel")
}
