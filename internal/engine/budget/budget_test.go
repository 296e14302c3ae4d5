package budget

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// smart costs a cent for 10,000 tokens of input, and for 1,000 of output.
var smart = model.Info{Name: "smart", LongestReply: 64_000, Price: &model.Price{Input: 1, Output: 10}}

func dollars(usd float64) store.Amount { return store.Amount{CostUSD: usd} }

func TestSize(t *testing.T) {
	unknown := model.Info{Price: smart.Price}
	tiered := model.Info{LongestReply: 64_000, Price: &model.Price{Input: 1, Output: 10, Tiers: []model.Tier{{Above: 5000, Input: 2, Output: 20}}}}
	caching := model.Info{LongestReply: 64_000, Price: &model.Price{Input: 1, CacheWrite: 3, Output: 10}}
	const wait, refused = -1, -2
	for name, c := range map[string]struct {
		call    Call
		max     store.Amount
		shares  int
		balance store.Balance
		cap     int
		name    string
	}{
		"with room, nothing changes":                  {call: Call{Model: smart}, max: dollars(1)},
		"the cap is what is left":                     {call: Call{Model: smart}, max: dollars(0.5), balance: store.Balance{Spent: dollars(0.25)}, cap: 24_000, name: "cost"},
		"a cap of its own that fits stays":            {call: Call{Model: smart, MaxTokens: 500}, max: dollars(0.02)},
		"the input alone is too dear":                 {call: Call{Model: smart}, max: dollars(0.009), cap: refused, name: "cost"},
		"tokens count the input":                      {call: Call{Model: smart}, max: store.Amount{Tokens: 10_500}, cap: 500, name: "tokens"},
		"a long prompt is priced by tier":             {call: Call{Model: tiered}, max: dollars(0.04), cap: 1000, name: "cost"},
		"the input may be written to cache":           {call: Call{Model: caching}, max: dollars(0.04), cap: 1000, name: "cost"},
		"it waits for what others hold":               {call: Call{Model: smart}, max: dollars(0.5), balance: store.Balance{Held: dollars(0.49)}, cap: wait},
		"siblings take shares":                        {call: Call{Model: smart}, max: dollars(4.8), shares: 16, cap: 29_000},
		"a share is never tiny":                       {call: Call{Model: smart}, max: dollars(0.5), shares: 512, cap: ampleReply},
		"a share that leaves too little is not taken": {call: Call{Model: smart}, max: dollars(0.3), shares: 2, cap: 29_000, name: "cost"},
		"after a cut it takes all":                    {call: Call{Model: smart, Whole: true}, max: dollars(0.5), shares: 512, cap: 49_000, name: "cost"},
		"an unknown model gets a likely cap":          {call: Call{Model: unknown}, max: dollars(5), cap: assumedReply},
		"a refused cap bounds the reply":              {call: Call{Model: unknown, RefusedCap: assumedReply}, max: dollars(5)},
		"a free model has room":                       {call: Call{Model: model.Info{Price: &model.Price{}}}, max: dollars(0.01)},
		"an unknown price has none":                   {call: Call{}, max: dollars(100), cap: refused, name: "cost"},
	} {
		c.call.InputTokens = 10_000
		grant := Size(c.call, []Limit{{Limit: store.Limit{Max: c.max}, Shares: c.shares}}, []store.Balance{c.balance})
		got := grant.Cap
		if grant.Wait {
			got = wait
		} else if grant.Refused {
			got = refused
		}
		// A cap is rounded down.
		if got != c.cap && (c.cap <= 0 || got != c.cap-1) || grant.Name != c.name {
			t.Errorf("%s: got %+v, want %d under %q", name, grant, c.cap, c.name)
		}
	}
}

