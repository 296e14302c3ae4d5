package memstore

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/internal/text/search"
	"github.com/troupe/troupe/store"
)

type scope struct {
	byKey     map[string]*record
	byOrdinal map[int64]*record
	last      int64 // the last ordinal given out
}

type record struct {
	store.Record
	counts map[string]int
	length int
}

func (r *record) read() store.Record {
	out := r.Record
	out.Value = bytes.Clone(out.Value)
	return out
}

func (s *Store) record(scope, key string) *record {
	if sc := s.scopes[scope]; sc != nil {
		return sc.byKey[key]
	}
	return nil
}

// Record implements store.Records.
func (s *Store) Record(_ context.Context, scope, key string) (store.Record, error) {
	s.mu.Lock()
	defer s.unlock()
	r := s.record(scope, key)
	if r == nil {
		return store.Record{}, fmt.Errorf("record %q: %w", key, store.ErrNotFound)
	}
	return r.read(), nil
}

// PutRecord implements store.Records.
func (s *Store) PutRecord(_ context.Context, r store.Record) (store.Record, error) {
	if err := storekit.Fits(len(r.Value)); err != nil {
		return store.Record{}, err
	}
	s.mu.Lock()
	defer s.unlock()
	var version int64
	if old := s.record(r.Scope, r.Key); old != nil {
		version = old.Version
	}
	if version != r.Version {
		return store.Record{}, fmt.Errorf("record %q: %w", r.Key, store.ErrExists)
	}
	stored := s.put(r)
	r.Version = stored.Version
	r.Ordinal = stored.Ordinal
	return r, nil
}

func (s *Store) put(given store.Record) *record {
	sc := s.scopes[given.Scope]
	if sc == nil {
		sc = &scope{byKey: map[string]*record{}, byOrdinal: map[int64]*record{}}
		s.scopes[given.Scope] = sc
	}
	r := sc.byKey[given.Key]
	if r == nil {
		sc.last++
		r = &record{Record: store.Record{Scope: given.Scope, Key: given.Key, Ordinal: sc.last}}
		sc.byKey[r.Key] = r
		sc.byOrdinal[r.Ordinal] = r
	}
	r.Version++
	r.Value = bytes.Clone(given.Value)
	r.counts = search.Tally(given.Terms)
	r.length = len(given.Terms)
	return r
}

// DeleteRecord implements store.Records.
func (s *Store) DeleteRecord(_ context.Context, scope, key string) error {
	s.mu.Lock()
	defer s.unlock()
	r := s.record(scope, key)
	if r == nil {
		return fmt.Errorf("record %q: %w", key, store.ErrNotFound)
	}
	delete(s.scopes[scope].byKey, key)
	delete(s.scopes[scope].byOrdinal, r.Ordinal)
	return nil
}

// FindRecords implements store.Records.
func (s *Store) FindRecords(_ context.Context, q store.RecordQuery) ([]store.Record, error) {
	s.mu.Lock()
	defer s.unlock()
	sc := s.scopes[q.Scope]
	if sc == nil {
		return nil, nil
	}
	var found []store.Record
	for _, ordinal := range storekit.First(sc.findByTerms(q), q.Limit) {
		found = append(found, sc.byOrdinal[ordinal].read())
	}
	return found, nil
}

func (sc *scope) findByTerms(q store.RecordQuery) []int64 {
	if len(q.Terms) == 0 {
		ordinals := slices.Sorted(maps.Keys(sc.byOrdinal))
		if !q.Oldest {
			slices.Reverse(ordinals)
		}
		return ordinals
	}
	terms := search.Distinct(q.Terms)
	postings := make([][]search.Posting, len(terms))
	total := 0
	for _, r := range sc.byKey {
		total += r.length
		for i, term := range terms {
			if n := r.counts[term]; n > 0 {
				postings[i] = append(postings[i], search.Posting{Ordinal: r.Ordinal, Count: n, Length: r.length})
			}
		}
	}
	return search.Rank(postings, len(sc.byKey), total)
}

// CountRecords implements store.Records.
func (s *Store) CountRecords(_ context.Context, scope string) (int, error) {
	s.mu.Lock()
	defer s.unlock()
	if sc := s.scopes[scope]; sc != nil {
		return len(sc.byKey), nil
	}
	return 0, nil
}
