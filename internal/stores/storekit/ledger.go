package storekit

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// Hold is a stored hold.
type Hold struct {
	store.Hold
	store.Payer
	Runs []string // its run and that run's ancestors; none for a call that has no run
	Lost bool
}

// SlotOf returns the start of the ledger's slot that holds t.
func SlotOf(t time.Time) time.Time { return t.UTC().Truncate(store.Slot) }

// Pays reports whether a payer's charges belong to an account over time.
func Pays(p store.Payer, a store.Account) bool {
	return (a.Pack == "" || a.Pack == p.Pack) && (a.User == nil || *a.User == p.User) && (a.Agent == nil || *a.Agent == p.Agent)
}

// Balance adds an account's holds to what has been charged to it.
func Balance(a store.Account, charged store.Amount, holds []Hold) store.Balance {
	b := store.Balance{Spent: charged}
	for _, h := range holds {
		amount := store.AmountOf(h.Usage)
		switch {
		case a.Run != "" && !slices.Contains(h.Runs, a.Run):
		case a.Run == "" && !Pays(h.Payer, a):
		case !h.Lost:
			b.Held = b.Held.Add(amount)
		case a.Run != "" || !h.Time.Before(SlotOf(a.Since)):
			b.Spent = b.Spent.Add(amount)
		}
	}
	return b
}

// Accounts returns the account of each limit.
func Accounts(limits []store.Limit) []store.Account {
	accounts := make([]store.Account, len(limits))
	for i, l := range limits {
		accounts[i] = l.Account
	}
	return accounts
}

// CheckRoom fails with store.ErrNoRoom unless a hold fits under each limit, given its account's balance.
func CheckRoom(hold store.Hold, limits []store.Limit, balances []store.Balance) error {
	const rounding = 1e-9 // of a sum of costs
	for i, l := range limits {
		total := balances[i].Spent.Add(balances[i].Held).Add(store.AmountOf(hold.Usage))
		if l.Max.Tokens > 0 && total.Tokens > l.Max.Tokens || l.Max.CostUSD > 0 && total.CostUSD > l.Max.CostUSD+rounding {
			return store.ErrNoRoom
		}
	}
	return nil
}

// Spent returns the sum of a change's charges.
func Spent(c store.Change) (sum model.Usage) {
	for _, charge := range c.Charges {
		sum = sum.Add(charge.Usage)
	}
	return sum
}

// Report sums entries by user, agent and model, together with the holds that an account lost before until.
func Report(a store.Account, until time.Time, entries []store.Entry, holds []Hold) []store.Entry {
	for _, h := range holds {
		if h.Lost && Pays(h.Payer, a) && !h.Time.Before(SlotOf(a.Since)) && h.Time.Before(until) {
			h.Usage.Estimated = true
			entries = append(entries, store.Entry{User: h.User, Agent: h.Agent, Model: h.Model, Usage: h.Usage})
		}
	}
	sums := map[[3]string]store.Entry{}
	for _, e := range entries {
		key := [3]string{e.User, e.Agent, e.Model}
		e.Runs += sums[key].Runs
		e.Usage = e.Usage.Add(sums[key].Usage)
		sums[key] = e
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b store.Entry) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Agent, b.Agent), cmp.Compare(a.Model, b.Model))
	})
}

// Books reports whether a charge belongs in the ledger. A call that used nothing leaves no line.
func Books(c store.Charge) bool { return store.AmountOf(c.Usage) != store.Amount{} }
