package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

func journalPromises() []promise {
	return []promise{
		{"the index row follows the changes", indexRow},
		{"events are numbered without gaps and read in pages", eventPages},
		{"an unknown ID is not found and a taken one exists", unknownAndTaken},
		{"a change that fails leaves nothing behind", atomicChange},
		{"runs that append at once keep their own journals", concurrentJournals},
		{"any bytes survive in any string", anyBytes},
		{"a large event is kept whole and an oversized one is refused", largeEvent},
		{"Watch hears of every change in its tree", watch},
	}
}

func indexRow(f *fixture) {
	spent := model.Usage{InputTokens: 9, CachedInputTokens: 4, CacheWriteTokens: 3, OutputTokens: 2, CostUSD: 0.25}
	want := store.Run{ID: "a", Pack: pack, Agent: "support", Owner: "ops", Thread: "t", Root: "a"}
	w := f.create(want, store.Change{
		Events: []store.Event{{Seq: 1, Time: moment(1).Add(999)}, {Seq: 2, Time: moment(2)}},
		State:  store.Running, Status: "running", Turns: 1, Charges: []store.Charge{{Usage: spent}}, Summary: []byte("first"),
	})
	want.State, want.Status, want.Seq, want.Turns, want.Usage = store.Running, "running", 2, 1, spent
	want.Summary, want.Created, want.Updated = []byte("first"), moment(1), moment(2)
	f.equal("as created", w.Run(), want)
	f.equal("as stored", f.get("a"), want)

	f.append(w, store.Change{State: store.Running, Status: "busy", Turns: 2, ToolCalls: 3, Charges: []store.Charge{{Usage: spent}}})
	want.Status, want.Turns, want.ToolCalls, want.Usage = "busy", 2, 3, spent.Add(spent)
	f.equal("after a change with no events or summary", f.get("a"), want)

	f.append(w, store.Change{
		Events: []store.Event{{Seq: 3, Time: moment(3)}},
		State:  store.Parked, Status: "waiting", WakeAt: moment(9), Turns: 2, ToolCalls: 3, Summary: []byte("second"),
	})
	want.State, want.Status, want.WakeAt = store.Parked, "waiting", moment(9)
	want.Seq, want.Updated, want.Summary = 3, moment(3), []byte("second")
	f.equal("when parked", f.get("a"), want)

	f.equal("just before the claim", f.claim("a").Run(), want)
	want.State, want.WakeAt = store.Running, time.Time{}
	f.equal("after the claim", f.get("a"), want)
}

func eventPages(f *fixture) {
	w := f.create(top("a"), store.Change{State: store.Running})
	f.create(top("b"), to(store.Ended))
	var all []store.Event
	for i := range 5 {
		all = append(all, store.Event{Seq: int64(i + 1), Time: moment(i), Type: fmt.Sprint("type", i), Data: []byte{byte(i)}})
	}
	f.append(w, store.Change{State: store.Running, Events: all[:2]})
	if w.Append(f.Context(), store.Change{State: store.Running, Events: all[3:]}) == nil {
		f.Fatal("a gap was accepted")
	}
	f.append(w, store.Change{State: store.Ended, Events: all[2:]})
	f.equal("all", f.events("a", 0, 0), all)
	f.equal("a page", f.events("a", 1, 3), all[1:4])
	f.equal("the rest", f.events("a", 4, 3), all[4:])
	f.equal("before the start", f.events("b", -1<<40, 0)[0].Type, "step")
	f.equal("past the end", len(f.events("a", 1<<62, 0)), 0)
}

func unknownAndTaken(f *fixture) {
	_, err := f.s.Get(f.Context(), "x")
	f.fails(err, store.ErrNotFound)
	_, err = f.s.Events(f.Context(), "x", 0, 0)
	f.fails(err, store.ErrNotFound)
	f.fails(f.tryClaim("x"), store.ErrNotFound)
	f.fails(f.s.Cancel(f.Context(), "x"), store.ErrNotFound)
	f.fails(f.s.Delete(f.Context(), top("x")), store.ErrNotFound)
	f.fails(f.s.Answer(f.Context(), "x", nil), store.ErrNotFound)
	f.fails(f.tryCreate(child("c", "x", "x"), to(store.Ready)), store.ErrNotFound)

	r := top("a")
	r.Thread = "t"
	f.race(6, store.ErrExists, func(int) error { return f.tryCreate(r, to(store.Ready)) })
	f.race(6, store.ErrExists, func(int) error { return f.tryCreate(top("b"), to(store.Ready)) })
}

func atomicChange(f *fixture) {
	f.create(top("other"), opening(store.Parked, "taken"))
	f.put(store.Record{Scope: "s", Key: "taken"})
	w := f.create(top("a"), to(store.Running))
	before := f.get("a")

	c := opening(store.Ended, "fresh", "taken")
	c.Charges = []store.Charge{{Usage: model.Usage{InputTokens: 1}}}
	f.fails(w.Append(f.Context(), c), store.ErrExists)
	f.fails(f.tryCreate(top("b"), c), store.ErrExists)
	c = opening(store.Ended, "fresh")
	c.Answers = []store.Answer{{Wait: "taken"}}
	c.Records = []store.Record{{Scope: "s", Key: "fresh"}, {Scope: "s", Key: "taken"}}
	f.fails(w.Append(f.Context(), c), store.ErrExists)

	f.equal("the row", f.get("a"), before)
	f.equal("events", len(f.events("a", 0, 0)), 1)
	f.lists(store.Filter{}, "a other")
	f.listsWaits(store.WaitFilter{Pending: true}, "taken")
	f.finds(store.RecordQuery{Scope: "s"}, "taken")

	c.Records = c.Records[:1]
	f.append(w, c)
	f.finds(store.RecordQuery{Scope: "s"}, "fresh taken")
}

