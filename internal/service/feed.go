package service

import (
	"context"
	"sync"

	"github.com/troupe/troupe/internal/engine/journal"
)

// A Feed holds this many bytes of deltas for its reader, counting deltaOverhead more for each.
const (
	maxFeedBytes  = 256 << 10
	deltaOverhead = 64
)

// Feed merges a run's stored events with its deltas, whichever process works on it. Events
// are never lost. A reader that falls behind loses the rest of a reply's deltas, so that
// what it has is always the start of the reply, and the run never waits for it.
type Feed struct {
	service *Service
	run     string
	heard   chan struct{}

	mu     sync.Mutex
	deltas []Delta
	size   int
	lost   int64 // the After of the latest delta that did not fit
}

// Feed starts to collect a run's deltas, with the reply so far. The run need not exist yet, and
// only Play gives anything out. There are deltas only under ShareReplies.
func (s *Service) Feed(run string) *Feed {
	f := &Feed{service: s, run: run, heard: make(chan struct{}, 1)}
	s.replies.subscribe(f)
	return f
}

// Close stops collecting.
func (f *Feed) Close() { f.service.replies.unsubscribe(f) }

func (f *Feed) hear(d Delta) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if d.After == f.lost || f.size+len(d.Text)+deltaOverhead > maxFeedBytes {
		f.lost = d.After
		return
	}
	f.deltas = append(f.deltas, d)
	f.size += len(d.Text) + deltaOverhead
	select {
	case f.heard <- struct{}{}:
	default:
	}
}

// take removes the deltas that belong no later than just after the given event.
func (f *Feed) take(seq int64) []Delta {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := 0
	for ; n < len(f.deltas) && f.deltas[n].After <= seq; n++ {
		f.size -= len(f.deltas[n].Text) + deltaOverhead
	}
	due := f.deltas[:n]
	f.deltas = f.deltas[n:]
	return due
}

// Play calls event for each event with Seq above after, and delta for each delta, in the
// order in which they happened and on the caller's goroutine, until the run has ended.
func (f *Feed) Play(
	ctx context.Context, user User, after int64, event func(journal.Event) error, delta func(Delta) error,
) (err error) {
	defer user.conceal(&err)
	row, err := f.service.readable(ctx, user, f.run)
	if err != nil {
		return err
	}
	runs := f.service.throttled(f.service.readerOf(row), user)
	event = user.viewEvents(event)
	ctx, stop := context.WithCancel(ctx)
	events, ended := make(chan journal.Event), make(chan error, 1)
	sent := make(chan struct{}, 1) // until then, an event counts against the room for readers
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	following.Go(func() {
		ended <- runs.Follow(ctx, f.run, after, func(e journal.Event) error {
			select {
			case events <- e:
			case <-ctx.Done():
			}
			select {
			case <-sent:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})

	shown := after
	flush := func() error {
		for _, d := range f.take(shown) {
			// Text from another process may come after the event that ended its reply.
			late := d.Call == "" && d.After < shown
			if late || !user.seesDelta(d) {
				continue
			}
			if err := delta(d); err != nil {
				return err
			}
		}
		return nil
	}
	for {
		if err := flush(); err != nil {
			return err
		}
		select {
		case <-f.heard:
		case err := <-ended:
			return err
		case e := <-events:
			if err := flush(); err != nil {
				return err
			}
			if err := event(e); err != nil {
				return err
			}
			shown = e.Seq
			sent <- struct{}{}
		}
	}
}
