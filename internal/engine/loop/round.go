package loop

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/internal/text/userid"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

const (
	maxCallAttempts = 2  // of a repeatable call whose server dies or times out
	maxSideBySide   = 16 // calls of one reply
)

// round is the calls of one reply.
type round struct {
	calls []*call
	done  int // all calls before this index are finished
	begun bool
	shown bool // each call has a result in the conversation, if only one that says it waits

	ofProgram bool
}

func newRound(turn int, reply *journal.ModelReplied, wireIDs []string) *round {
	r := &round{ofProgram: reply.Program}
	for i, p := range reply.Parts {
		if p.Type != model.CallPart {
			continue
		}
		n := len(r.calls)
		r.calls = append(r.calls, &call{
			Part:      p,
			id:        strconv.Itoa(turn) + "." + strconv.Itoa(n+1),
			wireID:    wireIDs[n],
			cut:       cut(reply.Stop) && i == len(reply.Parts)-1,
			arguments: p.Arguments,
		})
	}
	return r
}

// find returns the call with a journal's ID, or nil. The round may be nil.
func (r *round) find(id string) *call {
	_, position, _ := strings.Cut(id, ".")
	n, _ := strconv.Atoi(position)
	if r == nil || n < 1 || n > len(r.calls) || r.calls[n-1].id != id {
		return nil
	}
	return r.calls[n-1]
}

func (r *round) firstUnfinished() *call {
	for ; r.done < len(r.calls); r.done++ {
		if c := r.calls[r.done]; c.phase != finished {
			return c
		}
	}
	return nil
}

// advanceRound moves the calls of the last reply on. Neighbours that only read, or that
// hand work to a member, run side by side. Any other call runs alone and in its turn.
func (s *State) advanceRound(w *World) Action {
	limits := s.Limits(w.Agent)
	if !s.round.begun && s.steering.held == nil && s.repeats.stuck(s.round.calls, limits.Repeats) {
		return Record{limitReached("repeats")}
	}
	inTime := !s.outOfTime(limits)

	// What is known of the unfinished calls before the one in hand.
	var (
		ahead     int               // how many there are
		exclusive bool              // one must run alone
		asking    bool              // one waits for an approval
		inFlight  bool              // one is running
		limit     *journal.RunEnded // the budget that has stopped one's child
	)
	for _, c := range s.round.calls[s.round.done:] {
		if c.phase == finished {
			continue
		}
		t := w.Tools.toolOf(c)
		shares := t != nil && (t.ReadOnly || t.member != nil) && !t.runsScript()
		itsTurn := ahead == 0 || shares && !exclusive && ahead < maxSideBySide
		// Once a person is needed, later calls are admitted early, so that they get all the approvals at once.
		if !itsTurn && !asking && c.phase == pending {
			break
		}
		if action := s.advanceCall(w, c, t, itsTurn && inTime && c.limit == nil); action != nil {
			return action
		}
		ahead++
		exclusive = exclusive || !shares
		asking = asking || c.phase == pending && len(c.waits) > 0
		inFlight = inFlight || c.phase == running
		limit = cmp.Or(limit, c.limit)
	}
	if !inFlight && len(s.waits) == 0 { // only a limit keeps every call from starting
		return Record{cmp.Or(limit, limitReached("time"))}
	}
	if !inFlight && s.owesAside() {
		return Record{&journal.AsideOpened{}}
	}
	return Idle{}
}

// advanceCall returns the next step of one call, or nil if it has none just now.
// Its tool is nil if the agent has none of that name.
func (s *State) advanceCall(w *World, c *call, t *toolEntry, mayStart bool) Action {
	if event := s.steerCall(w, c, t); event != nil {
		return Record{event}
	}
	if c.phase == pending {
		if event := s.admit(w, c, t); event != nil {
			return Record{event}
		}
	} else if event := s.followCall(w, c, t); event != nil {
		return Record{event}
	}
	if c.phase == running || len(c.waits) > 0 || !mayStart {
		return nil
	}
	return s.makeCall(w, c, t)
}

