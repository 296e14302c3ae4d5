package storetest

import (
	"errors"
	"fmt"

	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

func waitPromises() []promise {
	return []promise{
		{"the first answer stands", firstAnswerStands},
		{"an answer stays in the inbox until its wait closes", inboxUntilClosed},
		{"an answer that races a park leaves the run Ready", parkAnswerRace},
		{"a change answers other runs and drops late answers", answersInChange},
	}
}

func treePromises() []promise {
	return []promise{
		{"Cancel reaches the subtree and stands until each run ends", cancelSubtree},
		{"a child born during Cancel is cancelled", cancelBirthRace},
		{"usage is added to every ancestor", usageRollsUp},
	}
}

func firstAnswerStands(f *fixture) {
	f.create(top("a"), opening(store.Parked, "w"))
	winner := f.race(6, store.ErrAnswered, func(i int) error { return f.s.Answer(f.Context(), "w", []byte{byte(i)}) })
	f.inState("a", store.Ready)
	f.equal("inbox", f.inbox(f.claim("a")), store.Inbox{Answers: []store.Answer{{Wait: "w", Data: []byte{byte(winner)}}}})
}

func inboxUntilClosed(f *fixture) {
	b := newBell()
	first := opening(store.Running, "yes", "empty", "never", "brief")
	first.Close = []string{"brief"}
	w, err := f.s.Create(f.Context(), top("a"), first, b.ring)
	f.ok(err)
	f.fails(f.s.Answer(f.Context(), "brief", nil), store.ErrAnswered)
	f.rings(b, "Answer", func() { f.ok(f.s.Answer(f.Context(), "empty", nil)) })
	f.ok(f.s.Answer(f.Context(), "yes", []byte("yes")))
	f.fails(f.s.Answer(f.Context(), "empty", []byte("late")), store.ErrAnswered)
	f.inState("a", store.Running)

	f.append(w, to(store.Parked))
	f.inState("a", store.Ready)
	w = f.claim("a")
	f.equal("inbox", f.inbox(w).Answers, []store.Answer{{Wait: "yes", Data: []byte("yes")}, {Wait: "empty", Data: []byte{}}})

	f.append(w, store.Change{State: store.Parked, Close: []string{"yes", "empty", "never"}})
	f.inState("a", store.Parked)
	f.fails(f.s.Answer(f.Context(), "never", nil), store.ErrAnswered)
	f.equal("a closed wait", f.waits(store.WaitFilter{IDPrefix: "yes"}),
		[]store.Wait{{ID: "yes", Run: "a", Root: "a", Pack: pack, Kind: "approval", Opened: moment(0), Closed: true}})
}

func parkAnswerRace(f *fixture) {
	for i := range 40 {
		id := fmt.Sprint(i)
		w := f.create(top(id), opening(store.Running, id))
		f.ok(errors.Join(together(2, func(side int) error {
			if side == i%2 {
				return w.Append(f.Context(), to(store.Parked))
			}
			return f.s.Answer(f.Context(), id, nil)
		})...))
		f.inState(id, store.Ready)
	}
}

func answersInChange(f *fixture) {
	f.create(top("a"), opening(store.Parked, "w"))
	c := to(store.Ended)
	c.Answers = []store.Answer{{Wait: "w", Data: []byte("first")}, {Wait: "w", Data: []byte("late")}, {Wait: "gone"}}
	c.Close = []string{"w"} // not its own, so not its to close
	f.create(child("c", "a", "a"), c)
	f.inState("a", store.Ready)
	f.equal("inbox", f.inbox(f.claim("a")).Answers, c.Answers[:1])
}

func cancelSubtree(f *fixture) {
	b := newBell()
	f.create(top("a"), to(store.Parked))
	f.create(child("sibling", "a", "a"), to(store.Parked))
	f.create(child("b", "a", "a"), parkedUntil(moment(0).AddDate(100, 0, 0)))
	f.create(child("ended", "b", "a"), to(store.Ended))
	w, err := f.s.Create(f.Context(), child("held", "ended", "a"), to(store.Running), b.ring)
	f.ok(err)

	f.rings(b, "Cancel", func() { f.ok(f.s.Cancel(f.Context(), "b")) })
	f.create(child("newborn", "b", "a"), to(store.Parked))
	for id, want := range map[string]bool{"a": false, "sibling": false, "b": true, "ended": false, "held": true, "newborn": true} {
		f.equal("cancel of "+id, f.get(id).Cancel, want)
	}
	f.lists(store.Filter{States: []store.State{store.Ready}}, "newborn b")

	f.append(w, to(store.Parked))
	f.inState("held", store.Ready)
	w = f.claim("held")
	f.equal("inbox", f.inbox(w), store.Inbox{Cancel: true})
	f.append(w, to(store.Ended))
	f.equal("inbox once resumed", f.inbox(f.reopen("held")), store.Inbox{})
}

func cancelBirthRace(f *fixture) {
	for i := range 20 {
		root := fmt.Sprint(i)
		f.create(top(root), to(store.Parked))
		f.ok(errors.Join(together(2, func(side int) error {
			if side == i%2 {
				return f.s.Cancel(f.Context(), root)
			}
			return f.tryCreate(child(root+"c", root, root), to(store.Parked))
		})...))
		f.equal("cancel of the child", f.get(root+"c").Cancel, true)
	}
}

func usageRollsUp(f *fixture) {
	const leaves, steps = 4, 5
	spend := to(store.Running)
	spent := model.Usage{InputTokens: 1, CachedInputTokens: 2, CacheWriteTokens: 3, OutputTokens: 4, CostUSD: 0.5}
	spend.Charges = []store.Charge{{Usage: spent}}
	times := func(n int) (sum model.Usage) {
		for range n {
			sum = sum.Add(spent)
		}
		return sum
	}
	writers := []store.Writer{f.create(top("a"), spend), f.create(child("b", "a", "a"), spend)}
	for i := range leaves {
		f.create(child(fmt.Sprint(i), "b", "a"), spend).Abandon()
		writers = append(writers, f.claim(fmt.Sprint(i)))
	}
	f.ok(errors.Join(together(len(writers), func(i int) (err error) {
		for range steps - 1 {
			err = errors.Join(err, writers[i].Append(f.Context(), spend))
		}
		return err
	})...))
	f.equal("a leaf", f.get("0").Usage, times(steps))
	f.equal("its parent", f.get("b").Usage, times((leaves+1)*steps))
	f.equal("the root", f.get("a").Usage, times((leaves+2)*steps))
}
