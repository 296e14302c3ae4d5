package service

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/store"
)

// ShareReplies lets Feeds hear replies as they are written, here and in the other processes on
// the store, until stop is called. The process that works on a run must share too. Call it once at a time.
// Meanwhile the process also hears of the users whom others forget.
func (s *Service) ShareReplies() (stop func()) {
	stopObserving := s.runner.Observe("", Observer{Delta: s.replies.hear, ReplyOver: s.replies.forget})
	ctx, cancel := context.WithCancel(context.Background())
	var exchanging sync.WaitGroup
	if others, ok := s.config.Store.(store.Broadcaster); ok {
		exchanging.Go(func() {
			defer others.Listen(s.hearForget)()
			s.replies.exchange(ctx, others)
		})
	}
	return func() {
		stopObserving()
		cancel()
		exchanging.Wait()
	}
}

// replies keeps the replies that are being written, so that a reader who comes in the middle
// of one has it from its start. One lock orders each delta against each new reader, who so
// gets it exactly once.
type replies struct {
	mu     sync.Mutex
	drafts map[string]*draft  // by run
	feeds  map[string][]*Feed // by run
	relay  *relay
}

// draft is the start of a reply: as much of it as a Feed holds.
type draft struct {
	after    int64
	passages []*passage
	size     int  // as a Feed counts it, with what was not kept
	length   int  // of the text that was kept
	relayed  bool // another process is writing it
}

// passage is a stretch of text, or of thinking.
type passage struct {
	text     strings.Builder
	thinking bool
}

func newReplies() *replies {
	return &replies{drafts: map[string]*draft{}, feeds: map[string][]*Feed{}, relay: newRelay()}
}

func (all *replies) hear(d Delta) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.tellFeeds(d)
	all.relay.offer(d)
	if d.Call != "" {
		return
	}
	reply := all.drafts[d.Run]
	if reply == nil || reply.after < d.After {
		reply = &draft{after: d.After}
		all.drafts[d.Run] = reply
	}
	if reply.after == d.After { // or else it is from an execution that has lost the run
		reply.add(d)
	}
}

func (all *replies) tellFeeds(d Delta) {
	for _, f := range all.feeds[d.Run] {
		f.hear(d)
	}
}

func (r *draft) add(d Delta) {
	fresh := len(r.passages) == 0 || r.passages[len(r.passages)-1].thinking != d.Thinking
	r.size += len(d.Text)
	if fresh {
		r.size += deltaOverhead
	}
	if r.size > maxFeedBytes {
		return
	}
	if fresh {
		r.passages = append(r.passages, &passage{thinking: d.Thinking})
	}
	r.passages[len(r.passages)-1].text.WriteString(d.Text)
	r.length += len(d.Text)
}

func (all *replies) forget(run string, after int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if reply := all.drafts[run]; reply != nil && reply.after == after {
		delete(all.drafts, run)
	}
}

// subscribe gives a feed the reply so far, and each delta from then on.
func (all *replies) subscribe(f *Feed) {
	run := f.run
	all.mu.Lock()
	defer all.mu.Unlock()
	if reply := all.drafts[run]; reply != nil {
		for _, p := range reply.passages {
			f.hear(Delta{Run: run, Text: p.text.String(), Thinking: p.thinking, After: reply.after})
		}
		if reply.size > maxFeedBytes {
			f.lost = reply.after
		}
	}
	if len(all.feeds[run]) == 0 {
		all.relay.ask(run)
	}
	all.feeds[run] = append(all.feeds[run], f)
}

func (all *replies) unsubscribe(f *Feed) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.feeds[f.run] = slices.DeleteFunc(all.feeds[f.run], func(other *Feed) bool { return other == f })
	if len(all.feeds[f.run]) > 0 {
		return
	}
	delete(all.feeds, f.run)
	delete(all.relay.asking, f.run)
	if reply := all.drafts[f.run]; reply != nil && reply.relayed {
		delete(all.drafts, f.run)
	}
}
