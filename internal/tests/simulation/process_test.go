package simulation

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/store"
)

var (
	errDead = errors.New("the process is dead")
	errAway = errors.New("the store is away")
)

// process is a runner that can be killed. Its goroutines then unwind, but reach nothing.
type process struct {
	*runner.Runner
	*world
	slot    int
	life    context.Context
	end     context.CancelFunc
	dead    atomic.Bool
	retired sync.Once

	gate    sync.Mutex // so that nothing is claimed in the instant of death
	writers []store.Writer
}

// boot fills a slot. The caller holds w.mu.
func (w *world) boot(slot int) {
	p := &process{world: w, slot: slot}
	p.life, p.end = context.WithCancel(w.ctx)
	p.Runner = runner.New(runner.Config{
		Store: mortalStore{w.store, p}, Pack: pack, Agents: p.agents(), RetryFor: time.Hour, StoreRetryFor: time.Second,
	})
	if w.served() {
		p.Serve()
	}
	w.processes[slot] = p
	w.others.Go(func() { p.NewWorker(4, func(_ string, err error) { p.excuse(err) }).Work(p.life) })
}

// excuse lets pass the errors that the faults and the races explain.
func (p *process) excuse(err error) {
	for _, expected := range []error{nil, errDead, errAway, context.Canceled, store.ErrLost, store.ErrOwned} {
		if errors.Is(err, expected) {
			return
		}
	}
	p.violate("unexpected error: %v", err)
}

// step is a moment in the work on a run at which a fault may strike.
func (p *process) step(run string) error {
	if p.dead.Load() {
		return errDead
	}
	switch p.nextFault() {
	case "kill":
		p.kill()
	case "freeze": // it wakes as a zombie, if another process has taken the run meanwhile
		p.store.Expire(run)
		time.Sleep(5 * time.Second)
	case "drain":
		p.retire(2 * time.Second)
	case "store away":
		return errAway
	}
	if p.dead.Load() {
		return errDead
	}
	return nil
}

func (p *process) kill() {
	p.gate.Lock()
	defer p.gate.Unlock()
	p.dead.Store(true)
	for _, w := range p.writers {
		w.Abandon()
	}
	p.end()
	p.retire(0)
}

// retire drains the process, and starts another in its place.
func (p *process) retire(grace time.Duration) {
	p.retired.Do(func() {
		p.others.Go(func() {
			ctx, stop := context.WithTimeout(p.life, grace)
			defer stop()
			p.Drain(ctx)
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.ctx.Err() == nil {
				p.boot(p.slot)
			}
		})
	})
}

// mortalStore is the store as one process reaches it.
type mortalStore struct {
	store.Store
	p *process
}

func (s mortalStore) hold(run string, take func() (store.Writer, error)) (store.Writer, error) {
	if err := s.p.step(run); err != nil {
		return nil, err
	}
	s.p.gate.Lock()
	defer s.p.gate.Unlock()
	if s.p.dead.Load() {
		return nil, errDead
	}
	w, err := take()
	if w == nil {
		return nil, err
	}
	s.p.writers = append(s.p.writers, w)
	return mortalWriter{w, s.p}, nil
}

func (s mortalStore) Create(ctx context.Context, run store.Run, first store.Change, wake func()) (store.Writer, error) {
	return s.hold(run.Parent, func() (store.Writer, error) { return s.Store.Create(ctx, run, first, wake) })
}

func (s mortalStore) Claim(ctx context.Context, id string, wake func()) (store.Writer, error) {
	return s.hold(id, func() (store.Writer, error) { return s.Store.Claim(ctx, id, wake) })
}

func (s mortalStore) Reopen(ctx context.Context, id string, wake func()) (store.Writer, error) {
	return s.hold(id, func() (store.Writer, error) { return s.Store.Reopen(ctx, id, wake) })
}

func (s mortalStore) Cancel(ctx context.Context, id string) error {
	if s.p.dead.Load() {
		return errDead
	}
	return s.Store.Cancel(ctx, id)
}

type mortalWriter struct {
	store.Writer
	p *process
}

// Append has a step before the write, and one after it and before the runner hears of it.
func (w mortalWriter) Append(ctx context.Context, c store.Change) error {
	run := w.Run().ID
	if err := w.p.step(run); err != nil {
		return err
	}
	if w.p.bug.change != nil {
		w.p.bug.change(&c)
	}
	if err := w.fence(w.Writer.Append(ctx, c)); err != nil {
		return err
	}
	if c.State != store.Running {
		run = "" // its lease is no longer this process's to lose
	}
	if err := w.p.step(run); errors.Is(err, errDead) {
		return err
	}
	return nil
}

func (w mortalWriter) Inbox(ctx context.Context) (store.Inbox, error) {
	inbox, err := w.Writer.Inbox(ctx)
	return inbox, w.fence(err)
}

func (w mortalWriter) fence(err error) error {
	if w.p.bug.unfenced && errors.Is(err, store.ErrLost) {
		return nil
	}
	return err
}

// buggyDesk is the store as people reach it.
type buggyDesk struct {
	store.Store
	bug bug
}

func (s buggyDesk) Answer(ctx context.Context, id string, answer []byte) error {
	if s.bug.answer != nil {
		answer = s.bug.answer(answer)
	}
	return s.Store.Answer(ctx, id, answer)
}
