// Package share divides something scarce among users, by one rule: a user may have more while what they hold
// is less than 16 times what is free. A lone user can so have 94% of it, users who all want more end up with
// equal parts, and a little is left for whoever comes next.
package share

import (
	"context"
	"sync"
)

const heldPerFree = 16

// Allows reports whether a user who holds own, of a total in use, may have one more.
func Allows(limit, total, own int) bool { return own < heldPerFree*(limit-total) }

// Admits is Allows for a limit that may be passed a little. A user who holds nothing gets in even when
// all is in use, so that one user cannot shut out the next, however low the limit is.
func Admits(limit, total, own, wanted int) bool {
	return own == 0 && total <= limit || Allows(limit, total+wanted-1, own+wanted-1)
}

// Most returns how much a lone user can hold.
func Most(limit int) int { return limit - limit/(heldPerFree+1) }

// Pool hands out parts of a limit, under Admits. It is safe for concurrent use.
type Pool struct {
	limit int

	mu     sync.Mutex
	total  int
	byUser map[string]int
	freed  chan struct{} // closed at the next release; nil while nobody waits
}

// NewPool returns a Pool that is all free.
func NewPool(limit int) *Pool { return &Pool{limit: limit, byUser: map[string]int{}} }

// TryTake gives a user n, or returns nil if there is no room.
func (p *Pool) TryTake(user string, n int) (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !Admits(p.limit, p.total, p.byUser[user], n) {
		return nil
	}
	return p.take(user, n)
}

// Take waits until there is room.
func (p *Pool) Take(ctx context.Context, user string, n int) (release func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !Admits(p.limit, p.total, p.byUser[user], n) {
		if err := p.awaitRelease(ctx); err != nil {
			return nil, err
		}
	}
	return p.take(user, n), nil
}

// AwaitEmpty returns once all has been released, or ctx is done.
func (p *Pool) AwaitEmpty(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.total > 0 && ctx.Err() == nil {
		_ = p.awaitRelease(ctx) // the loop looks at ctx
	}
}

func (p *Pool) take(user string, n int) (release func()) {
	p.total += n
	p.byUser[user] += n
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.total -= n
		Add(p.byUser, user, -n)
		if p.freed != nil {
			close(p.freed)
			p.freed = nil
		}
	}
}

// awaitRelease is called with p.mu held, and lets go of it meanwhile.
func (p *Pool) awaitRelease(ctx context.Context) error {
	if p.freed == nil {
		p.freed = make(chan struct{})
	}
	freed := p.freed
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-freed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Add changes a count, and drops its key at zero, so that a map does not grow with all who have ever come.
func Add[K comparable](counts map[K]int, key K, n int) {
	counts[key] += n
	if counts[key] == 0 {
		delete(counts, key)
	}
}
