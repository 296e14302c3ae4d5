package storetest

import (
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/store"
)

func listPromises() []promise {
	return []promise{
		{"List filters and pages from the latest", listRuns},
		{"Waits filters and pages from the latest", listWaits},
		{"List finds the trees that are busy", listBusy},
		{"a page stops at its size in bytes", pagesInBytes},
	}
}

func names[T any](items []T, name func(T) string) string {
	var all []string
	for _, item := range items {
		all = append(all, name(item))
	}
	return strings.Join(all, " ")
}

func (f *fixture) lists(filter store.Filter, want string) {
	f.Helper()
	runs, err := f.s.List(f.Context(), filter)
	f.ok(err)
	f.equal(fmt.Sprintf("%+v", filter), names(runs, func(r store.Run) string { return r.ID }), want)
}

func (f *fixture) listsWaits(filter store.WaitFilter, want string) {
	f.Helper()
	f.equal(fmt.Sprintf("%+v", filter), names(f.waits(filter), func(w store.Wait) string { return w.ID }), want)
}

func listRuns(f *fixture) {
	for _, r := range []store.Run{
		{ID: "zed", Pack: pack, Agent: "x", Owner: "ops", Thread: "t", Root: "zed", State: store.Ended, Status: "completed"},
		{ID: "ab1", Pack: pack, Agent: "y", Root: "ab1", State: store.Parked, Status: "waiting"},
		{ID: "ab2", Pack: pack, Agent: "x", Parent: "ab1", Root: "ab1", State: store.Ready, Status: "queued"},
		{ID: "ac", Pack: "other", Agent: "x", Owner: "ops", Thread: "t", Root: "ac", State: store.Ended, Status: "failed"},
		{ID: "m", Pack: pack, Agent: "y", Owner: "dev", Root: "m", State: store.Parked, Status: "waiting"},
	} {
		c := to(r.State)
		c.Status = r.Status
		f.create(r, c)
	}
	ops, nobody := "ops", ""
	f.lists(store.Filter{}, "m ac ab2 ab1 zed")
	f.lists(store.Filter{Pack: pack}, "m ab2 ab1 zed")
	f.lists(store.Filter{Agent: "y"}, "m ab1")
	f.lists(store.Filter{Owner: &ops}, "ac zed")
	f.lists(store.Filter{Owner: &nobody}, "ab2 ab1")
	f.lists(store.Filter{Thread: "t"}, "ac zed")
	f.lists(store.Filter{Thread: "t", Pack: pack, Owner: &ops}, "zed")
	f.lists(store.Filter{Root: "ab1"}, "ab2 ab1")
	f.lists(store.Filter{TopLevel: true, Pack: pack}, "m ab1 zed")
	f.lists(store.Filter{IDPrefix: "ab"}, "ab2 ab1")
	f.lists(store.Filter{IDPrefix: "ac"}, "ac")
	f.lists(store.Filter{IDPrefix: "a_"}, "")
	f.lists(store.Filter{States: []store.State{store.Ready, store.Ended}}, "ac ab2 zed")
	f.lists(store.Filter{Statuses: []string{"completed", "waiting", "waiting"}, Limit: 2}, "m ab1")
	f.lists(store.Filter{Statuses: []string{"completed", "waiting"}, Before: "ab1"}, "zed")
	f.lists(store.Filter{Statuses: []string{"failed", "waiting"}, States: []store.State{store.Ready, store.Ended}}, "ac")
	f.lists(store.Filter{Root: "ab1", Statuses: []string{"queued", "failed"}}, "ab2")
	f.lists(store.Filter{Owner: &ops, Statuses: []string{"waiting", "failed"}}, "ac")
	f.lists(store.Filter{Owner: &nobody, Agent: "y"}, "ab1")
	f.lists(store.Filter{Owner: &ops, Agent: "y", Statuses: []string{"failed"}}, "")
	f.lists(store.Filter{Agent: "x", Statuses: []string{"queued", "completed"}}, "ab2 zed")
	f.lists(store.Filter{Limit: 2}, "m ac")
	f.lists(store.Filter{Limit: 2, Before: "ac"}, "ab2 ab1")
	f.lists(store.Filter{Before: "ac", Pack: pack, Agent: "x"}, "ab2 zed")
	f.lists(store.Filter{Before: "unknown"}, "")
}

