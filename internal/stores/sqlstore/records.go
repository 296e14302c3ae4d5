package sqlstore

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/internal/text/search"
	"github.com/troupe/troupe/store"
)

const selectRecords = `SELECT scope, key, ordinal, version, value FROM records WHERE scope = $1 `

func scanRecords(rows rows) []store.Record {
	var records []store.Record
	for scan := range rows {
		var r store.Record
		scan(&r.Scope, &r.Key, &r.Ordinal, &r.Version, &r.Value)
		records = append(records, r)
	}
	return records
}

func noRecord(key string) error { return fmt.Errorf("record %q: %w", key, store.ErrNotFound) }

// Record implements store.Records.
func (s *Store) Record(ctx context.Context, scope, key string) (record store.Record, err error) {
	err = s.db.read(ctx, callTimeout, func(c conn) error {
		found := scanRecords(c.query(selectRecords+`AND key = $2`, scope, key))
		if len(found) == 0 {
			return noRecord(key)
		}
		record = found[0]
		return nil
	})
	return record, err
}

// PutRecord implements store.Records.
func (s *Store) PutRecord(ctx context.Context, r store.Record) (stored store.Record, err error) {
	if err := storekit.Fits(len(r.Value)); err != nil {
		return stored, err
	}
	err = s.write(ctx, callTimeout, func(t *tx) error {
		stored, err = putRecord(t, r)
		return err
	})
	return stored, err
}

func putRecord(c conn, r store.Record) (store.Record, error) {
	old := lockRecord(c, r.Scope, r.Key)
	if old.version != r.Version {
		return store.Record{}, fmt.Errorf("record %q: %w", r.Key, store.ErrExists)
	}
	r.Ordinal = old.ordinal
	if old.version == 0 {
		r.Ordinal = lastOrdinal(c, r.Scope) + 1
	} else {
		removeRecord(c, r.Scope, old)
	}
	r.Version++
	insertRecord(c, r)
	return r, nil
}

// recordHead is zero for a record that does not exist.
type recordHead struct{ ordinal, version, terms int64 }

// lockRecord locks the record's whole scope, whose counts every write changes.
func lockRecord(c conn, scope, key string) (h recordHead) {
	c.lock("scope " + scope)
	c.query(`SELECT ordinal, version, terms FROM records WHERE scope = $1 AND key = $2`, scope, key).
		first(&h.ordinal, &h.version, &h.terms)
	return h
}

func lastOrdinal(c conn, scope string) (last int64) {
	c.query(`SELECT last_ordinal FROM scopes WHERE scope = $1`, scope).first(&last)
	return last
}

func insertRecord(c conn, r store.Record) {
	c.send(`INSERT INTO records (scope, key, ordinal, version, terms, value) VALUES ($1, $2, $3, $4, $5, $6)`,
		r.Scope, r.Key, r.Ordinal, r.Version, len(r.Terms), r.Value)
	for term, repeats := range search.Tally(r.Terms) {
		c.send(`INSERT INTO postings (scope, term, ordinal, repeats, terms) VALUES ($1, $2, $3, $4, $5)`,
			r.Scope, shorten(term), r.Ordinal, repeats, len(r.Terms))
	}
	tallyScope(c, r.Scope, r.Ordinal, 1, int64(len(r.Terms)))
}

func removeRecord(c conn, scope string, h recordHead) {
	c.send(`DELETE FROM records WHERE scope = $1 AND ordinal = $2`, scope, h.ordinal)
	c.send(`DELETE FROM postings /*INDEXED BY postings_record*/ WHERE scope = $1 AND ordinal = $2`, scope, h.ordinal)
	tallyScope(c, scope, h.ordinal, -1, -h.terms)
}

// tallyScope notes that an ordinal is used, and adds to the scope's counts.
func tallyScope(c conn, scope string, ordinal, records, terms int64) {
	c.send(`INSERT INTO scopes (scope, last_ordinal, records, terms) VALUES ($1, $2, $3, $4) ON CONFLICT (scope) DO UPDATE SET
		last_ordinal = CASE WHEN $2 > scopes.last_ordinal THEN $2 ELSE scopes.last_ordinal END,
		records = scopes.records + $3, terms = scopes.terms + $4`, scope, ordinal, records, terms)
}

// shorten keeps a term within what an index entry can hold.
func shorten(term string) string {
	if len(term) <= 128 {
		return term
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(term)))
}

// DeleteRecord implements store.Records.
func (s *Store) DeleteRecord(ctx context.Context, scope, key string) error {
	return s.write(ctx, callTimeout, func(t *tx) error {
		old := lockRecord(t, scope, key)
		if old.version == 0 {
			return noRecord(key)
		}
		removeRecord(t, scope, old)
		return nil
	})
}

// FindRecords implements store.Records.
func (s *Store) FindRecords(ctx context.Context, q store.RecordQuery) (found []store.Record, err error) {
	err = s.db.read(ctx, callTimeout, func(c conn) error {
		switch {
		case len(q.Terms) > 0:
			found = findByTerms(c, q)
		case q.Oldest:
			found = scanRecords(c.query(selectRecords+`ORDER BY ordinal LIMIT $2`, q.Scope, sqlLimit(q.Limit)))
		default:
			found = scanRecords(c.query(selectRecords+`ORDER BY ordinal DESC LIMIT $2`, q.Scope, sqlLimit(q.Limit)))
		}
		return nil
	})
	return found, err
}

// findByTerms ranks in Go, since neither database's own text search gives the other's order.
func findByTerms(c conn, q store.RecordQuery) []store.Record {
	var records, terms int
	c.query(`SELECT records, terms FROM scopes WHERE scope = $1`, q.Scope).first(&records, &terms)
	var postings [][]search.Posting
	for _, term := range search.Distinct(q.Terms) {
		var list []search.Posting
		const sql = `SELECT ordinal, repeats, terms FROM postings WHERE scope = $1 AND term = $2`
		for scan := range c.query(sql, q.Scope, shorten(term)) {
			var p search.Posting
			scan(&p.Ordinal, &p.Count, &p.Length)
			list = append(list, p)
		}
		postings = append(postings, list)
	}
	var found []store.Record
	for _, ordinal := range storekit.First(search.Rank(postings, records, terms), q.Limit) {
		found = append(found, scanRecords(c.query(selectRecords+`AND ordinal = $2`, q.Scope, ordinal))...)
	}
	return found
}

// CountRecords implements store.Records.
func (s *Store) CountRecords(ctx context.Context, scope string) (count int, err error) {
	err = s.db.read(ctx, callTimeout, func(c conn) error {
		c.query(`SELECT records FROM scopes WHERE scope = $1`, scope).first(&count)
		return nil
	})
	return count, err
}
