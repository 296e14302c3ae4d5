package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/tools/mcpclient/oauth"
	"github.com/troupe/troupe/tool"
)

const (
	maxRetryDelay = 30 * time.Second
	// A session that ends sooner than this counts as a crash, and crashes slow restarts down.
	shortLife = 30 * time.Second
)

// instance keeps one account's session of a server up to date. Whatever may outdate the state counts
// a change, and the next reader starts an update; so a reader of a settled instance takes no lock.
type instance struct {
	server      *server
	account     string
	credentials *oauth.Credentials
	// ownTokens hides a user's own tokens in what their server sends, which is the one place that
	// they can come from. So the pack's redactor, which all text passes, does not grow with the users.
	ownTokens *redact.Redactor

	ctx  context.Context // ends when it is closed
	end  context.CancelCauseFunc
	work sync.WaitGroup

	state   atomic.Pointer[state]
	changes atomic.Int64
	called  atomic.Bool // it has been given a tool's call

	// oneAtATime is set once a question of the server's could not be tied to a run.
	// From then on a call must hold turn.
	oneAtATime atomic.Bool
	turn       chan struct{}

	mu      sync.Mutex
	running *update

	// Only the running update touches these.
	failures, crashes int
	alarm             *time.Timer

	usage // guarded by users.mu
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

func newInstance(s *server, account string) *instance {
	in := &instance{server: s, account: account, turn: make(chan struct{}, 1)}
	in.ctx, in.end = context.WithCancelCause(s.pool.ctx)
	switch {
	case !s.takesLogin():
	case s.operator == nil:
		in.credentials = s.credentials("")
	case s.perUserLogin && account != "":
		in.credentials, in.ownTokens = s.credentials(account), redact.New()
	default:
		in.credentials = s.operator.credentials
	}
	in.state.Store(&state{catalog: noTools})
	in.changed()
	return in
}

// spawn runs f in a goroutine that closing waits for, and reports false once it is too late.
func (in *instance) spawn(f func()) bool {
	p := in.server.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if in.ctx.Err() != nil {
		return false
	}
	in.work.Add(1)
	p.work.Go(func() {
		defer in.work.Done()
		f()
	})
	return true
}

// close ends the instance's session and process, and returns when they are gone.
func (in *instance) close() {
	p := in.server.pool
	p.mu.Lock()
	in.end(errHungUp)
	p.mu.Unlock()
	in.work.Wait()
	if in.alarm != nil {
		in.alarm.Stop() // it would keep the instance in memory
	}
}

func (in *instance) changed() { in.changes.Add(1) }

// refresh returns the update that is under way, after starting one if the state is outdated.
func (in *instance) refresh() *update {
	if in.state.Load().seen == in.changes.Load() {
		return nil
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.running != nil || in.state.Load().seen == in.changes.Load() {
		return in.running
	}
	u := &update{began: time.Now(), done: make(chan struct{})}
	if in.spawn(func() { in.update(u) }) {
		in.running = u
	}
	return in.running
}

// current returns a state that takes every change so far into account. Unless told to insist,
// it settles for the old state if the new one is slow to come, so that one hung server does
// not hold up every turn.
func (in *instance) current(ctx context.Context, insist bool) (*state, error) {
	for want := in.changes.Load(); ; {
		st := in.state.Load()
		if st.seen >= want {
			return st, nil
		}
		u := in.refresh()
		if u == nil {
			if in.ctx.Err() != nil {
				return nil, context.Cause(in.ctx)
			}
			continue
		}
		var giveUp <-chan time.Time
		if !insist && st.seen > 0 && (st.err == nil || !in.server.Required) {
			giveUp = time.After(time.Until(u.began.Add(in.server.pool.pace.listTimeout)))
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

// list returns the state for a listing of tools. A server that is down keeps to its backoff, whoever asks.
func (in *instance) list(ctx context.Context) (*state, error) {
	if st := in.state.Load(); tool.WantsFreshList(ctx) && st.session != nil {
		in.changed()
	}
	return in.current(ctx, false)
}

// live returns a state whose session takes calls.
func (in *instance) live(ctx context.Context) (*state, error) {
	st, err := in.current(ctx, false)
	if err == nil && (st.session == nil || st.session.retired.Load() || st.session.suspect.Load()) {
		if st.session != nil && st.seen == in.changes.Load() {
			in.changed()
		}
		st, err = in.current(ctx, true)
	}
	if err != nil {
		return nil, err
	}
	if st.err != nil {
		return nil, fmt.Errorf("it is down: %w", st.err)
	}
	return st, nil
}

func (in *instance) update(u *update) {
	old := in.state.Load()
	next := &state{seen: in.changes.Load()}
	next.session, next.catalog, next.err = in.reach(old.session)
	if in.alarm != nil {
		in.alarm.Stop()
	}
	if next.err != nil {
		next.seen = in.changes.Load() // only the alarm ends the backoff
		in.alarm = time.AfterFunc(backoff(in.server.pool.pace.retry, in.failures, maxRetryDelay), in.changed)
		in.failures++
	} else {
		in.failures = 0
		in.alarm = time.AfterFunc(next.session.listLife, in.changed)
	}
	if in.server.perUserLogin {
		next.catalog = in.server.withSignIn(old, next)
	}
	in.report(old, next)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.state.Store(next)
	in.running = nil
	close(u.done)
}

// reach lists the server's tools, on the old session if that still works.
func (in *instance) reach(old *session) (*session, *catalog, error) {
	ctx := in.ctx
	if old != nil {
		if !old.retired.Load() {
			if c, err := old.relist(ctx); err == nil {
				return old, c, nil
			}
			old.retire()
		}
		in.crashes++
		if time.Since(old.began) > shortLife {
			in.crashes = 0
		}
		if in.crashes > 1 {
			delay := backoff(10*time.Millisecond, in.crashes, in.server.pool.pace.listTimeout)
			_ = ctxtime.Sleep(ctx, delay) // connect notices the end of ctx
		}
	}
	if in.server.perUserLogin {
		if err := in.server.pool.vault.Ready(ctx); err != nil {
			return nil, noTools, err // before anyone is sent to sign in
		}
	}
	var auth authorizer
	if in.credentials != nil {
		auth = in.credentials
	}
	session, err := in.connect(ctx, auth)
	if err != nil {
		return nil, noTools, err
	}
	c, err := session.listTools(ctx, in.server.StartTimeout)
	if err != nil {
		session.retire()
		return nil, noTools, fmt.Errorf("listing its tools: %w", err)
	}
	return session, c, nil
}

// report tells of what is new in next, and keeps a catalog that is already known if the new one is the same.
func (in *instance) report(old, next *state) {
	s := in.server
	for _, known := range [...]*catalog{old.catalog, s.operator.state.Load().catalog, s.lister.state.Load().catalog} {
		if reflect.DeepEqual(known, next.catalog) {
			next.catalog = known
			break
		}
	}
	if in.ctx.Err() != nil {
		return
	}
	if in != s.operator {
		s.heard(next)
		return
	}
	if s.fault(next) != nil && s.fault(old) == nil && !s.Required {
		s.pool.opts.Warn(fmt.Sprintf("server %q is down, and its tools are left out: %v", s.Name, next.err))
	}
	for _, note := range next.catalog.notes {
		if !slices.Contains(old.catalog.notes, note) {
			s.pool.opts.Warn(fmt.Sprintf("server %q: %s", s.Name, note))
		}
	}
}

// takeTurn waits until no other call is open, if the server needs that.
func (in *instance) takeTurn(ctx context.Context) (release func(), err error) {
	if !in.oneAtATime.Load() {
		return func() {}, nil
	}
	select {
	case in.turn <- struct{}{}:
		return func() { <-in.turn }, nil
	case <-time.After(in.server.pool.pace.callCap):
		return nil, errors.New("it takes one call at a time, and an earlier one is still open")
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
