package storetest

import (
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/store"
)

func recordPromises() []promise {
	return []promise{
		{"a record is written only over the version that was read", recordVersions},
		{"ordinals count up in each scope and are never reused", ordinals},
		{"a search ranks by BM25", ranking},
		{"a search follows rewrites and deletions", reindexing},
	}
}

func (f *fixture) put(r store.Record) store.Record {
	f.Helper()
	r, err := f.s.PutRecord(f.Context(), r)
	f.ok(err)
	return r
}

func (f *fixture) finds(q store.RecordQuery, want string) {
	f.Helper()
	records, err := f.s.FindRecords(f.Context(), q)
	f.ok(err)
	f.equal(fmt.Sprintf("%+v", q), names(records, func(r store.Record) string { return r.Key }), want)
}

func recordVersions(f *fixture) {
	for version := range int64(3) {
		winner := f.race(4, store.ErrExists, func(i int) error {
			_, err := f.s.PutRecord(f.Context(), store.Record{Scope: "s", Key: "k", Value: []byte{byte(i)}, Version: version})
			return err
		})
		got, err := f.s.Record(f.Context(), "s", "k")
		f.ok(err)
		f.equal("record", got, store.Record{Scope: "s", Key: "k", Value: []byte{byte(winner)}, Version: version + 1, Ordinal: 1})
	}
	f.race(4, store.ErrNotFound, func(int) error { return f.s.DeleteRecord(f.Context(), "s", "k") })
	_, err := f.s.Record(f.Context(), "s", "k")
	f.fails(err, store.ErrNotFound)
	_, err = f.s.PutRecord(f.Context(), store.Record{Scope: "s", Key: "k", Version: 3})
	f.fails(err, store.ErrExists)
}

func ordinals(f *fixture) {
	f.ok(errors.Join(together(6, func(i int) error {
		_, err := f.s.PutRecord(f.Context(), store.Record{Scope: "other", Key: fmt.Sprint(i)})
		return err
	})...))
	f.equal("after six at once", f.put(store.Record{Scope: "other", Key: "a"}).Ordinal, int64(7))

	a := f.put(store.Record{Scope: "s", Key: "a"})
	f.put(store.Record{Scope: "s", Key: "c"})
	f.put(store.Record{Scope: "s", Key: "b"})
	f.ok(f.s.DeleteRecord(f.Context(), "s", "b"))
	f.equal("after a rewrite", f.put(a).Ordinal, int64(1))
	f.equal("after a deletion", f.put(store.Record{Scope: "s", Key: "b"}).Ordinal, int64(4))
	f.finds(store.RecordQuery{Scope: "s"}, "b c a")
	f.finds(store.RecordQuery{Scope: "s", Oldest: true, Limit: 2}, "a c")
	for scope, want := range map[string]int{"s": 3, "other": 7, "none": 0} {
		count, err := f.s.CountRecords(f.Context(), scope)
		f.ok(err)
		f.equal("count of "+scope, count, want)
	}
}

func (f *fixture) note(scope, key, text string) store.Record {
	f.Helper()
	return f.put(store.Record{Scope: scope, Key: key, Terms: strings.Fields(text)})
}

func (f *fixture) searches(text, want string) {
	f.Helper()
	f.finds(store.RecordQuery{Scope: "s", Terms: strings.Fields(text)}, want)
}

func ranking(f *fixture) {
	f.note("s", "long", "tea x x x x x x x")
	f.note("s", "older", "tea x")
	f.note("s", "newer", "tea x")
	f.note("s", "twice", "tea tea")
	f.note("s", "rare", "mint x")
	f.note("s", "neither", "x x")
	for i := range 9 {
		f.note("other", fmt.Sprint(i), "mint") // common here, which must not count there
	}
	f.searches("tea", "twice older newer long")
	f.searches("tea mint", "rare twice older newer long")
	f.searches("tea tea tea tea tea mint", "rare twice older newer long")
	f.searches("te* OR coffee", "")
	f.finds(store.RecordQuery{Scope: "s", Terms: []string{"tea"}, Limit: 1}, "twice")
	f.finds(store.RecordQuery{Scope: "none", Terms: []string{"tea"}}, "")
}

func reindexing(f *fixture) {
	var long strings.Builder
	for i := range 5000 {
		fmt.Fprint(&long, i*i)
	}
	a := f.note("s", "a", "tea")
	f.note("s", "b", "tea "+long.String())
	a.Terms = []string{"mint"}
	f.put(a)
	f.searches("tea", "b")
	f.searches("mint", "a")
	f.searches(long.String(), "b")
	f.searches(long.String()+"0", "")
	f.ok(f.s.DeleteRecord(f.Context(), "s", "b"))
	f.searches("tea mint", "a")
}
