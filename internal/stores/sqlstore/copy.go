package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

const copyPage = 500

// Copy copies every run, event, wait, message, record and charge of a SQLite store into another store,
// all or nothing. It leaves alone what is there already, so it is safe to repeat. It fails with
// store.ErrOwned while a live process holds a run in from.
func Copy(ctx context.Context, from, to *Store) error {
	source, ok := from.db.(*sqlite)
	if !ok || from == to {
		return errors.New("a copy goes from a SQLite store into another store")
	}
	// A write transaction keeps everyone out of the source meanwhile.
	return source.write(ctx, callTimeout, func(src conn) error {
		_, live, err := from.holders(src)
		if err != nil {
			return err
		}
		if len(live) > 0 {
			return fmt.Errorf("cannot copy while a run is in progress: %w: stop that process, or let it finish", store.ErrOwned)
		}
		return to.write(ctx, callTimeout, func(dst *tx) error {
			if err := copyAll(ctx, src, dst); err != nil {
				return err
			}
			return source.main.err // a source that failed looks as if it had ended
		})
	})
}

// copyAll adds to dst whatever src holds and dst lacks. The caller must check that src did not fail.
func copyAll(ctx context.Context, src conn, dst *tx) error {
	c := copier{src: src, dst: dst, copied: map[string]bool{}}
	if err := c.runs(ctx); err != nil {
		return err
	}
	if err := c.waits(); err != nil {
		return err
	}
	c.messages()
	c.records()
	c.ledger()
	return nil
}

type copier struct {
	src    conn
	dst    *tx
	copied map[string]bool // runs
}

func (c *copier) runs(ctx context.Context) error {
	for after := int64(0); ctx.Err() == nil; {
		page := scanRuns(c.src.query(`SELECT `+runColumns+` FROM runs WHERE n > $1 ORDER BY n LIMIT $2`, after, copyPage))
		if len(page) == 0 {
			return nil
		}
		for _, r := range page {
			if err := c.run(r); err != nil {
				return err
			}
			after = r.n
		}
	}
	return ctx.Err()
}

func (c *copier) run(r runRow) error {
	if there, err := getRun(c.dst, r.ID); err == nil {
		if there.Seq < r.Seq {
			return fmt.Errorf("run %q has gone on since it was copied: copy into an empty database", r.ID)
		}
		return nil
	}
	source := r.n
	r.holder = ""
	if r.State == store.Ready || r.State == store.Running {
		r.due = c.dst.queue(r.Run)
	}
	c.copied[r.ID] = insertRun(c.dst, &r)
	for after := int64(0); after < r.Seq; after += copyPage {
		events := readEvents(c.src, source, after, copyPage, storekit.Page{})
		if int64(len(events)) != min(copyPage, r.Seq-after) {
			return fmt.Errorf("run %q is damaged: some of its events are missing", r.ID)
		}
		insertEvents(c.dst, r.n, after, events)
	}
	return nil
}

func (c *copier) waits() error {
	for scan := range c.src.query(`SELECT ` + waitColumns + ` FROM waits ORDER BY n`) {
		if w := scanWait(scan); c.copied[w.Run] && !insertWait(c.dst, w) {
			return fmt.Errorf("wait %q: %w: copy into an empty database", w.ID, store.ErrExists)
		}
	}
	return nil
}

func (c *copier) messages() {
	for scan := range c.src.query(`SELECT id, run, place, digest, data FROM messages`) {
		var id, run string
		var place int64
		var digest, data []byte
		scan(&id, &run, &place, &digest, &data)
		if c.copied[run] {
			insertMessage(c.dst, run, place, digest, store.Message{ID: id, Data: data})
		}
	}
}

// records keeps each ordinal, unless the scope has given it out already.
func (c *copier) records() {
	for _, scope := range column[string](c.src.query(`SELECT scope FROM scopes`)) {
		for _, r := range scanRecords(c.src.query(selectRecords+`ORDER BY ordinal`, scope)) {
			if lockRecord(c.dst, scope, r.Key).version == 0 {
				r.Terms = c.terms(r)
				r.Ordinal = max(r.Ordinal, lastOrdinal(c.dst, scope)+1)
				insertRecord(c.dst, r)
			}
		}
		tallyScope(c.dst, scope, lastOrdinal(c.src, scope), 0, 0)
	}
}

func (c *copier) terms(r store.Record) (terms []string) {
	const sql = `SELECT term, repeats FROM postings /*INDEXED BY postings_record*/ WHERE scope = $1 AND ordinal = $2`
	for scan := range c.src.query(sql, r.Scope, r.Ordinal) {
		var term string
		var repeats int
		scan(&term, &repeats)
		terms = append(terms, slices.Repeat([]string{term}, repeats)...)
	}
	return terms
}

// copiedShard holds the lines of the ledger that came by a copy, so that copying again replaces them.
const copiedShard = -1

func (c *copier) ledger() {
	for scan := range c.src.query(`SELECT ` + ledgerColumns + ` FROM ledger`) {
		var payer store.Payer
		var charge store.Charge
		var slot int64
		var runs int
		u := &charge.Usage
		scan(&payer.Pack, &slot, &payer.User, &payer.Agent, &charge.Model, new(int64), &runs,
			&u.InputTokens, &u.CachedInputTokens, &u.CacheWriteTokens, &u.OutputTokens, &u.CostUSD, &u.Estimated, &u.Unpriced)
		charge.Time = fromMicros(slot)
		c.dst.send(`DELETE FROM ledger
			WHERE slot = $1 AND pack = $2 AND owner = $3 AND agent = $4 AND model = $5 AND shard = $6`,
			slot, payer.Pack, payer.User, payer.Agent, charge.Model, copiedShard)
		book(c.dst, payer, copiedShard, charge, runs)
	}
	for _, hold := range scanHolds(c.src, ``) {
		if hold.run == "" || c.copied[hold.run] {
			hold.holder = ""
			insertHold(c.dst, hold)
		}
	}
}
