// Package mcpclient presents many MCP servers as one [tool.Set].
//
// A view names the servers that an agent needs. A server has an instance for each user who calls it
// (users.go). An instance keeps one session and its list of tools, and replaces either when it must.
//
// The SDK does the handshake and the framing of a
// session; what a server sends passes through [session.intercept] first, since the SDK's types
// drop tasks and digits, and fail a whole answer for one bad part.
package mcpclient

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/tools/mcpclient/oauth"
	"github.com/troupe/troupe/internal/tools/sandbox"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// Server says how to reach one server: by Command, URL, Tools or InProcess.
type Server struct {
	Name string
	// Transport is stdio, http or sse. Empty infers it, and http falls back to sse.
	Transport string

	Command string
	Args    []string
	Env     map[string]string // added to a safe minimum of troupe's own
	Dir     string
	Sandbox *sandbox.Policy // nil confines nothing

	URL     string
	Headers map[string]string
	OAuth   *OAuth

	Tools     tool.Set // a built-in, called directly
	InProcess *mcp.Server

	// Shared gives all users one session. Otherwise at most MaxSessions users have one at a
	// time, and each is closed when it has been unused for IdleTimeout.
	Shared      bool
	MaxSessions int
	IdleTimeout time.Duration

	Timeout      time.Duration // of a call that shows no progress
	StartTimeout time.Duration

	// ReadOnly and Idempotent are globs that mark tools which the server left unmarked.
	ReadOnly, Idempotent []string
	Labels               policy.Labelling

	// EnabledTools, unless nil, are globs of the only tools to take. DisabledTools are those to leave out.
	EnabledTools, DisabledTools []string

	QuestionsBy        string // the role that answers its questions; empty is the run's owner
	Required           bool   // List fails while the server is down
	Sampling           bool   // the server may borrow the calling agent's model
	Resources, Prompts *bool  // offer them as tools; by default, if the server lists any
	NoSkills           bool   // leave out the skills that it offers
	Protocol           string // the newest protocol version to try
}

// OAuth says how troupe identifies itself to a remote server.
type OAuth = oauth.Config

// Key says where the key of stored tokens comes from.
type Key = oauth.Key

// ErrLogin is wrapped by the error of a server that wants a [Pool.Login].
var ErrLogin = oauth.ErrLogin

var errClosed = errors.New("troupe is shutting down")

// Options are shared by the servers of a pool. All may be empty.
type Options struct {
	Warn    func(string)
	Records store.Records // keeps OAuth tokens
	Scope   string        // whose tokens they are
	Key     Key           // encrypts them
	Version string        // troupe's, as told to servers
	// PublicURL is where users' browsers reach `troupe serve`, for the links that they sign in by.
	PublicURL string
	// Account says whose sessions and logins a user's calls use. Empty is the operator's.
	// By default it is the user's ID.
	Account func(tool.User) string
	// Folder returns where an account's processes may keep files. By default that lasts as long as the pool.
	Folder func(account string) string
	// Redactor learns the operator's OAuth tokens, in case a server echoes one.
	Redactor *redact.Redactor
	// Meta returns extra _meta for a call, such as its trace context.
	Meta func(context.Context, *tool.Call) map[string]any
}

const (
	defaultTimeout      = time.Minute
	defaultStartTimeout = 90 * time.Second // a cold npx needs up to a minute
	defaultIdleTimeout  = 15 * time.Minute
	defaultMaxProcesses = 32
	defaultMaxSessions  = 512
	parallelStarts      = 4
	maxMessage          = 32 << 20
	maxInstructions     = 8 << 10 // bytes of a server's instructions, which go with every request
	maxIdleConnections  = 1024
)

// pace holds the waits that nobody configures, so that tests can shorten them.
type pace struct {
	probe       time.Duration // for a started server to answer 2026-07-28's probe
	listTimeout time.Duration // for List to wait on a server that it has heard from before
	retry       time.Duration // before a down server is first tried again
	relist      time.Duration // at least, between listings of a server that announces no changes
	callCap     time.Duration // for a call, whatever its progress
	polling     time.Duration // for a resumed task before it is parked again
}

// Pool owns the sessions and processes of its servers.
type Pool struct {
	opts    Options
	pace    pace
	servers []*server
	views   sync.Map      // of *view, by its servers' names
	starts  chan struct{} // holds a token for each process that is starting
	http    *http.Transport
	vault   *oauth.Vault
	address atomic.Pointer[string] // that this process serves on, if it does
	scratch string                 // holds the accounts' folders if Options.Folder is nil

	ctx    context.Context // ends with the pool
	cancel context.CancelCauseFunc
	mu     sync.Mutex // orders spawn and Close
	work   sync.WaitGroup
}

// New returns a pool that has started nothing yet.
func New(servers []Server, opts Options) *Pool {
	if opts.Warn == nil {
		opts.Warn = func(string) {}
	}
	if opts.Account == nil {
		opts.Account = func(user tool.User) string { return user.ID }
	}
	p := &Pool{
		opts:   opts,
		vault:  oauth.NewVault(opts.Records, opts.Scope, opts.Key),
		starts: make(chan struct{}, parallelStarts),
		pace: pace{
			probe: 5 * time.Second, listTimeout: 5 * time.Second, retry: time.Second,
			relist: 30 * time.Second, callCap: time.Hour, polling: 10 * time.Second,
		},
		http: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: maxIdleConnections,
			IdleConnTimeout:     90 * time.Second,
			TLSHandshakeTimeout: 10 * time.Second,
			// A burst of calls leaves as many connections, each with these. Long bodies are written and read past them.
			WriteBufferSize: 2 << 10,
			ReadBufferSize:  2 << 10,
		},
	}
	if opts.Folder == nil {
		p.scratch = filepath.Join(os.TempDir(), "troupe-"+rand.Text())
		p.opts.Folder = func(account string) string { return filepath.Join(p.scratch, FolderName(account)) }
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	for _, config := range servers {
		p.servers = append(p.servers, newServer(p, config))
	}
	return p
}

// Close ends every call, session and process, and returns when they are gone.
func (p *Pool) Close() {
	p.mu.Lock()
	p.cancel(errClosed)
	p.mu.Unlock()
	p.work.Wait()
	p.http.CloseIdleConnections()
	_ = os.RemoveAll(p.scratch) // it is temporary, and usually was never made
}

func (p *Pool) find(name string) (*server, error) {
	i := slices.IndexFunc(p.servers, func(s *server) bool { return s.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("there is no server named %q", name)
	}
	return p.servers[i], nil
}
