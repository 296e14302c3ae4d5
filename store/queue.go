package store

import "context"

// Queue hands out the runs that are due: those that are Ready, Parked past their WakeAt, or Running with a dead owner.
// It neither hands out nor counts one that is Unqueued.
type Queue interface {
	// Next blocks until one of the pack's runs is due and passes the gate, and returns it to be claimed.
	// It may make Ready a run that is past its WakeAt.
	//
	// Owners take turns. Of one owner's runs, it returns the one whose top-level run was created first,
	// so that children, and runs that come back from a wait, stay ahead of later runs. Processes that
	// compete for the same runs may stray from that order by a few places.
	//
	// A run may be returned to several callers, and is returned again if it stays due, but not to
	// the same process within a second unless it has been claimed since.
	Next(ctx context.Context, pack string, gate Gate) (Due, error)

	// Queued counts the pack's top-level runs that are Ready, by owner.
	Queued(ctx context.Context, pack string) (map[string]int, error)
}

// Lane is the due runs of one owner and one agent.
type Lane struct{ Owner, Agent string }

// Due is a run that Next hands out.
type Due struct {
	ID string
	Lane
}

// Gate lets a worker pass over the runs that it has no room for. They keep their place in the queue.
// The zero value lets all through.
type Gate struct {
	// Admits must neither block nor call the store. Next asks it again each second, and whenever Changed yields.
	Admits  func(Lane) bool
	Changed <-chan struct{}
}

// Passes reports whether the gate lets a lane through.
func (g Gate) Passes(lane Lane) bool { return g.Admits == nil || g.Admits(lane) }
