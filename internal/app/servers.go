package app

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/internal/tools/builtin/memory"
	"github.com/troupe/troupe/internal/tools/builtin/teamfs"
	"github.com/troupe/troupe/internal/tools/builtin/toolbox"
	"github.com/troupe/troupe/internal/tools/builtin/webtools"
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/internal/tools/sandbox"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// addServers adds those of --mcp-config to the pack's.
func (l *Loaded) addServers() error {
	if l.options.MCPConfig == "" {
		return nil
	}
	servers, warnings, err := pack.LoadMCPConfig(l.options.MCPConfig, pack.Options{Environ: l.Pack.Environ()})
	if err != nil {
		return err
	}
	l.Pack.Warnings = append(l.Pack.Warnings, warnings...)
	for _, server := range pack.InOrder(servers) {
		if l.Pack.Servers[server.Name] != nil {
			return runner.Invalid("both the pack and %s have a server named %s: rename one", l.options.MCPConfig, server.Name)
		}
		l.Pack.Servers[server.Name] = server
		if !server.Disabled {
			l.added = append(l.added, server.Name)
		}
	}
	return nil
}

// servers returns those that can be used, and notes why the others cannot.
func (a *App) servers(records store.Records) []mcpclient.Server {
	var servers []mcpclient.Server
	for _, s := range pack.InOrder(a.Pack.Servers) {
		if s.Disabled {
			continue
		}
		if s.Unset != nil {
			a.broken[s.Name] = s.Unset
			continue
		}
		server := clientConfig(s)
		if s.Builtin != "" {
			var err error
			server.Transport = ""
			server.Tools, err = a.builtin(s, records)
			if err != nil {
				a.broken[s.Name] = pack.Problems{{Position: s.At("env"), Message: fmt.Sprintf("server %s: %v", s.Name, err)}}
				continue
			}
		}
		servers = append(servers, server)
	}
	return servers
}

func clientConfig(s *pack.Server) mcpclient.Server {
	config := mcpclient.Server{
		Name: s.Name, Transport: s.Transport, Protocol: s.Protocol,
		Command: s.Command, Args: s.Args, Env: s.Env, Dir: s.Cwd, Sandbox: (*sandbox.Policy)(s.Sandbox),
		URL: s.URL, Headers: s.Headers,
		Shared: s.Shared, MaxSessions: s.MaxSessions, IdleTimeout: s.IdleTimeout,
		Timeout: s.Timeout, StartTimeout: s.StartTimeout,
		ReadOnly: s.ReadOnly, Idempotent: s.Idempotent, Labels: s.Labelling(),
		EnabledTools: s.EnabledTools, DisabledTools: s.DisabledTools,
		Resources: s.Resources, Prompts: s.Prompts, NoSkills: s.Skills != nil && !*s.Skills,
		Required: s.Required, Sampling: s.Sampling, QuestionsBy: s.QuestionsBy,
	}
	if o := s.OAuth; o != nil {
		config.OAuth = &mcpclient.OAuth{
			ClientID: o.ClientID, ClientSecret: o.ClientSecret, Issuer: o.Issuer, Scopes: o.Scopes,
			Port: o.Port, RedirectURI: o.RedirectURI, Grant: o.Grant, PerUser: o.PerUser,
		}
	}
	return config
}

// builtin returns one of the servers that need no team. Its settings come from env, and then the environment.
func (a *App) builtin(s *pack.Server, records store.Records) (tool.Set, error) {
	name, env := s.Builtin, s.Env
	own := a.ownFolder(name)
	if s.Shared {
		own = nil
	}
	for _, variable := range slices.Sorted(maps.Keys(env)) {
		if name != "tools" {
			return nil, fmt.Errorf("%s has no settings: remove env", name)
		} else if !slices.Contains(webtools.Settings(), variable) {
			return nil, fmt.Errorf("unknown setting %q%s", variable, suggest.Hint(variable, webtools.Settings()))
		}
	}
	switch name {
	case "toolbox":
		return toolbox.New(), nil
	case "tools":
		return webtools.New(func(variable string) string {
			value := cmp.Or(env[variable], a.Pack.Getenv(variable))
			if variable == "SHELL_WORKDIR" && value != "" {
				return a.Pack.Resolve(value) // and not from wherever the run is resumed
			}
			return value
		}, a.shell(s, own))
	case "team-fs":
		return teamfs.New(a.scopedFiles(own)), nil
	case "mem-mcp":
		return memory.New(records, a.memoryScope), nil
	}
	return nil, runner.Invalid("there is no built-in server %q", name)
}

// shell says where the commands of a tools server run. A cache is as much a user's own as their files
// are, since whoever writes one decides what the next build runs.
func (a *App) shell(s *pack.Server, own func(tool.User) string) webtools.Shell {
	shell := webtools.Shell{Own: own}
	shell.Home = func(user tool.User) string {
		if s.Shared {
			user = tool.User{}
		}
		return filepath.Join(a.userFolder(a.account(user)), "homes", mcpclient.FolderName(s.Name))
	}
	if s.Sandbox != nil {
		shell.Sandbox = sandbox.Policy(*s.Sandbox)
	}
	return shell
}

// ServersFor returns the servers that may have a tool which one of the patterns names.
func (a *App) ServersFor(patterns ...string) []string {
	var names []string
	for _, s := range pack.InOrder(a.Pack.Servers) {
		mayHave := func(pattern string) bool { return policy.MayName(pattern, s.Name) }
		if !s.Disabled && slices.ContainsFunc(patterns, mayHave) {
			names = append(names, s.Name)
		}
	}
	return names
}

// Tools returns the tools of the servers that the patterns may name, all of them, and starts none yet.
func (a *App) Tools(patterns ...string) (tool.Set, error) {
	return a.toolsOf(a.ServersFor(patterns...))
}

func (a *App) toolsOf(names []string) (tool.Set, error) {
	for _, name := range names {
		if err := a.broken[name]; err != nil {
			return nil, err
		}
	}
	if len(names) == 0 {
		return tool.Join(), nil
	}
	return a.Pool.Only(names...), nil
}

// givenByTeam reports whether a server has just the tools that a team gives its members, under the same names.
func givenByTeam(server *pack.Server, team *pack.Team) bool {
	prefixes := map[string]string{"team-fs": "fs", "mem-mcp": "mem"}
	return slices.Contains(team.Builtins, server.Builtin) && server.Name == prefixes[server.Builtin]
}

// Builtin returns a built-in server, with the settings of the pack's first entry for it.
func (a *App) Builtin(name string) (tool.Set, error) {
	entry := &pack.Server{Builtin: name}
	for _, s := range slices.Backward(pack.InOrder(a.Pack.Servers)) {
		if s.Builtin == name {
			entry = s
		}
	}
	return a.builtin(entry, a.Store)
}

// ServerError says why the pack has no usable server of that name.
func (a *App) ServerError(name string) error {
	if names := a.ServersFor("*"); !slices.Contains(names, name) {
		return runner.Invalid("the pack has no server %q%s", name, suggest.Hint(name, names))
	}
	return a.broken[name]
}
