package sqlstore

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

// holdRow is a row of the holds table.
type holdRow struct {
	storekit.Hold
	run, root, holder string
}

func insertHold(c conn, h holdRow) (inserted bool) {
	runs, _ := json.Marshal(h.Runs) // strings always encode
	u := h.Usage
	return c.exec(`INSERT INTO holds (id, run, root, runs, holder, pack, owner, agent, model, time,
		input_tokens, output_tokens, cost_usd, unpriced)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14) ON CONFLICT (id) DO NOTHING`,
		h.ID, h.run, h.root, runs, h.holder, h.Pack, h.User, h.Agent, h.Model, h.Time.UnixMicro(),
		u.InputTokens, u.OutputTokens, u.CostUSD, u.Unpriced) == 1
}

// scanHolds returns the holds that a WHERE clause selects. The hold of a run that is running has that
// run's holder, and the hold of a run that waits has none, since it depends on no process.
func scanHolds(c conn, where string, args ...any) (holds []holdRow) {
	for scan := range c.query(`SELECT h.id, h.run, h.root, h.runs, coalesce(r.holder, h.holder), coalesce(r.state, ''),
		h.pack, h.owner, h.agent, h.model, h.time, h.input_tokens, h.output_tokens, h.cost_usd, h.unpriced
		FROM holds h LEFT JOIN runs r ON r.id = h.run `+where+` ORDER BY h.id`, args...) {
		var h holdRow
		var runs []byte
		var state store.State
		var at int64
		u := &h.Usage
		scan(&h.ID, &h.run, &h.root, &runs, &h.holder, (*string)(&state),
			&h.Pack, &h.User, &h.Agent, &h.Model, &at, &u.InputTokens, &u.OutputTokens, &u.CostUSD, &u.Unpriced)
		_ = json.Unmarshal(runs, &h.Runs) // insertHold wrote it
		h.Time = fromMicros(at)
		h.Lost = h.holder == "" && state != store.Parked && state != store.Ready
		holds = append(holds, h)
	}
	return holds
}

// readHolds is scanHolds, with the holds of dead processes marked as lost too.
func (s *Store) readHolds(c conn, where string, args ...any) (holds []storekit.Hold, err error) {
	alive := map[string]bool{}
	for _, h := range scanHolds(c, where, args...) {
		if _, known := alive[h.holder]; !known {
			alive[h.holder], err = s.alive(c, h.holder)
			if err != nil {
				return nil, err
			}
		}
		h.Lost = h.Lost || h.holder != "" && !alive[h.holder]
		holds = append(holds, h.Hold)
	}
	return holds, nil
}

// holdsFor returns at least the holds that count against the accounts.
func (s *Store) holdsFor(c conn, accounts []store.Account) ([]storekit.Hold, error) {
	var roots []string
	for _, a := range accounts {
		if a.Run == "" {
			return s.readHolds(c, ``)
		}
		roots = append(roots, column[string](c.query(`SELECT root FROM runs WHERE id = $1`, a.Run))...)
	}
	roots = slices.Compact(roots)
	if len(roots) == 1 {
		return s.readHolds(c, `WHERE h.root = $1`, roots[0])
	}
	return s.readHolds(c, ``)
}

// Balances implements store.Ledger.
func (s *Store) Balances(ctx context.Context, accounts []store.Account) (balances []store.Balance, err error) {
	err = s.db.read(ctx, callTimeout, func(c conn) (err error) {
		balances, err = s.balances(c, accounts)
		return err
	})
	return balances, err
}

// balances reads the holds before the charges. A call that settles in between is then counted
// twice, as held and as spent, and never missed. That only delays a reservation. But a lost hold
// that is counted twice could end a run, so then it reads again.
func (s *Store) balances(c conn, accounts []store.Account) ([]store.Balance, error) {
	holds, err := s.holdsFor(c, accounts)
	for err == nil {
		var balances []store.Balance
		for _, a := range accounts {
			balances = append(balances, storekit.Balance(a, s.charged(c, a), holds))
		}
		lost := lostIDs(holds)
		if len(lost) == 0 {
			return balances, nil
		}
		holds, err = s.holdsFor(c, accounts)
		if err == nil && slices.Equal(lost, lostIDs(holds)) {
			return balances, nil
		}
	}
	return nil, err
}

