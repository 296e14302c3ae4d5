package storetest

import (
	"fmt"

	"github.com/troupe/troupe/store"
)

func deletePromises() []promise {
	return []promise{
		{"Delete removes a whole tree or nothing", deleteTree},
		{"Delete removes a whole thread or nothing", deleteThread},
		{"Delete keeps a run that has gone on since it was listed", deleteChanged},
		{"Delete keeps the original of a fork that stays", deleteOriginal},
		{"of a Delete and the thread's next run, one wins", deleteThreadRace},
		{"of a Delete and a fork, one wins", deleteForkRace},
		{"of a Delete and a Reopen, one wins", deleteClaimRace},
	}
}

// raceRounds is how often a race of two calls is run, so that each order is likely to occur.
const raceRounds = 30

// delete deletes runs as they are now.
func (f *fixture) delete(ids ...string) error {
	f.Helper()
	var runs []store.Run
	for _, id := range ids {
		runs = append(runs, f.get(id))
	}
	return f.s.Delete(f.Context(), runs...)
}

func forkOf(id, original string) store.Run {
	return store.Run{ID: id, Pack: pack, Root: id, Original: original}
}

func deleteTree(f *fixture) {
	f.create(top("kept"), opening(store.Ended, "kept"))
	f.create(top("a"), opening(store.Ended, "wa"))
	f.create(child("c", "a", "a"), opening(store.Parked, "wc"))
	f.fails(f.delete("kept", "a"), store.ErrInUse)
	f.append(f.claim("c"), to(store.Ended))
	f.fails(f.delete("kept", "c"), store.ErrNotFound)
	f.lists(store.Filter{}, "c a kept")

	f.ok(f.delete("a"))
	f.lists(store.Filter{}, "kept")
	f.listsWaits(store.WaitFilter{}, "kept")
	f.equal("events of the other run", len(f.events("kept", 0, 0)), 1)
	f.create(top("a"), store.Change{State: store.Ready})
	f.equal("events of a new run with the same ID", len(f.events("a", 0, 0)), 0)
}

func deleteThread(f *fixture) {
	f.create(inThread("a", ""), to(store.Ended))
	f.create(inThread("b", "a"), to(store.Ended))
	namesake := inThread("namesake", "")
	namesake.Owner = "ops"
	f.create(namesake, to(store.Ready))

	f.fails(f.delete("a"), store.ErrInUse)
	f.fails(f.delete("b"), store.ErrInUse)
	f.lists(store.Filter{}, "namesake b a")

	f.ok(f.delete("a", "b"))
	f.fails(f.tryCreate(inThread("c", "b"), to(store.Ready)), store.ErrThread)
	f.create(inThread("c", ""), to(store.Ready))
	f.lists(store.Filter{}, "c namesake")
}

func deleteChanged(f *fixture) {
	f.create(top("a"), to(store.Ended))
	listed := f.get("a")
	f.append(f.reopen("a"), to(store.Ended))
	f.fails(f.s.Delete(f.Context(), listed), store.ErrInUse)

	// Its ID is used again, by a run of the same length.
	listed = f.get("a")
	f.ok(f.delete("a"))
	f.create(top("a"), store.Change{State: store.Ended, Events: []store.Event{{Time: moment(1)}, {Time: moment(2)}}})
	f.fails(f.s.Delete(f.Context(), listed), store.ErrInUse)
}

func deleteOriginal(f *fixture) {
	f.fails(f.tryCreate(forkOf("fork", "ghost"), to(store.Ended)), store.ErrNotFound)
	f.create(top("a"), to(store.Ended))
	f.create(child("c", "a", "a"), to(store.Ended))
	f.create(forkOf("of-top", "a"), to(store.Ended))
	f.create(forkOf("of-child", "c"), to(store.Ended))
	f.equal("the original", f.get("of-child").Original, "c")

	f.fails(f.delete("a", "of-top"), store.ErrInUse)
	f.fails(f.delete("a", "of-child"), store.ErrInUse)
	f.ok(f.delete("of-top"))
	f.ok(f.delete("a", "of-child"))
	f.lists(store.Filter{}, "")
}

// racesDelete runs rival beside a Delete of runs. Either the Delete wins, all are gone and rival
// fails with loss, or rival wins and all are whole.
func (f *fixture) racesDelete(runs []store.Run, loss error, rival func() error) {
	f.Helper()
	errs := together(2, func(i int) error {
		if i == 0 {
			return f.s.Delete(f.Context(), runs...)
		}
		return rival()
	})
	deleteErr, rivalErr := errs[0], errs[1]
	if deleteErr == nil {
		f.fails(rivalErr, loss)
		for _, run := range runs {
			f.lists(store.Filter{Root: run.ID}, "")
		}
		return
	}
	f.fails(deleteErr, store.ErrInUse)
	f.ok(rivalErr)
	for _, run := range runs {
		f.equal("events of "+run.ID, len(f.events(run.ID, 0, 0)), 1)
	}
}

func deleteThreadRace(f *fixture) {
	for round := range raceRounds {
		message := func(id, previous string) store.Run {
			run := inThread(fmt.Sprint(id, round), previous)
			run.Thread = fmt.Sprint("thread", round)
			return run
		}
		first := message("first", "")
		second := message("second", first.ID)
		f.create(first, to(store.Ended))
		f.create(second, to(store.Ended))
		f.racesDelete([]store.Run{f.get(first.ID), f.get(second.ID)}, store.ErrThread, func() error {
			return f.tryCreate(message("third", second.ID), to(store.Ready))
		})
	}
}

func deleteForkRace(f *fixture) {
	for round := range raceRounds {
		id := fmt.Sprint("original", round)
		f.create(top(id), to(store.Ended))
		f.racesDelete([]store.Run{f.get(id)}, store.ErrNotFound, func() error {
			return f.tryCreate(forkOf("fork-of-"+id, id), to(store.Ready))
		})
	}
}

func deleteClaimRace(f *fixture) {
	for round := range raceRounds {
		id := fmt.Sprint("run", round)
		f.create(top(id), to(store.Ended))
		f.racesDelete([]store.Run{f.get(id)}, store.ErrNotFound, func() error { return f.tryReopen(id) })
	}
}
