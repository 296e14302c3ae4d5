package runner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/store"
)

// BudgetUse says how much of a budget has been used in its present period.
type BudgetUse struct {
	Budget string        `json:"description"`
	Per    budget.Period `json:"per"`
	Each   budget.Each   `json:"each,omitempty"`
	User   *string       `json:"user,omitempty"`
	Agent  *string       `json:"agent,omitempty"`
	Cost   float64       `json:"cost,omitempty"`
	Tokens int           `json:"tokens,omitempty"`

	Percent     int       `json:"percent"`
	SpentCost   float64   `json:"spent_cost_usd"`
	SpentTokens int       `json:"spent_tokens"`
	Renews      time.Time `json:"renews"`
}

// UseOf describes a budget's limit, of which so much has been spent.
func UseOf(l budget.Limit, spent store.Amount) BudgetUse {
	return BudgetUse{
		Budget: l.Budget.String(), Per: l.Budget.Per, Each: l.Budget.Each,
		User: l.User, Agent: l.Agent, Cost: l.Max.CostUSD, Tokens: l.Max.Tokens,
		Percent: wholePercent(l.Percent(spent)), SpentCost: spent.CostUSD, SpentTokens: spent.Tokens, Renews: l.Renews,
	}
}

// wholePercent rounds to the nearest, but never up to 100, which says that a budget is used up.
func wholePercent(percent float64) int {
	if percent < 100 {
		return min(int(math.Round(percent)), 99)
	}
	return int(math.Round(percent))
}

// alert stores a webhook event for a budget, once for each period and level. A budget that has been
// raised starts afresh. After a failure, the next call under the budget alerts again.
func (r *Runner) alert(ctx context.Context, a modelcall.Alert) {
	use := UseOf(a.Limit, a.Spent)
	use.Percent = a.Percent
	var whose string
	for _, name := range []*string{a.User, a.Agent} {
		if name != nil {
			whose = *name
		}
	}
	// One record for each budget and level holds the period that was last told of.
	scope, key := "budgets/"+r.pack, HashID(a.Budget.String(), whose, fmt.Sprint(a.Percent))
	period := a.Since.UTC().Format(time.RFC3339)
	told, err := r.store.Record(ctx, scope, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) || string(told.Value) == period {
		return
	}

	event := WebhookEvent{ID: "budget-" + HashID(r.pack, key, period), Type: "budget.warning", Time: now(), Budget: &use}
	if a.Percent == modelcall.AllSpent {
		event.Type = "budget.exceeded"
	}
	value, _ := plainjson.Marshal(event) // strings, numbers and times always encode
	// The event is stored first. A crash or a race between the two writes repeats it, under the same ID.
	_, err = r.store.PutRecord(ctx, store.Record{Scope: WebhookScope(r.pack), Key: event.ID, Value: value})
	if ignore(err, store.ErrExists) == nil {
		_, _ = r.store.PutRecord(ctx, store.Record{Scope: scope, Key: key, Value: []byte(period), Version: told.Version})
	}
}
