package runner

import (
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
)

// stopwatch times a call, leaving out the time that it waits for a person.
type stopwatch struct {
	mu     sync.Mutex
	since  time.Time
	total  time.Duration
	pauses int
	limit  time.Duration
	alarm  *time.Timer
}

func (s *stopwatch) start(limit time.Duration, ring func()) {
	s.since, s.limit = time.Now(), limit
	if limit > 0 {
		s.alarm = time.AfterFunc(limit, ring)
	}
}

func (s *stopwatch) pause() (resume func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pauses++
	if s.pauses == 1 {
		s.total += time.Since(s.since)
		if s.alarm != nil {
			s.alarm.Stop()
		}
	}
	return s.resume
}

func (s *stopwatch) resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pauses--
	if s.pauses == 0 {
		s.since = time.Now()
		if s.alarm != nil {
			s.alarm.Reset(s.limit - s.total)
		}
	}
}

func (s *stopwatch) stop() journal.Millis {
	s.pause()
	s.mu.Lock()
	defer s.mu.Unlock()
	return journal.Millis(s.total.Truncate(time.Microsecond))
}
