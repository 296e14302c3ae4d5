package runner

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// This file is the runner's part in an outage, whose life loop/outage.go tells.
//
// A try is held in the batch, unstored, for as long as it has changed nothing that matters. If it
// ends in another wait, it is dropped: the stored wait stays open, and only the row's WakeAt moves.
// That is safe because such a try has spent nothing and called no tool.

// Serve tells the runner that a worker takes every run of the pack as it comes due.
// From then on its runs outlast outages, and those of a model that is down are held back.
func (r *Runner) Serve() { r.served.Store(true) }

// fruitless reports whether an event may be dropped with the rest of a try.
func fruitless(body journal.Body) bool {
	switch b := body.(type) {
	case *journal.ModelFailed:
		return b.Usage.InputTokens+b.Usage.OutputTokens == 0 && b.Usage.CostUSD == 0
	case *journal.WaitOpened:
		return b.ForOutage()
	case *journal.ModelSwitched, *journal.ModelConceded:
		return true
	}
	return false
}

// beginTry closes the wait of an outage, whose deadline has come.
func (x *execution) beginTry(expired *journal.WaitClosed) error {
	// After a takeover the try is stored, so that it counts against the run if it kills this process too.
	alone := len(x.batch.events) == 0 && len(x.calls) == 0 && !x.row.Orphaned
	err := x.record(expired)
	x.trying, x.stale = alone, true
	return err
}

// commitTry is commit for a try that has got nowhere so far. It stores none of its events.
func (x *execution) commitTry(ctx context.Context, state store.State) error {
	x.released = state != store.Running
	x.batch.CaughtUp = false // a message can wait for the turn after a try
	if !x.released && len(x.batch.Release) == 0 {
		return nil
	}
	change := x.change(state)
	change.Events, change.Open, change.Close, change.Charges = nil, nil, nil, nil
	if err := x.write(ctx, change); err != nil {
		return err
	}
	x.batch.Release = nil
	return nil
}

// admit returns the failure of an attempt that is not to be made, because its model is down.
// An attempt that a person has asked for is always made.
func (x *execution) admit(info model.Info, req *model.Request) error {
	if !x.world.Served || x.world.RetryFor == 0 || req.Insist {
		return nil
	}
	asker := modelcall.Waiter
	if x.state.OutageSince().IsZero() {
		asker = modelcall.Newcomer
	}
	return x.r.Calls.Health.Admit(info.Name, asker)
}

// outageSummary is enough to tell, without a run's journal, that its next try would be held back.
type outageSummary struct {
	Since  time.Time `json:"since"`
	Models []string  `json:"models"`
}

func (x *execution) outageSummary() *outageSummary {
	if wait := x.state.OutageWait(); wait != nil && len(wait.Models) > 0 {
		return &outageSummary{Since: x.state.OutageSince(), Models: wait.Models}
	}
	return nil
}

// parkAgain parks a run that has just woken, if all of its models are still down, and reports
// whether it did. So a wake costs the same however long the run's journal is.
func (x *execution) parkAgain(ctx context.Context) (bool, error) {
	row := x.row
	// A run that is queued or being cancelled has more to do than wait.
	waits := row.Status == string(journal.RetryRequired) && row.State != store.Ended && !row.Cancel && !row.Orphaned
	if !waits || !x.world.Served {
		return false, nil
	}
	outage := summaryOf(row).Outage
	if outage == nil || time.Since(outage.Since) >= x.world.RetryFor {
		return false, nil
	}
	for _, name := range outage.Models {
		if !x.r.Calls.Health.HoldsBack(name, modelcall.Waiter) {
			return false, nil
		}
	}
	if inbox, err := x.readInbox(ctx); err != nil || len(inbox.Messages) > 0 { // the store would not let it park
		return err != nil, err
	}
	pause := loop.OutagePause(time.Since(outage.Since))
	x.released = true
	return true, x.write(ctx, store.Change{
		State: store.Parked, Status: string(journal.RetryRequired), WakeAt: now().Add(pause - rand.N(pause/4)),
		Turns: row.Turns, ToolCalls: row.ToolCalls,
	})
}
