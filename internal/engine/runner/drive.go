package runner

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/store"
)

// Drive works on a run and its descendants in this process, and returns when the run has
// ended or nothing can happen without a person, a caller or a long wait. It follows any
// part that another process holds. If ctx is cancelled, so is the run. After Drain it
// returns the run as it was handed back.
func (r *Runner) Drive(ctx context.Context, id string) (*Result, error) {
	row, err := r.Runs.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	f := r.newFollower(ctx, row.Root)
	f.ownsRun = true
	return f.follow(ctx)
}

// driveNew is Drive for a top-level run that x has just created. It executes the run on the caller's goroutine.
// The follower has nothing to do meanwhile unless there is a child or a cancel, and only then gets its own.
func (r *Runner) driveNew(ctx context.Context, x *execution) (result *Result, err error) {
	id := x.row.ID
	f := r.newFollower(ctx, id)
	f.ownsRun = true
	f.active[id] = true
	var begun atomic.Bool
	followed := make(chan struct{})
	follow := func() {
		if begun.CompareAndSwap(false, true) {
			defer close(followed)
			result, err = f.follow(ctx)
		}
	}
	startFollowing := sync.OnceFunc(func() { go follow() })
	defer context.AfterFunc(ctx, startFollowing)()

	failure := r.execute(f.work, id, x, nil, func() {
		signal(f.changed)
		startFollowing()
	})
	f.done <- outcome{id, failure}
	follow()
	<-followed
	return result, err
}

// help works on a run's tree as Drive does, but if ctx is cancelled it leaves the run as a crash would.
// Unless limit is nil, each run of the tree stays queued until it has a place.
func (r *Runner) help(ctx context.Context, id string, limit *places) (*Result, error) {
	f := r.newFollower(ctx, id)
	f.places = limit
	return f.follow(ctx)
}

// follower sees one run's tree through: it executes whatever comes due there, until the tree is at rest.
type follower struct {
	r       *Runner
	id      string
	ownsRun bool // the run is cancelled with the follower's context
	places  *places

	work     context.Context
	stopWork context.CancelFunc
	active   map[string]bool // the runs that it is working on
	done     chan outcome    // has room for the outcome that comes before follow is called
	changed  chan struct{}
	unwatch  func()
	nextScan time.Time // no sooner, unless it has nothing else to do
	rank     time.Time // when the run that it follows was created
}

type outcome struct {
	run string
	err error
}

// newFollower returns a follower, whose follow must then be called.
func (r *Runner) newFollower(ctx context.Context, id string) *follower {
	f := &follower{r: r, id: id, active: map[string]bool{}, done: make(chan outcome, 1), changed: make(chan struct{}, 1)}
	f.work, f.stopWork = context.WithCancel(context.WithoutCancel(ctx))
	return f
}

func (f *follower) follow(ctx context.Context) (*Result, error) {
	r := f.r
	defer func() {
		f.stopWork()
		for range len(f.active) {
			<-f.done
		}
		if f.unwatch != nil {
			f.unwatch()
		}
	}()

	if len(f.active) == 0 {
		signal(f.changed)
	}
	var due <-chan time.Time
	for cancelled := ctx.Done(); ; {
		atOnce := false
		select {
		case o := <-f.done:
			delete(f.active, o.run)
			atOnce = len(f.active) == 0
			if o.err != nil && !errors.Is(o.err, store.ErrLost) && !beatenToIt(o.err) && !r.Draining() {
				return nil, o.err
			}
		case <-f.changed:
		case <-due:
			atOnce = true
		case <-cancelled:
			if !f.ownsRun {
				return nil, ctx.Err()
			}
			cancelled = nil
			if err := r.askToStop(f.work, f.id); err != nil {
				return nil, err
			}
		}
		if pause := time.Until(f.nextScan); pause > 0 && !atOnce {
			due = time.After(pause)
			continue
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
	row, err := f.r.Runs.Get(f.work, f.id)
	if err != nil {
		return nil, 0, err
	}
	tree, err := f.r.Runs.subtree(f.work, row)
	if err != nil {
		return nil, 0, err
	}
	f.rank = row.Created
	f.nextScan = time.Now().Add(pauseAfter(len(tree)))
	next, busy := orphanPoll, false
	for _, run := range tree {
		if isDue(run) && !f.active[run.ID] && !f.r.Draining() {
			f.execute(run)
		}
		if run.State == store.Parked && time.Now().Before(run.WakeAt) {
			next = min(next, time.Until(run.WakeAt))
		}
		busy = busy || run.State == store.Running || isDue(run)
	}
	if len(f.active) == 0 {
		result, err := f.r.Runs.summarise(f.work, tree)
		if err == nil {
			err = f.r.Runs.addAttachments(f.work, result)
		}
		// A run whose question holds a call open is waiting, and yet unfinished: the call is seen out.
		settled := err != nil || result.AtRest() && !busy
		if settled || f.r.Draining() {
			return result, 0, err
		}
	}
	if f.unwatch == nil {
		f.unwatch = f.r.store.Watch(row.Root, func() { signal(f.changed) })
		next = 0 // for what changed before the watch began
	}
	return nil, next, nil
}

// beatenToIt reports whether a claim failed because another process holds the run, or has finished it.
func beatenToIt(err error) bool {
	return errors.Is(err, store.ErrOwned) || errors.Is(err, store.ErrEnded) || errors.Is(err, store.ErrThread)
}

func isDue(run store.Run) bool {
	return run.State == store.Ready || run.Orphaned || overdue(run)
}

func overdue(run store.Run) bool {
	return run.State == store.Parked && !run.WakeAt.IsZero() && !time.Now().Before(run.WakeAt)
}

func (f *follower) execute(run store.Run) {
	id, lane, rank := run.ID, store.Lane{Owner: run.Owner, Agent: run.Agent}, f.rank
	f.active[id] = true
	go func() { f.done <- outcome{id, f.executeInTurn(id, lane, rank)} }()
}

func (f *follower) executeInTurn(id string, lane store.Lane, rank time.Time) error {
	var p *place
	if f.places != nil {
		p = f.places.await(f.work, lane, rank)
		if p == nil {
			return f.work.Err()
		}
		defer p.free()
	}
	return f.r.execute(f.work, id, nil, p, func() { signal(f.changed) })
}

// execute takes a run as far as it goes, first claiming it unless x already holds it.
func (r *Runner) execute(ctx context.Context, id string, x *execution, p *place, spawned func()) (err error) {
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
		x, err = r.claim(ctx, id, nil)
		if err != nil {
			return err
		}
	}
	x.place, x.spawned = p, spawned
	return x.run(ctx)
}
