package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/internal/text/plainjson"
)

// playback is one playing of a test, in a store of its own.
type playback struct {
	suite *Suite
	test  *Test
	store *memstore.Store
	bill  *bill

	mu      sync.Mutex
	runs    map[string]*playedRun // by run
	notes   []string
	faults  []string // what is wrong, though no comparison of the runs shows it
	members []string // the tools that hand work over
	stuck   []string // runs that wait where the recorded ones were cancelled
	putOffs []func() // decisions that wait for a message
	gap     bool     // the run needed a reply or a result that the test does not have
}

// playedRun is a run in progress, and the recorded run that it follows.
type playedRun struct {
	script *Run
	// liveModel says that a real model writes the replies, so calls are matched to the
	// recording by tool and arguments, and not by position.
	liveModel bool
	replies   int  // played so far
	summaries int  // played so far
	failing   bool // its recorded failure has been played
	turns     int  // as the loop counts them
	calls     map[string]*playedCall
	used      map[*Call]bool
	sent      map[*Turn]bool      // the turns whose messages have been sent
	took      map[string]Duration // the recorded time of each effect that is returning, by call
}

// playedCall is a call in progress, and the recorded call that it follows, if there is one.
type playedCall struct {
	*Call
	asked, sampled int
	edits          int  // how many edits have been played
	charged        bool // its recorded time has been counted
}

// play runs the test's thread, and returns the ID of its last run. That is an earlier
// one if it has not ended, since nothing can then follow it.
func (pb *playback) play(ctx context.Context) (id string, err error) {
	var in runner.Input
	if len(pb.test.Earlier) > 0 {
		in.Thread = runner.NewID()
	}
	for i, script := range append(slices.Clone(pb.test.Earlier), pb.test.played()) {
		live := i == len(pb.test.Earlier)
		in.Agent = cmp.Or(script.Agent, pb.test.Agent)
		if in.Agent == "" {
			in.Agent, err = pb.suite.app.Choose("")
			if err != nil {
				return "", errors.New("the pack has several agents: say which the test is for, with agent: NAME")
			}
		}
		in.ID, in.Parts, in.Limits = runner.NewID(), script.Input, journal.Limits(script.Limits)
		in.Owner, in.Roles = pb.test.User, script.Roles // a thread has one owner
		in.Marks = pb.test.marksFor(script, in.ID)
		pb.follow(in.ID, script)
		result, err := pb.run(ctx, pb.runner(ctx, live), in)
		if err != nil || !result.Ended {
			return in.ID, cmp.Or(err, ctx.Err())
		}
	}
	return in.ID, ctx.Err()
}

// run plays one run. It sends messages to and cancels the runs that a person did in the recording,
// but only once the whole tree is waiting, since that is when the person did.
func (pb *playback) run(ctx context.Context, r *runner.Runner, in runner.Input) (*runner.Result, error) {
	result, err := r.Run(ctx, in)
	for err == nil && !result.Ended {
		var moved bool
		moved, err = pb.interject(ctx)
		if !moved && len(pb.stuck) == 0 {
			break
		}
		if !moved {
			for _, run := range pb.stuck {
				err = errors.Join(err, pb.store.Cancel(ctx, run))
			}
			pb.stuck = nil
		}
		if err == nil {
			result, err = r.Drive(ctx, in.ID)
		}
	}
	return result, err
}

