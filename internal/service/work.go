package service

import (
	"context"
	"errors"
	"time"
)

// Takes says which queued runs a process works on.
type Takes int

const (
	// TakesNone leaves them to other processes. Run and Drive still work on the run that they are given.
	TakesNone Takes = iota
	// TakesCalledFor takes the runs that this service's callers start or ask about. It suits a process that
	// a client launches with flags of its own, under which the pack's other runs would go wrong.
	TakesCalledFor
	// TakesAll takes every run of the pack as it comes due, while Work is running.
	TakesAll
)

// AsServer returns the Config for a server, which either works on the pack's runs or leaves them to others that do.
// The servers of a fleet are all given the same flags, so any of them may take the runs that it starts.
func (c Config) AsServer(works bool) Config {
	c.Unqueued = false
	c.Takes = TakesNone
	if works {
		c.Takes = TakesAll
	}
	return c
}

// HasFleet reports whether the runs that this service starts can be left to workers on other machines.
func (s *Service) HasFleet() bool {
	shared, ok := s.config.Store.(interface{ Remote() bool })
	return ok && shared.Remote() && !s.config.Unqueued
}

// DrainTime is how long calls in flight usually get. Orchestrators commonly allow 30 s after SIGTERM.
const DrainTime = 25 * time.Second

// Work takes the pack's runs under TakesAll, until ctx is done or Drain is called. Otherwise it returns at once.
func (s *Service) Work(ctx context.Context) {
	if s.config.Takes == TakesAll {
		if err := s.checkRoom(); err != nil {
			s.reportFault("", err)
		}
		s.runner.Serve()
		s.worker.Work(ctx)
	}
}

// calledFor notes that a caller wants a top-level run to go on.
func (s *Service) calledFor(root, owner string) {
	if s.config.Takes == TakesCalledFor {
		s.worker.Adopt(root, owner)
	}
}

func (s *Service) reportFault(run string, err error) {
	if s.config.Fault != nil {
		s.config.Fault(run, errors.New(s.Redact(err.Error())))
	}
}

// Drain refuses new work, lets calls in flight finish, hands each run back to the queue, and then
// waits for the requests that are held open. Runs still busy when ctx is done are left as a crash would leave them.
func (s *Service) Drain(ctx context.Context) {
	s.runner.Drain(ctx)
	s.held.AwaitEmpty(ctx)
}

// Shutdown is Drain within DrainTime.
func (s *Service) Shutdown() {
	ctx, stop := context.WithTimeout(context.Background(), DrainTime)
	defer stop()
	s.Drain(ctx)
}

// Draining reports whether Drain has been called.
func (s *Service) Draining() bool { return s.runner.Draining() }

// Drained reports whether Drain has handed the last run back.
func (s *Service) Drained() bool {
	select {
	case <-s.runner.Drained():
		return true
	default:
		return false
	}
}

// Close stops the work on runs that were called for, and leaves them as a crash would.
// To let their calls finish, Drain first.
func (s *Service) Close() { s.worker.Close() }
