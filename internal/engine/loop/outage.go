package loop

import (
	"slices"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
)

// The life of an outage, in which a run outlasts a model or a server that is down:
//
//  1. The run has used up its quick retries and fallbacks (retry.go), or lacks a server that it
//     needs (servers.go). It would end as retry_required. If a worker will be there to wake it,
//     it opens a retry wait with the error's code instead, and parks.
//  2. At the deadline the wait closes, and the run makes a try: it lists its tools, and asks each
//     of its models once.
//  3. If that gets nowhere, it opens the next wait. The runner stores nothing of such a try but
//     the time of the next (runner/outage.go), so a journal is as long after a day as after a minute.
//  4. A reply or a call ends the outage. After World.RetryFor, the run ends as retry_required.

const (
	shortestPause = 2 * time.Second
	// longestPause leaves room in a minute for a model's next probe, or a server's next start.
	longestPause = 25 * time.Second
	// longestPaidPause is for tries that are paid for though they fail, such as streams that break off.
	longestPaidPause = time.Hour
)

// The codes of the errors that a run can outlast.
const (
	ModelUnavailable = "model_unavailable"
	ToolsUnavailable = "tools_unavailable"
)

// outage is what a run knows of the outage that it is in.
type outage struct {
	since time.Time // zero if it is in none
	paid  int       // failed attempts since then that used tokens
}

// RetryWait returns the open wait for another attempt, or nil.
func (s *State) RetryWait() *journal.WaitOpened {
	i := slices.IndexFunc(s.waits, func(w *journal.WaitOpened) bool { return w.Kind == journal.Retry })
	if i < 0 {
		return nil
	}
	return s.waits[i]
}

// OutageWait returns the open wait for an outage to end, or nil.
func (s *State) OutageWait() *journal.WaitOpened {
	if w := s.RetryWait(); w != nil && w.ForOutage() {
		return w
	}
	return nil
}

// OutageSince returns when the run first parked in the outage that it is in.
func (s *State) OutageSince() time.Time { return s.outage.since }

func (s *State) inOutage() bool { return !s.outage.since.IsZero() }

func (s *State) retryOpened(at time.Time, b *journal.WaitOpened) {
	switch {
	case b.AfterCrash:
		s.crashes.paused = s.crashes.count
	case b.ForOutage():
		if !s.inOutage() {
			s.outage.since = at
		}
		s.hasOutlasted = true
		s.crashes = crashes{}
		s.startModelsOver()
	default:
		s.attempts.last = nil
		s.attempts.insist = false
	}
}

// outlasts reports whether the run parks in an outage. One that has done so before belongs to a
// worker, and stays so though a command resumes it.
func (s *State) outlasts(w *World) bool { return w.RetryFor > 0 && (w.Served || s.hasOutlasted) }

// waitOrStop returns the wait for the next try, or the end of a run that is to make none.
// The try comes no sooner than a provider has asked. Any one of the given models would end the outage.
func (s *State) waitOrStop(w *World, cause *journal.Error, asked time.Duration, models ...string) journal.Body {
	var lasted time.Duration
	if s.inOutage() {
		lasted = w.Now.Sub(s.outage.since)
	}
	if !s.outlasts(w) || lasted >= w.RetryFor {
		return &journal.RunEnded{Status: journal.RetryRequired, Error: cause}
	}
	// Tries that cost money grow rare, but slowly, since a model that hangs or breaks off is often just down.
	paidPause := min(time.Second<<min(s.outage.paid, 12), lasted/10, longestPaidPause)
	pause := max(OutagePause(lasted), paidPause)
	// A try that is not stored leaves the journal as it was, so the jitter must come from the clock too.
	jitter := pause / 4 * time.Duration(s.entropy()[0]+byte(w.Now.Unix())) / 256
	pause = max(pause-jitter, asked).Round(time.Microsecond) // as a store keeps a time
	return &journal.WaitOpened{
		ID: s.newID("retry-"), Kind: journal.Retry, Code: cause.Code, Models: models,
		Question: journal.Question{Message: cause.Message}, Deadline: w.Now.Add(pause),
	}
}

// OutagePause returns how long a run waits for its next try, before jitter, in an outage that has lasted so long.
func OutagePause(lasted time.Duration) time.Duration {
	return min(max(lasted/2, shortestPause), longestPause)
}