// followCall returns the event that a call which has started is due, if any.
func (s *State) followCall(w *World, c *call, t *toolEntry) journal.Body {
	switch c.phase {
	case running:
		if t != nil && t.member != nil {
			return s.childWait(c, t.member)
		}
	case delegated:
		if len(c.waits) == 0 {
			return c.abandon()
		}
	case parked:
		return s.nextWait(w, c)
	case interrupted:
		if len(c.waits) > 0 { // a question that died with the call
			return &journal.WaitClosed{ID: c.waits[0].ID, Decision: journal.Withdrawn}
		}
		if !c.repeatable || c.failures >= maxCallAttempts {
			return c.abandon()
		}
	}
	return nil
}

// makeCall starts a call, or answers it where no tool has to.
func (s *State) makeCall(w *World, c *call, t *toolEntry) Action {
	switch {
	case c.Name == window.ReadResultTool && t == nil && s.window.LacksArchive():
		return NeedArchive{}
	case window.IsHelper(c.Name) && t == nil:
		return Record{s.window.RunHelper(s.frame(w), c.id, c.Name, c.arguments)}
	case t == nil:
		return Record{s.withoutTool(w, c)}
	}
	return s.startCall(w, c, t)
}

// withoutTool gives up a call that was approved or begun, unless its tool is only missing because
// its server is down. Then the run waits for that, so that a transient error costs nothing.
func (s *State) withoutTool(w *World, c *call) journal.Body {
	if server, down := w.Tools.downServerOf(c.Name); down {
		return s.waitForServers(w, "the call of "+c.Name+" is kept until its server is up", server)
	}
	if c.phase == pending {
		return c.noSuchTool(w.Tools)
	}
	return c.cutOff("the tool is no longer offered")
}

// nextWait opens the next of the waits that a parked call asked for.
func (s *State) nextWait(w *World, c *call) journal.Body {
	questions := c.parked.Questions
	switch {
	case c.asked < len(questions):
		return s.question(c, questions[c.asked])
	case c.asked == 0:
		return &journal.WaitOpened{
			ID: s.newID("task-"), Kind: journal.Task, Call: c.id, Tool: c.Name,
			Deadline: w.Now.Add(time.Duration(c.parked.After)),
		}
	}
	return nil
}

// startCall makes a call's first attempt with the arguments that were just admitted,
// and every later one with the arguments of the first.
func (s *State) startCall(w *World, c *call, t *toolEntry) Action {
	arguments := c.arguments
	if c.phase == pending {
		arguments = c.checked.arguments
	}
	onlyPolls := c.parked != nil && c.parked.Repeatable
	started := &journal.ToolStarted{
		Call: c.id, Tool: c.Name, Arguments: arguments,
		Repeatable: t.ReadOnly || t.Idempotent || t.member != nil || onlyPolls,
	}
	if t.member != nil {
		return Record{started}
	}
	request := s.request(c, arguments)
	request.Name = t.Name
	return CallTool{Started: started, Call: request, Timeout: s.timeLeft(w.Agent)}
}

func (s *State) request(c *call, arguments json.RawMessage) *tool.Call {
	request := &tool.Call{
		Name: c.Name, Arguments: arguments, Key: s.ID + "-" + c.id, Run: s.ID, Scope: s.Started.Scope,
		User: s.user(), Labels: s.marks.labels(),
	}
	if c.parked != nil {
		request.Resume = &tool.Resume{State: c.parked.State, Answers: c.answers}
	}
	return request
}

// Cancellations returns the calls that tell parked work, such as a remote task, to stop.
func (s *State) Cancellations() (calls []*tool.Call) {
	if s.calls() == nil {
		return nil
	}
	for _, c := range s.calls().calls {
		if c.phase != running && c.phase != finished && c.parked != nil && c.parked.Repeatable {
			request := s.request(c, c.arguments)
			request.Resume.Cancel = true
			calls = append(calls, request)
		}
	}
	return calls
}

// user returns whom the run is for.
func (s *State) user() tool.User {
	via, name := userid.Split(s.Started.Owner)
	return tool.User{ID: s.Started.Owner, Name: name, Via: via, Roles: s.Started.Roles}
}

// forGuest reports whether the run is for someone from outside the pack who has no role.
func (s *State) forGuest() bool {
	user := s.user()
	return user.Via != "" && len(user.Roles) == 0
}
