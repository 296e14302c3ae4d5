package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/troupe/troupe/tool"
)

// users holds the instances of one server's users. There are never more than MaxSessions,
// counting those that are still closing, and one that has a call in flight is never closed.
type users struct {
	server *server

	mu      sync.Mutex
	open    map[string]*instance // by account
	closing int
	waiting int           // for a place
	freed   chan struct{} // is closed, and replaced, when a place may have come free
}

// usage is what keeps a user's instance open.
type usage struct {
	takers   int
	lastUsed time.Time
	// tasks has, by its call's key, until when each parked task is expected back. A task lives in its session.
	tasks map[string]time.Time
	idle  *time.Timer
}

// heldUntil returns when an instance that nobody has taken may first be closed.
func (u *usage) heldUntil() (until time.Time) {
	for _, due := range u.tasks {
		if due.After(until) {
			until = due
		}
	}
	return until
}

// takeOpen returns an account's instance, which must be released, or nil if it has none.
func (u *users) takeOpen(account string) *instance {
	u.mu.Lock()
	defer u.mu.Unlock()
	in := u.open[account]
	if in != nil {
		in.takers++
	}
	return in
}

// take returns an account's instance, which must be released. At the cap it closes the one that has
// been idle longest, and waits if none is idle.
func (u *users) take(ctx context.Context, account string) (*instance, error) {
	s := u.server
	if account == "" {
		return s.operator, nil
	}
	var giveUp <-chan time.Time
	u.mu.Lock()
	defer u.mu.Unlock()
	for {
		if u.open[account] == nil && len(u.open)+u.closing < s.MaxSessions {
			u.open[account] = newInstance(s, account)
			u.announce() // to the account's other calls
		}
		if in := u.open[account]; in != nil {
			in.takers++
			return in, nil
		}
		if giveUp == nil {
			giveUp = time.After(s.pool.pace.callCap)
		}
		if err := u.awaitPlace(ctx, giveUp); err != nil {
			return nil, err
		}
	}
}

// awaitPlace is called with mu held, and lets go of it while it waits.
func (u *users) awaitPlace(ctx context.Context, giveUp <-chan time.Time) (err error) {
	u.waiting++
	if u.closing < u.waiting {
		u.closeIdlest()
	}
	freed := u.freed
	u.mu.Unlock()
	select {
	case <-freed:
	case <-giveUp:
		err = fmt.Errorf("all its %d sessions are in use (the server's `max_sessions` sets this)", u.server.MaxSessions)
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-u.server.pool.ctx.Done():
		err = errClosed
	}
	u.mu.Lock()
	u.waiting--
	return err
}

func (u *users) closeIdlest() {
	var idlest *instance
	now := time.Now()
	for _, in := range u.open {
		if in.takers == 0 && !now.Before(in.heldUntil()) && (idlest == nil || in.lastUsed.Before(idlest.lastUsed)) {
			idlest = in
		}
	}
	if idlest != nil {
		u.close(idlest)
	}
}

// close takes an instance out, and frees its place once its process is gone. mu is held.
func (u *users) close(in *instance) (closed <-chan struct{}) {
	delete(u.open, in.account)
	if in.idle != nil {
		in.idle.Stop()
	}
	u.closing++
	done := make(chan struct{})
	go func() {
		defer close(done)
		in.close()
		u.mu.Lock()
		defer u.mu.Unlock()
		u.closing--
		u.announce()
	}()
	return done
}

func (u *users) announce() {
	if u.waiting > 0 {
		close(u.freed)
		u.freed = make(chan struct{})
	}
}

// release ends one use of an instance.
func (u *users) release(in *instance) {
	if in.account == "" {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	in.takers--
	in.lastUsed = time.Now()
	u.review(in)
}

// review closes an instance that has been idle for too long, or sets its timer for the next look. mu is held.
func (u *users) review(in *instance) {
	if in.takers > 0 || u.open[in.account] != in || in.ctx.Err() != nil {
		return
	}
	next := time.Until(in.heldUntil())
	if next <= 0 {
		next = u.server.IdleTimeout - time.Since(in.lastUsed)
		u.announce()
	}
	switch {
	case next <= 0:
		u.close(in)
	case in.idle != nil:
		in.idle.Reset(next)
	default:
		in.idle = time.AfterFunc(next, func() {
			u.mu.Lock()
			defer u.mu.Unlock()
			u.review(in)
		})
	}
}

// noteTask keeps an instance open while a call is parked on one of its tasks. The hold runs out,
// since the run may go on in another process.
func (u *users) noteTask(in *instance, key string, parked *tool.Pending) {
	if in.account == "" {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(in.tasks, func(other string, due time.Time) bool { return other == key || due.Before(now) })
	if parked == nil || !parked.Repeatable {
		return
	}
	if in.tasks == nil {
		in.tasks = map[string]time.Time{}
	}
	in.tasks[key] = now.Add(parked.After + maxParkDelay)
	if len(parked.Questions) > 0 {
		in.tasks[key] = now.Add(u.server.pool.pace.callCap)
	}
}

// Forget ends a user's sessions in this process, and deletes their logins. Another process drops
// a deleted login at the user's next turn.
func (p *Pool) Forget(ctx context.Context, account string) (logins int, err error) {
	if account == "" {
		return 0, errors.New("the operator is no user, and cannot be forgotten")
	}
	p.EndSessions(account)
	return p.vault.Forget(ctx, account)
}

// EndSessions closes a user's sessions in this process, and returns when they are gone.
func (p *Pool) EndSessions(account string) {
	for _, s := range p.servers {
		s.users.end(account)
	}
}

// end closes an account's instance, whatever it is doing, and returns when it is gone.
func (u *users) end(account string) {
	u.mu.Lock()
	in := u.open[account]
	if in == nil {
		u.mu.Unlock()
		return
	}
	closed := u.close(in)
	u.mu.Unlock()
	<-closed
}
