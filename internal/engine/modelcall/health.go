package modelcall

import (
	"fmt"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

const (
	// A model is down once this many attempts in a row have failed, over this long. One run's
	// retries are too few, and a burst that a rate limit turns away is too quick.
	downAfterFailures = 8
	downAfter         = 3 * time.Second
	// A failure says nothing of the model once it is this old.
	failureLife = time.Minute

	shortestProbeGap = time.Second
	longestProbeGap  = 15 * time.Second
)

// Health is what this process's real calls have shown of each model, by its name. It is safe for concurrent use.
type Health struct {
	mu     sync.Mutex
	models map[string]*history
}

// Seen is what the latest calls of a model have shown.
type Seen struct {
	Replied time.Time // when it last did; zero is never
	// Failures counts the transient errors since it last gave any other answer.
	Failures int
	Failed   time.Time
	Status   int // of the latest, if the provider refused it
}

// Summary tells of the failures. It is shown to every user, so it has none of the provider's words,
// which may quote one user's conversation.
func (s Seen) Summary() string {
	if s.Status == 0 {
		return fmt.Sprintf("its last %d calls failed, the latest with no whole reply", s.Failures)
	}
	return fmt.Sprintf("its last %d calls failed, the latest with HTTP %d", s.Failures, s.Status)
}

type history struct {
	Seen
	firstFailed time.Time
	probed      [2]time.Time // by Asker
}

// Asker says which runs share a model's probes. Each kind has its own, so that
// a crowd of requests which the model always fails on cannot hide that it is up.
type Asker int

// The askers.
const (
	Newcomer Asker = iota // a run that is not yet in an outage
	Waiter                // one that is
)

func (h *Health) note(r Report) {
	if r.Fault == Cancelled || r.Code == model.NotWaited {
		return
	}
	now := time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.models[r.Model.Name]
	if m == nil {
		if h.models == nil {
			h.models = map[string]*history{}
		}
		m = new(history)
		h.models[r.Model.Name] = m
	}
	if r.Reply != nil {
		m.Replied = now
	}
	if r.Fault != model.Transient {
		m.Failures = 0
		return
	}
	if m.Failures == 0 {
		m.firstFailed = now
	}
	m.Failures++
	m.Failed, m.Status = now, r.Status
}

// Of returns what has been seen of a model.
func (h *Health) Of(name string) Seen {
	h.mu.Lock()
	defer h.mu.Unlock()
	if m := h.models[name]; m != nil {
		return m.Seen
	}
	return Seen{}
}

// HoldsBack reports whether a model is down, and is not yet due for another probe.
func (h *Health) HoldsBack(name string, asker Asker) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.models[name].holdsBack(asker)
}

// Admit returns nil if a run may call a model now: it is not down, or the call is its next probe.
func (h *Health) Admit(name string, asker Asker) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.models[name]
	if m.holdsBack(asker) {
		return &model.Error{Fault: model.Transient, Code: journal.HeldBack, Message: "it is down: " + m.Summary()}
	}
	if m.down() {
		m.probed[asker] = time.Now()
	}
	return nil
}

func (m *history) down() bool {
	return m != nil && m.Failures >= downAfterFailures &&
		m.Failed.Sub(m.firstFailed) >= downAfter && time.Since(m.Failed) < failureLife
}

func (m *history) holdsBack(asker Asker) bool {
	if !m.down() {
		return false
	}
	gap := min(max(time.Since(m.firstFailed)/10, shortestProbeGap), longestProbeGap)
	return time.Since(m.probed[asker]) < gap
}
