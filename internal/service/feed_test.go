package service

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

func (all *replies) Feed(run string) *Feed { return (&Service{replies: all}).Feed(run) }

func (all *replies) say(after int64, text string) {
	all.hear(Delta{Run: "run", After: after, Text: text})
}

// heardUpTo takes a feed's text, with thinking in brackets.
func heardUpTo(f *Feed, seq int64) (text string) {
	for _, d := range f.take(seq) {
		if d.Thinking {
			d.Text = "[" + d.Text + "]"
		}
		text += d.Text
	}
	return text
}

func TestAFeedThatOverflowsKeepsTheStartOfAReplyAndAllOfTheNext(t *testing.T) {
	all := newReplies()
	early := all.Feed("run")
	all.say(2, "start")
	all.say(2, strings.Repeat("x", maxFeedBytes))
	all.say(2, "after the gap")
	late := all.Feed("run")
	all.say(2, "and more")
	all.hear(Delta{Run: "child", After: 2, Text: "another run's"})
	all.say(5, "next")
	for _, f := range []*Feed{early, late} {
		if got := [...]string{heardUpTo(f, 1), heardUpTo(f, 4), heardUpTo(f, 5)}; got != [...]string{"", "start", "next"} || f.size != 0 {
			t.Errorf("heard %.100q, with %d bytes left", got, f.size)
		}
	}
}

func TestOnlyTheReplyInProgressIsKept(t *testing.T) {
	all := newReplies()
	all.say(2, "abandoned")
	all.hear(Delta{Run: "run", After: 4, Text: "Hm", Thinking: true})
	all.hear(Delta{Run: "run", After: 4, Text: "progress", Call: "c"})
	all.say(4, "Yes")
	all.say(2, "late")
	all.forget("run", 2)
	f := all.Feed("run")
	if got := heardUpTo(f, 4); got != "[Hm]Yes" {
		t.Errorf("heard %q", got)
	}
	f.Close()
	if all.forget("run", 4); len(all.drafts)+len(all.feeds) > 0 {
		t.Errorf("kept %v and %v", all.drafts, all.feeds)
	}
}

func TestReadersWhoComeAtAnyMomentHearEachWordOnce(t *testing.T) {
	all, feeds, want := newReplies(), make([]*Feed, 50), ""
	var joining sync.WaitGroup
	for i := range feeds {
		joining.Go(func() { feeds[i] = all.Feed("run") })
		for j := range 20 {
			word := fmt.Sprint(i, j, " ")
			all.say(2, word)
			want += word
		}
	}
	joining.Wait()
	for i, f := range feeds {
		if got := heardUpTo(f, 2); got != want {
			t.Fatalf("reader %d heard %q", i, got)
		}
	}
}
