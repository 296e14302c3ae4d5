package modelcall

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// CodeBudgetExceeded is the Code of the error for a call that a budget over time has no room for.
const CodeBudgetExceeded = "budget_exceeded"

// pay reserves, attempts and settles. It is for callers that can block while other calls hold the room.
// They cannot be asked again after a reply that was cut short, so a call takes no mere share.
func (p *Path) pay(ctx context.Context, c Call, purse Purse) (*model.Reply, error) {
	sizing := budget.Call{
		Model: c.Model.Info(), InputTokens: budget.RequestTokens(c.Request), MaxTokens: c.Request.MaxTokens, Whole: true,
	}
	for {
		id := rand.Text()
		grant, err := p.awaitRoom(ctx, purse, id, sizing)
		if err != nil {
			return nil, err
		}
		c.Grant = grant
		reply, err := p.Attempt(ctx, &c)
		if err := purse.Settle(context.WithoutCancel(ctx), id, sizing.Model, reply, err); err != nil {
			return nil, err
		}
		if !grant.RefusesCap(err) {
			if err == nil && reply.Stop == model.StopLength {
				p.Ledger.Stopped(ctx, grant)
			}
			return reply, err
		}
		sizing.RefusedCap = grant.Cap
	}
}

func (p *Path) awaitRoom(ctx context.Context, purse Purse, id string, sizing budget.Call) (budget.Grant, error) {
	began := time.Now()
	for {
		settled := p.Ledger.NextSettled()
		grant, err := purse.Reserve(ctx, id, sizing)
		switch {
		case err != nil:
			return grant, err
		case grant.Refused:
			return grant, refusalOf(grant)
		case !grant.Wait:
			return grant, nil
		}
		select {
		case <-settled:
		case <-Recheck(began):
		case <-ctx.Done():
			return grant, ctx.Err()
		}
	}
}

func refusalOf(grant budget.Grant) error {
	if grant.Name != budget.LimitBudget {
		return fmt.Errorf("the run has reached its limit on %s", grant.Name)
	}
	exceeded := budget.ExceededError{Budget: *grant.Bound.Budget, Renews: grant.Bound.Renews}
	return &model.Error{
		Fault: model.Permanent, Code: CodeBudgetExceeded, Message: exceeded.Error(),
		Status: http.StatusTooManyRequests, RetryAfter: time.Until(exceeded.Renews),
	}
}

// directPurse pays for a user's calls outside any run, under the pack's budgets.
type directPurse struct {
	ledger *Ledger
	payer  store.Payer
}

func (p directPurse) Reserve(ctx context.Context, id string, call budget.Call) (budget.Grant, error) {
	limits := p.ledger.Limits(p.payer)
	if len(limits) == 0 {
		return budget.Grant{}, nil
	}
	if err := budget.CheckPrice(call.Model, limits); err != nil {
		return budget.Grant{}, err
	}
	reserve := func(ctx context.Context, hold store.Hold, limits []store.Limit) error {
		return p.ledger.Store.Reserve(ctx, p.payer, hold, limits)
	}
	return p.ledger.Reserve(ctx, reserve, id, call, limits)
}

func (p directPurse) Settle(ctx context.Context, id string, m model.Info, reply *model.Reply, err error) error {
	charge := store.Charge{Time: time.Now(), Model: m.Name, Usage: Used(reply, err)}
	if err := p.ledger.Store.Settle(ctx, p.payer, id, charge); err != nil {
		return fmt.Errorf("recording what the call used: %w", err)
	}
	p.ledger.Settled(ctx, p.payer)
	return nil
}
