package wire

import (
	"context"
	"math/rand/v2"
	"net/http"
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

// enter waits for a slot and, unless the request insists, for any pause to end. If it succeeds, leave must follow.
func (p *pacer) enter(ctx context.Context, req *model.Request) error {
	if req.NoWait { // the slots may be held by those who wait out a pause
		if err := p.waitOut(ctx, req); err != nil {
			return err
		}
	}
	if p.slots != nil {
		select {
		case p.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := p.waitOut(ctx, req)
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

func (p *pacer) waitOut(ctx context.Context, req *model.Request) error {
	p.mu.Lock()
	wait := time.Until(p.until)
	p.mu.Unlock()
	switch {
	case wait <= 0, req.Insist:
		return nil
	case wait > longestSleep:
		return rateLimited(wait)
	case req.NoWait:
		err := rateLimited(wait)
		err.Code = model.NotWaited
		return err
	}
	select {
	case <-time.After(wait + rand.N(wait/4+1)): // spread, so that the runs do not all return at once
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// rateLimited returns the 429 that began a pause, with what is left of its wait.
func rateLimited(wait time.Duration) *model.Error {
	err := Fail(model.Transient, "it is rate limited for another %s", max(wait.Round(time.Second), time.Second))
	err.Status, err.RetryAfter = http.StatusTooManyRequests, wait
	return err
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
