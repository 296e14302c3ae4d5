package storetest

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/store"
)

func queuePromises() []promise {
	return []promise{
		{"owners take turns", ownersTakeTurns},
		{"children and runs that come back stay ahead of later runs", oldestTreeFirst},
		{"a lane that the gate refuses keeps its place and holds up no other", gateRefuses},
		{"Queued counts the ready top-level runs of each owner", countsQueued},
		{"an unqueued run and its children are claimed only by their IDs", passesOverUnqueued},
	}
}

// now stamps a change with the present, a little after any change before it.
func now(c store.Change) store.Change {
	time.Sleep(time.Millisecond)
	c.Events[0].Time = time.Now()
	return c
}

func (f *fixture) enqueue(id, owner, agent string) {
	f.Helper()
	f.create(store.Run{ID: id, Pack: pack, Owner: owner, Agent: agent}, now(to(store.Ready)))
}

// take claims the next n runs, and returns their IDs.
func (f *fixture) take(n int, gate store.Gate) string {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), soon)
	defer cancel()
	var ids []string
	for range n {
		due, err := f.s.Next(ctx, pack, gate)
		f.ok(err)
		run := f.claim(due.ID).Run()
		f.equal("the lane of "+due.ID, due.Lane, store.Lane{Owner: run.Owner, Agent: run.Agent})
		ids = append(ids, due.ID)
	}
	return strings.Join(ids, " ")
}

func ownersTakeTurns(f *fixture) {
	for i := range 4 {
		f.enqueue(fmt.Sprint("a", i), "a", fmt.Sprint("agent", i%2))
	}
	f.equal("alone", f.take(1, store.Gate{}), "a0")
	f.enqueue("b0", "b", "agent0")
	f.enqueue("b1", "b", "agent0")
	f.enqueue("nobody0", "", "agent0")
	f.equal("with others", f.take(6, store.Gate{}), "b0 nobody0 a1 b1 a2 a3")
}

func oldestTreeFirst(f *fixture) {
	f.create(top("lead"), now(to(store.Parked)))
	f.create(top("answered"), now(opening(store.Parked, "w")))
	timer := f.create(top("timer"), now(to(store.Running)))
	orphan := f.create(top("orphan"), now(to(store.Running)))
	f.enqueue("later", "", "")
	f.enqueue("last", "", "other")

	orphan.Abandon()
	f.append(timer, parkedUntil(time.Now()))
	f.ok(f.s.Answer(f.Context(), "w", nil))
	f.create(child("child", "lead", "lead"), now(to(store.Ready)))
	f.equal("order", f.take(6, store.Gate{}), "child answered timer orphan later last")
}

func gateRefuses(f *fixture) {
	f.enqueue("slow1", "a", "slow")
	f.enqueue("slow2", "a", "slow")
	f.create(store.Run{ID: "slow3", Pack: pack, Owner: "a", Agent: "slow"}, now(parkedUntil(time.Now())))
	f.enqueue("quick", "a", "quick")

	var open atomic.Bool
	gate := store.Gate{Admits: func(lane store.Lane) bool { return lane.Agent != "slow" || open.Load() }}
	f.equal("past the gate", f.take(1, gate), "quick")
	ctx, cancel := context.WithTimeout(f.Context(), briefly)
	defer cancel()
	_, err := f.s.Next(ctx, pack, gate)
	f.fails(err, context.DeadlineExceeded)

	time.AfterFunc(briefly, func() { open.Store(true) })
	f.equal("once it opens", f.take(3, gate), "slow1 slow2 slow3")
}

func countsQueued(f *fixture) {
	f.enqueue("a1", "a", "x")
	f.enqueue("a2", "a", "y")
	f.enqueue("b1", "b", "x")
	f.enqueue("taken", "c", "x")
	f.claim("taken")
	f.create(child("child", "taken", "taken"), to(store.Ready))
	f.create(top("parked"), parkedUntil(time.Now().Add(time.Hour)))
	f.create(store.Run{ID: "foreign", Pack: "other"}, to(store.Ready))
	queued, err := f.s.Queued(f.Context(), pack)
	f.ok(err)
	f.equal("queued", queued, map[string]int{"a": 2, "b": 1})
}

func passesOverUnqueued(f *fixture) {
	for id, change := range map[string]store.Change{
		"ready": to(store.Ready), "overdue": parkedUntil(time.Now().Add(-time.Hour)), "orphan": to(store.Running),
	} {
		if w := f.create(store.Run{ID: id, Pack: pack, Unqueued: true}, change); w != nil {
			w.Abandon()
		}
	}
	f.create(child("member", "ready", "ready"), to(store.Ready))
	f.create(top("taken off"), to(store.Ready))
	w := f.claim("taken off")
	f.append(w, store.Change{State: store.Running, Unqueue: true})
	f.append(w, to(store.Ready))
	f.enqueue("ordinary", "", "")

	queued, err := f.s.Queued(f.Context(), pack)
	f.ok(err)
	f.equal("queued", queued, map[string]int{"": 1})
	f.equal("taken", f.take(1, store.Gate{}), "ordinary")
	_, err = f.next(pack, briefly)
	f.fails(err, context.DeadlineExceeded)
	for _, id := range []string{"ready", "overdue", "orphan", "member", "taken off"} {
		f.equal(id+" is unqueued", f.claim(id).Run().Unqueued, true)
	}
}
