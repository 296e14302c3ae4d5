package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// freshIntent is how old a tool.started may be when its call is made. Fencing stops a
// process that lost its run from writing, but not from calling, so after a longer pause
// (a freeze, a suspended laptop) it asks the store first.
const freshIntent = 2 * time.Second

// largeBatch is the size from which a batch is stored at once, far below the most that a store takes.
const largeBatch = 8 << 20

// batch is what has been applied to the state but is not yet on disk, and what must wait for that.
type batch struct {
	store.Change
	events   []journal.Event
	bytes    int // of the events
	calls    []loop.CallTool
	children []*journal.WaitOpened
	// changesSummary says that an event starts the run, moves it or marks it.
	changesSummary bool
	// stoppedBy is the grant whose cap has cut the run's last reply short, if one has.
	stoppedBy budget.Grant
}

func (b *batch) charge(e journal.Event, name string, used model.Usage) {
	if used != (model.Usage{}) {
		b.Charges = append(b.Charges, store.Charge{Time: e.Time, Model: name, Usage: used})
	}
}

// record is the one way into the journal: it redacts an event, applies it, and adds it to the batch.
func (x *execution) record(bodies ...journal.Body) error {
	for _, body := range bodies {
		seq := x.state.Seq + 1
		if _, first := body.(*journal.RunStarted); first {
			seq = 1
		}
		stored, event, err := x.r.encode(journal.Event{Run: x.row.ID, Seq: seq, Time: x.r.clock.Stamp(), Body: body})
		if err != nil {
			return err
		}
		awaitedCaller := x.state.AwaitsCaller()
		if err := x.state.Apply(event); err != nil {
			return err
		}
		if awaitedCaller && !x.state.AwaitsCaller() {
			x.batch.Release = append(x.batch.Release, x.row.ID)
		}
		x.grow(weightOf(stored))
		x.batch.Events, x.batch.events = append(x.batch.Events, stored), append(x.batch.events, event)
		x.batch.bytes += len(stored.Data)
		x.trying = x.trying && fruitless(body)
		if err := x.index(event); err != nil {
			return err
		}
	}
	return nil
}

// encode returns an event as it is stored, and as it will read back.
func (r *Runner) encode(e journal.Event) (store.Event, journal.Event, error) {
	data, changed, err := r.marshalRedacted(e.Body)
	if err != nil {
		return store.Event{}, e, fmt.Errorf("encoding %s: %w", e.Body.Type(), err)
	}
	stored := store.Event{Seq: e.Seq, Time: e.Time, Type: e.Body.Type(), Data: data}
	if changed || bytes.Contains(data, []byte(`\ufffd`)) { // which is how broken UTF-8 is encoded
		e, err = journal.Decode(e.Run, stored)
	}
	return stored, e, err
}

// marshalRedacted encodes a body without its secrets, and notes in the copy that it had some.
func (r *Runner) marshalRedacted(body journal.Body) (data []byte, changed bool, err error) {
	data, err = r.marshal(body)
	if err != nil {
		return nil, false, err
	}
	data, changed = r.Redactor.JSON(data)
	if !changed || journal.RedactionOf(body) == nil {
		return data, changed, nil
	}
	clean, err := journal.Decode("", store.Event{Type: body.Type(), Data: data})
	if err != nil {
		return nil, false, err
	}
	journal.RedactionOf(clean.Body).Redacted = true
	data, err = plainjson.Marshal(clean.Body)
	return data, true, err
}

// encodedOffer is a list of tools before redaction, which is done afresh since secrets come and go.
type encodedOffer struct {
	body *journal.ToolsOffered
	data []byte
}

// marshal keeps the latest list of tools: an agent's runs all record the same one, and it is often their largest event.
func (r *Runner) marshal(body journal.Body) ([]byte, error) {
	offer, isOffer := body.(*journal.ToolsOffered)
	if last := r.lastOffer.Load(); last != nil && last.body == offer {
		return last.data, nil
	}
	data, err := plainjson.Marshal(body)
	if isOffer && offer.Tools != nil && err == nil {
		r.lastOffer.Store(&encodedOffer{offer, data})
	}
	return data, err
}

