package loop

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
)

// State is a run so far. To continue a thread, apply the journals of its runs in order.
// The zero State has seen nothing. Exported fields are for reading. A snapshot carries all but run.
type State struct {
	window window.Window
	marks  marks

	concessions concessions
	listed      toolList
	refusedCaps map[string]int // by model, the lowest cap on a reply that it has refused as too high

	run
}

// run is the part of the state that starts afresh with each run of a thread.
type run struct {
	ID        string
	Seq       int64
	Created   time.Time
	Started   *journal.RunStarted
	Moved     *journal.RunMoved // the latest
	Ended     *journal.RunEnded
	Turns     int
	ToolCalls int
	Children  int
	Usage     model.Usage // finished children included
	// Warnings say what the run's models went without, or what looked wrong in their replies.
	Warnings []string
	// AttachedAt is the Seq of the latest reply if that has media or citations, and otherwise zero.
	AttachedAt int64
	// Active is the time spent on models, tools and children, overlaps counted once.
	Active    time.Duration
	busyUntil time.Time
	// usedBefore is what was used by the children whose work this one goes on with.
	usedBefore spending

	instructions string
	digest       string
	servers      servers
	toolsDigest  string
	overrides    journal.Limits
	autoApprove  bool
	inherited    window.Window // from the thread's earlier runs

	waits  []*journal.WaitOpened
	round  *round                // the calls of the last reply, until all have a result
	answer *journal.ModelReplied // a last reply without calls, until it is judged

	steering steering

	attempts    attempts
	repeats     repeats
	longReplies bool // a reply has outgrown its share of a limit
	repairs     int
	scriptTurns int // those of Turns that are a script's own replies
	lostReplies int // since the last call
	crashes     crashes
	account     account

	outage       outage
	hasOutlasted bool // it has parked in an outage
}

// Apply folds in the next event. An error means that the journal is damaged.
func (s *State) Apply(e journal.Event) error {
	if started, ok := e.Body.(*journal.RunStarted); ok && e.Seq == 1 {
		s.start(e, started)
		return nil
	}
	if s.Started == nil || e.Run != s.ID || e.Seq != s.Seq+1 {
		return fmt.Errorf("event %d of run %s does not follow event %d", e.Seq, e.Run, s.Seq)
	}
	s.Seq = e.Seq
	s.noteRedaction(e.Body)
	if err := s.apply(e); err != nil {
		return fmt.Errorf("event %d (%s): %w", e.Seq, e.Body.Type(), err)
	}
	return nil
}

func (s *State) apply(e journal.Event) error {
	switch b := e.Body.(type) {
	case *journal.RunResumed:
		s.resume(b)
	case *journal.RunMoved:
		s.Moved = b
	case *journal.RunMarked:
		s.marks.add(b.Marks...)
	case *journal.RunEnded:
		s.Ended = b
	case *journal.PackChanged:
		s.digest, s.instructions = b.Digest, b.Instructions
	case *journal.ToolsOffered:
		s.toolsDigest = b.Digest
		s.listed = toolList{b.Digest, cmp.Or(b.ListedIn, e.Run)}
		s.servers.offered(b)
	case *journal.ModelReplied:
		s.spend(e.Time, b.Duration, b.Usage)
		s.servers.replied()
		if err := s.replied(b); err != nil {
			return err
		}
		s.heard(b)
	case *journal.ModelFailed:
		s.spend(e.Time, b.Duration, b.Usage)
		s.failed(b)
		s.deliverIfDue()
	case *journal.ModelConceded:
		s.attempts.last = nil
		s.attempts.conceded = b.Concessions
	case *journal.ModelInterrupted:
		s.spend(e.Time, b.Duration, b.Usage)
		s.modelInterrupted(b)
	case *journal.ModelSwitched:
		s.switched(b)
	case *journal.ModelLent:
		s.Turns++
		s.Usage = s.Usage.Add(b.Usage) // its time is part of the call's
	case *journal.ModelSummarised:
		s.spend(e.Time, b.Duration, b.Usage)
		s.summarised(b)
	case *journal.AnswerRejected:
		s.rejected(b)
	case *journal.ContextCompacted:
		s.attempts.last = nil
		return s.window.Compact(b)
	case *journal.MessageReceived:
		s.received(b)
	case *journal.AsideOpened:
		return s.asideOpened()
	case *journal.AsideClosed:
		if s.round != nil || s.steering.held == nil {
			return errors.New("no aside is between its turns")
		}
		s.asideClosed(b)
	case *journal.WaitOpened:
		return s.waitOpened(e.Time, b)
	case *journal.WaitClosed:
		return s.waitClosed(e.Time, b)
	case *journal.ToolEdited:
		return s.updateCall(b.Call, func(c *call) { c.edited(b) })
	case *journal.ToolStarted:
		return s.updateCall(b.Call, func(c *call) { s.callStarted(c, b) })
	case *journal.ToolParked:
		s.spend(e.Time, b.Duration, model.Usage{})
		s.crashes = crashes{}
		return s.updateCall(b.Call, func(c *call) { c.park(b) })
	case *journal.ToolInterrupted:
		s.spend(e.Time, b.Duration, model.Usage{})
		return s.updateCall(b.Call, func(c *call) { c.fail(b) })
	case *journal.ToolFinished:
		s.spend(e.Time, b.Duration, model.Usage{})
		return s.updateCall(b.Call, func(c *call) { s.callFinished(c, b) })
	default:
		return errors.New("it is out of place")
	}
	return nil
}