// runner returns a runner whose agents have today's policy, and the recording for their
// models and tools. If live is set, it uses the real ones where the suite asks for them.
func (pb *playback) runner(ctx context.Context, live bool) *runner.Runner {
	liveModel, liveTools := live && pb.suite.LiveModel, live && pb.suite.LiveTools
	var agents sync.Map
	config := runner.Config{Store: messenger{pb.store, pb}, Pack: pb.suite.runsName(), Redactor: pb.suite.App.Redactor}
	config.Agents = func(name string) (*runner.Agent, error) {
		if agent, ok := agents.Load(name); ok {
			return agent.(*runner.Agent), nil
		}
		own, err := pb.suite.app.Agent(name)
		if err != nil {
			return nil, err
		}
		for _, m := range own.Members {
			pb.report(&pb.members, "%s", m.Tool.Name)
		}
		tools := &recordedTools{playback: pb, specs: pb.suite.listTools(pb.test, own), liveModel: liveModel}
		agent := own.With(tools, nil)
		if liveTools {
			agent.Tools = &realTools{tools, own.Tools}
		}
		if liveModel && !pb.test.hasTools() {
			agent.Tools = &ownTools{tools, own.Tools}
		}
		if own.Program {
			agent = own.With(agent.Tools, liveProgram{own.Model(), pb})
		} else if !liveModel {
			recorded := &recordedModel{pb, name}
			agent = own.With(agent.Tools, recorded)
			agent.NoSummaries = true // but those that it has recorded
			if err := agent.SummariseWith(recordedAccounts{recorded}); err != nil {
				return nil, err
			}
		}
		if !liveTools { // a test lists only some of the servers' tools
			agent.Unlisted = func(string) bool { return true }
		}
		agent.Interpreter = liveProgram{own.Interpreter, pb}
		agents.Store(name, agent)
		return agent, nil
	}
	newRunner := pb.paidRunner
	if !liveModel {
		newRunner, config.Clock = runner.New, &recordedClock{playback: pb}
	}
	r := newRunner(config)
	r.Observe("", runner.Observer{Event: func(e journal.Event) { pb.observe(ctx, r, e) }})
	return r
}

func (pb *playback) follow(run string, script *Run) {
	pb.mu.Lock()
	defer pb.mu.Unlock()
	pb.runs[run] = &playedRun{
		script: cmp.Or(script, &Run{}),
		calls:  map[string]*playedCall{}, used: map[*Call]bool{}, took: map[string]Duration{},
		sent: map[*Turn]bool{},
	}
}

// in calls do with a run's playedRun, under the lock.
func (pb *playback) in(run string, do func(*playedRun)) {
	pb.mu.Lock()
	defer pb.mu.Unlock()
	do(pb.runs[run])
}

func (pb *playback) playedCall(run, call string) (c *playedCall) {
	pb.in(run, func(s *playedRun) { c = s.calls[call] })
	return c
}

// recordedClock gives each effect the time that it took in the recording, and runs ahead of the wall clock by their sum.
type recordedClock struct {
	playback *playback
	ahead    atomic.Int64
}

func (c *recordedClock) Stamp() time.Time {
	return time.Now().UTC().Truncate(time.Microsecond).Add(time.Duration(c.ahead.Load()))
}

func (c *recordedClock) Took(run, call string, _ journal.Millis) (took journal.Millis) {
	c.playback.in(run, func(s *playedRun) {
		took = journal.Millis(s.took[call])
		delete(s.took, call)
	})
	c.ahead.Add(int64(took))
	return took
}

// report adds a line to one of the playback's lists, once.
func (pb *playback) report(list *[]string, format string, args ...any) {
	pb.mu.Lock()
	defer pb.mu.Unlock()
	if line := fmt.Sprintf(format, args...); !slices.Contains(*list, line) {
		*list = append(*list, line)
	}
}

// observe hears of each event before any call or child that it leads to has started. So what
// follows which recording depends on the order of a reply's calls, and never on a race.
func (pb *playback) observe(ctx context.Context, r *runner.Runner, e journal.Event) {
	switch b := e.Body.(type) {
	case *journal.ModelLent:
		pb.in(e.Run, func(s *playedRun) { s.turns++ })
	case *journal.ModelReplied:
		pb.in(e.Run, func(s *playedRun) {
			s.liveModel = b.Model != recordedName
			s.pairCalls(turnOf(b.Reply).Calls)
		})
	case *journal.WaitOpened:
		switch b.Kind {
		case journal.Child:
			pb.follow(b.Child, cmp.Or(pb.playedCall(e.Run, b.Call).Call, &Call{}).Run)
		case journal.Approval, journal.Input:
			decide := func() {
				if err := pb.decide(ctx, r, e.Run, b); err != nil {
					pb.report(&pb.faults, "%s: %v", b.Tool, err)
				}
			}
			if !pb.putOff(b, decide) {
				decide()
			}
		}
	}
}

