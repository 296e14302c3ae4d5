package runner

import (
	"context"
	"errors"
	"time"

	"github.com/troupe/troupe/store"
)

// A dead owner changes nothing in the store, so it is found only by looking.
const orphanPoll = time.Second

// Drive works on a run and its descendants in this process, and returns when the run has
// ended or nothing can happen without a person, a caller or a long wait. It follows any
// part that another process holds. If ctx is cancelled, so is the run. After Drain it
// returns the run as it was handed back.
func (r *Runner) Drive(ctx context.Context, id string) (*Result, error) {
	row, err := r.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return r.drive(ctx, row.Root, nil)
}

func (r *Runner) drive(ctx context.Context, root string, first *execution) (*Result, error) {
	return r.follow(ctx, root, first, owning)
}

// Carry is Drive for a top-level run that must outlive this process. If ctx is cancelled,
// the run is left as a crash would leave it. Unless slots is nil, each run of the tree stays queued until it has one.
func (r *Runner) Carry(ctx context.Context, id string, slots Slots) (*Result, error) {
	return r.followWithin(ctx, id, nil, helping, slots)
}

// Await returns as Drive does, but leaves the work to others, and the run alone if ctx is cancelled.
func (r *Runner) Await(ctx context.Context, id string) (*Result, error) {
	return r.follow(ctx, id, nil, watching)
}

// stake is what a follower has to do with a run.
type stake int

const (
	watching stake = iota
	helping        // it also works on whatever is due
	owning         // it also cancels the run when its context is
)

// follower sees one run through.
type follower struct {
	r       *Runner
	id      string
	stake   stake
	slots   Slots
	work    context.Context
	active  map[string]bool // the runs that it is working on
	done    chan outcome
	changed chan struct{}
	unwatch func()
}

type outcome struct {
	run string
	err error
}

func (r *Runner) follow(ctx context.Context, id string, first *execution, stake stake) (*Result, error) {
	return r.followWithin(ctx, id, first, stake, nil)
}

func (r *Runner) followWithin(ctx context.Context, id string, first *execution, stake stake, slots Slots) (*Result, error) {
	work, stop := context.WithCancel(context.WithoutCancel(ctx))
	f := &follower{r: r, id: id, stake: stake, slots: slots, work: work, active: map[string]bool{}, done: make(chan outcome), changed: make(chan struct{}, 1)}
	defer func() {
		stop()
		for range len(f.active) {
			<-f.done
		}
		if f.unwatch != nil {
			f.unwatch()
		}
	}()

	if first != nil {
		f.execute(id, first)
	} else {
		signal(f.changed)
	}
	var due <-chan time.Time
	for cancelled := ctx.Done(); ; {
		select {
		case o := <-f.done:
			delete(f.active, o.run)
			if o.err != nil && !errors.Is(o.err, store.ErrLost) && !beatenToIt(o.err) && !r.isDraining() {
				return nil, o.err
			}
		case <-f.changed:
		case <-due:
		case <-cancelled:
			if stake != owning {
				return nil, ctx.Err()
			}
			cancelled = nil
			if err := r.askToStop(work, id); err != nil {
				return nil, err
			}
		}
		result, next, err := f.scan()
		if result != nil || err != nil {
			return result, err
		}
		due = time.After(next)
	}
}

// scan starts work on whatever is due. It returns the result if there is no more to
// follow, and otherwise how soon to look again.
func (f *follower) scan() (*Result, time.Duration, error) {
	row, err := f.r.Get(f.work, f.id)
	if err != nil {
		return nil, 0, err
	}
	tree, err := f.r.subtree(f.work, row)
	if err != nil {
		return nil, 0, err
	}
	next, unfinished := orphanPoll, false
	for _, run := range tree {
		if isDue(run) && f.stake != watching && !f.active[run.ID] && !f.r.isDraining() {
			f.execute(run.ID, nil)
		}
		if run.State == store.Parked && time.Now().Before(run.WakeAt) {
			next = min(next, time.Until(run.WakeAt))
		}
		unfinished = unfinished || run.State == store.Running || isDue(run)
	}
	if len(f.active) == 0 {
		result, err := f.r.summarise(f.work, tree)
		// Only a watcher returns at a held question. A driver sees the call out.
		settled := err != nil || result.Settled() && !result.Overdue && (f.stake == watching || !unfinished)
		if settled || f.r.isDraining() {
			return result, 0, err
		}
	}
	if f.unwatch == nil {
		f.unwatch = f.r.Store.Watch(row.Root, func() { signal(f.changed) })
		next = 0 // for what changed before the watch began
	}
	return nil, next, nil
}

// beatenToIt reports whether a claim failed because another process holds the run, or has
// finished it and moved its thread on.
func beatenToIt(err error) bool {
	return errors.Is(err, store.ErrOwned) || errors.Is(err, store.ErrThread)
}

func isDue(run store.Run) bool {
	return run.State == store.Ready || run.Orphaned || overdue(run)
}

func overdue(run store.Run) bool {
	return run.State == store.Parked && !run.WakeAt.IsZero() && !time.Now().Before(run.WakeAt)
}

func (f *follower) execute(id string, x *execution) {
	f.active[id] = true
	go func() { f.done <- outcome{id, f.executeInTurn(id, x)} }()
}

func (f *follower) executeInTurn(id string, x *execution) error {
	if f.slots != nil {
		if !f.slots.take(f.work) {
			return f.work.Err()
		}
		defer f.slots.free()
	}
	return f.r.execute(f.work, id, x, func() { signal(f.changed) })
}

// execute carries a run as far as it goes, first claiming it unless x already holds it.
func (r *Runner) execute(ctx context.Context, id string, x *execution, spawned func()) (err error) {
	if !r.enter() {
		if x != nil {
			return x.commit(ctx, store.Ready)
		}
		return nil
	}
	defer r.executions.Done()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(r.alive, stop)()

	if x == nil {
		if x, err = r.claim(ctx, id, nil); err != nil {
			return err
		}
	}
	x.spawned = spawned
	return x.carry(ctx)
}
