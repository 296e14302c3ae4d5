package storetest

import (
	"context"
	"time"

	"github.com/troupe/troupe/store"
)

func ownerPromises() []promise {
	return []promise{
		{"of many claims one wins", oneClaimWins},
		{"a late claim leaves a run that has ended as it is", lateClaim},
		{"a writer that gave the run up is fenced out", fencing},
		{"each claim of an orphan says that it was one", orphans},
		{"a thread takes one run at a time", threads},
		{"a thread goes on or its last run is resumed but not both", threadRace},
		{"Next returns only the due runs of its pack", nextDue},
		{"Next wakes for a run that comes due", nextWakes},
		{"Next repeats a run after a second or a claim", nextRepeats},
	}
}

func oneClaimWins(f *fixture) {
	for _, state := range []store.State{store.Ready, store.Parked, store.Ended} {
		id := string(state)
		if w := f.create(top(id), to(state)); w != nil {
			f.Fatalf("Create returned a Writer for a run that is %s", state)
		}
		f.race(6, store.ErrOwned, func(int) error { return f.tryReopen(id) })
		f.inState(id, store.Running)
	}
}

func fencing(f *fixture) {
	f.create(top("a"), to(store.Ready))
	for _, giveUp := range []func(store.Writer){
		store.Writer.Abandon,
		func(w store.Writer) { f.append(w, store.Change{State: store.Ready}) },
		func(w store.Writer) { f.append(w, store.Change{State: store.Parked}) },
		func(w store.Writer) { f.append(w, store.Change{State: store.Ended}) },
	} {
		old := f.claim("a")
		giveUp(old)
		f.fails(old.Append(f.Context(), to(store.Running)), store.ErrLost)

		successor := f.reopen("a")
		f.fails(old.Append(f.Context(), to(store.Running)), store.ErrLost)
		_, err := old.Inbox(f.Context())
		f.fails(err, store.ErrLost)
		old.Abandon()
		f.append(successor, store.Change{State: store.Ready})
	}
	f.equal("events", len(f.events("a", 0, 0)), 1)
}

func orphans(f *fixture) {
	w := f.create(top("a"), to(store.Running))
	for range 3 {
		w.Abandon()
		f.inState("a", store.Running)
		f.equal("orphaned once abandoned", f.get("a").Orphaned, true)
		w = f.claim("a")
		f.equal("before the claim", w.Run().Orphaned, true)
		f.append(w, to(store.Running))
		f.equal("after the claim", f.get("a").Orphaned, false)
	}
	f.append(w, to(store.Parked))
	f.equal("orphaned once parked", f.get("a").Orphaned, false)
}

func inThread(id, previous string) store.Run {
	return store.Run{ID: id, Pack: pack, Root: id, Thread: "t", Previous: previous}
}

func lateClaim(f *fixture) {
	f.create(inThread("a", ""), to(store.Ended))
	f.fails(f.tryClaim("a"), store.ErrEnded)
	f.inState("a", store.Ended)
	f.reopen("a")
	f.inState("a", store.Running)
}

func threads(f *fixture) {
	f.fails(f.tryCreate(inThread("a", "ghost"), to(store.Ended)), store.ErrThread)
	w := f.create(inThread("a", ""), to(store.Running))
	f.fails(f.tryCreate(inThread("b", "a"), to(store.Ended)), store.ErrThread)
	f.append(w, to(store.Ended))
	f.fails(f.tryCreate(inThread("b", ""), to(store.Ended)), store.ErrThread)
	f.create(inThread("b", "a"), to(store.Ended))
	f.fails(f.tryCreate(inThread("c", "a"), to(store.Ended)), store.ErrThread)
	f.fails(f.tryReopen("a"), store.ErrThread)

	f.create(inThread("c", "b"), to(store.Ready))

	otherOwner, otherPack := inThread("d", ""), inThread("e", "")
	otherOwner.Owner, otherPack.Pack = "ops", "other"
	f.create(otherOwner, to(store.Ready))
	f.create(otherPack, to(store.Ready))
}

func threadRace(f *fixture) {
	ids := []string{"a", "b", "c", "d"}
	last := ids[f.race(len(ids), store.ErrThread, func(i int) error { return f.tryCreate(inThread(ids[i], ""), to(store.Ended)) })]
	for range 10 {
		var resumed store.Writer
		winner := f.race(2, store.ErrThread, func(i int) (err error) {
			if i == 0 {
				return f.tryCreate(inThread(last+"+", last), to(store.Ended))
			}
			resumed, err = f.s.Reopen(f.Context(), last, func() {})
			return err
		})
		if winner == 0 {
			last += "+"
		} else {
			f.append(resumed, to(store.Ended))
		}
	}
}

func (f *fixture) next(pack string, within time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(f.Context(), within)
	defer cancel()
	due, err := f.s.Next(ctx, pack, store.Gate{})
	return due.ID, err
}

func (f *fixture) nextIs(want string) {
	f.Helper()
	id, err := f.next(pack, soon)
	f.ok(err)
	f.equal("next", id, want)
}

func parkedUntil(at time.Time) store.Change {
	c := to(store.Parked)
	c.WakeAt = at
	return c
}

func nextDue(f *fixture) {
	f.create(top("held"), to(store.Running))
	f.create(top("parked"), to(store.Parked))
	f.create(top("later"), parkedUntil(time.Now().Add(time.Hour)))
	f.create(top("ended"), to(store.Ended))
	f.create(store.Run{ID: "foreign", Pack: "other", Root: "foreign"}, to(store.Ready))
	f.create(top("taken"), to(store.Ready))
	f.claim("taken")
	f.create(top("ready"), to(store.Ready))
	f.create(top("overdue"), parkedUntil(time.Now().Add(-time.Hour)))
	f.create(top("orphan"), to(store.Running)).Abandon()

	got := map[string]bool{}
	for range 3 {
		id, err := f.next(pack, soon)
		f.ok(err)
		f.claim(id)
		got[id] = true
	}
	f.equal("due", got, map[string]bool{"ready": true, "overdue": true, "orphan": true})
	_, err := f.next(pack, briefly)
	f.fails(err, context.DeadlineExceeded)
}

func nextWakes(f *fixture) {
	f.create(top("a"), opening(store.Parked, "w"))
	answered := make(chan error, 1)
	time.AfterFunc(briefly, func() { answered <- f.s.Answer(f.Context(), "w", nil) })
	f.nextIs("a")
	f.ok(<-answered)

	wakeAt := time.Now().Add(2 * briefly).Truncate(time.Microsecond)
	c := parkedUntil(wakeAt)
	c.Close = []string{"w"}
	f.append(f.claim("a"), c)
	f.nextIs("a")
	f.equal("returned before its WakeAt", time.Now().Before(wakeAt), false)
}

func nextRepeats(f *fixture) {
	f.create(top("unclaimed"), to(store.Ready))
	start := time.Now()
	f.nextIs("unclaimed")
	f.nextIs("unclaimed")
	f.equal("repeated within a second", time.Since(start) < time.Second, false)
	f.append(f.claim("unclaimed"), to(store.Ready))
	f.nextIs("unclaimed")
}
