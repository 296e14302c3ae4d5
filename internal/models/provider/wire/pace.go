package wire

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/troupe/troupe/model"
)

const (
	defaultPause = 500 * time.Millisecond // after a 429 that names no wait
	longestSleep = 10 * time.Second       // a longer pause is the runner's to wait out
)

// pacer holds back all of one model's requests together.
type pacer struct {
	slots chan struct{} // nil if there is no cap on requests in flight

	mu    sync.Mutex
	until time.Time
}

// enter waits for a slot and, unless told to insist, for any pause to end. If it succeeds, leave must follow.
func (p *pacer) enter(ctx context.Context, insist bool) error {
	if p.slots != nil {
		select {
		case p.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if insist {
		return nil
	}
	err := p.waitOut(ctx)
	if err != nil {
		p.leave()
	}
	return err
}

func (p *pacer) leave() {
	if p.slots != nil {
		<-p.slots
	}
}

func (p *pacer) waitOut(ctx context.Context) error {
	p.mu.Lock()
	wait := time.Until(p.until)
	p.mu.Unlock()
	if wait <= 0 {
		return nil
	}
	if wait > longestSleep {
		err := Fail(model.Transient, "it is rate limited for another %s", wait.Round(time.Second))
		err.RetryAfter = wait
		return err
	}
	select {
	case <-time.After(wait + rand.N(wait/4+1)): // spread, so that the runs do not all return at once
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// endPause lets all requests go on, once one that insisted has been answered.
func (p *pacer) endPause() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.until = time.Time{}
}

func (p *pacer) pause(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(d); until.After(p.until) {
		p.until = until
	}
}