// Some of the appends fail, early or late, and must not take their neighbours with them.
func concurrentJournals(f *fixture) {
	const runs, steps = 12, 10
	f.create(top("other"), opening(store.Parked, "taken"))
	var writers []store.Writer
	for i := range runs {
		writers = append(writers, f.create(top(fmt.Sprint(i)), store.Change{State: store.Running}))
	}
	f.ok(errors.Join(together(runs, func(i int) error {
		for step := range steps {
			c := store.Change{State: store.Running, Events: []store.Event{{Data: []byte{byte(i), byte(step)}}}}
			if err := writers[i].Append(f.Context(), c); err != nil {
				return err
			}
			if i%3 == 0 && !errors.Is(writers[i].Append(f.Context(), opening(store.Running, "taken")), store.ErrExists) {
				return errors.New("a wait was opened twice")
			}
		}
		return nil
	})...))
	for i := range runs {
		events := f.events(fmt.Sprint(i), 0, 0)
		f.equal("events", len(events), steps)
		for step, e := range events {
			f.equal("event", e, store.Event{Seq: int64(step + 1), Data: []byte{byte(i), byte(step)}})
		}
	}
}

func anyBytes(f *fixture) {
	// Each differs from its neighbour only in what a careless store would drop or merge.
	for _, s := range []string{"a", "a\x00", "a\x00b", "a\xff", "a\xfe", "a\ufffd", "a\x0100", `a\000`, "A", "'; --%_$1", "日本語"} {
		b := []byte(s)
		r := store.Run{ID: s, Pack: s, Agent: s, Owner: s, Thread: s, Root: s}
		wait := store.Wait{ID: s, Kind: s, Role: s, Data: b, Opened: moment(0)}
		event := store.Event{Seq: 1, Time: moment(0), Type: s, Data: b}
		f.create(r, store.Change{
			State: store.Parked, Status: s, Summary: b, Events: []store.Event{event}, Open: []store.Wait{wait},
			Records: []store.Record{{Scope: s, Key: s, Value: b, Terms: []string{s}}},
		})
		f.ok(f.s.Answer(f.Context(), s, b))

		r.State, r.Status, r.Summary, r.Seq, r.Created, r.Updated = store.Ready, s, b, 1, moment(0), moment(0)
		runs, err := f.s.List(f.Context(), store.Filter{Pack: s, Agent: s, Owner: &s, Thread: s, IDPrefix: s, Statuses: []string{s}})
		f.ok(err)
		f.equal("runs", runs, []store.Run{r})
		f.equal("events", f.events(s, 0, 0), []store.Event{event})
		wait.Run, wait.Root, wait.Pack, wait.Owner, wait.Answer = s, s, s, s, b
		f.equal("waits", f.waits(store.WaitFilter{Kinds: []string{s}, For: &store.User{Roles: []string{s}}}), []store.Wait{wait})
		records, err := f.s.FindRecords(f.Context(), store.RecordQuery{Scope: s, Terms: []string{s}})
		f.ok(err)
		f.equal("records", records, []store.Record{{Scope: s, Key: s, Value: b, Version: 1, Ordinal: 1}})
	}
	id, err := f.next("a\x00b", soon)
	f.ok(err)
	f.equal("next", id, "a\x00b")
}

func largeEvent(f *fixture) {
	data := bytes.Repeat([]byte("0123456\x00"), 1<<19)
	w := f.create(top("a"), store.Change{State: store.Running, Events: []store.Event{{Data: data}}})
	if !bytes.Equal(f.events("a", 0, 0)[0].Data, data) {
		f.Fatal("the event changed")
	}
	tooMany := store.Change{State: store.Running}
	for range 33 {
		tooMany.Events = append(tooMany.Events, store.Event{Data: data})
	}
	if w.Append(f.Context(), tooMany) == nil {
		f.Fatal("a change of 132 MiB was accepted")
	}
	f.append(w, to(store.Ended))
}

func watch(f *fixture) {
	b, stopped := newBell(), newBell()
	defer f.s.Watch("a", b.ring)()
	f.s.Watch("a", stopped.ring)()
	var w store.Writer
	f.rings(b, "Create", func() { w = f.create(top("a"), to(store.Running)) })
	f.rings(b, "Append", func() { f.append(w, opening(store.Parked, "w")) })
	f.rings(b, "Answer", func() { f.ok(f.s.Answer(f.Context(), "w", nil)) })
	f.rings(b, "Claim", func() { f.claim("a") })
	f.rings(b, "a child's Create", func() { w = f.create(child("c", "a", "a"), to(store.Running)) })
	f.rings(b, "a child's Append", func() { f.append(w, to(store.Running)) })
	f.rings(b, "Cancel", func() { f.ok(f.s.Cancel(f.Context(), "c")) })
	f.equal("calls after stop", len(stopped), 0)
}