// index keeps what the store knows about the run in step with an event.
func (x *execution) index(e journal.Event) error {
	switch b := e.Body.(type) {
	case *journal.RunStarted, *journal.RunMoved, *journal.RunMarked:
		x.batch.changesSummary = true
	case *journal.ModelReplied:
		x.batch.charge(e, b.Model, b.Usage)
	case *journal.ModelFailed:
		x.batch.charge(e, b.Model, b.Usage)
	case *journal.ModelInterrupted:
		x.batch.charge(e, b.Model, b.Usage)
	case *journal.ModelLent:
		x.batch.charge(e, b.Model, b.Usage)
	case *journal.ModelSummarised:
		x.batch.charge(e, b.Model, b.Usage)
	case *journal.ToolFinished:
		x.stale = x.stale || x.state.BetweenTurns()
	case *journal.WaitClosed:
		x.batch.Close = append(x.batch.Close, b.ID)
	case *journal.WaitOpened:
		return x.indexWait(e.Time, b)
	case *journal.RunEnded:
		return x.reportToParent()
	}
	return nil
}

func (x *execution) indexWait(opened time.Time, w *journal.WaitOpened) error {
	if w.Kind == journal.Child {
		x.batch.children = append(x.batch.children, w)
	}
	data, err := plainjson.Marshal(x.waitOf(opened, w))
	x.batch.Open = append(x.batch.Open, store.Wait{ID: w.ID, Kind: string(w.Kind), Role: w.Role, Data: data, Opened: opened})
	return err
}

func (x *execution) reportToParent() error {
	report := x.state.Report(x.world.Agent)
	if report == nil || x.row.Parent == "" {
		return nil
	}
	data, err := plainjson.Marshal(report)
	x.batch.Answers = append(x.batch.Answers, store.Answer{Wait: report.ID, Data: data})
	return err
}

// commit stores the batch and leaves the run in the given state. Then it starts what waited for that.
func (x *execution) commit(ctx context.Context, state store.State) error {
	if x.trying && (state == store.Running || x.state.OutageWait() != nil) {
		return x.commitTry(ctx, state)
	}
	x.trying = false
	began := time.Now()
	// Nobody is left to hear from the children of a run that has failed.
	orphans := state == store.Ended && x.state.Ended.Status == journal.Failed && x.state.Children > 0
	if len(x.batch.Events)+len(x.batch.Release) > 0 || state != store.Running {
		if err := x.append(ctx, x.change(state)); err != nil {
			return err
		}
	}
	if len(x.batch.Release) > 0 {
		x.r.Calls.Ledger.Settled(ctx, x.payer())
		x.r.Calls.Ledger.Stopped(ctx, x.batch.stoppedBy)
	}
	calls, children := x.batch.calls, x.batch.children
	x.committed()
	x.released = state != store.Running
	if orphans {
		return x.r.store.Cancel(ctx, x.row.ID)
	}
	if x.released {
		return nil
	}
	// Round(0) compares by the wall clock, which goes on while a machine sleeps.
	if len(calls)+len(children) > 0 && max(time.Since(began), time.Since(began.Round(0))) > freshIntent {
		if _, err := x.writer.Inbox(ctx); err != nil {
			return err
		}
	}
	for _, call := range calls {
		x.callTool(call)
	}
	for _, wait := range children {
		if x.state.Wait(wait.ID) == nil {
			continue
		}
		if err := x.startChild(ctx, wait); err != nil {
			return err
		}
	}
	return nil
}

// commitIfLarge keeps many steps that are each small enough from adding up to a write that is not.
func (x *execution) commitIfLarge(ctx context.Context) error {
	if x.batch.bytes < largeBatch || x.state.Ended != nil {
		return nil
	}
	return x.commit(ctx, store.Running)
}

