// Package mcpclient presents many MCP servers as one [tool.Set].
//
// A view names the servers that an agent needs. Each server keeps one session and its list
// of tools, and replaces either when it must. The SDK does the handshake and the framing of a
// session; what a server sends passes through [session.intercept] first, since the SDK's types
// drop tasks and digits, and fail a whole answer for one bad part.
package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/tools/mcpclient/oauth"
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

	URL     string
	Headers map[string]string
	OAuth   *OAuth

	Tools     tool.Set // a built-in, called directly
	InProcess *mcp.Server

	Timeout      time.Duration // of a call that shows no progress
	StartTimeout time.Duration

	// ReadOnly and Idempotent are globs that mark tools which the server left unmarked.
	ReadOnly, Idempotent []string

	// EnabledTools, unless nil, are globs of the only tools to take. DisabledTools are those to leave out.
	EnabledTools, DisabledTools []string

	QuestionsBy        string // the role that answers its questions; empty is the run's owner
	Required           bool   // List fails while the server is down
	Sampling           bool   // the server may borrow the calling agent's model
	Resources, Prompts *bool  // offer them as tools; by default, if the server lists any
	Protocol           string // the newest protocol version to try
}

// OAuth says how troupe identifies itself to a remote server.
type OAuth = oauth.Config

// ErrLogin is wrapped by the error of a server that wants a [Pool.Login].
var ErrLogin = oauth.ErrLogin

var errClosed = errors.New("troupe is shutting down")

// Options are shared by the servers of a pool. All may be empty.
type Options struct {
	Warn    func(string)
	Records store.Records // keeps OAuth tokens
	Scope   string        // whose tokens they are
	Version string        // troupe's, as told to servers
	// Redactor learns each OAuth token that is sent, in case a server echoes it.
	Redactor *redact.Redactor
	// Meta returns extra _meta for a call, such as its trace context.
	Meta func(context.Context, *tool.Call) map[string]any
}

const (
	defaultTimeout      = time.Minute
	defaultStartTimeout = 90 * time.Second // a cold npx needs up to a minute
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
	p := &Pool{
		opts:   opts,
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
		},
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
}

// spawn runs f in a goroutine that Close waits for, and reports false once it is too late.
func (p *Pool) spawn(f func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	p.work.Go(f)
	return true
}

func (p *Pool) find(name string) (*server, error) {
	i := slices.IndexFunc(p.servers, func(s *server) bool { return s.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("there is no server named %q", name)
	}
	return p.servers[i], nil
}

// Health is the state of one server. Protocol is empty for a built-in, and for a server that
// is down or not started.
type Health struct {
	Name, Transport, Target, Protocol string
	Tools                             int
	Err                               error
}

// Health reaches the named servers now, or all of them if none is named.
func (p *Pool) Health(ctx context.Context, names ...string) []Health {
	if len(names) == 0 {
		for _, s := range p.servers {
			names = append(names, s.Name)
		}
	}
	report := make([]Health, len(names))
	var wg sync.WaitGroup
	for i, name := range names {
		s, err := p.find(name)
		if err != nil {
			report[i] = Health{Name: name, Err: err}
			continue
		}
		wg.Go(func() {
			s.changed()
			_, err := s.current(ctx, true)
			report[i] = s.health()
			report[i].Err = cmp.Or(err, report[i].Err)
		})
	}
	wg.Wait()
	return report
}

// States returns what is known of every server, and connects to none.
func (p *Pool) States() []Health {
	report := make([]Health, len(p.servers))
	for i, s := range p.servers {
		report[i] = s.health()
	}
	return report
}

func (s *server) health() Health {
	st := s.state.Load()
	h := Health{Name: s.Name, Transport: s.Transport, Target: s.target(), Tools: len(st.catalog.specs), Err: st.err}
	if st.session != nil {
		h.Transport, h.Protocol = st.session.transport, st.session.sdk.InitializeResult().ProtocolVersion
	}
	return h
}

// target names the server's command or address, less the parts of a URL that hold keys.
func (s *server) target() string {
	if s.Transport == viaStdio {
		return strings.Join(append([]string{s.Command}, s.Args...), " ")
	}
	u, err := url.Parse(s.URL)
	if err != nil {
		return ""
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	return u.String()
}

// Login has a person authorize troupe at a remote server, and stores the tokens. It calls
// open with the page to visit, and returns once the browser has come back from it.
func (p *Pool) Login(ctx context.Context, name string, open func(url string)) error {
	s, err := p.find(name)
	if err != nil {
		return err
	}
	if s.credentials == nil {
		return fmt.Errorf("server %q takes no login: that needs a url, and no Authorization header", name)
	}
	// A request without a token draws the challenge that says where to log in.
	var challenge oauth.Challenged
	session, err := s.connect(ctx, &challenge)
	if err == nil {
		session.retire()
	} else if !errors.Is(err, ErrLogin) {
		return fmt.Errorf("server %q: %w", name, err)
	}
	if err := s.credentials.Login(ctx, challenge.Header(), open); err != nil {
		return fmt.Errorf("logging in to %q: %w", name, err)
	}
	s.changed()
	return nil
}
