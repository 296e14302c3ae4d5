package runner

import (
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

// Delta is a piece of a reply or, if Call is set, a tool's report of progress. It is never stored.
type Delta struct {
	Run      string `json:"run"`
	Text     string `json:"text"`
	Thinking bool   `json:"thinking,omitempty"`
	Call     string `json:"call,omitempty"`
	// After is the Seq of the run's latest event when the reply or the call began.
	After int64 `json:"after"`
}

// Observer hears what this process does. Any function may be nil. They are called on
// the goroutines of runs, several at once, and hold the run up until they return.
type Observer struct {
	Event func(journal.Event) // once it is on disk
	Delta func(Delta)
	// ReplyOver follows the last delta of a reply, even one that no event will tell of.
	ReplyOver func(run string, after int64)
}

// Observe adds an observer of the tree under a top-level run, or of every run if root is empty.
func (r *Runner) Observe(root string, o Observer) (stop func()) {
	all := &r.observers
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byRoot == nil {
		all.byRoot = map[string][]*Observer{}
	}
	all.byRoot[root] = append(slices.Clip(all.byRoot[root]), &o)
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.byRoot[root] = slices.DeleteFunc(slices.Clone(all.byRoot[root]), func(other *Observer) bool { return other == &o })
		if len(all.byRoot[root]) == 0 {
			delete(all.byRoot, root)
		}
	}
}

type observers struct {
	mu     sync.RWMutex
	byRoot map[string][]*Observer // the slices are never changed
}

func (all *observers) of(root string) []*Observer {
	all.mu.RLock()
	defer all.mu.RUnlock()
	if own := all.byRoot[root]; len(own) > 0 {
		return slices.Concat(all.byRoot[""], own)
	}
	return all.byRoot[""]
}

func (all *observers) event(root string, e journal.Event) {
	for _, o := range all.of(root) {
		if o.Event != nil {
			o.Event(e)
		}
	}
}

func (all *observers) delta(root string, d Delta) {
	for _, o := range all.of(root) {
		if o.Delta != nil && d.Text != "" {
			o.Delta(d)
		}
	}
}

func (all *observers) replyOver(root, run string, after int64) {
	for _, o := range all.of(root) {
		if o.ReplyOver != nil {
			o.ReplyOver(run, after)
		}
	}
}

// showReply returns a function that shows observers the reply that follows an event, as it arrives,
// and keeps its text in case it is cut off.
func (x *execution) showReply(after int64, written *strings.Builder) func(model.Delta) {
	return func(d model.Delta) {
		if !d.Thinking {
			written.WriteString(d.Text)
		}
		x.r.observers.delta(x.row.Root, Delta{Run: x.row.ID, Text: d.Text, Thinking: d.Thinking, After: after})
	}
}