func TestABudgetWithRoomLeavesALoneCallAsItIsAndLetsACrowdGoAtOnce(t *testing.T) {
	boundless := model.Info{Price: &model.Price{Input: 3, Output: 15}}
	for name, c := range map[string]struct {
		call   Call
		max    store.Amount
		atOnce int
	}{
		"turns":                {Call{Model: boundless}, dollars(200), 100},
		"calls of the gateway": {Call{Model: boundless, Whole: true}, dollars(200), 50},
		"a user's turns":       {Call{Model: smart}, dollars(3), 10},
		"tokens":               {Call{Model: smart}, store.Amount{Tokens: 5_000_000}, 100},
	} {
		c.call.InputTokens = 1000
		limits := []Limit{Budget{Per: Day, Max: c.max}.Limit(store.Payer{}, time.Now())}
		var held store.Amount
		for n := range c.atOnce {
			grant := Size(c.call, limits, []store.Balance{{Held: held}})
			if grant.Wait || grant.Refused || n == 0 && grant.Cap != 0 {
				t.Fatalf("%s: beside %d others, a call gets %+v", name, n, grant)
			}
			held = held.Add(store.AmountOf(grant.Worst))
		}
	}
}

func TestAGrantAlwaysFitsAndNobodyWaitsAlone(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	some := func(most int) int { return dice.IntN(2) * dice.IntN(most) }
	amount := func() store.Amount { return store.Amount{Tokens: some(200_000), CostUSD: float64(some(1000)) / 1000} }
	for range 20_000 {
		call := Call{Model: smart, InputTokens: dice.IntN(50_000), MaxTokens: some(5000), RefusedCap: some(50_000), Whole: dice.IntN(2) == 0}
		call.Model.LongestReply, call.Model.ContextWindow = some(100_000), some(200_000)
		var limits []Limit
		var balances []store.Balance
		var held store.Amount
		for range 1 + dice.IntN(3) {
			limits = append(limits, Limit{Limit: store.Limit{Max: amount()}, Shares: dice.IntN(20)})
			if dice.IntN(2) == 0 {
				limits[len(limits)-1].Budget = &Budget{}
			}
			balances = append(balances, store.Balance{Spent: amount(), Held: amount()})
			held = held.Add(balances[len(balances)-1].Held)
		}
		grant := Size(call, limits, balances)
		if grant.Wait && held == (store.Amount{}) {
			t.Fatalf("%+v waits under %+v with nothing held", call, limits)
		}
		if grant.Wait || grant.Refused {
			continue
		}
		if grant.Cap != grant.Worst.OutputTokens && grant.Worst.OutputTokens != call.longestReply() {
			t.Fatalf("%+v could write more than the %+v that it holds", call, grant)
		}
		for i, l := range limits {
			total := balances[i].Spent.Add(balances[i].Held).Add(store.AmountOf(grant.Worst))
			if l.Max.Tokens > 0 && total.Tokens > l.Max.Tokens || l.Max.CostUSD > 0 && total.CostUSD > l.Max.CostUSD+1e-9 {
				t.Fatalf("%+v takes %+v past %+v", grant, balances[i], l.Max)
			}
		}
	}
}

func TestPeriodsFollowTheLocalCalendar(t *testing.T) {
	for _, c := range []struct {
		per             Period
		zone            string
		now, start, end string
	}{
		{Day, "UTC", "2026-10-20T23:59:59Z", "2026-10-20T00:00:00Z", "2026-10-21T00:00:00Z"},
		{Day, "America/New_York", "2026-11-01T12:00:00Z", "2026-11-01T04:00:00Z", "2026-11-02T05:00:00Z"},
		{Day, "America/Santiago", "2026-09-06T12:00:00Z", "2026-09-06T04:00:00Z", "2026-09-07T03:00:00Z"},  // it has no midnight
		{Hour, "America/New_York", "2026-11-01T06:30:00Z", "2026-11-01T06:00:00Z", "2026-11-01T07:00:00Z"}, // the second 1:30
		{Hour, "Asia/Kathmandu", "2026-03-01T06:20:00Z", "2026-03-01T06:15:00Z", "2026-03-01T07:15:00Z"},
		{Month, "Asia/Tokyo", "2026-12-31T16:00:00Z", "2026-12-31T15:00:00Z", "2027-01-31T15:00:00Z"},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		now, _ := time.Parse(time.RFC3339, c.now)
		start, end := Budget{Per: c.per, Zone: zone}.Bounds(now)
		if start.UTC().Format(time.RFC3339) != c.start || end.UTC().Format(time.RFC3339) != c.end {
			t.Errorf("the %s of %s in %s is from %v to %v", c.per, c.now, c.zone, start.UTC(), end.UTC())
		}
	}
}
