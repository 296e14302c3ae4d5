package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// The loop itself offers the tools with these prefixes, so a test neither lists them nor holds their results.
const (
	helperPrefix = "troupe__"
	memberPrefix = "team_mcp__"
)

// Record returns a stored run as a test, which expects what happened. Retries, repeated
// calls, polls and compactions without a summary leave no trace in it but the time that they took.
func Record(ctx context.Context, r *runner.Reader, id string) (*Test, error) {
	thread, err := r.Thread(ctx, id)
	if err != nil {
		return nil, err
	}
	if started, err := r.Started(ctx, id); err == nil && started.Continues {
		thread = []string{id} // the others are part of it
	}
	rec := &recorder{runs: r, test: &Test{Version: version, Instructions: map[string]string{}}, listed: map[string]int{}}
	var runs []*Run
	var state loop.State
	for _, id := range thread {
		run, err := rec.run(ctx, id, &state)
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	t := rec.test
	t.Earlier, t.Run = runs[:len(runs)-1], *runs[len(runs)-1]
	t.Status, t.Expect = "", happened(&t.Run)
	return t, nil
}

// recorder gathers what the runs of a test share.
type recorder struct {
	runs   *runner.Reader
	test   *Test
	listed map[string]int // places in test.Tools
}

func (rec *recorder) run(ctx context.Context, id string, state *loop.State) (*Run, error) {
	result, err := rec.runs.Result(ctx, id)
	if err != nil {
		return nil, err
	}
	if !result.Settled() {
		return nil, runner.Invalid("run %s is %s, so it has no outcome to save: let it finish, resume it or cancel it", id, result.Status)
	}
	t := &transcript{recorder: rec, Run: &Run{result: result}, state: state, calls: map[string]*Call{}, waits: map[string]*Decision{}}
	if result.Status != journal.Completed {
		t.Status = result.Status
	}
	if err := t.readRun(ctx, id); err != nil {
		return nil, err
	}
	// A fork did not pay for the turns that it inherited, but its test plays them too.
	result.Usage.CostUSD = max(result.Usage.CostUSD, state.Usage.CostUSD)
	t.tidy()
	for _, wait := range t.children {
		c := t.calls[wait.Call]
		c.Run, err = rec.run(ctx, wait.Child, new(loop.State))
		switch {
		case errors.Is(err, store.ErrNotFound) && c.Error != nil: // it could not be started
			c.Outcome, c.started = refused, false
		case err != nil:
			return nil, fmt.Errorf("a child of run %s: %w", id, err)
		default:
			c.Run.Marks = nil // it has its parent's
			c.Run.Input, c.Outcome, c.Result, c.Error, c.Structured = nil, "", nil, nil, nil
		}
	}
	t.dropPassingAsides()
	return t.Run, nil
}

func (rec *recorder) list(t Tool) {
	if i, ok := rec.listed[t.Name]; ok {
		rec.test.Tools[i] = t
	} else if !strings.HasPrefix(t.Name, memberPrefix) && t.Name != window.RunCodeTool {
		rec.listed[t.Name], rec.test.Tools = len(rec.test.Tools), append(rec.test.Tools, t)
	}
}

// transcript is a run being read from its journal.
type transcript struct {
	*recorder
	*Run
	state    *loop.State
	tools    map[string]JSON // the schema of each tool on offer
	down     []string        // the servers that are down
	calls    map[string]*Call
	waits    map[string]*Decision
	children []*journal.WaitOpened
	next     Turn // what is known of the coming turn
}

// readRun reads a run's journal, after those of the stopped children whose work it continues.
func (t *transcript) readRun(ctx context.Context, id string) error {
	started, err := t.runs.Started(ctx, id)
	if err == nil && started.Continues {
		err = t.readRun(ctx, started.Previous)
	}
	if err != nil {
		return err
	}
	return t.runs.Events(ctx, id, 0, func(e journal.Event) error { return t.read(ctx, e) })
}

func (t *transcript) read(ctx context.Context, e journal.Event) error {
	before := t.state.Active.Truncate(time.Millisecond)
	if err := t.state.Apply(e); err != nil {
		return fmt.Errorf("the journal of run %s is damaged: %w", e.Run, err)
	}
	// What counted towards the time limit, which leaves out overlaps.
	took := Duration(t.state.Active.Truncate(time.Millisecond) - before)

	switch b := e.Body.(type) {
	case *journal.RunStarted:
		t.Agent, t.Input, t.Limits = b.Agent, append(Content{}, contentOf(b.Input)...), Limits(b.Limits)
		if b.Script != nil && !b.Continues {
			return json.Unmarshal(b.Input[0].Opaque, &t.Pinned)
		}
		t.instructed(b.Instructions)
		if len(b.Ancestry.Runs) == 0 { // a child has its parent's
			t.User, t.Roles = b.Owner, b.Roles
		}
	case *journal.RunMarked:
		if e.Seq == 2 {
			t.Marks = markNames(journal.LabelsOf(b.Marks))
		}
	case *journal.PackChanged:
		t.instructed(b.Instructions)
	case *journal.RunResumed:
		t.resumed(b)
	case *journal.ToolsOffered:
		return t.offered(ctx, b)
	case *journal.ModelFailed:
		t.next.Failure, t.next.Took = &Failure{b.Fault, b.Code, b.Message}, t.next.Took+took
	case *journal.MessageReceived:
		t.next.Messages = append(t.next.Messages, &Message{contentOf(b.Input), b.Withdraw, b.Untrusted})
	case *journal.AsideOpened:
		t.next.Aside = true
	case *journal.AsideClosed:
		t.next.Aside, t.next.Failure = false, nil
	case *journal.ModelConceded:
		t.next.Failure = nil
	case *journal.ModelSwitched:
		t.dropRefusal()
		t.next.Model = b.To
	case *journal.ModelReplied:
		t.replied(b, took)
	case *journal.ModelSummarised:
		t.summarised(b, took)
	case *journal.RunEnded:
		t.Shortfall = nil
		if b.Needed > 0 || b.Limit == budget.LimitBudget {
			t.Shortfall = &Shortfall{Limit: b.Limit, Needed: b.Needed}
		}
	case *journal.ModelLent:
		c := t.calls[b.Call]
		c.Sampling = append(c.Sampling, turnOf(b.Reply))
	case *journal.AnswerRejected:
		t.Turns[len(t.Turns)-1].rejected = b.Problem
	case *journal.WaitOpened:
		t.opened(b)
	case *journal.WaitClosed:
		if d := t.waits[b.ID]; d != nil {
			d.Decision, d.By, d.Note, d.Answer = b.Decision, b.By, b.Note, JSON(b.Content)
			d.Arguments = JSON(b.Arguments)
		}
	case *journal.ToolEdited:
		t.calls[b.Call].edited = true
	case *journal.ToolStarted:
		c := t.calls[b.Call]
		c.started, c.sent = true, JSON(b.Arguments)
		c.edited = c.edited || c.wasPinned(t.tools[c.Tool])
	case *journal.ToolParked:
		t.calls[b.Call].Took += took
	case *journal.ToolInterrupted:
		c := t.calls[b.Call]
		c.Outcome, c.Error, c.Took = cutOff, Content{model.Text(b.Message)}, c.Took+took
	case *journal.ToolFinished:
		t.calls[b.Call].finish(b, took)
	}
	return nil
}

func (t *transcript) instructed(instructions string) {
	if t.Pinned == nil { // a script has none
		t.test.Instructions[t.Agent] = instructions
	}
}

// wasPinned reports whether a call was sent with other arguments than the model's, as its schema converts them.
func (c *Call) wasPinned(schema JSON) bool {
	if c.sent == nil || c.sent.equals(c.arguments()) {
		return false
	}
	converted, err := contract.CheckArguments([]byte(schema), []byte(c.arguments()))
	return err != nil || !c.sent.equals(JSON(converted))
}

func (t *transcript) offered(ctx context.Context, b *journal.ToolsOffered) error {
	specs, err := t.runs.Tools(ctx, b)
	if err != nil {
		return err
	}
	t.down = t.recordServers(b.Servers)
	t.tools = map[string]JSON{}
	for _, s := range specs {
		t.tools[s.Name] = JSON(s.Input)
		t.list(Tool{
			Name: s.Name, Description: s.Description, Input: JSON(s.Input),
			ReadOnly: s.ReadOnly, Idempotent: s.Idempotent, Destructive: s.Destructive, Unmarked: s.Unmarked,
			Untrusted: s.Untrusted, Private: s.Private, Sends: s.Sends,
		})
	}
	return nil
}

// resumed records the limits that a run was resumed with as if it had started with them.
func (t *transcript) resumed(b *journal.RunResumed) {
	if !b.Requested {
		return
	}
	t.Limits = Limits(b.Limits.Or(journal.Limits(t.Limits)))
	t.next = Turn{Took: t.next.Took, Messages: t.next.Messages, Aside: t.next.Aside}
	if n := len(t.Turns) - 1; n >= 0 && t.Turns[n].Stop == model.StopLength && t.Turns[n].Calls == nil {
		t.takeBackTurn() // it is asked for again
	}
}

// dropRefusal takes back a last turn that a fallback answers in its place, since fallbacks are not played again.
func (t *transcript) dropRefusal() {
	if n := len(t.Turns); n > 0 && t.Turns[n-1].Stop == model.StopRefusal {
		t.next.Took += t.Turns[n-1].Took
		t.takeBackTurn()
	}
}

func (t *transcript) replied(b *journal.ModelReplied, took Duration) {
	turn := turnOf(b.Reply)
	turn.Down = t.down
	turn.Model = t.next.Model
	turn.Took = t.next.Took + took
	turn.Messages, turn.Aside = t.next.Messages, t.next.Aside
	t.next = Turn{Model: t.next.Model, Aside: t.next.Aside}
	for i, c := range turn.Calls {
		c.id = callID(t.state.Turns, i)
		c.Outcome = pending
		_, c.offered = t.tools[c.Tool]
		t.calls[c.id] = c
		if b.Program && strings.HasPrefix(c.Tool, memberPrefix) {
			c.Arguments = nil // they follow from the pack, or from the script
		}
	}
	if b.Stop == model.StopWindow && turn.Calls == nil { // the loop treats this as an overflow
		t.next.Failure = &Failure{Fault: model.Overflow, Message: "the reply filled the context window"}
		t.next.Took, t.next.Messages = turn.Took, turn.Messages
		return
	}
	t.Turns = append(t.Turns, turn)
}

// callID is what the journal calls a call of a turn.
func callID(turn, index int) string { return fmt.Sprintf("%d.%d", turn, index+1) }

func turnOf(reply model.Reply) *Turn {
	turn := &Turn{Text: contentOf(reply.Parts), Usage: Usage(reply.Usage)}
	if reply.Stop != model.StopEnd {
		turn.Stop = reply.Stop
	}
	for _, p := range reply.Parts {
		if p.Type != model.CallPart {
			continue
		}
		c := &Call{Tool: p.Name, Arguments: JSON(p.Arguments)}
		if p.Arguments == nil {
			c.Malformed = p.Text
		} else if string(p.Arguments) == "{}" {
			c.Arguments = nil
		}
		turn.Calls = append(turn.Calls, c)
	}
	return turn
}

func (t *transcript) opened(b *journal.WaitOpened) {
	c, decision := t.calls[b.Call], Decision{Decision: undecided, Role: b.Role}
	switch {
	case b.Kind == journal.Child:
		t.children = append(t.children, b)
	case b.Gates():
		// An edit is kept, since the call depends on it. Any other decision gives way to the next.
		next := &c.Approval
		for *next != nil && (*next).Decision == journal.Edit {
			next = &(*next).Then
		}
		*next = &decision
		t.waits[b.ID] = &decision
		c.askedByFork = b.Why() == policy.Forked
	case b.Kind.ForPerson():
		q := &Question{Message: b.Message, Options: b.Options, Schema: JSON(b.Schema), URL: b.URL, Reply: decision}
		c.Questions, t.waits[b.ID] = append(c.Questions, q), &q.Reply
	}
}

func (c *Call) finish(b *journal.ToolFinished, took Duration) {
	cause := c.Error
	c.Marks = markNames(b.Labels)
	c.Outcome, c.Error, c.Took = returned, nil, c.Took+took
	switch {
	case b.Outcome == journal.Denied:
		c.Outcome = denied
	case b.Outcome == journal.Unknown:
		c.Outcome, c.Error = cutOff, cause
	case b.Outcome == journal.NotStarted && c.started:
		c.Outcome, c.Error = notStarted, contentOf(b.Content)
	case b.Outcome == journal.NotStarted:
		c.Outcome, c.Error = refused, contentOf(b.Content)
	case strings.HasPrefix(c.Tool, helperPrefix) && !c.started:
	case b.IsError:
		c.Error, c.Structured = append(Content{}, contentOf(b.Content)...), JSON(b.Structured)
	default:
		c.Result, c.Structured = contentOf(b.Content), JSON(b.Structured)
	}
}

// tidy adds the failure that ended the run, and removes the values that a reader of the file would default to.
func (t *transcript) tidy() {
	if t.Status == journal.RetryRequired && t.next.Failure == nil {
		t.Down = t.down
	}
	if last := t.next; last.Failure != nil && t.Status != journal.Cancelled {
		if t.Status == journal.RetryRequired {
			last.Failure.Fault = model.Transient // though its last fallback may have failed for good
		}
		t.Turns = append(t.Turns, &last)
	}
	for _, c := range t.calls {
		if c.askedByFork && c.Approval.Decision == journal.Approve {
			c.Approval = nil // it says nothing of the pack
		} else if c.askedByFork {
			t.test.Ask = slices.Compact(slices.Sorted(slices.Values(append(t.test.Ask, c.Tool))))
		}
		c.Questions = slices.DeleteFunc(c.Questions, func(q *Question) bool { return q.Reply.Decision == journal.Withdrawn })
		if c.Approval != nil && c.Approval.last().Decision == journal.Withdrawn {
			c.Approval.last().Decision = undecided
		}
		stated := c.Outcome
		c.Outcome = "" // the file states an outcome only where the approval does not imply it
		if c.outcome() != stated {
			c.Outcome = stated
		}
	}
}

// happened returns the expectations that a run which was just recorded meets.
// The ceilings are twice what it used, to leave a live model room.
func happened(run *Run) Expect {
	r := run.result
	e := Expect{Status: r.Status, Limit: r.Limit, MaxTurns: 2 * r.Turns, MaxCost: roundUp(2 * r.Usage.CostUSD)}
	if r.Status == journal.Completed {
		e.Output = &Output{Equals: JSON(r.Output)}
	}
	e.Error = cmp.Or(r.Error, &journal.Error{}).Code
	for _, c := range run.calls() {
		if c.made() {
			e.Calls = append(e.Calls, Pattern{Tool: c.Tool, Arguments: c.Arguments})
			if c.edited {
				e.Calls[len(e.Calls)-1].Arguments = c.sent
			}
			if c.Run != nil {
				e.Calls[len(e.Calls)-1].Arguments = nil // prose, which no model repeats
			}
		}
	}
	return e
}
