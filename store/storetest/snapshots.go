package storetest

import "github.com/troupe/troupe/store"

func snapshotPromises() []promise {
	return []promise{{"a thread has only its latest snapshot, which is deleted with its run", snapshots}}
}

func snapshots(f *fixture) {
	add := func(id, previous, owner, snapshot string) {
		run, change := top(id), to(store.Ended)
		run.Thread, run.Owner, run.Previous = "chat", owner, previous
		if snapshot != "" {
			change.Snapshot = []byte(snapshot)
		}
		f.create(run, change)
	}
	has := func(id, want string) {
		f.Helper()
		data, err := f.s.Snapshot(f.Context(), id)
		if want == "" {
			f.fails(err, store.ErrNotFound)
			return
		}
		f.ok(err)
		f.equal("snapshot of "+id, string(data), want)
	}
	add("theirs", "", "bob", "other")
	add("a", "", "ada", "first")
	add("b", "a", "ada", "")
	has("a", "first")
	has("b", "")

	change := to(store.Ended)
	change.Snapshot = []byte("second\x00\xff")
	f.append(f.reopen("b"), change)
	has("a", "")
	has("b", "second\x00\xff")

	f.ok(f.s.Delete(f.Context(), f.get("b"), f.get("a")))
	has("b", "")
	has("theirs", "other")
}