// write stores a change, and notes for WriteFault how that went.
func (x *execution) write(ctx context.Context, change store.Change) error {
	err := x.r.retrying(ctx, func() error {
		err := x.writer.Append(ctx, change)
		if err == nil {
			x.r.writeFault.Store(nil)
		} else if mayPass(err) && ctx.Err() == nil {
			x.r.writeFault.Store(&writeFault{err, time.Now()})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("run %s: writing its journal: %w", x.row.ID, err)
	}
	return nil
}

type writeFault struct {
	err error
	at  time.Time
}

// WriteFault returns why the store has just refused to write a journal, or nil if it has not.
func (r *Runner) WriteFault() error {
	const lately = 2 * time.Second // a write that fails is tried more often than this
	if fault := r.writeFault.Load(); fault != nil && time.Since(fault.at) < lately {
		return fault.err
	}
	return nil
}

// mayPass reports whether a store's error may be gone at another try.
func mayPass(err error) bool {
	return !errors.Is(err, store.ErrLost) && !errors.Is(err, store.ErrTooLarge) &&
		!errors.Is(err, store.ErrExists) && !errors.Is(err, store.ErrUnread)
}

// append stores a change. If that gives up a run which is likely to be folded again, the state passes
// to the cache, and the execution must no longer touch it.
func (x *execution) append(ctx context.Context, c store.Change) error {
	keep := !x.damaged && (c.State == store.Parked || c.State == store.Ended && x.row.Thread != "")
	if keep {
		defer x.r.states.expect(x.row.ID)()
	}
	err := x.write(ctx, c)
	if err == nil && keep {
		x.r.states.put(x.folded)
	}
	return err
}

func (x *execution) change(state store.State) store.Change {
	c := x.batch.Change
	c.State, c.Status = state, string(x.status(state))
	c.Turns, c.ToolCalls = x.state.Turns, x.state.ToolCalls
	c.Snapshot, x.snapshot = x.snapshot, nil // it is only a cache, so one try will do
	if state == store.Parked {
		c.WakeAt = x.nextDeadline()
	}
	// The summary changes rarely, and not in an ordinary turn.
	if state != store.Running || x.batch.changesSummary || len(x.batch.children) > 0 {
		c.Summary = x.summary()
	}
	if x.r.Notify {
		c.Records = x.webhookEvents()
	}
	return c
}

// status is the run's own. Result adds what its descendants are doing.
func (x *execution) status(state store.State) journal.Status {
	switch waits := x.state.Waits(); {
	case state == store.Ended:
		return x.state.Ended.Status
	case state == store.Ready:
		return journal.Queued
	case slices.ContainsFunc(waits, func(w *journal.WaitOpened) bool { return w.Kind.Owed() && (w.Held || state == store.Parked) }):
		return journal.Waiting
	case slices.ContainsFunc(waits, func(w *journal.WaitOpened) bool { return w.Kind == journal.Retry && !shortRetry(w) }):
		return journal.RetryRequired
	}
	return journal.Running
}

// committed tells those who may hear of an event only once it is on disk.
func (x *execution) committed() {
	for _, e := range x.batch.events {
		x.r.observers.event(x.row.Root, e)
		if closed, ok := e.Body.(*journal.WaitClosed); ok {
			for _, call := range x.calls {
				call.deliver(closed)
			}
		}
	}
	x.batch = batch{}
}

// retrying retries a store that is briefly away, since giving the run up would turn
// the calls in flight into unknown outcomes.
func (r *Runner) retrying(ctx context.Context, try func() error) error {
	began := time.Now()
	for {
		err := try()
		if err == nil || !mayPass(err) || time.Since(began) >= r.storeRetryFor || ctxtime.Sleep(ctx, time.Second/2) != nil {
			return err
		}
	}
}
