package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/tools/mcpclient/oauth"
)

// The values of Server.Transport, once inferred.
const (
	viaStdio     = "stdio"
	viaHTTP      = "http"
	viaSSE       = "sse"
	viaBuiltin   = "builtin"
	viaInProcess = "in-process"
)

const (
	maxRetryDelay = 30 * time.Second
	// A session that ends sooner than this counts as a crash, and crashes slow restarts down.
	shortLife = 30 * time.Second
)

// server keeps one server's state up to date. Whatever may outdate the state counts a change,
// and the next reader starts an update; so a reader of a settled server takes no lock.
type server struct {
	Server
	pool        *Pool
	prefix      string
	credentials *oauth.Credentials

	state   atomic.Pointer[state]
	changes atomic.Int64

	// oneAtATime is set once a question of the server's could not be tied to a run.
	// From then on a call must hold turn.
	oneAtATime atomic.Bool
	turn       chan struct{}

	mu      sync.Mutex
	running *update

	// Only the running update touches these.
	failures, crashes int
	alarm             *time.Timer
}

// state is never modified. It has a session or an error, unless it is the first or a built-in's.
type state struct {
	seen    int64 // the changes that it takes into account
	session *session
	catalog *catalog
	err     error
}

type update struct {
	began time.Time
	done  chan struct{}
}

func newServer(p *Pool, config Server) *server {
	s := &server{Server: config, pool: p, prefix: policy.Join(config.Name, ""), turn: make(chan struct{}, 1)}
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
	if (s.Transport == viaHTTP || s.Transport == viaSSE) && !s.hasAuthorization() {
		s.credentials = oauth.New(s.Name, s.URL, s.OAuth, p.opts.Records, p.opts.Scope, p.http)
	}
	s.state.Store(&state{catalog: noTools})
	s.changed()
	return s
}

func (s *server) hasAuthorization() bool {
	for name := range s.Headers {
		if http.CanonicalHeaderKey(name) == "Authorization" {
			return true
		}
	}
	return false
}

func (s *server) changed() { s.changes.Add(1) }

// refresh returns the update that is under way, after starting one if the state is outdated.
func (s *server) refresh() *update {
	if s.Tools != nil || s.state.Load().seen == s.changes.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil || s.state.Load().seen == s.changes.Load() {
		return s.running
	}
	u := &update{began: time.Now(), done: make(chan struct{})}
	if s.pool.spawn(func() { s.update(u) }) {
		s.running = u
	}
	return s.running
}

// current returns a state that takes every change so far into account. Unless told to insist,
// it settles for the old state if the new one is slow to come, so that one hung server does
// not hold up every turn.
func (s *server) current(ctx context.Context, insist bool) (*state, error) {
	if s.Tools != nil {
		return s.listBuiltin(ctx)
	}
	for want := s.changes.Load(); ; {
		st := s.state.Load()
		if st.seen >= want {
			return st, nil
		}
		u := s.refresh()
		if u == nil {
			if s.pool.ctx.Err() != nil {
				return nil, errClosed
			}
			continue
		}
		var giveUp <-chan time.Time
		if !insist && st.seen > 0 && (st.err == nil || !s.Required) {
			giveUp = time.After(time.Until(u.began.Add(s.pool.pace.listTimeout)))
		}
		select {
		case <-u.done:
		case <-giveUp:
			return st, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// live returns a state whose session takes calls.
func (s *server) live(ctx context.Context) (*state, error) {
	st, err := s.current(ctx, false)
	if err == nil && (st.session == nil || st.session.retired.Load()) {
		if st.session != nil && st.seen == s.changes.Load() {
			s.changed()
		}
		st, err = s.current(ctx, true)
	}
	if err != nil {
		return nil, err
	}
	if st.err != nil {
		return nil, fmt.Errorf("it is down: %w", st.err)
	}
	return st, nil
}

func (s *server) update(u *update) {
	old := s.state.Load()
	next := &state{seen: s.changes.Load()}
	next.session, next.catalog, next.err = s.reach(old.session)
	if s.alarm != nil {
		s.alarm.Stop()
	}
	if next.err != nil {
		next.seen = s.changes.Load() // only the alarm ends the backoff
		s.alarm = time.AfterFunc(backoff(s.pool.pace.retry, s.failures, maxRetryDelay), s.changed)
		s.failures++
	} else {
		s.failures = 0
		s.alarm = time.AfterFunc(next.session.listLife, s.changed)
	}
	s.report(old, next)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Store(next)
	s.running = nil
	close(u.done)
}

// reach lists the server's tools, on the old session if that still works.
func (s *server) reach(old *session) (*session, *catalog, error) {
	ctx := s.pool.ctx
	if old != nil {
		if !old.retired.Load() {
			if c, err := old.listTools(ctx, s.Timeout); err == nil {
				return old, c, nil
			}
			old.retire()
		}
		s.crashes++
		if time.Since(old.began) > shortLife {
			s.crashes = 0
		}
		if s.crashes > 1 {
			delay := backoff(10*time.Millisecond, s.crashes, s.pool.pace.listTimeout)
			_ = sleep(ctx, delay) // connect notices the end of ctx
		}
	}
	var auth authorizer
	if s.credentials != nil {
		auth = s.credentials
	}
	session, err := s.connect(ctx, auth)
	if err != nil {
		return nil, noTools, err
	}
	c, err := session.listTools(ctx, s.StartTimeout)
	if err != nil {
		session.retire()
		return nil, noTools, fmt.Errorf("listing its tools: %w", err)
	}
	return session, c, nil
}

// report warns of what is new in next, and keeps the old catalog if the new one is the same.
func (s *server) report(old, next *state) {
	if next.err != nil && old.err == nil && !s.Required && s.pool.ctx.Err() == nil {
		s.pool.opts.Warn(fmt.Sprintf("server %q is down, and its tools are left out: %v", s.Name, next.err))
	}
	if reflect.DeepEqual(old.catalog, next.catalog) {
		next.catalog = old.catalog
	}
	for _, note := range next.catalog.notes {
		if !slices.Contains(old.catalog.notes, note) {
			s.pool.opts.Warn(fmt.Sprintf("server %q: %s", s.Name, note))
		}
	}
}

// listBuiltin asks a built-in for its tools, which is cheap, and notices a change by the slice.
func (s *server) listBuiltin(ctx context.Context) (*state, error) {
	specs, err := s.Tools.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("server %q: %w", s.Name, err)
	}
	st := s.state.Load()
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
	if !s.state.CompareAndSwap(st, next) {
		return s.state.Load(), nil
	}
	return next, nil
}

// takeTurn waits until no other call is open, if the server needs that.
func (s *server) takeTurn(ctx context.Context) (release func(), err error) {
	if !s.oneAtATime.Load() {
		return func() {}, nil
	}
	select {
	case s.turn <- struct{}{}:
		return func() { <-s.turn }, nil
	case <-time.After(s.pool.pace.callCap):
		return nil, errors.New("it takes one call at a time, and an earlier one is still open")
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// backoff doubles first n times, up to limit.
func backoff(first time.Duration, n int, limit time.Duration) time.Duration {
	return min(first<<min(n, 20), limit)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// excerpt makes a server's text fit in a one-line message.
func excerpt(text []byte) string {
	const limit = 300
	return clip.Line(string(text[:min(len(text), 2*limit)]), limit)
}
