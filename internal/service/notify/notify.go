// Package notify sends the events that runs leave in the store, as signed webhooks.
//
// An event is deleted only once the receiver has taken it, so each is sent at least once.
package notify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/store"
)

const (
	pollEvery    = time.Second
	flushTimeout = 5 * time.Second
	batchSize    = 32 // of one queue in one pass, so that no queue starves another
)

// Config says where events go.
type Config struct {
	URL string
	// Secret signs each event. One that starts with "whsec_" is base64 after that.
	Secret string
	// ConsoleURL, if set, is the base of each event's link.
	ConsoleURL string
	// Warn, if set, hears of failures. It is never told the URL, which may be a secret.
	Warn func(message string)
}

// Deliver sends a pack's events as they appear, until ctx is done. Any number of
// processes may call it on one store: one sends at a time.
func Deliver(ctx context.Context, records store.Records, pack string, c Config) {
	if c.URL == "" {
		return
	}
	s := newSender(records, pack, c)
	failing := false // so that an outage of the store costs one warning
	for {
		err := s.sendDue(ctx)
		if errors.Is(err, ErrLeased) || ctx.Err() != nil {
			err = nil
		}
		if err != nil && !failing {
			s.warn("webhook events cannot be sent for now: %v", err)
		}
		failing = err != nil
		if ctxtime.Sleep(ctx, pollEvery) != nil {
			return
		}
	}
}

// Flush tries each event that is due once, for a few seconds at most.
// What it cannot send stays in the store.
func Flush(ctx context.Context, records store.Records, pack string, c Config) {
	if c.URL == "" {
		return
	}
	ctx, stop := context.WithTimeout(ctx, flushTimeout)
	defer stop()
	s := newSender(records, pack, c)
	err := s.sendDue(ctx)
	for errors.Is(err, ErrLeased) && ctxtime.Sleep(ctx, pollEvery/10) == nil {
		err = s.sendDue(ctx)
	}
	if err != nil {
		s.warn("some webhook events are left for the next run or `troupe serve` to send: %v", err)
	}
}

type sender struct {
	Config
	queues queues
	lease  *Lease
}

func newSender(records store.Records, pack string, c Config) *sender {
	return &sender{Config: c, queues: queues{records, pack}, lease: NewLease(records, "notice-senders", pack)}
}

func (s *sender) warn(format string, args ...any) {
	if s.Warn != nil {
		s.Warn(fmt.Sprintf(format, args...))
	}
}

// sendDue returns when no event is due. With nothing to send, it writes nothing.
func (s *sender) sendDue(ctx context.Context) error {
	if due, err := s.queues.due(ctx, 1); err != nil || len(due) == 0 {
		return err
	}
	defer s.lease.Release(ctx)
	for {
		if err := s.lease.Hold(ctx); err != nil {
			return err
		}
		due, err := s.queues.due(ctx, batchSize)
		if err != nil || len(due) == 0 {
			return err
		}
		for _, n := range due {
			if err := s.attempt(ctx, n); err != nil {
				return err
			}
		}
	}
}

// attempt fails only if the pass cannot go on. An event that is refused is put off.
func (s *sender) attempt(ctx context.Context, n queued) error {
	if err := s.lease.Hold(ctx); err != nil {
		return err
	}
	if n.damage != nil {
		s.warn("webhook event %s is damaged, and is dropped: %v", n.record.Key, n.damage)
		return s.queues.remove(ctx, n)
	}
	err := s.post(ctx, n.WebhookEvent)
	refused, _ := errors.AsType[refusal](err)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return ctx.Err()
	case refused.status == http.StatusGone:
		s.warn("webhook event %s is dropped, as the receiver wants no more: correct or remove notify.url (%v)", n.ID, err)
	case n.Attempts >= maxAttempts:
		s.warn("webhook event %s is dropped after %d days of attempts: %v", n.ID, retryDays, err)
	default:
		wait, queue := n.backoff(refused.retryAfter)
		s.warn("webhook event %s was not delivered, and is tried again in %v: %v", n.ID, wait.Round(time.Second), err)
		return s.queues.putOff(ctx, n, wait, queue)
	}
	return s.queues.remove(context.WithoutCancel(ctx), n)
}
