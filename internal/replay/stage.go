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
	"github.com/troupe/troupe/internal/models/steps"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/internal/text/plainjson"
)

// stage is one playing of a test, in a store of its own.
type stage struct {
	suite *Suite
	test  *Test
	store *memstore.Store

	mu      sync.Mutex
	scenes  map[string]*scene // by run
	notes   []string
	faults  []string // what is wrong, though no comparison of the runs shows it
	members []string // the tools that hand work over
	stuck   []string // runs that wait where the recorded ones were cancelled
	gap     bool     // the run needed a reply or a result that the test does not have
}

// scene is a run in progress, and the recorded run that it follows.
type scene struct {
	script *Run
	// improvised says that a real model writes the replies, so that calls are matched by what they are and not by their place.
	improvised bool
	replies    int  // played so far
	failing    bool // its recorded failure has been played
	turns      int  // as the loop counts them
	cues       map[string]*cue
	used       map[*Call]bool
	took       map[string]Duration // by the effects that are returning, by call
}

// cue is a call in progress, and the recorded call that it follows, if there is one.
type cue struct {
	*Call
	asked, sampled int
	edits          int  // that have been played
	charged        bool // with its time
}

// play runs the test's thread, and returns the ID of its last run. That is an earlier
// one if it has not ended, since nothing can then follow it.
func (st *stage) play(ctx context.Context) (id string, err error) {
	var in runner.Input
	if len(st.test.Earlier) > 0 {
		in.Thread = runner.NewID()
	}
	for i, script := range append(slices.Clone(st.test.Earlier), st.test.played()) {
		live := i == len(st.test.Earlier)
		if in.Agent = cmp.Or(script.Agent, st.test.Agent); in.Agent == "" {
			if in.Agent, err = st.suite.app.Choose(""); err != nil {
				return "", errors.New("the pack has several agents: say which the test is for, with agent: NAME")
			}
		}
		in.ID, in.Parts, in.Limits = runner.NewID(), script.Input, journal.Limits(script.Limits)
		in.Owner, in.Roles = st.test.User, script.Roles // a thread has one owner
		in.Marks = st.test.marksFor(script)
		st.follow(in.ID, script)
		result, err := st.run(ctx, st.runner(ctx, live), in)
		if err != nil || !result.Ended {
			return in.ID, cmp.Or(err, ctx.Err())
		}
	}
	return in.ID, ctx.Err()
}

// run cancels what the recorded person did only once the tree has come to rest, as it had for them.
func (st *stage) run(ctx context.Context, r *runner.Runner, in runner.Input) (*runner.Result, error) {
	result, err := r.Run(ctx, in)
	for err == nil && !result.Ended && len(st.stuck) > 0 {
		for _, run := range st.stuck {
			err = errors.Join(err, st.store.Cancel(ctx, run))
		}
		if st.stuck = nil; err == nil {
			result, err = r.Drive(ctx, in.ID)
		}
	}
	return result, err
}

// runner returns a runner whose agents have today's policy, and the recording for their
// models and tools. If live is set, those that the suite wants real are.
func (st *stage) runner(ctx context.Context, live bool) *runner.Runner {
	liveModel, liveTools := live && st.suite.LiveModel, live && st.suite.LiveTools
	var agents sync.Map
	config := runner.Config{Store: st.store, Redactor: st.suite.App.Redactor, Agents: func(name string) (*runner.Agent, error) {
		if agent, ok := agents.Load(name); ok {
			return agent.(*runner.Agent), nil
		}
		own, err := st.suite.app.Agent(name)
		if err != nil {
			return nil, err
		}
		for _, m := range own.Members {
			st.report(&st.members, "%s", m.Tool.Name)
		}
		tools := &recordedTools{stage: st, specs: st.suite.listTools(st.test, own), improvised: liveModel}
		agent := own.With(tools, nil)
		if liveTools {
			agent.Tools = &realTools{tools, own.Tools}
		}
		if source, ok := own.Model().(steps.Source); ok {
			agent = own.With(agent.Tools, liveSteps{source, st})
		} else if !liveModel {
			agent = own.With(agent.Tools, &recordedModel{st, name})
		}
		if !liveTools { // a test lists only some of the servers' tools
			agent.Unlisted = func(string) bool { return true }
		}
		agents.Store(name, agent)
		return agent, nil
	}}
	if !liveModel {
		config.Clock = &recordedClock{stage: st}
	}
	r := runner.New(config)
	r.Observe("", runner.Observer{Event: func(e journal.Event) { st.observe(ctx, r, e) }})
	return r
}

