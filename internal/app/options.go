package app

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// Options says which pack to load, and what to change in it. The zero value loads the current folder's.
type Options struct {
	Path    string
	Station string
	DataDir string // by default, DefaultDataDir
	Command bool   // the process is a command, and not a server or a Go program; see journal.Binding

	// What the command line overrides. A run records these.
	Model             string
	Endpoint          string
	KeyVariable       string // holds the key of Model
	MCPConfig         string
	AllowInsecureHTTP bool
	ShareFiles        bool // a team without a workspace works in DataDir, and not in a folder for each run
	Evaluation        bool // runs are stored apart (see store.EvaluationSuffix), and tell no webhook or Slack
	NoWrites          bool // a call of a tool that is not read-only gets WriteNotMade
	Replay            bool // the runs are those of saved tests

	Name   string // replaces the pack's
	NoPack bool   // read no pack, even if the folder has one

	// EditPack, if set, changes the pack once it is read, before anything is built from it.
	EditPack func(*pack.Pack)
	// Resolve, if set, finds the members of a PMCP team.
	Resolve pack.Resolver
	// EveryModel, if set, replaces the model of every agent, as Model does.
	EveryModel model.Model
	// GoTools, if set, are a program's own. An agent gets those that its tools name.
	GoTools tool.Set

	// Models and Tools, if set, replace what the pack gives an agent. The name is
	// AGENT, TEAM or TEAM/MEMBER; own builds the pack's, and need not be called.
	Models func(name string, own func() ([]model.Model, error)) ([]model.Model, error)
	Tools  func(name string, own func() (tool.Set, error)) (tool.Set, error)

	// CallMeta returns extra _meta for a call to an MCP server.
	CallMeta func(context.Context, *tool.Call) map[string]any

	StoreRetryFor time.Duration // see runner.Config
	Warn          func(string)
	Redactor      *redact.Redactor // learns the pack's secrets
}

// Overrides reports whether the options give agents a model or servers other than the pack's.
func (o Options) Overrides() bool { return o.Model != "" || o.Endpoint != "" || o.MCPConfig != "" }

// InCode is the origin of a run whose agent a Go program defines. Only that program can resume it.
var InCode = journal.Origin{Settings: journal.Settings{Flags: map[string]string{"defined": "in code"}}}

// Continuing returns the options that rebuild what a run goes on with, apart from those that o sets itself.
func (o Options) Continuing(origin journal.Origin) Options {
	if o.Path == "" {
		o.Path = origin.Path
		o.NoPack = origin.Path == ""
	}
	o.Station = cmp.Or(o.Station, origin.Station)
	if o.Model == "" {
		o.Model = origin.Flags["model"]
		o.Endpoint = cmp.Or(o.Endpoint, origin.Flags["endpoint"])
		o.KeyVariable = origin.Flags["api-key-env"]
	}
	o.MCPConfig = cmp.Or(o.MCPConfig, origin.Flags["mcp-config"])
	o.AllowInsecureHTTP = o.AllowInsecureHTTP || origin.Flags["allow-insecure-http"] == "true"
	o.ShareFiles = o.ShareFiles || origin.Flags["share-files"] == "true"
	o.Evaluation = o.Evaluation || origin.Flags["evaluation"] == "true"
	o.NoWrites = o.NoWrites || origin.Flags["no-writes"] == "true"
	return o
}

// origin is what a run records of the options, which Continuing reads back.
func (l *Loaded) origin() journal.Origin {
	settings := journal.Settings{
		Station: l.Pack.Station, Flags: map[string]string{}, Binding: journal.BindsStation,
		GoTools: l.options.GoTools != nil, GoModel: l.options.EveryModel != nil,
	}
	if l.options.Command {
		settings.Binding = journal.BindsAll
	}
	flags := map[string]string{
		"model":       l.options.Model,
		"endpoint":    l.options.Endpoint,
		"api-key-env": l.options.KeyVariable,
	}
	if l.options.MCPConfig != "" {
		flags["mcp-config"], _ = filepath.Abs(l.options.MCPConfig) // it was just read from there
	}
	if l.options.AllowInsecureHTTP {
		flags["allow-insecure-http"] = "true"
	}
	if l.options.ShareFiles {
		flags["share-files"] = "true"
	}
	if l.options.Evaluation {
		flags["evaluation"] = "true"
	}
	if l.options.NoWrites {
		flags["no-writes"] = "true"
	}
	for name, value := range flags {
		if value != "" {
			settings.Flags[name] = value
		}
	}
	return journal.Origin{Path: l.Pack.Path, Settings: settings}
}
