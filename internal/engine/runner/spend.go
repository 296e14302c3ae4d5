package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// This file is a run's part in a reservation. Package budget tells the whole life of one.
// The hold for a turn has the ID of its run, since a run makes one turn at a time.

// maxRoomWait is how long a run keeps its place on a worker while other calls hold the room
// that it needs. Then it queues again, in case those others need the place to finish.
const maxRoomWait = loop.ShortRetry

// roomWait is an execution's wait for other calls to settle. Like the wait for a place under
// max_in_flight, it is not journaled: nothing has happened to the run, and it only tries again.
type roomWait struct {
	since   time.Time
	settled <-chan struct{}
}

// payer returns whom the run's calls are booked to.
func (x *execution) payer() store.Payer {
	return store.PayerOf(store.Run{Pack: x.row.Pack, Owner: x.row.Owner, Agent: x.topAgent})
}

// limits returns all that bounds the run's calls to a model.
func (x *execution) limits(m model.Info) []budget.Limit {
	if m.Offline {
		return nil
	}
	return append(x.r.Calls.Ledger.Limits(x.payer()), x.state.Ceilings(&x.world)...)
}

func (x *execution) reserve(ctx context.Context, id string, call budget.Call, limits []budget.Limit) (grant budget.Grant, err error) {
	err = x.r.retrying(ctx, func() (err error) {
		grant, err = x.r.Calls.Ledger.Reserve(ctx, x.writer.Reserve, id, call, limits)
		return err
	})
	return grant, err
}

// beginTurn reserves for a turn, and asks the model. If there is no room yet, it sets x.room for
// await. If the model is not to be asked, it returns the events that say why.
func (x *execution) beginTurn(ctx context.Context, ask loop.AskModel, waited roomWait) ([]journal.Body, error) {
	if x.r.Draining() || !waited.since.IsZero() && time.Since(waited.since) > maxRoomWait {
		return nil, x.handBack(ctx)
	}
	info := x.world.Agent.ModelAt(ask.Model)
	if down := x.admit(info, ask.Request); down != nil {
		return x.state.ModelReturned(&x.world, ask, nil, down, 0), nil
	}
	x.batch.CaughtUp = true // so the turn has every message that has been acknowledged by now
	if err := x.commit(ctx, store.Running); err != nil {
		return nil, err
	}
	limits := x.limits(info)
	if len(limits) == 0 {
		x.askModel(ask)
		return nil, nil
	}
	if err := budget.CheckPrice(info, limits); err != nil {
		unpriced := &journal.Error{Code: "unpriced", Message: err.Error()}
		return []journal.Body{&journal.RunEnded{Status: journal.RetryRequired, Error: unpriced}}, nil //nolint:nilerr // the event holds it
	}

	settled := x.r.Calls.Ledger.NextSettled()
	grant, err := x.reserve(ctx, x.row.ID, x.state.Sizing(&x.world, ask), limits)
	switch {
	case err != nil:
		return nil, err
	case grant.Refused && ask.ForSummary(): // the shorter turn may yet fit
		return x.state.ModelReturned(&x.world, ask, nil, fmt.Errorf("the limit on %s leaves no room for it", grant.Name), 0), nil
	case grant.Refused:
		return []journal.Body{loop.OutOfRoom(grant)}, nil
	case grant.Wait && waited.since.IsZero():
		x.room = roomWait{time.Now(), settled}
	case grant.Wait:
		x.room = roomWait{waited.since, settled}
	default:
		ask.Grant = grant
		x.askModel(ask)
	}
	return nil, nil
}

// endTurn records the outcome of a turn's call, and releases its hold in the same write.
// The hold stays while the MCP caller's model writes the reply.
func (x *execution) endTurn(ask loop.AskModel, reply *model.Reply, err error, took journal.Millis, written string) error {
	var events []journal.Body
	if err == nil || !x.world.Cancel {
		events = x.state.ModelReturned(&x.world, ask, reply, err, x.took("", took))
	} else if used := modelcall.Used(nil, err); used != (model.Usage{}) || written != "" {
		name := x.world.Agent.ModelAt(ask.Model).Name
		events = append(events, &journal.ModelInterrupted{
			Model: name, Cause: journal.Abandoned, Text: written, Usage: used, Duration: took,
		})
	}
	if err := x.record(x.state.UnlessAside(&x.world, events...)...); err != nil {
		return err
	}
	if ask.Grant.Worst != (model.Usage{}) && !x.state.AwaitsCaller() {
		x.batch.Release = append(x.batch.Release, x.row.ID)
	}
	if x.state.Ended != nil {
		x.batch.stoppedBy = ask.Grant
	}
	return nil
}

// chargeLostHolds settles the calls that a dead process had in flight. Each may have used all that it held.
func (x *execution) chargeLostHolds(ctx context.Context) error {
	holds, err := x.writer.Holds(ctx)
	if err != nil {
		return err
	}
	for _, hold := range holds {
		if hold.ID == x.row.ID && x.state.AwaitsCaller() {
			continue
		}
		hold.Usage.Estimated = true
		if err := x.record(&journal.ModelInterrupted{Model: hold.Model, Cause: journal.Crashed, Usage: hold.Usage}); err != nil {
			return err
		}
		x.batch.Release = append(x.batch.Release, hold.ID)
	}
	return nil
}

// checkBudgets refuses to start a run whose first call a budget has no room for.
func (r *Runner) checkBudgets(ctx context.Context, agent *Agent, in Input) error {
	limits := r.Calls.Ledger.Limits(store.PayerOf(store.Run{Pack: r.pack, Owner: in.Owner, Agent: in.Agent, Team: agent.Team}))
	if len(limits) == 0 {
		return nil
	}
	// A team's steps cost nothing, so its first call is a member's.
	if agent.Models[0].Offline && len(agent.Members) > 0 {
		if member, err := r.agent(agent.Members[0].Agent); err == nil {
			agent = member
		}
	}
	for _, m := range agent.AllModels() {
		if err := budget.CheckPrice(m, limits); err != nil {
			return Invalid("agent %s: %v", agent.Name, err)
		}
	}
	req := &model.Request{Instructions: agent.Instructions, Messages: []*model.Message{{Parts: in.Parts}}}
	if listed := agent.listed.Load(); listed != nil { // no server is started just for an estimate
		req.Tools = (*listed)[0].toolset.Shown()
	}
	grant, err := r.Calls.Ledger.Size(ctx, budget.Call{Model: agent.Models[0], InputTokens: budget.RequestTokens(req)}, limits)
	if err == nil && grant.Refused {
		return &budget.ExceededError{Budget: *grant.Bound.Budget, Renews: grant.Bound.Renews}
	}
	return err
}

// Inherited returns the lowest limits on cost and tokens among the runs above a run or, for a fork, above its original.
func (r *Reader) Inherited(ctx context.Context, id string) (journal.Limits, error) {
	started, err := r.Started(ctx, id)
	if err != nil {
		return journal.Limits{}, err
	}
	limits := started.Fork.Limits
	for _, above := range started.Ancestry.Runs {
		row, err := r.Get(ctx, above)
		if err != nil {
			return journal.Limits{}, err
		}
		limits = limits.Within(summaryOf(row).Limits)
	}
	return limits, nil
}
