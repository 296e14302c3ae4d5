package runner

import (
	"context"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/store"
)

// Obstacle says what would keep a user's run of an agent from starting now, whatever its input. It starts no server.
func (r *Runner) Obstacle(ctx context.Context, owner, name string) error {
	agent, err := r.agent(name)
	if err != nil {
		return err
	}
	return r.checkBudgets(ctx, agent, Input{Agent: name, Owner: owner})
}

// ObstacleToResuming is Obstacle for a top-level run that has reached a limit, whose next call is larger than a first.
func (r *Runner) ObstacleToResuming(ctx context.Context, top store.Run) error {
	stopped, err := r.store.List(ctx, store.Filter{Root: top.ID, Statuses: []string{string(journal.LimitReached)}})
	if err != nil {
		return err
	}
	// Spending only grows, so a budget that stopped a run has no room until it is changed or renews.
	for _, limit := range r.Calls.Ledger.Limits(store.PayerOf(top)) {
		for _, run := range stopped {
			if end := summaryOf(run).End; end != nil && end.Budget != nil && *end.Budget == loop.PeriodOf(limit) {
				return &budget.ExceededError{Budget: *limit.Budget, Renews: limit.Renews}
			}
		}
	}
	return r.Obstacle(ctx, top.Owner, top.Agent)
}