func (st *stage) follow(run string, script *Run) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.scenes[run] = &scene{script: cmp.Or(script, &Run{}), cues: map[string]*cue{}, used: map[*Call]bool{}, took: map[string]Duration{}}
}

// in calls do with a run's scene, under the lock.
func (st *stage) in(run string, do func(*scene)) {
	st.mu.Lock()
	defer st.mu.Unlock()
	do(st.scenes[run])
}

func (st *stage) cue(run, call string) (c *cue) {
	st.in(run, func(s *scene) { c = s.cues[call] })
	return c
}

// recordedClock gives each effect the time that it took in the recording, and runs ahead of the wall clock by their sum.
type recordedClock struct {
	stage *stage
	ahead atomic.Int64
}

func (c *recordedClock) Stamp() time.Time {
	return time.Now().UTC().Truncate(time.Microsecond).Add(time.Duration(c.ahead.Load()))
}

func (c *recordedClock) Took(run, call string, _ journal.Millis) (took journal.Millis) {
	c.stage.in(run, func(s *scene) {
		took = journal.Millis(s.took[call])
		delete(s.took, call)
	})
	c.ahead.Add(int64(took))
	return took
}

// report adds a line to one of the stage's lists, once.
func (st *stage) report(list *[]string, format string, args ...any) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if line := fmt.Sprintf(format, args...); !slices.Contains(*list, line) {
		*list = append(*list, line)
	}
}

// observe hears of each event before any call or child that it leads to has started. So what
// follows which recording depends on the order of a reply's calls, and never on a race.
func (st *stage) observe(ctx context.Context, r *runner.Runner, e journal.Event) {
	switch b := e.Body.(type) {
	case *journal.ModelLent:
		st.in(e.Run, func(s *scene) { s.turns++ })
	case *journal.ModelReplied:
		st.in(e.Run, func(s *scene) {
			s.improvised = b.Model != recordedName
			s.cast(turnOf(b.Reply).Calls)
		})
	case *journal.WaitOpened:
		switch b.Kind {
		case journal.Child:
			st.follow(b.Child, cmp.Or(st.cue(e.Run, b.Call).Call, &Call{}).Run)
		case journal.Approval, journal.Input:
			if err := st.decide(ctx, r, e.Run, b); err != nil {
				st.report(&st.faults, "%s: %v", b.Tool, err)
			}
		}
	}
}

// cast gives each call of a reply the recorded call to follow.
func (s *scene) cast(calls []*Call) {
	s.turns++
	cues := make([]*cue, len(calls))
	for i := range calls {
		if cues[i] = new(cue); !s.improvised {
			cues[i].Call = s.script.Turns[s.replies-1].Calls[i]
		}
		s.cues[callID(s.turns, i)] = cues[i]
	}
	for _, fits := range []func(recorded, c *Call) bool{
		func(recorded, c *Call) bool { return !s.used[recorded] && recorded.arguments().equals(c.arguments()) },
		func(recorded, c *Call) bool { return recorded.arguments().equals(c.arguments()) },
		func(recorded, _ *Call) bool { return !s.used[recorded] },
	} {
		for i, c := range calls {
			if cues[i].Call != nil {
				continue
			}
			for run, recorded := range s.script.calls() {
				if run == s.script && recorded.Tool == c.Tool && recorded.Malformed == "" && fits(recorded, c) {
					cues[i].Call, s.used[recorded] = recorded, true
					break
				}
			}
		}
	}
}

// decide answers a wait as the recorded person did.
func (st *stage) decide(ctx context.Context, r *runner.Runner, run string, w *journal.WaitOpened) error {
	var d Decision
	var cancelled bool
	st.in(run, func(s *scene) {
		d, cancelled = s.cues[w.Call].decision(w, st.suite.LiveTools), s.script.Status == journal.Cancelled
	})
	switch {
	case d.Decision == undecided && w.Held:
		return st.store.Cancel(ctx, run)
	case d.Decision == undecided && cancelled:
		st.report(&st.stuck, "%s", run)
		return nil
	case d.Decision == undecided, d.Decision == journal.Expired && w.Gates() && w.Deadline.IsZero():
		return nil
	case d.Decision == journal.Expired:
		data, err := plainjson.Marshal(journal.WaitClosed{ID: w.ID, Decision: journal.Expired})
		return errors.Join(err, st.store.Answer(ctx, w.ID, data))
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
func (c *cue) nextApproval() *Decision {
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
func (c *cue) decision(w *journal.WaitOpened, liveTools bool) Decision {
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
