package troupe

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/models/catalogue"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/stores/sqlstore"
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/internal/tools/sandbox"
	"github.com/troupe/troupe/internal/version"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// ModelConfig describes a model, as an entry of a pack's models does.
type ModelConfig struct {
	// Provider is openai, anthropic, gemini, ollama, openrouter, azure or openai-compat;
	// fixed, which answers at once offline; or sampling, which borrows an MCP caller's model.
	Provider string
	Model    string
	BaseURL  string // by default, the provider's
	APIKey   string // by default, the provider's usual variable
	Headers  map[string]string

	Price             *model.Price // by default, the catalogue's
	ContextWindow     int          // likewise
	ReasoningEffort   string
	MaxInFlight       int // zero is no limit
	AllowInsecureHTTP bool
}

// NewModel returns a provider's model. It makes no request.
func NewModel(c ModelConfig) (model.Model, error) {
	remember(pack.Pack{Models: map[string]*pack.Model{"": {APIKey: c.APIKey, BaseURL: c.BaseURL, Headers: c.Headers}}})
	return provider.New(provider.Config{
		Provider: c.Provider, Model: c.Model, BaseURL: c.BaseURL, APIKey: c.APIKey, Headers: c.Headers,
		Price: c.Price, ContextWindow: c.ContextWindow, ReasoningEffort: c.ReasoningEffort,
		Catalogue:   catalogue.Open(app.DefaultDataDir(), func(message string) { slog.Warn(message) }),
		MaxInFlight: c.MaxInFlight, AllowInsecureHTTP: c.AllowInsecureHTTP,
	})
}

// Server says how to reach an MCP server: by Command, by URL, or InProcess.
type Server struct {
	Name string // its tools are called NAME__TOOL

	Command string
	Args    []string
	Env     map[string]string // added to a safe minimum
	Sandbox *Sandbox          // confines the command; where the kernel cannot, it does not start

	URL     string
	Headers map[string]string

	InProcess *mcp.Server

	Timeout  time.Duration // of a call that reports no progress
	Optional bool          // while it is down, runs go on without its tools
	Sampling bool          // it may borrow the calling agent's model
	NoSkills bool          // leave out the skills that it offers

	// Shared gives all users one session, or process. Otherwise each has their own, up to MaxSessions
	// at a time, until it has been unused for IdleTimeout. Zero leaves the default.
	Shared      bool
	MaxSessions int
	IdleTimeout time.Duration

	// QuestionsBy is the role that answers its questions. By default the run's owner does.
	QuestionsBy string

	// Untrusted, Private and Sends are globs of the tools that have each label of a [tool.Spec].
	// One that is not nil replaces what the server's annotations imply.
	Untrusted, Private, Sends []string
}

// Sandbox is what a server's command may reach, beside its own installation and the system's libraries.
type Sandbox struct {
	Read    []string // files and folders
	Write   []string // those that it may also change
	Network bool
}

// Servers is the tools of some MCP servers, as a [tool.Set].
type Servers struct {
	tools tool.ServerSet
	pool  *mcpclient.Pool
}

// Connect returns the tools of MCP servers. They start when first needed, and again if they die.
func Connect(servers ...Server) *Servers {
	var all []mcpclient.Server
	var names []string
	for _, s := range servers {
		s.Name = cmp.Or(s.Name, "mcp")
		names = append(names, s.Name)
		remember(pack.Pack{Servers: map[string]*pack.Server{"": {URL: s.URL, Headers: s.Headers, Env: s.Env, Args: s.Args}}})
		all = append(all, mcpclient.Server{
			Name: s.Name, Command: s.Command, Args: s.Args, Env: s.Env, URL: s.URL, Headers: s.Headers,
			Sandbox: (*sandbox.Policy)(s.Sandbox), NoSkills: s.NoSkills,
			InProcess: s.InProcess, Timeout: s.Timeout, Required: !s.Optional, Sampling: s.Sampling,
			Labels:      policy.Labelling{Untrusted: s.Untrusted, Private: s.Private, Sends: s.Sends},
			QuestionsBy: s.QuestionsBy, Shared: s.Shared, MaxSessions: max(s.MaxSessions, 0), IdleTimeout: max(s.IdleTimeout, 0),
		})
	}
	pool := mcpclient.New(all, mcpclient.Options{Version: version.String()})
	return &Servers{pool.Only(names...), pool}
}

// List returns the servers' tools. It fails while one that is not Optional is down.
func (s *Servers) List(ctx context.Context) ([]tool.Spec, error) { return s.tools.List(ctx) }

// ListWithServers implements [tool.ServerSet].
func (s *Servers) ListWithServers(ctx context.Context) ([]tool.Spec, []tool.Server, error) {
	return s.tools.ListWithServers(ctx)
}

// Call runs a tool on its server.
func (s *Servers) Call(ctx context.Context, call *tool.Call) (*tool.Result, error) {
	return s.tools.Call(ctx, call)
}

// Close ends the connections, and the processes that Connect started.
func (s *Servers) Close() error {
	s.pool.Close()
	return nil
}

// OpenSQLite opens the store in a folder, creating both if need be.
// Any number of processes on one machine may share it, the troupe command among them.
func OpenSQLite(ctx context.Context, dir string) (store.Store, error) {
	return opened(sqlstore.OpenSQLite(ctx, dir))
}

// OpenPostgres opens the store in a database, which any number of machines may share.
func OpenPostgres(ctx context.Context, url string) (store.Store, error) {
	return opened(sqlstore.OpenPostgres(ctx, url))
}

// opened keeps a nil pointer out of the interface.
func opened(s *sqlstore.Store, err error) (store.Store, error) {
	if err != nil {
		return nil, err
	}
	return s, nil
}
