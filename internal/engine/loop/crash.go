package loop

import (
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
)

// A run that kills its worker takes the worker's other runs with it, and no journal tells which
// one it was. So a run that keeps losing its process pauses, each for a time of its own. Deaths
// during the pause do not count against it, and in the end only the guilty run is stopped.

const (
	pauseAfterCrashes = 3
	maxCrashes        = 8
)

// crashes counts the processes that have died at work on a run since it last got further.
type crashes struct {
	count  int
	paused int // the count at which it last paused
}

// CrashLooping reports whether the run is to be stopped before it does anything more.
func (s *State) CrashLooping() bool { return s.crashes.count >= maxCrashes }

func (s *State) owesCrashPause(w *World) bool {
	return w.Served && s.crashes.count >= pauseAfterCrashes && s.crashes.count > s.crashes.paused
}

// crashPause doubles from one second, less up to half.
func (s *State) crashPause(w *World) *journal.WaitOpened {
	pause := time.Second << (s.crashes.count - pauseAfterCrashes)
	pause -= pause / 2 * time.Duration(s.entropy()[0]) / 256
	return &journal.WaitOpened{
		ID: s.newID("retry-"), Kind: journal.Retry, AfterCrash: true, Deadline: w.Now.Add(pause),
		Question: journal.Question{Message: "its process keeps dying"},
	}
}

func crashLoop() *journal.RunEnded {
	const message = "the run was taken over again and again with no progress, so it may be what kills its worker: " +
		"resume it if it is not"
	return &journal.RunEnded{Status: journal.RetryRequired, Error: &journal.Error{Code: "crash_loop", Message: message}}
}
