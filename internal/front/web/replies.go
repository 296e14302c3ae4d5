package web

import (
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/engine/runner"
)

// Replies keeps the replies that this process's models are writing, so that a reader who
// comes in the middle of one has it from its start. One lock orders each delta against
// each new reader, who so gets it exactly once.
type Replies struct {
	runner *runner.Runner

	mu     sync.Mutex
	drafts map[string]*draft  // by run
	feeds  map[string][]*Feed // by run
}

// draft is the start of a reply: as much of it as a Feed holds.
type draft struct {
	after    int64
	passages []*passage
	size     int
}

// passage is a stretch of text, or of thinking.
type passage struct {
	text     strings.Builder
	thinking bool
}

// NewReplies starts listening.
func NewReplies(r *runner.Runner) *Replies {
	all := &Replies{runner: r, drafts: map[string]*draft{}, feeds: map[string][]*Feed{}}
	r.Observe("", runner.Observer{Delta: all.hear, ReplyOver: all.forget})
	return all
}

func (all *Replies) hear(d runner.Delta) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, f := range all.feeds[d.Run] {
		f.hear(d)
	}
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

func (r *draft) add(d runner.Delta) {
	fresh := len(r.passages) == 0 || r.passages[len(r.passages)-1].thinking != d.Thinking
	if r.size += len(d.Text); fresh {
		r.size += deltaOverhead
	}
	if r.size > maxFeedBytes {
		return
	}
	if fresh {
		r.passages = append(r.passages, &passage{thinking: d.Thinking})
	}
	r.passages[len(r.passages)-1].text.WriteString(d.Text)
}

func (all *Replies) forget(run string, after int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if reply := all.drafts[run]; reply != nil && reply.after == after {
		delete(all.drafts, run)
	}
}

// Feed starts a feed of a run, with the reply so far. The run need not exist yet.
func (all *Replies) Feed(run string) *Feed {
	f := &Feed{replies: all, run: run, heard: make(chan struct{}, 1)}
	all.mu.Lock()
	defer all.mu.Unlock()
	if reply := all.drafts[run]; reply != nil {
		for _, p := range reply.passages {
			f.hear(runner.Delta{Run: run, Text: p.text.String(), Thinking: p.thinking, After: reply.after})
		}
		if reply.size > maxFeedBytes {
			f.lost = reply.after
		}
	}
	all.feeds[run] = append(all.feeds[run], f)
	return f
}

// Close stops listening.
func (f *Feed) Close() {
	all := f.replies
	all.mu.Lock()
	defer all.mu.Unlock()
	all.feeds[f.run] = slices.DeleteFunc(all.feeds[f.run], func(other *Feed) bool { return other == f })
	if len(all.feeds[f.run]) == 0 {
		delete(all.feeds, f.run)
	}
}
