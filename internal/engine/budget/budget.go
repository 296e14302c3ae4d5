// Package budget makes a limit on cost or tokens a ceiling. It is pure: it reads no store and no clock.
//
// The life of a reservation:
//
//  1. Before a model call, [Size] works out its worst case: the input's estimate, and the longest
//     reply that every limit above it can pay for. That length is sent as the reply's cap.
//  2. The store holds that much, if it still fits beside what other calls hold. If it does not,
//     the call waits for those to settle.
//  3. When the call ends, its hold is released and what it used is charged, in one write.
//  4. If its process dies first, nobody knows what it used, so the whole hold is charged.
//
// Spending never falls. So a call that does not fit beside what has been spent never will, and
// ends its run, whereas one that only does not fit beside other holds may well fit later.
package budget

import (
	"cmp"
	"math"
	"time"

	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// Lengths of a reply, in tokens.
const (
	// minReply is the smallest cap that every provider takes.
	minReply = 16
	// ampleReply is enough for nearly any reply. A call takes a share that small so that others can
	// go at once, and is made again with all that is left if its reply does not fit.
	ampleReply = 16_384
	// assumedReply is the cap for a model whose longest reply is not known, unless boundlessReply fits too.
	assumedReply   = 128_000
	boundlessReply = 1_000_000
)

// lonePart is how much of a budget's room a call may hold while no other is in flight.
const lonePart = 0.25

// The names of the limits, as a run's result gives them.
const (
	LimitCost   = "cost"
	LimitTokens = "tokens"
	LimitBudget = "budget"
)

// Limit is one bound on a call.
type Limit struct {
	store.Limit
	// Shares is how many calls may want to draw on a run's limit at once. Zero is one.
	Shares int
	// Above is how many levels above the calling run the limit's own run is.
	Above int
	// Spent is what the account is known to have spent, where that may be more than the ledger says.
	Spent store.Amount

	// For a budget over time: the budget, and when it starts afresh.
	Budget *Budget
	Renews time.Time
}

// Call is a model call that is about to be made.
type Call struct {
	Model       model.Info
	InputTokens int // an estimate that errs high
	MaxTokens   int // the cap that the request already has; zero is none
	// RefusedCap is the lowest cap that the model has refused as too high. Its replies are shorter than that.
	RefusedCap int
	// Whole says that a share was too small for the reply, so the call needs room for the longest.
	Whole bool
}

// Grant is what the limits allow a call.
type Grant struct {
	// Wait says that the call does not fit beside other calls in flight.
	Wait bool
	// Refused says that the call does not fit at all. Bound and Name say under what.
	Refused bool

	// Worst is what to hold.
	Worst model.Usage
	// Cap is the cap to send. It is zero if there is room for any reply, and the request stays as it is.
	Cap int
	// Shared says that the Cap leaves room for other calls, so that a reply which it cuts is worth asking for again.
	Shared bool

	// Bound is the limit that set the Cap or refused the call, and Name its name. Both are empty
	// if the Cap is less than the limits could pay for.
	Bound *Limit
	Name  string
	// Spent is what the Bound's account has spent, and Needed the least that its limit must be for the run to go on.
	Spent, Needed store.Amount
}

// Size decides what a call may use, given the balance of each limit's account.
func Size(call Call, limits []Limit, balances []store.Balance) Grant {
	r := roomFor(call, limits, balances)
	longest := call.longestReply()
	shortest := min(minReply, longest)
	needed := r.spent.Add(store.AmountOf(call.worst(shortest)))
	if r.affordable < shortest {
		return Grant{Refused: true, Bound: r.bound, Name: r.name, Spent: r.spent, Needed: needed}
	}

	most := min(longest, r.affordable)
	full := min(most, call.highestCap()) // no cap could allow a longer reply
	least := min(most, ampleReply)
	if call.Whole {
		least = full
	}
	if r.free < least {
		return Grant{Wait: true}
	}
	reply := min(most, r.free)
	// With less, a share would leave room neither for another call nor for a longer second attempt.
	if r.affordable >= 2*ampleReply {
		reply = min(reply, max(r.share, least))
	}
	if reply == longest {
		return Grant{Worst: call.worst(reply)}
	}

	reply = min(reply, full)
	grant := Grant{Worst: call.worst(reply), Cap: reply, Shared: reply < full}
	if reply == r.affordable {
		grant.Bound, grant.Name, grant.Spent = r.bound, r.name, r.spent
		grant.Needed = needed.Add(store.AmountOf(grant.Worst))
	}
	return grant
}

// room is how long a reply the limits can pay for, in tokens.
type room struct {
	affordable int // beside what has been spent
	free       int // beside what other calls hold too
	share      int // leaving enough for calls that are yet to come

	// The limit that sets affordable, its name, and what its account has spent.
	bound *Limit
	name  string
	spent store.Amount
}

func roomFor(call Call, limits []Limit, balances []store.Balance) room {
	r := room{affordable: math.MaxInt, free: math.MaxInt, share: math.MaxInt}
	for i, l := range limits {
		spent := l.spent(balances[i])
		affordable, name := call.fit(l, spent, 1)
		if affordable < r.affordable {
			r.affordable = affordable
			r.bound, r.name, r.spent = &limits[i], name, spent
		}
		free, _ := call.fit(l, spent.Add(balances[i].Held), 1)
		r.free = min(r.free, free)
		share, _ := call.fit(l, spent, l.part(free, affordable))
		r.share = min(r.share, share)
	}
	return r
}

// part returns how much of what is unspent a call may take, from 0 to 1.
func (l Limit) part(free, affordable int) float64 {
	if l.Budget == nil {
		return 1 / float64(max(l.Shares, 1))
	}
	// Nobody knows how many calls will draw on a budget. With the square, the nth at once gets about
	// 4/(n+3)² of it: a lone call has plenty, and the parts of a crowd never add up to all.
	unheld := float64(max(free, 0)) / float64(max(affordable, 1))
	return lonePart * unheld * unheld
}

// Percent returns how much of the limit an amount takes.
func (l Limit) Percent(a store.Amount) (percent float64) {
	if l.Max.Tokens > 0 {
		percent = 100 * float64(a.Tokens) / float64(l.Max.Tokens)
	}
	if l.Max.CostUSD > 0 {
		percent = max(percent, 100*a.CostUSD/l.Max.CostUSD)
	}
	return percent
}

func (l Limit) spent(b store.Balance) store.Amount {
	return store.Amount{Tokens: max(l.Spent.Tokens, b.Spent.Tokens), CostUSD: max(l.Spent.CostUSD, b.Spent.CostUSD)}
}

// fit returns the longest reply that a part of what is left can pay for,
// and the name of the limit that makes it so. It is negative if the input alone costs more.
func (c Call) fit(l Limit, used store.Amount, part float64) (tokens int, name string) {
	tokens = math.MaxInt
	if l.Max.Tokens > 0 {
		left := l.Max.Tokens - used.Tokens
		if part < 1 { // all of a very high limit would not survive being a float
			left = int(float64(left) * part)
		}
		tokens, name = left-c.InputTokens, LimitTokens
	}
	if l.Max.CostUSD > 0 {
		paid := c.buys((l.Max.CostUSD - used.CostUSD) * part)
		if paid < tokens {
			tokens, name = paid, LimitCost
		}
	}
	if l.Budget != nil {
		name = LimitBudget
	}
	return tokens, name
}

// buys returns how many tokens of reply an amount pays for, after the input.
func (c Call) buys(usd float64) int {
	if c.Model.Price == nil {
		return -1 // it could cost anything
	}
	usd -= c.worst(0).CostUSD
	rate := c.Model.Price.At(c.InputTokens).Output
	switch {
	case usd < 0:
		return -1
	case usd/1e6 >= rate: // it is free, or buys so many that the division could overflow
		return math.MaxInt
	}
	return int(usd / rate * 1e6)
}

// worst prices a call as if none of its input were cached, and all of it were written to a cache.
func (c Call) worst(replyTokens int) model.Usage {
	u := model.Usage{InputTokens: c.InputTokens, OutputTokens: replyTokens, Unpriced: c.Model.Price == nil}
	if c.Model.Price != nil {
		rates := c.Model.Price.At(c.InputTokens)
		u.CostUSD = (float64(c.InputTokens)*max(rates.Input, rates.CacheWrite) + float64(replyTokens)*rates.Output) / 1e6
	}
	return u
}

// longestReply is the most that the model can write if troupe adds no cap.
func (c Call) longestReply() int {
	m := c.Model
	longest := cmp.Or(c.MaxTokens, m.MaxTokens, m.LongestReply, m.ContextWindow, boundlessReply)
	return min(longest, cmp.Or(c.RefusedCap, longest))
}

// highestCap is the highest cap that the model is likely to take. Many refuse one that they could not reach.
func (c Call) highestCap() int {
	m := c.Model
	switch {
	case c.RefusedCap > 0:
		return max(c.RefusedCap/2, minReply)
	case c.MaxTokens > 0 || m.MaxTokens > 0 || m.LongestReply > 0:
		return c.longestReply()
	case m.ContextWindow > 0:
		return min(max(m.ContextWindow-c.InputTokens, m.ContextWindow/4), assumedReply)
	}
	return assumedReply
}
