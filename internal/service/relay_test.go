package service

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/troupe/troupe/store"
)

// sendTo passes a process's next batch to others, less the messages that lose picks.
func (all *replies) sendTo(t *testing.T, lose func() bool, others ...*replies) (sent int) {
	for _, message := range messagesOf(all.nextBatch()) {
		if len(message) > store.MaxMessageBytes {
			t.Fatalf("a message has %d bytes", len(message))
		}
		sent++
		for _, other := range others {
			if !lose() {
				other.receive(message)
			}
		}
	}
	return sent
}

func never() bool { return false }

func TestTextIsSentOnlyWhileAnotherProcessReadsIt(t *testing.T) {
	worker, api := newReplies(), newReplies()
	worker.say(2, "Hello")
	if sent := worker.sendTo(t, never, api); sent > 0 {
		t.Fatalf("%d messages were sent to nobody", sent)
	}

	f := api.Feed("run")
	api.sendTo(t, never, worker)
	worker.hear(Delta{Run: "run", After: 2, Text: "hm", Thinking: true})
	worker.hear(Delta{Run: "run", After: 1, Text: "50% ", Call: "1.1"})
	worker.hear(Delta{Run: "another", After: 2, Text: "unasked"})
	worker.sendTo(t, never, api)
	if got := heardUpTo(f, 2); got != "50% Hello[hm]" {
		t.Errorf("heard %q", got)
	}

	f.Close()
	api.renew(time.Now())
	worker.renew(time.Now().Add(askLasts + time.Second))
	worker.say(2, " again")
	if sent := api.sendTo(t, never, worker) + worker.sendTo(t, never, api); sent > 0 {
		t.Errorf("%d messages were sent once the reader had left", sent)
	}
	if len(api.drafts)+len(worker.relay.wanted) > 0 {
		t.Errorf("kept %v and %v", api.drafts, worker.relay.wanted)
	}
}

func TestReadersOnOtherProcessesHearEachWordOnceThoughMessagesAreLost(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		sometimes := func() bool { return random.IntN(4) == 0 }
		worker, a, b := newReplies(), newReplies(), newReplies()
		round := func(lose func() bool) {
			a.sendTo(t, lose, worker, b)
			b.sendTo(t, lose, worker, a)
			worker.sendTo(t, lose, a, b)
		}
		feeds, written := []*Feed{a.Feed("run")}, ""
		for i := range 40 {
			word := fmt.Sprint(i, strings.Repeat("語", random.IntN(2)*random.IntN(2000)))
			worker.say(2, word)
			written += word
			if i%10 == 9 {
				feeds = append(feeds, b.Feed("run"))
			}
			round(sometimes)
		}
		a.renew(time.Now())
		b.renew(time.Now())
		round(never)
		for i, f := range feeds {
			var heard strings.Builder
			for _, d := range f.take(2) {
				if !utf8.ValidString(d.Text) {
					t.Fatalf("seed %d: a character was cut in two", seed)
				}
				heard.WriteString(d.Text)
			}
			if heard.String() != written {
				t.Fatalf("seed %d: reader %d heard %d bytes of %d", seed, i, heard.Len(), len(written))
			}
		}
	}
}

func TestAnotherProcessGetsNoMoreOfAReplyThanAFeedHolds(t *testing.T) {
	worker, api := newReplies(), newReplies()
	f := api.Feed("run")
	api.sendTo(t, never, worker)
	heard := 0
	for range 2 * maxFeedBytes / 1000 {
		worker.say(2, strings.Repeat("x", 1000))
		worker.sendTo(t, never, api)
		heard += len(heardUpTo(f, 2))
	}
	if heard > maxFeedBytes || heard < maxFeedBytes-2000 {
		t.Errorf("heard %d bytes", heard)
	}
}
