package budget

import (
	"cmp"
	"fmt"
	"time"

	"github.com/troupe/troupe/store"
)

// Period is how long a Budget lasts before it starts afresh.
type Period string

// The periods. Each follows the calendar.
const (
	Hour  Period = "hour"
	Day   Period = "day"
	Month Period = "month"
)

// Each says whom a Budget is for. Empty is the whole pack together.
type Each string

// Those who can have a budget each.
const (
	EachUser  Each = "user"
	EachAgent Each = "agent"
)

// Budget bounds spending over time.
type Budget struct {
	Per  Period
	Each Each
	Max  store.Amount
	Zone *time.Location // nil is UTC
}

// Bounds returns the start of the period that holds now, and the start of the next.
func (b Budget) Bounds(now time.Time) (start, end time.Time) {
	now = now.In(cmp.Or(b.Zone, time.UTC))
	year, month, day := now.Date()
	switch b.Per {
	case Hour:
		// The clock's own hour would be ambiguous on the night that it is put back.
		_, offset := now.Zone()
		shift := time.Duration(offset) * time.Second
		start = now.Add(shift).Truncate(time.Hour).Add(-shift)
		return start, start.Add(time.Hour)
	case Day:
		return StartOfDay(year, month, day, now.Location()), StartOfDay(year, month, day+1, now.Location())
	default:
		return StartOfDay(year, month, 1, now.Location()), StartOfDay(year, month+1, 1, now.Location())
	}
}

// StartOfDay returns a day's first moment. That is not midnight where the clocks skip it.
func StartOfDay(year int, month time.Month, day int, zone *time.Location) time.Time {
	start := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if noon := time.Date(year, month, day, 12, 0, 0, 0, zone); start.Day() != noon.Day() {
		_, start = start.ZoneBounds()
	}
	return start
}

// Limit returns the budget as it bounds a payer now.
func (b Budget) Limit(payer store.Payer, now time.Time) Limit {
	start, end := b.Bounds(now)
	account := store.Account{Pack: payer.Pack, Since: start}
	switch b.Each {
	case EachUser:
		account.User = &payer.User
	case EachAgent:
		account.Agent = &payer.Agent
	}
	return Limit{Limit: store.Limit{Account: account, Max: b.Max}, Budget: &b, Renews: end}
}

// Limits returns the budgets as they bound a payer now. A call that is for no agent is under no agent's budget.
func Limits(budgets []Budget, payer store.Payer, now time.Time) (limits []Limit) {
	for _, b := range budgets {
		if b.Each != EachAgent || payer.Agent != "" {
			limits = append(limits, b.Limit(payer, now))
		}
	}
	return limits
}

// String says what the budget allows, such as "$2 per day for each user".
func (b Budget) String() string {
	var amount string
	switch {
	case b.Max.Tokens == 0:
		amount = fmt.Sprintf("$%g", b.Max.CostUSD)
	case b.Max.CostUSD == 0:
		amount = fmt.Sprintf("%d tokens", b.Max.Tokens)
	default:
		amount = fmt.Sprintf("$%g and %d tokens", b.Max.CostUSD, b.Max.Tokens)
	}
	amount += " per " + string(b.Per)
	if b.Each != "" {
		amount += " for each " + string(b.Each)
	}
	return amount
}