func lostIDs(holds []storekit.Hold) (ids []string) {
	for _, h := range holds {
		if h.Lost {
			ids = append(ids, h.ID)
		}
	}
	return ids
}

// reserve locks each account until the commit, so that no two holds are checked against the same room.
func (s *Store) reserve(t *tx, hold holdRow, limits []store.Limit) error {
	var locks []string
	for _, l := range limits {
		locks = append(locks, lockName(l.Account))
	}
	slices.Sort(locks)
	for _, name := range locks {
		t.lock(name)
	}
	balances, err := s.balances(t, storekit.Accounts(limits))
	if err != nil {
		return err
	}
	if err := storekit.CheckRoom(hold.Hold.Hold, limits, balances); err != nil {
		return err
	}
	if !insertHold(t, hold) {
		return fmt.Errorf("hold %q: %w", hold.ID, store.ErrExists)
	}
	return nil
}

// lockName leaves out Since, because a hold counts against whichever period its call ends in.
func lockName(a store.Account) string {
	name := "account " + a.Run + " " + a.Pack
	if a.User != nil {
		name += " user " + *a.User
	}
	if a.Agent != nil {
		name += " agent " + *a.Agent
	}
	return name
}

// Reserve implements store.Ledger.
func (s *Store) Reserve(ctx context.Context, payer store.Payer, hold store.Hold, limits []store.Limit) error {
	return s.write(ctx, callTimeout, func(t *tx) error {
		if err := s.db.enlist(); err != nil {
			return err
		}
		return s.reserve(t, holdRow{Hold: storekit.Hold{Hold: hold, Payer: payer}, holder: s.holder}, limits)
	})
}

// Settle implements store.Ledger. If it fails, the hold is lost as soon as the database is back.
// Otherwise others would wait for it for as long as this process lives.
func (s *Store) Settle(ctx context.Context, payer store.Payer, holdID string, charge store.Charge) error {
	err := s.write(ctx, appendTimeout, func(t *tx) error {
		releaseHolds(t, holdID)
		s.charge(t, payer, rand.Int64(), charge)
		return nil
	})
	if err != nil && holdID != "" {
		s.keepTrying(func(t *tx) { t.send(`UPDATE holds SET holder = '' WHERE id = $1`, holdID) })
	}
	return err
}

func releaseHolds(c conn, ids ...string) {
	for _, id := range ids {
		c.send(`DELETE FROM holds WHERE id = $1`, id)
	}
}

func (w *writer) Reserve(ctx context.Context, hold store.Hold, limits []store.Limit) error {
	if w.lost() {
		return store.ErrLost
	}
	row := holdRow{Hold: storekit.Hold{Hold: hold, Payer: w.payer, Runs: w.lineage}, run: w.row.ID, root: w.row.Root}
	return w.store.write(ctx, appendTimeout, func(t *tx) error {
		if !t.query(`SELECT n FROM runs WHERE n = $1 AND epoch = $2 AND holder <> '' FOR UPDATE`, w.n, w.epoch).first(new(int64)) {
			return store.ErrLost
		}
		return w.store.reserve(t, row, limits)
	})
}

func (w *writer) Holds(ctx context.Context) (holds []store.Hold, err error) {
	err = w.store.db.read(ctx, appendTimeout, func(c conn) error {
		holds = nil
		for _, h := range scanHolds(c, `WHERE h.root = $1 AND h.run = $2`, w.row.Root, w.row.ID) {
			holds = append(holds, h.Hold.Hold)
		}
		return nil
	})
	return holds, err
}
