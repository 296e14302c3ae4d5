package runner

import (
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
)

// Clock gives the times that go into a journal. A replay has its own, and so meets time limits
// as its recording did, without sleeping. Deadlines always go by the wall clock.
type Clock interface {
	// Stamp returns the time of an event that is being recorded.
	Stamp() time.Time
	// Took returns the time that counts for a run's tool call, or for its model's reply if call is empty.
	Took(run, call string, measured journal.Millis) journal.Millis
}

type wallClock struct{}

func (wallClock) Stamp() time.Time { return now() }

func (wallClock) Took(_, _ string, measured journal.Millis) journal.Millis { return measured }

// now is as precise as a store keeps a time.
func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }
