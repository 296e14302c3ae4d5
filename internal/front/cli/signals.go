package cli

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/troupe/troupe/internal/service"
)

// signals decides what Ctrl-C and SIGTERM do.
type signals struct {
	mu          sync.Mutex
	onTerminate func()
	onInterrupt func()
}

// watch returns a context that Ctrl-C cancels. SIGTERM does too, unless the command
// has runs to hand back. A second signal exits at once, which a journal survives.
func (s *signals) watch() (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.Background())
	received := make(chan os.Signal, 2)
	signal.Notify(received, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		signalled := false
		for sig := range received {
			s.mu.Lock()
			terminate := s.onTerminate
			s.mu.Unlock()
			switch {
			case sig == os.Interrupt && s.interrupt():
				continue
			case signalled:
				os.Exit(int(exitCancelled))
			case sig != os.Interrupt && terminate != nil:
				go terminate()
			default:
				cancel()
			}
			signalled = true
		}
	}()
	return ctx, func() {
		signal.Stop(received)
		close(received)
		cancel()
	}
}

// divertInterrupt has the next Ctrl-C call do, and not end the command, until undo is called.
func (s *signals) divertInterrupt(do func()) (undo func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onInterrupt = do
	return func() { s.divertInterrupt(nil) }
}

// interrupt acts on a diverted Ctrl-C, and reports whether there was a diversion.
func (s *signals) interrupt() bool {
	s.mu.Lock()
	do := s.onInterrupt
	s.onInterrupt = nil
	s.mu.Unlock()
	if do != nil {
		do()
	}
	return do != nil
}

// drainOnTerminate has SIGTERM hand the service's runs back, and returns a channel that is closed when it has.
func (s *signals) drainOnTerminate(svc *service.Service) <-chan struct{} {
	drained := make(chan struct{})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onTerminate = func() {
		svc.Shutdown()
		close(drained)
	}
	return drained
}
