package loop

import (
	"hash/maphash"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

// DefaultDepth is how many levels of child runs a tree may have.
const DefaultDepth = 3

// DefaultLimits stand in for those that an agent leaves out.
var DefaultLimits = journal.Limits{Turns: 10, Repeats: 5, Depth: DefaultDepth}

// Allowance is a run's limits, and what its whole tree has used.
type Allowance struct {
	Limits journal.Limits
	Used   model.Usage
}

func (b Allowance) exhausted() string {
	switch {
	case b.Limits.Tokens > 0 && b.Used.InputTokens+b.Used.OutputTokens >= b.Limits.Tokens:
		return "tokens"
	case b.Limits.Cost > 0 && b.Used.CostUSD >= b.Limits.Cost:
		return "cost"
	}
	return ""
}

// spending is what counts against a budget.
type spending struct {
	usage model.Usage
	time  time.Duration
}

// deductFrom leaves a little of each limit that is set, since zero would lift it.
func (s spending) deductFrom(l journal.Limits) journal.Limits {
	if l.Tokens > 0 {
		l.Tokens = max(l.Tokens-s.usage.InputTokens-s.usage.OutputTokens, 1)
	}
	if l.Cost > 0 && s.usage.CostUSD > 0 {
		l.Cost = max(l.Cost-s.usage.CostUSD, 1e-9)
	}
	if l.Time > 0 && s.time > 0 {
		l.Time = max(l.Time-journal.Millis(s.time), journal.Millis(time.Millisecond))
	}
	return l
}

// Exhausted returns the end of a run that has used up a limit, and otherwise nil. A call that would
// only pass one is stopped later, when its reservation is refused.
func (s *State) Exhausted(w *World) *journal.RunEnded {
	limits := s.Limits(w.Agent)
	if s.outOfTime(limits) {
		return limitReached("time")
	}
	if name := (Allowance{limits, s.Usage}).exhausted(); name != "" {
		return limitReached(name)
	}
	for i, ancestor := range w.Ancestors {
		if name := ancestor.exhausted(); name != "" {
			end := limitReached(name)
			end.Above = len(w.Ancestors) - i
			return end
		}
	}
	if s.Turns >= limits.Turns {
		return s.outOfTurns()
	}
	return nil
}

func (s *State) outOfTime(l journal.Limits) bool {
	return l.Time > 0 && s.Active >= time.Duration(l.Time)
}

// timeLeft is zero if there is no limit.
func (s *State) timeLeft(a *Agent) time.Duration {
	limit := time.Duration(s.Limits(a).Time)
	if limit == 0 {
		return 0
	}
	return max(limit-s.Active, time.Millisecond)
}

func limitReached(name string) *journal.RunEnded {
	return &journal.RunEnded{Status: journal.LimitReached, Limit: name}
}

// repeats notices a model going in circles. It counts how often each call has given the
// same result since any call last gave something new, so it catches A B A B as well as A A.
type repeats struct {
	results map[uint64]uint64 // by call
	counts  map[uint64]int
}

// The hashes are only compared with each other, so a random seed changes no decision.
var hashSeed = maphash.MakeSeed()

func signature(c *call) uint64 {
	return maphash.String(hashSeed, c.Name) ^ maphash.Bytes(hashSeed, c.Arguments) ^ maphash.String(hashSeed, "\x00"+c.Text)
}

func (r *repeats) observe(c *call, text string, media []model.Part) {
	result := maphash.String(hashSeed, text)
	for _, p := range media {
		result = result*31 + maphash.Bytes(hashSeed, p.Data)
	}
	if r.results == nil {
		r.results, r.counts = map[uint64]uint64{}, map[uint64]int{}
	}
	key := signature(c)
	if last, seen := r.results[key]; !seen || last != result {
		r.results[key] = result
		clear(r.counts)
	}
	r.counts[key]++
}

// stuck reports whether every call of a reply has already been repeated limit times.
func (r *repeats) stuck(calls []*call, limit int) bool {
	for _, c := range calls {
		if r.counts[signature(c)] < limit {
			return false
		}
	}
	return true
}
