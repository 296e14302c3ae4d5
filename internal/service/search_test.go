package service

import (
	"slices"
	"strings"
	"testing"
)

func TestPagesOfASearchHaveEachMatchOnce(t *testing.T) {
	s := newShop(t)
	for _, thread := range []string{"red-1", "blue-1", "RED-2", "blue-2", "blue-3", "red-3", "red-1"} {
		s.say(manager, thread)
	}
	var runs, threads []string
	for page := (Page{Size: 2}); ; {
		found, next, err := s.Runs(t.Context(), manager, RunQuery{Page: page, Words: "Red refund"})
		for _, run := range succeed(found, err) {
			runs = append(runs, run.Thread)
		}
		page.Cursor = next
		if next == "" {
			break
		}
	}
	for page := (Page{Size: 2}); ; {
		found, next, err := s.Threads(t.Context(), manager, "Red moment", page)
		for _, thread := range succeed(found, err) {
			threads = append(threads, thread.Name+": "+thread.Match)
		}
		page.Cursor = next
		if next == "" {
			break
		}
	}
	if want := []string{"red-1", "red-3", "RED-2", "red-1"}; !slices.Equal(runs, want) {
		t.Errorf("got the runs of %q, want %q", runs, want)
	}
	if want := []string{"red-1: One moment.", "red-3: One moment.", "RED-2: One moment."}; !slices.Equal(threads, want) {
		t.Errorf("got the threads %q, want %q", threads, want)
	}
}

func TestAnExcerptBeginsNearItsWord(t *testing.T) {
	got := words{"kettle"}.excerpt(strings.Repeat("so ", 500) + "my\nKettle broke")
	if want := "…so so so so so my Kettle broke"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
