package modelcall

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// Recheck says when a call that has waited for room since a time looks again, since another process may have made some.
func Recheck(since time.Time) <-chan time.Time {
	return time.After(min(max(time.Since(since)/4, 50*time.Millisecond), time.Second))
}

// Ledger makes reservations for one pack.
type Ledger struct {
	Store   store.Ledger
	Pack    string
	Budgets []budget.Budget
	// Alert, if set, hears again and again of a budget that is nearly or wholly used up.
	Alert func(context.Context, Alert)

	mu      sync.Mutex
	settled chan struct{} // closed by the next call that settles in this process
}

// The shares of a budget, in percent, at which there is an Alert.
const (
	NearlySpent = 80
	AllSpent    = 100
)

// Alert tells how far a budget has been used. It is AllSpent once it has stopped a call, since a
// ceiling is approached but never quite reached.
type Alert struct {
	budget.Limit
	Percent int
	Spent   store.Amount
}

// Limits returns the budgets that a payer is under now.
func (l *Ledger) Limits(payer store.Payer) []budget.Limit {
	return budget.Limits(l.Budgets, payer, time.Now())
}

// Size says what the limits allow a call, and reserves nothing.
func (l *Ledger) Size(ctx context.Context, call budget.Call, limits []budget.Limit) (budget.Grant, error) {
	accounts := make([]store.Account, len(limits))
	for i, limit := range limits {
		accounts[i] = limit.Account
	}
	balances, err := l.Store.Balances(ctx, accounts)
	if err != nil {
		return budget.Grant{}, err
	}
	grant := budget.Size(call, limits, balances)
	if grant.Refused {
		l.Stopped(ctx, grant)
	}
	return grant, nil
}

// Reserver stores a hold, as store.Writer does for a run.
type Reserver func(ctx context.Context, hold store.Hold, limits []store.Limit) error

// Reserve tries once to hold a call's worst case under an ID. Unless the grant says Wait or
// Refused, the hold is stored, and whoever makes the call must release it.
func (l *Ledger) Reserve(
	ctx context.Context, reserve Reserver, id string, call budget.Call, limits []budget.Limit,
) (budget.Grant, error) {
	grant, err := l.Size(ctx, call, limits)
	if err != nil || grant.Wait || grant.Refused {
		return grant, err
	}
	bounds := make([]store.Limit, len(limits))
	for i, limit := range limits {
		bounds[i] = limit.Limit
	}
	hold := store.Hold{ID: id, Charge: store.Charge{Time: time.Now(), Model: call.Model.Name, Usage: grant.Worst}}
	err = reserve(ctx, hold, bounds)
	if errors.Is(err, store.ErrNoRoom) {
		return budget.Grant{Wait: true}, nil // another call has taken the room since Size
	}
	return grant, err
}

// NextSettled returns a channel that is closed when a hold is next released in this process.
// Take it before the Reserve that may have to wait, or the release could be missed.
func (l *Ledger) NextSettled() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.settled == nil {
		l.settled = make(chan struct{})
	}
	return l.settled
}

// Settled is told once a payer's hold is released and its charge is stored.
func (l *Ledger) Settled(ctx context.Context, payer store.Payer) {
	l.mu.Lock()
	if l.settled != nil {
		close(l.settled)
		l.settled = nil
	}
	l.mu.Unlock()

	if l.Alert == nil {
		return
	}
	for _, limit := range l.Limits(payer) {
		balances, err := l.Store.Balances(ctx, []store.Account{limit.Account})
		if err == nil && limit.Percent(balances[0].Spent) >= NearlySpent { // after a failure, the next call looks again
			l.Alert(ctx, Alert{limit, NearlySpent, balances[0].Spent})
		}
	}
}

// Stopped is told of a grant that has refused a call, or cut its reply short.
func (l *Ledger) Stopped(ctx context.Context, grant budget.Grant) {
	if l.Alert == nil || grant.Name != budget.LimitBudget {
		return
	}
	// A call that would not fit in the whole budget says nothing of how much is left.
	own := grant.Bound.Percent(grant.Needed) - grant.Bound.Percent(grant.Spent)
	if grant.Refused && own > AllSpent {
		return
	}
	l.Alert(ctx, Alert{*grant.Bound, NearlySpent, grant.Spent})
	l.Alert(ctx, Alert{*grant.Bound, AllSpent, grant.Spent})
}

// Purse pays for calls that are not a run's turns.
type Purse interface {
	// Reserve tries once, as Ledger.Reserve does. Where no limit applies, it stores nothing.
	Reserve(ctx context.Context, id string, call budget.Call) (budget.Grant, error)
	// Settle records an attempt's outcome, and releases its hold if it has one.
	Settle(ctx context.Context, id string, m model.Info, reply *model.Reply, err error) error
}
