package sqlstore

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

const ledgerColumns = `pack, slot, owner, agent, model, shard, runs,
	input_tokens, cached_input_tokens, cache_write_tokens, output_tokens, cost_usd, estimated, unpriced`

// book adds a charge, and a count of runs begun, to its line of the ledger.
func book(c conn, payer store.Payer, shard int64, charge store.Charge, runs int) {
	u := charge.Usage
	c.send(`INSERT INTO ledger (`+ledgerColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
		ON CONFLICT (slot, pack, owner, agent, model, shard) DO UPDATE SET
		runs = ledger.runs + $7, input_tokens = ledger.input_tokens + $8, cached_input_tokens = ledger.cached_input_tokens + $9,
		cache_write_tokens = ledger.cache_write_tokens + $10, output_tokens = ledger.output_tokens + $11,
		cost_usd = ledger.cost_usd + $12, estimated = ledger.estimated OR $13, unpriced = ledger.unpriced OR $14`,
		payer.Pack, storekit.SlotOf(charge.Time).UnixMicro(), payer.User, payer.Agent, charge.Model, shard, runs,
		u.InputTokens, u.CachedInputTokens, u.CacheWriteTokens, u.OutputTokens, u.CostUSD, u.Estimated, u.Unpriced)
}

// charge books what a call used. The key picks the shard.
func (s *Store) charge(c conn, payer store.Payer, key int64, charge store.Charge) {
	if !storekit.Books(charge) {
		return
	}
	book(c, payer, key%s.shards, charge, 0)
	if charge.Time.Before(closedUntil(time.Now())) {
		s.closedSums.forget()
	}
}

// selectLedger sums the lines of an account over time, from one time up to another.
func selectLedger(c conn, sums string, a store.Account, from, until int64, rest string) rows {
	sql, args := `SELECT `+sums+` FROM ledger WHERE slot >= $1 AND slot < $2`, []any{from, until}
	where := func(column, value string) {
		args = append(args, value)
		sql += fmt.Sprintf(` AND %s = $%d`, column, len(args))
	}
	if a.Pack != "" {
		where("pack", a.Pack)
	}
	if a.User != nil {
		where("owner", *a.User)
	}
	if a.Agent != nil {
		where("agent", *a.Agent)
	}
	return c.query(sql+rest, args...)
}

func sumLedger(c conn, a store.Account, from, until int64) (sum store.Amount) {
	const sums = `CAST(coalesce(sum(input_tokens + output_tokens), 0) AS BIGINT), coalesce(sum(cost_usd), 0)`
	selectLedger(c, sums, a, from, until, "").first(&sum.Tokens, &sum.CostUSD)
	return sum
}

// charged returns what has been charged to an account.
func (s *Store) charged(c conn, a store.Account) (sum store.Amount) {
	if a.Run != "" {
		c.query(`SELECT input_tokens + output_tokens, cost_usd FROM runs WHERE id = $1`, a.Run).first(&sum.Tokens, &sum.CostUSD)
		return sum
	}
	since, closed := storekit.SlotOf(a.Since).UnixMicro(), closedUntil(time.Now()).UnixMicro()
	if a.User != nil || since >= closed { // either way there are few lines
		return sumLedger(c, a, since, math.MaxInt64)
	}
	return s.closedSums.get(c, a, since, closed).Add(sumLedger(c, a, closed, math.MaxInt64))
}

// closedUntil returns the time before which the ledger no longer changes. The slot before the
// present one stays open, for slow commits and for clocks that differ.
func closedUntil(now time.Time) time.Time { return storekit.SlotOf(now).Add(-store.Slot) }

// closedSums remembers the sums of closed slots, so that a monthly budget over many users
// does not read the whole month for each call.
type closedSums struct {
	mu    sync.Mutex
	until int64
	sums  map[closedKey]store.Amount
}

type closedKey struct {
	pack, agent string
	allAgents   bool
	since       int64
}

func (s *closedSums) get(c conn, a store.Account, since, until int64) store.Amount {
	key := closedKey{pack: a.Pack, allAgents: a.Agent == nil, since: since}
	if a.Agent != nil {
		key.agent = *a.Agent
	}
	s.mu.Lock()
	sum, known := s.sums[key]
	known = known && s.until == until
	s.mu.Unlock()
	if known {
		return sum
	}
	sum = sumLedger(c, a, since, until)
	if c.failed() {
		return sum
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.until != until {
		s.until = until
		s.sums = map[closedKey]store.Amount{}
	}
	s.sums[key] = sum
	return sum
}

func (s *closedSums) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.until = 0
}

// Spending implements store.Ledger.
func (s *Store) Spending(ctx context.Context, a store.Account, until time.Time) (report []store.Entry, err error) {
	const sums = `owner, agent, model, CAST(sum(runs) AS BIGINT), CAST(sum(input_tokens) AS BIGINT),
		CAST(sum(cached_input_tokens) AS BIGINT), CAST(sum(cache_write_tokens) AS BIGINT), CAST(sum(output_tokens) AS BIGINT),
		sum(cost_usd), max(CAST(estimated AS INTEGER)) = 1, max(CAST(unpriced AS INTEGER)) = 1`
	err = s.db.read(ctx, callTimeout, func(c conn) error {
		holds, err := s.readHolds(c, ``)
		if err != nil {
			return err
		}
		var entries []store.Entry
		since := storekit.SlotOf(a.Since).UnixMicro()
		for scan := range selectLedger(c, sums, a, since, until.UnixMicro(), ` GROUP BY owner, agent, model`) {
			var e store.Entry
			u := &e.Usage
			scan(&e.User, &e.Agent, &e.Model, &e.Runs,
				&u.InputTokens, &u.CachedInputTokens, &u.CacheWriteTokens, &u.OutputTokens, &u.CostUSD, &u.Estimated, &u.Unpriced)
			entries = append(entries, e)
		}
		report = storekit.Report(a, until, entries, holds)
		return nil
	})
	return report, err
}

// RenameUser implements store.Ledger.
func (s *Store) RenameUser(ctx context.Context, pack, from, to string) error {
	return s.write(ctx, callTimeout, func(t *tx) error {
		t.send(`UPDATE ledger SET owner = $1 WHERE owner = $2 AND pack = $3`, to, from, pack)
		t.send(`UPDATE holds SET owner = $1 WHERE owner = $2 AND pack = $3`, to, from, pack)
		return nil
	})
}
