package runner

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/share"
	"github.com/troupe/troupe/store"
)

const (
	// slowCall is how long a run may wait for a tool before it steps aside.
	slowCall = time.Second
	// asidePerPlace bounds the runs that have stepped aside, which still take memory.
	asidePerPlace = 3
)

// places bounds the runs that a worker has at work. A run that is parked holds no place.
//
// Owners share the places by the rule of package share. A run that waits for a slow tool steps aside:
// its place goes to another run, and it has one again when the call returns, even if all are taken.
// It still counts against its agent, which never has more runs than there are places. So the places
// that it frees go to other agents, and not to more runs that would crowd the same tool.
type places struct {
	limit int
	// changed yields when a lane that was refused may fit.
	changed chan struct{}

	mu      sync.Mutex
	taken   int
	aside   int
	byOwner map[string]int     // without those aside
	byAgent map[string]int     // with them
	byLane  map[store.Lane]int // with them
	refused bool               // since changed last yielded
	waiting map[store.Lane][]*waiter
}

func newPlaces(limit int) *places {
	return &places{
		limit: limit, changed: make(chan struct{}, 1),
		byOwner: map[string]int{}, byAgent: map[string]int{}, byLane: map[store.Lane]int{},
		waiting: map[store.Lane][]*waiter{},
	}
}

func (all *places) fits(lane store.Lane) bool {
	return share.Allows(all.limit, all.taken, all.byOwner[lane.Owner]) &&
		share.Allows(all.limit, all.byAgent[lane.Agent], all.byLane[lane])
}

// admits reports whether a run of the lane may start now.
func (all *places) admits(lane store.Lane) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	fits := all.fits(lane)
	all.refused = all.refused || !fits
	return fits
}

// awaitAny waits until some place is free, and reports false if ctx ends first.
func (all *places) awaitAny(ctx context.Context) bool {
	for ctx.Err() == nil {
		all.mu.Lock()
		full := all.taken >= all.limit
		all.refused = all.refused || full
		all.mu.Unlock()
		if !full {
			return true
		}
		select {
		case <-all.changed:
		case <-ctx.Done():
		}
	}
	return false
}

// take returns a place for a lane that has just been admitted.
func (all *places) take(lane store.Lane) *place {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.give(lane)
}

func (all *places) give(lane store.Lane) *place {
	all.occupy(lane.Owner, 1)
	all.byAgent[lane.Agent]++
	all.byLane[lane]++
	return &place{all: all, lane: lane}
}

func (all *places) occupy(owner string, n int) {
	all.taken += n
	share.Add(all.byOwner, owner, n)
}

// waiter is a run of an adopted tree that waits for a place.
type waiter struct {
	rank  time.Time // when its top-level run was created
	given chan *place
}

// await waits for a place, and returns nil if ctx ends first.
func (all *places) await(ctx context.Context, lane store.Lane, rank time.Time) *place {
	w := &waiter{rank, make(chan *place, 1)}
	all.mu.Lock()
	line := all.waiting[lane]
	at := len(line)
	for at > 0 && line[at-1].rank.After(rank) {
		at--
	}
	all.waiting[lane] = slices.Insert(line, at, w)
	all.serveWaiting()
	all.mu.Unlock()

	select {
	case p := <-w.given:
		return p
	case <-ctx.Done():
	}
	all.mu.Lock()
	all.leaveLine(lane, w)
	all.mu.Unlock()
	if len(w.given) > 0 {
		(<-w.given).free()
	}
	return nil
}

func (all *places) leaveLine(lane store.Lane, w *waiter) {
	all.waiting[lane] = slices.DeleteFunc(all.waiting[lane], func(other *waiter) bool { return other == w })
	if len(all.waiting[lane]) == 0 {
		delete(all.waiting, lane)
	}
}

// serveWaiting gives each free place to the owner who has the fewest, for their oldest tree.
func (all *places) serveWaiting() {
	for len(all.waiting) > 0 && all.taken < all.limit {
		var fitting []store.Lane
		for lane := range all.waiting {
			if all.fits(lane) {
				fitting = append(fitting, lane)
			}
		}
		if fitting == nil {
			return
		}
		lane := slices.MinFunc(fitting, func(a, b store.Lane) int {
			fewer := cmp.Compare(all.byOwner[a.Owner], all.byOwner[b.Owner])
			return cmp.Or(fewer, all.waiting[a][0].rank.Compare(all.waiting[b][0].rank))
		})
		first := all.waiting[lane][0]
		all.leaveLine(lane, first)
		first.given <- all.give(lane)
	}
}

// offer tells those who want a place that there is more room.
func (all *places) offer() {
	all.serveWaiting()
	if all.refused {
		all.refused = false
		signal(all.changed)
	}
}

// place is one run's. A nil place belongs to a run that its caller drives, and that nothing bounds.
type place struct {
	all  *places
	lane store.Lane

	// Guarded by all.mu.
	slowCalls int
	aside     bool
	freed     bool
}

func (p *place) free() {
	all := p.all
	all.mu.Lock()
	defer all.mu.Unlock()
	p.stepBack()
	p.freed = true
	all.occupy(p.lane.Owner, -1)
	share.Add(all.byAgent, p.lane.Agent, -1)
	share.Add(all.byLane, p.lane, -1)
	all.offer()
}

// calling notes that the run waits for a tool or its server, until returned is called.
func (p *place) calling() (returned func()) {
	if p == nil {
		return func() {}
	}
	timer := time.AfterFunc(slowCall, func() { p.countSlow(1) })
	return func() {
		if !timer.Stop() {
			p.countSlow(-1)
		}
	}
}

// countSlow may be given a call's -1 before its 1.
func (p *place) countSlow(n int) {
	all := p.all
	all.mu.Lock()
	defer all.mu.Unlock()
	p.slowCalls += n
	switch {
	case p.slowCalls <= 0:
		p.stepBack()
	case !p.aside && !p.freed && all.aside < asidePerPlace*all.limit:
		p.aside = true
		all.aside++
		all.occupy(p.lane.Owner, -1)
		all.offer()
	}
}

func (p *place) stepBack() {
	if p.aside {
		p.aside = false
		p.all.aside--
		p.all.occupy(p.lane.Owner, 1)
	}
}
