// Package loop is the agent loop, as a pure state machine.
//
// A [State] is a fold of a journal: [State.Apply] takes the next event. [State.Next]
// says what to do now. Neither does I/O, reads a clock or starts a goroutine, so the
// same journal and the same [World] give the same action in any process. Limits,
// approvals, contracts, retries and stop reasons are decided here and nowhere else.
//
// call.go tells the life of a call, marks.go that of an unknown outcome, outage.go that of an outage,
// and message.go that of a message to a run.
package loop

import (
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// World is all that the loop knows beyond the journal.
type World struct {
	Now    time.Time
	Cancel bool // someone asked the run to stop; Agent and Tools may then be nil
	Agent  *Agent
	Tools  *Toolset
	// Ancestors has an entry for each of the runs above, from the top down.
	Ancestors []Allowance

	// Served says that a worker takes the pack's runs as they come due.
	Served bool
	// RetryFor is how long a served run tries to outlast an outage.
	RetryFor time.Duration
}

// Action is one of Record, AskModel, CallTool, NeedArchive, Idle and Done.
type Action interface{ action() }

// Record asks for an event to be journaled and applied.
type Record struct{ Body journal.Body }

// AskModel asks for one attempt at a reply. Its outcome goes to State.ModelReturned,
// and Next must not be called meanwhile.
type AskModel struct {
	Model   int // as Agent.ModelAt takes it
	Request *model.Request
	Timeout time.Duration // zero is none
	// Grant is what has been reserved for it. It is zero under no limit, and the runner fills it in.
	Grant budget.Grant
	bytes int

	summary bool         // the reply is no turn
	plan    *window.Plan // that the summary is for; nil for an account
}

// CallTool asks for Started to be recorded and on disk, and only then for the call to
// be made. Its outcome goes to State.ToolReturned. Next may be called meanwhile.
type CallTool struct {
	Started *journal.ToolStarted
	Call    *tool.Call
	Timeout time.Duration // zero is none
}

// NeedArchive asks for State.RestoreArchive. Only a State that comes from a snapshot does, when the
// model wants to read what compaction has removed.
type NeedArchive struct{}

// Idle means that nothing can happen until a call returns or a wait closes.
type Idle struct{}

// Done means that the run has ended.
type Done struct{}

func (Record) action()      {}
func (AskModel) action()    {}
func (CallTool) action()    {}
func (NeedArchive) action() {}
func (Idle) action()        {}
func (Done) action()        {}

// NeedsTools reports whether Next would read w.Tools.
func (s *State) NeedsTools(w *World) bool {
	return s.Ended == nil && !w.Cancel && !s.CrashLooping() && !s.owesCrashPause(w) && s.RetryWait() == nil
}

// Next returns what the run should do now.
func (s *State) Next(w *World) Action {
	switch {
	case s.Ended != nil:
		return Done{}
	case w.Cancel:
		return s.WindDown(&journal.RunEnded{Status: journal.Cancelled})
	case s.CrashLooping():
		return Record{crashLoop()}
	case s.RetryWait() != nil:
		return Idle{}
	case s.owesCrashPause(w):
		return Record{s.crashPause(w)}
	case w.Agent.Digest != s.digest:
		return Record{&journal.PackChanged{Digest: w.Agent.Digest, Instructions: w.Agent.Instructions}}
	case w.Tools.offered.Digest != s.toolsDigest:
		if marking := s.markEarlierResults(w.Tools); marking != nil {
			return Record{marking[0]}
		}
		return Record{s.offer(w.Tools)}
	case s.round != nil:
		return s.advanceRound(w)
	case s.steering.held != nil:
		return s.advanceAside(w)
	case len(s.waits) > 0:
		return Idle{}
	case s.answer != nil:
		return Record{s.judge(w)}
	case w.Tools.allDown():
		return Record{s.waitForServers(w, "none of the agent's tools can be had", w.Tools.offered.Servers...)}
	default:
		return s.advanceTurn(w)
	}
}

// WindDown closes what is open, so that the conversation can go on in a later run, and then ends.
func (s *State) WindDown(end *journal.RunEnded) Action {
	if len(s.waits) > 0 {
		return Record{&journal.WaitClosed{ID: s.waits[0].ID, Decision: journal.Withdrawn}}
	}
	if s.round == nil && s.steering.held != nil {
		return Record{&journal.AsideClosed{}}
	}
	if s.round == nil {
		return Record{end}
	}
	for _, c := range s.round.calls {
		if c.phase != running && c.phase != finished {
			return Record{c.abandon()}
		}
	}
	return Idle{}
}

func failure(code, message string) *journal.RunEnded {
	return &journal.RunEnded{Status: journal.Failed, Error: &journal.Error{Code: code, Message: message}}
}
