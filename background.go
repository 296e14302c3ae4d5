package troupe

import (
	"context"
	"sync"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/library"
)

// Start queues a run, and returns its ID once it is stored. [Runtime.Work] takes it from there, in this
// process or in another on the same store. It fails if the queue is full, or the thread has an unfinished run.
func (rt *Runtime) Start(ctx context.Context, in Input) (id string, err error) {
	if in.OnEvent != nil || in.OnText != nil {
		return "", runner.Invalid("OnEvent and OnText are for Run: another process may work on a run that Start has queued")
	}
	req, err := rt.request(in)
	if err != nil {
		return "", err
	}
	started, err := rt.service.Start(ctx, program, req)
	if err != nil {
		return "", err
	}
	return started.ID, nil
}

// Await returns once a run has ended or waits for a person. If ctx is cancelled, the run goes on.
func (rt *Runtime) Await(ctx context.Context, id string) (*Result, error) {
	return resultOf(rt.service.Await(ctx, program, id))
}

// Work takes runs as they come due: those that are queued, answered or timed out, and those of a process
// that has died. It takes no more once ctx is done or Close is called, and returns when it holds none.
func (rt *Runtime) Work(ctx context.Context) {
	rt.shareReplies()
	rt.service.Work(ctx)
}

// sharing begins only when a Runtime first works or serves, so a program that only calls Run pays nothing for it.
type sharing struct {
	once sync.Once
	stop func()
}

func (rt *Runtime) shareReplies() {
	rt.sharing.once.Do(func() { rt.sharing.stop = rt.service.ShareReplies() })
}

func (s *sharing) close() {
	s.once.Do(func() {}) // so that it cannot begin later
	if s.stop != nil {
		s.stop()
	}
}

func init() {
	library.Open = func(runtime any) library.Inside {
		rt := runtime.(*Runtime)
		return library.Inside{Service: rt.service, CORS: rt.cors, ShareReplies: rt.shareReplies}
	}
}