// closeRun hands all that the thread's next run needs of this one over to the rest of the State.
// Doing so twice changes nothing.
func (s *State) closeRun() {
	// The run may have stopped at a limit with calls still owed a result.
	s.closeCalls()
	if s.inputOverflowed() {
		s.undoRun()
	}
	s.useFirstModel()
}

func (s *State) start(e journal.Event, b *journal.RunStarted) {
	if b.Continues {
		s.useFirstModel()
	} else {
		s.closeRun()
	}
	before := s.run
	s.run = run{
		ID: e.Run, Seq: 1, Created: e.Time, Started: b,
		instructions: b.Instructions, digest: b.Origin.Digest,
		overrides: b.Limits, autoApprove: b.AutoApprove, inherited: s.window,
	}
	s.marks.add(b.Marks()...)
	if b.Continues {
		s.continueFrom(before)
	} else {
		s.window.AddTask(b.Input)
	}
}

func (s *State) resume(b *journal.RunResumed) {
	s.Ended = nil
	if s.round != nil {
		for _, c := range s.round.calls {
			if c.phase == running {
				c.interrupt("the process that made the call died")
			}
			if b.Requested {
				c.limit = nil
			}
		}
	}
	if !b.Requested {
		if s.RetryWait() == nil { // a run that only waits has killed nothing
			s.crashes.count++
		}
		return
	}
	s.crashes, s.outage = crashes{}, outage{}
	s.useFirstModel()
	s.attempts.insist = true
	s.overrides = b.Limits.Or(s.overrides)
	s.autoApprove = s.autoApprove || b.AutoApprove
	if s.answer != nil && s.answer.Stop != model.StopEnd {
		s.answer = nil // it was cut, so ask again
	}
}

// spend counts work that took d and ended at end.
func (s *State) spend(end time.Time, d journal.Millis, u model.Usage) {
	s.Usage = s.Usage.Add(u)
	took := time.Duration(d)
	if s.round != nil && len(s.round.calls) > 1 && !s.busyUntil.IsZero() {
		took = max(0, min(took, end.Sub(s.busyUntil)))
	}
	s.Active += took
	if d > 0 {
		s.busyUntil = end
	}
}

// Origin returns the run's origin, with the settings in force.
func (s *State) Origin() journal.Origin { return s.Started.Origin.After(s.Moved) }

// Limits returns the limits in force.
func (s *State) Limits(a *Agent) journal.Limits {
	l := s.usedBefore.deductFrom(s.overrides.Or(a.Limits))
	l.Depth = cmp.Or(s.Started.Ancestry.MaxDepth, l.Depth)
	if left := s.Started.Ancestry.TimeLeft; left > 0 && (l.Time == 0 || left < l.Time) {
		l.Time = left
	}
	l = l.Or(DefaultLimits)
	// A script is bounded by its calls, so only what its servers sample counts.
	l.Turns += min(s.steering.extraTurns+s.scriptTurns, math.MaxInt-l.Turns)
	return l
}

// BetweenTurns reports whether no call is owed a result. The tools may change only then.
func (s *State) BetweenTurns() bool { return s.round == nil }
