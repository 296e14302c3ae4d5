package storetest

import (
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

func ledgerPromises() []promise {
	return []promise{
		{"charges are booked to the top-level run's agent, and outlive their runs", chargesOutliveRuns},
		{"an evaluation is booked to its pack, and to no user", evaluationsAreBookedToThePack},
		{"a member that runs alone, as its fork does, is booked to its team with its children", membersAreBookedToTheTeam},
		{"an account over time selects by pack, user, agent and slot", accountsSelect},
		{"a hold counts against its run's ancestors until it is released", holdsCountUntilReleased},
		{"of reservations that race for the same room, only those that fit succeed", reservationsTakeTurns},
		{"the hold of an abandoned run counts as spent, and its next writer finds it", lostHoldsCountAsSpent},
		{"the hold of a parked run is not lost", parkedHoldsLast},
		{"a call without a run reserves and settles", callsWithoutRuns},
	}
}

// dollars returns a charge of ten tokens to the dollar. Halves and quarters add up exactly.
func dollars(usd float64) store.Charge {
	return store.Charge{Time: time.Now(), Model: "smart", Usage: model.Usage{OutputTokens: int(usd * 10), CostUSD: usd}}
}

func amount(usd float64) store.Amount { return store.AmountOf(dollars(usd).Usage) }

func holding(id string, usd float64) store.Hold { return store.Hold{ID: id, Charge: dollars(usd)} }

func charging(state store.State, charges ...store.Charge) store.Change {
	c := to(state)
	c.Events[0].Time, c.Charges = time.Now(), charges
	return c
}

func lastDay() store.Account {
	return store.Account{Pack: pack, Since: time.Now().Add(-24 * time.Hour)}
}

func upTo(usd float64, a store.Account) []store.Limit {
	return []store.Limit{{Account: a, Max: store.Amount{CostUSD: usd}}}
}

func (f *fixture) balance(a store.Account, spent, held float64) {
	f.Helper()
	balances, err := f.s.Balances(f.Context(), []store.Account{a})
	f.ok(err)
	f.equal("balance", balances, []store.Balance{{Spent: amount(spent), Held: amount(held)}})
}

func (f *fixture) spending(a store.Account, until time.Time) []store.Entry {
	f.Helper()
	entries, err := f.s.Spending(f.Context(), a, until)
	f.ok(err)
	return entries
}

func later() time.Time { return time.Now().Add(time.Hour) }

func chargesOutliveRuns(f *fixture) {
	team, member := top("team"), child("member", "team", "team")
	team.Agent, team.Owner = "review", "ann"
	member.Agent, member.Owner = "review/writer", "ann"
	guessed := dollars(2)
	guessed.Usage.Estimated, guessed.Usage.Unpriced = true, true
	w := f.create(team, charging(store.Running, dollars(1)))
	f.create(member, charging(store.Ended, guessed))
	f.append(w, charging(store.Ended, dollars(0.5)))

	total := model.Usage{OutputTokens: 35, CostUSD: 3.5, Estimated: true, Unpriced: true}
	f.equal("the team's usage", f.get("team").Usage, total)
	f.ok(f.s.Delete(f.Context(), f.get("team")))
	f.equal("spending", f.spending(lastDay(), later()), []store.Entry{
		{User: "ann", Agent: "review", Runs: 1},
		{User: "ann", Agent: "review", Model: "smart", Usage: total},
	})
	f.balance(lastDay(), 3.5, 0)
}

func evaluationsAreBookedToThePack(f *fixture) {
	run := store.Run{ID: "case", Pack: pack + store.EvaluationSuffix, Owner: "ann"}
	w := f.create(run, charging(store.Running, dollars(1)))
	f.ok(w.Reserve(f.Context(), store.Hold{ID: "turn", Charge: dollars(2)}, upTo(3, lastDay())))
	f.balance(lastDay(), 1, 2)
	anns := lastDay()
	anns.User = &run.Owner
	f.balance(anns, 0, 0)
}

func membersAreBookedToTheTeam(f *fixture) {
	for payer, run := range map[string]store.Run{
		"review":          {ID: "fork", Pack: pack, Agent: "review/writer", Team: "review"},
		"billing/refunds": {ID: "lone", Pack: pack, Agent: "billing/refunds"},
	} {
		w := f.create(run, charging(store.Running, dollars(0.5)))
		f.equal("its team", f.get(run.ID).Team, run.Team)
		f.create(child(run.ID+"-child", run.ID, run.ID), charging(store.Ended, dollars(0.5)))
		f.ok(w.Reserve(f.Context(), store.Hold{ID: payer, Charge: dollars(2)}, nil))
		account := lastDay()
		account.Agent = &payer
		f.balance(account, 1, 2)
	}
}

func accountsSelect(f *fixture) {
	ann, support := "ann", "support"
	old := dollars(16)
	old.Time = time.Now().Add(-3 * time.Hour)
	f.ok(f.s.Settle(f.Context(), store.Payer{Pack: pack, User: ann, Agent: support}, "", dollars(1)))
	f.ok(f.s.Settle(f.Context(), store.Payer{Pack: pack, User: ann, Agent: "audit"}, "", dollars(2)))
	f.ok(f.s.Settle(f.Context(), store.Payer{Pack: pack, User: "bob", Agent: support}, "", dollars(4)))
	f.ok(f.s.Settle(f.Context(), store.Payer{Pack: "other", User: ann, Agent: support}, "", dollars(8)))
	f.balance(lastDay(), 7, 0)
	f.ok(f.s.Settle(f.Context(), store.Payer{Pack: pack, User: ann, Agent: support}, "", old))

	day, hour := lastDay().Since, time.Now().Add(-time.Hour)
	f.balance(store.Account{Pack: pack, Since: day}, 23, 0)
	f.balance(store.Account{Pack: pack, Since: hour}, 7, 0)
	f.balance(store.Account{Since: hour}, 15, 0)
	f.balance(store.Account{Pack: pack, User: &ann, Since: day}, 19, 0)
	f.balance(store.Account{Pack: pack, Agent: &support, Since: day}, 21, 0)
	f.equal("spending until an hour ago", f.spending(lastDay(), hour),
		[]store.Entry{{User: ann, Agent: support, Model: "smart", Usage: old.Usage}})

	alias := "nobody"
	f.ok(f.s.RenameUser(f.Context(), pack, ann, alias))
	f.balance(store.Account{Pack: pack, User: &ann, Since: day}, 0, 0)
	f.balance(store.Account{Pack: pack, User: &alias, Since: day}, 19, 0)
	f.balance(store.Account{Pack: "other", User: &ann, Since: day}, 8, 0)
	f.balance(store.Account{Pack: pack, Since: day}, 23, 0)
}

func holdsCountUntilReleased(f *fixture) {
	team := store.Account{Run: "team"}
	f.create(top("team"), charging(store.Parked, dollars(1)))
	a := f.create(child("a", "team", "team"), to(store.Running))
	b := f.create(child("b", "team", "team"), to(store.Running))
	f.ok(a.Reserve(f.Context(), holding("a1", 2), upTo(4, team)))
	f.balance(team, 1, 2)
	f.balance(lastDay(), 1, 2)
	f.balance(store.Account{Run: "b"}, 0, 0)
	f.fails(b.Reserve(f.Context(), holding("b1", 1.5), upTo(4, team)), store.ErrNoRoom)
	f.fails(b.Reserve(f.Context(), holding("b1", 1), []store.Limit{{Account: team, Max: store.Amount{Tokens: 39}}}), store.ErrNoRoom)

	settle := charging(store.Running, dollars(0.5))
	settle.Release = []string{"a1"}
	f.append(a, settle)
	f.balance(team, 1.5, 0)
	f.ok(b.Reserve(f.Context(), holding("b1", 2.5), upTo(4, team)))
}

func reservationsTakeTurns(f *fixture) {
	const racers = 12
	f.create(top("team"), to(store.Parked))
	var writers []store.Writer
	for i := range racers {
		writers = append(writers, f.create(child(fmt.Sprint(i), "team", "team"), to(store.Running)))
	}
	race := func(name string, limits []store.Limit, want int) {
		fitted := 0
		for _, err := range together(racers, func(i int) error {
			return writers[i].Reserve(f.Context(), holding(fmt.Sprint(name, i), 1), limits)
		}) {
			if !errors.Is(err, store.ErrNoRoom) {
				f.ok(err)
				fitted++
			}
		}
		f.equal("holds that fitted the "+name, fitted, want)
	}
	race("tree", upTo(3.5, store.Account{Run: "team"}), 3)
	race("day", upTo(5, lastDay()), 2)
}

func lostHoldsCountAsSpent(f *fixture) {
	first := f.create(top("a"), charging(store.Running))
	hold := holding("a1", 2)
	hold.Time = hold.Time.UTC().Truncate(time.Microsecond)
	f.ok(first.Reserve(f.Context(), hold, nil))
	first.Abandon()
	f.balance(store.Account{Run: "a"}, 2, 0)
	f.balance(lastDay(), 2, 0)
	f.balance(store.Account{Pack: pack, Since: later()}, 0, 0)
	lost := f.spending(lastDay(), later())[1].Usage
	f.equal("the lost hold's usage", lost, model.Usage{OutputTokens: 20, CostUSD: 2, Estimated: true})

	second := f.claim("a")
	f.fails(first.Reserve(f.Context(), holding("a2", 1), nil), store.ErrLost)
	holds, err := second.Holds(f.Context())
	f.ok(err)
	f.equal("holds", holds, []store.Hold{hold})
	settle := charging(store.Ended, hold.Charge)
	settle.Release = []string{hold.ID}
	f.append(second, settle)
	f.balance(lastDay(), 2, 0)
}

func parkedHoldsLast(f *fixture) {
	w := f.create(top("a"), to(store.Running))
	f.ok(w.Reserve(f.Context(), holding("a1", 2), nil))
	f.append(w, to(store.Parked))
	f.balance(lastDay(), 0, 2)
}

func callsWithoutRuns(f *fixture) {
	payer, limits := store.Payer{Pack: pack, User: "ann"}, upTo(3, lastDay())
	f.ok(f.s.Reserve(f.Context(), payer, holding("one", 2), limits))
	f.fails(f.s.Reserve(f.Context(), payer, holding("two", 2), limits), store.ErrNoRoom)
	f.fails(f.s.Reserve(f.Context(), payer, holding("one", 0.5), limits), store.ErrExists)
	f.ok(f.s.Settle(f.Context(), payer, "one", dollars(1)))
	f.ok(f.s.Reserve(f.Context(), payer, holding("two", 2), limits))
	f.balance(lastDay(), 1, 2)
}
