package mcpclient

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/tools/mcpclient/oauth"
	"github.com/troupe/troupe/tool"
)

// The values of Server.Transport, once inferred.
const (
	viaStdio     = "stdio"
	viaHTTP      = "http"
	viaSSE       = "sse"
	viaBuiltin   = "builtin"
	viaInProcess = "in-process"
)

// server is one entry of a pool, for all its users.
type server struct {
	Server
	pool         *Pool
	prefix       string
	perUserLogin bool

	// operator serves the operator, and everyone if the server is shared. It is never closed.
	operator *instance
	// lister lists tools for users who have no session, once the operator's calls may have left traces in its own list.
	lister *instance
	users  users

	// ignoresProbe is set once a process has not answered 2026-07-28's probe, which then costs no user a second start.
	ignoresProbe atomic.Bool
}

func newServer(p *Pool, config Server) *server {
	s := &server{Server: config, pool: p, prefix: policy.Join(config.Name, "")}
	s.Timeout = cmp.Or(s.Timeout, defaultTimeout)
	s.StartTimeout = cmp.Or(s.StartTimeout, defaultStartTimeout)
	switch {
	case s.Tools != nil:
		s.Transport = viaBuiltin
	case s.InProcess != nil:
		s.Transport = viaInProcess
	case s.Transport == "" && s.Command != "":
		s.Transport = viaStdio
	case s.Transport == "":
		s.Transport = viaHTTP
	}
	s.IdleTimeout = cmp.Or(s.IdleTimeout, defaultIdleTimeout)
	if s.Transport == viaStdio {
		s.MaxSessions = cmp.Or(s.MaxSessions, defaultMaxProcesses)
	}
	s.MaxSessions = cmp.Or(s.MaxSessions, defaultMaxSessions)
	s.perUserLogin = s.takesLogin() && s.OAuth != nil && s.OAuth.PerUser

	s.operator, s.lister = newInstance(s, ""), newInstance(s, "")
	s.users = users{server: s, open: map[string]*instance{}, freed: make(chan struct{})}
	return s
}

func (s *server) takesLogin() bool {
	return (s.Transport == viaHTTP || s.Transport == viaSSE) && !s.hasAuthorization()
}

// credentials returns those that an account's requests carry.
func (s *server) credentials(account string) *oauth.Credentials {
	return oauth.New(s.Name, s.URL, s.OAuth, s.pool.vault, account, s.pool.http)
}

// accountOf returns whose instance a user calls.
func (s *server) accountOf(user tool.User) string {
	if s.Shared && !s.perUserLogin {
		return ""
	}
	return s.pool.opts.Account(user)
}

// list returns the state whose tools an account sees. Until a user has called the server, nothing
// of theirs can have changed its list, so listing costs no session unless it needs their login.
func (s *server) list(ctx context.Context, account string) (*state, error) {
	switch {
	case s.Tools != nil:
		return s.listBuiltin(ctx)
	case s.perUserLogin:
		in, err := s.users.take(ctx, account)
		if err != nil {
			return nil, err
		}
		defer s.users.release(in)
		in.reloadLogin(ctx)
		return in.list(ctx)
	case account == "":
		return s.operator.list(ctx)
	}
	if in := s.users.takeOpen(account); in != nil {
		defer s.users.release(in)
		return in.list(ctx)
	}
	if !s.operator.called.Load() {
		if st, err := s.operator.list(ctx); !s.operator.called.Load() {
			return st, err
		}
	}
	return s.lister.list(ctx)
}

// prepare starts what list would wait for first, so that several servers start side by side.
func (s *server) prepare(account string) {
	switch {
	case s.Tools != nil:
	case account == "", !s.perUserLogin && !s.operator.called.Load():
		s.operator.refresh()
	case !s.perUserLogin:
		s.lister.refresh()
	}
}

func (s *server) hasAuthorization() bool {
	for name := range s.Headers {
		if http.CanonicalHeaderKey(name) == "Authorization" {
			return true
		}
	}
	return false
}

// listBuiltin asks a built-in for its tools, which is cheap, and notices a change by the slice.
func (s *server) listBuiltin(ctx context.Context) (*state, error) {
	specs, err := s.Tools.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("server %q: %w", s.Name, err)
	}
	st := s.operator.state.Load()
	was := st.catalog.source
	if len(was) == len(specs) && (len(was) == 0 || &was[0] == &specs[0] || reflect.DeepEqual(was, specs)) {
		return st, nil
	}
	next := &state{catalog: &catalog{source: specs}}
	for _, spec := range specs {
		if spec.Unmarked && !spec.Destructive {
			spec = s.withEffects(spec, nil)
		}
		next.catalog.specs = append(next.catalog.specs, spec)
	}
	if !s.operator.state.CompareAndSwap(st, next) {
		return s.operator.state.Load(), nil
	}
	return next, nil
}

// backoff doubles first n times, up to limit.
func backoff(first time.Duration, n int, limit time.Duration) time.Duration {
	return min(first<<min(n, 20), limit)
}

// excerpt makes a server's text fit in a one-line message.
func excerpt(text []byte) string {
	const limit = 300
	return clip.Line(string(text[:min(len(text), 2*limit)]), limit)
}
