package runner

import (
	"container/list"
	"context"
	"sync"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/store"
)

const (
	// maxCachedBytes bounds the journals whose states are kept.
	maxCachedBytes = 32 << 20
	// maxLoneBytes bounds the latest state, which may pass maxCachedBytes if it is the only one.
	maxLoneBytes = 128 << 20
	// eventOverhead is about what a state keeps for an event, beyond its data.
	eventOverhead = 256
)

// folded is a state, and the size of the journals that went into it.
type folded struct {
	state *loop.State
	bytes int

	unsaved       int    // the size of those since the thread's latest snapshot
	snapshotBytes int    // of that snapshot
	snapshot      []byte // one that has yet to be stored
}

func (f *folded) grow(weight int) {
	f.bytes += weight
	f.unsaved += weight
}

func weightOf(events ...store.Event) (bytes int) {
	for _, e := range events {
		bytes += len(e.Data) + eventOverhead
	}
	return bytes
}

// stateCache keeps the states of the runs that parked last, and of those that ended last on a thread.
// Without it a run that waits on every turn, or a thread, would cost the square of its length.
// A state has one user at a time: whoever takes it may change it.
type stateCache struct {
	mu      sync.Mutex
	oldest  list.List // of folded
	byRun   map[string]*list.Element
	bytes   int
	leaving map[string]chan struct{} // by run; closed once its state is here, or will not come
}

// expect makes take wait for a state until arrived is called. The store shows that a run has been given up
// before its writer hears so, and the next claim would otherwise miss the state by a moment.
func (c *stateCache) expect(id string) (arrived func()) {
	done := make(chan struct{})
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.leaving == nil {
		c.leaving = map[string]chan struct{}{}
	}
	c.leaving[id] = done
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.leaving[id] == done {
			delete(c.leaving, id)
		}
		close(done)
	}
}

func (c *stateCache) put(f folded) {
	if f.bytes > maxLoneBytes {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byRun == nil {
		c.byRun = map[string]*list.Element{}
	}
	c.remove(c.byRun[f.state.ID])
	for c.oldest.Len() > 0 && c.bytes+f.bytes > maxCachedBytes {
		c.remove(c.oldest.Front())
	}
	c.byRun[f.state.ID] = c.oldest.PushBack(f)
	c.bytes += f.bytes
}

// take removes and returns the state whose latest run has the given ID. Its state is nil if there is none.
func (c *stateCache) take(ctx context.Context, id string) folded {
	c.mu.Lock()
	leaving := c.leaving[id]
	c.mu.Unlock()
	if leaving != nil {
		select {
		case <-leaving:
		case <-ctx.Done():
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.remove(c.byRun[id])
}

func (c *stateCache) remove(e *list.Element) folded {
	if e == nil {
		return folded{}
	}
	f := c.oldest.Remove(e).(folded)
	delete(c.byRun, f.state.ID)
	c.bytes -= f.bytes
	return f
}