func listWaits(f *fixture) {
	f.create(store.Run{ID: "a", Pack: pack, Owner: "ops", Root: "a"}, store.Change{State: store.Parked, Close: []string{"closed"}, Open: []store.Wait{
		{ID: "closed", Kind: "approval", Role: "manager"},
		{ID: "answered", Kind: "input"},
		{ID: "appr-2", Kind: "approval", Role: "manager"},
	}})
	f.create(child("c", "a", "a"), store.Change{State: store.Parked, Open: []store.Wait{{ID: "task", Kind: "task"}}})
	f.create(store.Run{ID: "b", Pack: "other", Owner: "dev", Root: "b"},
		store.Change{State: store.Parked, Open: []store.Wait{{ID: "appr-1", Kind: "approval", Role: "legal"}}})
	f.ok(f.s.Answer(f.Context(), "answered", nil))

	f.listsWaits(store.WaitFilter{}, "appr-1 task appr-2 answered closed")
	f.listsWaits(store.WaitFilter{Pending: true}, "appr-1 task appr-2")
	f.listsWaits(store.WaitFilter{Pack: pack}, "task appr-2 answered closed")
	f.listsWaits(store.WaitFilter{Pack: pack, Pending: true}, "task appr-2")
	f.listsWaits(store.WaitFilter{Root: "a", Pending: true}, "task appr-2")
	f.listsWaits(store.WaitFilter{IDPrefix: "appr-"}, "appr-1 appr-2")
	f.listsWaits(store.WaitFilter{Kinds: []string{"input", "task"}}, "task answered")
	f.listsWaits(store.WaitFilter{Kinds: []string{"input", "task"}, Pending: true}, "task")
	f.listsWaits(store.WaitFilter{For: &store.User{Name: "ops"}}, "appr-2 answered closed")
	f.listsWaits(store.WaitFilter{For: &store.User{Name: "dev", Roles: []string{"legal", "manager"}}, Pending: true}, "appr-1 appr-2")
	f.listsWaits(store.WaitFilter{For: &store.User{Name: "guest", Roles: []string{""}}}, "")
	f.listsWaits(store.WaitFilter{Limit: 2, Before: "task"}, "appr-2 answered")
}

func listBusy(f *fixture) {
	sleeping := func(status string, d time.Duration) store.Change {
		c := parkedUntil(time.Now().Add(d))
		c.Status = status
		return c
	}
	f.create(top("ended"), to(store.Ended))
	f.create(top("parked"), to(store.Parked))
	f.create(top("held"), to(store.Running))
	f.create(top("lead"), to(store.Parked))
	f.create(child("member", "lead", "lead"), to(store.Ready))
	f.create(top("overdue"), sleeping("waiting", -time.Hour))
	f.create(top("later"), sleeping("waiting", time.Hour))
	f.create(top("polling"), sleeping("running", time.Hour))

	busy := &store.Busy{Status: "running"}
	f.lists(store.Filter{Busy: busy}, "polling overdue member lead held")
	f.lists(store.Filter{Busy: busy, Pack: pack, TopLevel: true, Before: "polling", Limit: 2}, "overdue lead")
	f.lists(store.Filter{Busy: &store.Busy{Status: "queued"}, TopLevel: true}, "overdue lead held")
	f.lists(store.Filter{Busy: busy, Root: "parked"}, "")
}

func pagesInBytes(f *fixture) {
	half := make([]byte, store.EventPageBytes/2)
	for _, id := range []string{"a", "b", "c"} {
		event := store.Event{Time: moment(0), Type: "step", Data: half}
		f.create(top(id), store.Change{
			State: store.Parked, Summary: half, Events: []store.Event{event, event, event},
			Open: []store.Wait{{ID: id, Kind: "approval", Data: half}},
		})
	}
	f.lists(store.Filter{MaxBytes: len(half) + 1}, "c b")
	f.lists(store.Filter{MaxBytes: 1, Before: "c"}, "b")
	f.listsWaits(store.WaitFilter{MaxBytes: len(half) + 1}, "c b")
	f.equal("events under a limit", len(f.events("a", 0, 100)), 2)
	f.equal("events under none", len(f.events("a", 0, 0)), 3)
}
