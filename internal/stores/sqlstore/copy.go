package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/store"
)

const copyPage = 500

// Copy copies every run, event, wait and record of a SQLite store into another store, all or
// nothing. It leaves alone what is there already, so it is safe to repeat. It fails with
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
			c := copier{src: src, dst: dst, copied: map[string]bool{}}
			if err := c.runs(ctx); err != nil {
				return err
			}
			if err := c.waits(); err != nil {
				return err
			}
			c.records()
			return source.main.err // a source that failed looks as if it had ended
		})
	})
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
	if r.holder = ""; r.State == store.Ready || r.State == store.Running {
		r.due = c.dst.queue(r.Pack, r.ID)
	}
	c.copied[r.ID] = insertRun(c.dst, &r)
	for after := int64(0); after < r.Seq; after += copyPage {
		events := readEvents(c.src, source, after, copyPage)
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
	for scan := range c.src.query(`SELECT term, repeats FROM postings /*INDEXED BY postings_record*/ WHERE scope = $1 AND ordinal = $2`, r.Scope, r.Ordinal) {
		var term string
		var repeats int
		scan(&term, &repeats)
		terms = append(terms, slices.Repeat([]string{term}, repeats)...)
	}
	return terms
}
