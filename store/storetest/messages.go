package storetest

import (
	"errors"
	"fmt"

	"github.com/troupe/troupe/store"
)

func messagePromises() []promise {
	return []promise{
		{"messages stay in the inbox, in order, until a change takes them", messagesStayUntilTaken},
		{"a message wakes its run", messageWakes},
		{"a run cannot end, or say that it has caught up, with a message unread", noEndWithUnread},
		{"a run that has ended or is stopping takes no message", endedTakesNoMessage},
		{"a message that races the end is refused, or stops it", messageRacesEnd},
		{"a message that is sent again is stored once", messageRepeats},
		{"a run takes only so many messages", messagesAreBounded},
	}
}

func message(id string) store.Message { return store.Message{ID: id, Data: []byte("\x00\xff " + id)} }

// taking returns a change that takes messages from the inbox.
func taking(state store.State, ids ...string) store.Change {
	c := to(state)
	c.Taken = ids
	return c
}

func (f *fixture) send(run string, m store.Message) (repeat bool) {
	f.Helper()
	repeat, err := f.s.Send(f.Context(), run, m)
	f.ok(err)
	return repeat
}

func (f *fixture) trySend(run string, m store.Message) error {
	_, err := f.s.Send(f.Context(), run, m)
	return err
}

func messagesStayUntilTaken(f *fixture) {
	w := f.create(top("a"), to(store.Running))
	other := f.create(top("b"), to(store.Running))
	for _, id := range []string{"z", "m", "y"} {
		f.send("a", message(id))
	}
	f.equal("another run's messages", len(f.inbox(other).Messages), 0)
	f.append(w, taking(store.Running, "z"))
	w.Abandon()
	f.equal("the next writer's messages", f.inbox(f.claim("a")).Messages, []store.Message{message("m"), message("y")})
	f.fails(f.trySend("none", message("n")), store.ErrNotFound)
}

func messageWakes(f *fixture) {
	woken := newBell()
	w, err := f.s.Create(f.Context(), top("a"), to(store.Running), woken.ring)
	f.ok(err)
	f.rings(woken, "a message", func() { f.send("a", message("1")) })
	f.append(w, to(store.Parked))
	f.inState("a", store.Ready)
	f.append(f.claim("a"), taking(store.Parked, "1"))
	f.inState("a", store.Parked)
	f.send("a", message("2"))
	f.inState("a", store.Ready)
}

func noEndWithUnread(f *fixture) {
	w := f.create(top("a"), to(store.Running))
	f.send("a", message("1"))
	f.send("a", message("2"))
	caughtUp := taking(store.Running, "1")
	caughtUp.CaughtUp = true
	f.fails(w.Append(f.Context(), caughtUp), store.ErrUnread)
	f.fails(w.Append(f.Context(), taking(store.Ended, "1")), store.ErrUnread)
	f.equal("events after two refused changes", f.get("a").Seq, int64(1))
	f.equal("unread messages", len(f.inbox(w).Messages), 2)

	caughtUp.Taken = []string{"1", "2"}
	f.append(w, caughtUp)
	f.append(w, to(store.Ended))
}

func endedTakesNoMessage(f *fixture) {
	f.create(top("a"), to(store.Ended))
	f.fails(f.trySend("a", message("1")), store.ErrEnded)
	w := f.reopen("a")
	f.fails(f.trySend("a", message("1")), store.ErrEnded)
	f.append(w, to(store.Running))
	f.send("a", message("1"))
	f.ok(f.s.Cancel(f.Context(), "a"))
	f.fails(f.trySend("a", message("2")), store.ErrEnded)
}

func messageRacesEnd(f *fixture) {
	for round := range 20 {
		id := fmt.Sprint("run", round)
		w := f.create(top(id), to(store.Running))
		errs := together(2, func(i int) error {
			if i == round%2 {
				return f.trySend(id, message(id))
			}
			return w.Append(f.Context(), to(store.Ended))
		})
		sent, ended := errs[round%2], errs[1-round%2]
		messageWon := sent == nil && errors.Is(ended, store.ErrUnread)
		endWon := ended == nil && errors.Is(sent, store.ErrEnded)
		if !messageWon && !endWon {
			f.Fatalf("the message got %v, and the end %v", sent, ended)
		}
	}
}

func messageRepeats(f *fixture) {
	w := f.create(top("a"), to(store.Running))
	f.create(top("b"), to(store.Parked))
	f.race(4, store.ErrExists, func(int) error {
		repeat, err := f.s.Send(f.Context(), "a", message("1"))
		if repeat {
			return store.ErrExists
		}
		return err
	})
	f.fails(f.trySend("a", store.Message{ID: "1", Data: []byte("other")}), store.ErrExists)
	f.append(w, taking(store.Ended, "1"))
	f.equal("a repeat after the end", f.send("a", message("1")), true)
	f.equal("a repeat to another run", f.send("b", message("1")), true)
	f.inState("b", store.Parked)

	f.ok(f.s.Delete(f.Context(), f.get("a")))
	f.equal("a repeat once its run is deleted", f.send("b", message("1")), false)
}

func messagesAreBounded(f *fixture) {
	w := f.create(top("a"), to(store.Running))
	for i := range store.MaxMessages {
		f.send("a", message(fmt.Sprint(i)))
	}
	f.append(w, taking(store.Running, "0"))
	f.fails(f.trySend("a", message("one more")), store.ErrNoRoom)
}