// pairCalls pairs each call of a reply with the recorded call that it follows.
func (s *playedRun) pairCalls(calls []*Call) {
	s.turns++
	played := make([]*playedCall, len(calls))
	for i := range calls {
		played[i] = new(playedCall)
		if !s.liveModel {
			played[i].Call = s.script.Turns[s.replies-1].Calls[i]
		}
		s.calls[callID(s.turns, i)] = played[i]
	}
	for _, fits := range []func(recorded, c *Call) bool{
		func(recorded, c *Call) bool { return !s.used[recorded] && recorded.arguments().equals(c.arguments()) },
		func(recorded, c *Call) bool { return recorded.arguments().equals(c.arguments()) },
		func(recorded, _ *Call) bool { return !s.used[recorded] },
	} {
		for i, c := range calls {
			if played[i].Call != nil {
				continue
			}
			for run, recorded := range s.script.calls() {
				if run == s.script && recorded.Tool == c.Tool && recorded.Malformed == "" && fits(recorded, c) {
					played[i].Call, s.used[recorded] = recorded, true
					break
				}
			}
		}
	}
}

// decide answers a wait as the recorded person did.
func (pb *playback) decide(ctx context.Context, r *runner.Runner, run string, w *journal.WaitOpened) error {
	var d Decision
	var cancelled bool
	pb.in(run, func(s *playedRun) {
		d, cancelled = s.calls[w.Call].decision(w, pb.suite.LiveTools), s.script.Status == journal.Cancelled
	})
	switch {
	case d.Decision == undecided && w.Held:
		return pb.store.Cancel(ctx, run)
	case d.Decision == undecided && cancelled:
		pb.report(&pb.stuck, "%s", run)
		return nil
	case d.Decision == undecided, d.Decision == journal.Expired && w.Gates() && w.Deadline.IsZero():
		return nil
	case d.Decision == journal.Expired:
		data, err := plainjson.Marshal(journal.WaitClosed{ID: w.ID, Decision: journal.Expired})
		return errors.Join(err, pb.store.Answer(ctx, w.ID, data))
	}
	decision := runner.Decision{Approve: d.Decision != journal.Deny, Note: d.Note, Content: []byte(d.Answer)}
	if d.Decision == journal.Edit {
		decision.Arguments = append([]byte{}, d.Arguments...)
	}
	open, err := r.Runs.Wait(ctx, w.ID)
	if err != nil {
		return err
	}
	err = r.Decide(ctx, open, d.By, decision)
	if err != nil { // the answer does not fit the question, which must not hold its call for ever
		denyErr := r.Decide(ctx, open, d.By, runner.Decision{})
		return errors.Join(err, denyErr)
	}
	return nil
}

// nextApproval returns the recorded decision that follows the edits played so far, or nil.
func (c *playedCall) nextApproval() *Decision {
	if c.Call == nil {
		return nil
	}
	next := c.Approval
	for range c.edits {
		next = next.Then
	}
	return next
}

// decision is what was said to a wait. An approval that is new is given, so that the rest
// of the run can be compared or rewritten, unless that would let a real call through.
func (c *playedCall) decision(w *journal.WaitOpened, liveTools bool) Decision {
	recorded := c.nextApproval()
	switch {
	case w.Gates() && recorded != nil:
		if recorded.Decision == journal.Edit {
			c.edits++
		}
		return *recorded
	case w.Gates() && !liveTools, w.Why() == policy.Forked:
		return Decision{Decision: journal.Approve}
	case !w.Gates() && c.Call != nil && c.asked < len(c.Questions):
		c.asked++
		return c.Questions[c.asked-1].Reply
	}
	return Decision{Decision: undecided}
}
