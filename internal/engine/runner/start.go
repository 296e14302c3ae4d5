package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// Limits on what starts a run.
const (
	MaxInputBytes  = 32 << 20
	maxThreadBytes = 200
)

// Input starts a run.
type Input struct {
	// ID is made up if empty. One that is taken fails with store.ErrExists.
	ID    string
	Agent string
	Parts []model.Part
	Owner string
	Roles []string // the owner's, for the agent's rules to read
	// Thread continues the owner's conversation of that name. While the thread has an
	// unfinished run, Start fails with store.ErrThread. So does Run, unless that run gets on by itself.
	Thread string

	Limits      journal.Limits
	AutoApprove bool
	HasCaller   bool
	// Marks is those that the run starts with, beside its thread's.
	Marks []journal.Mark
	// Ancestry is what an outside caller says of the team members above it. It has no Runs.
	Ancestry journal.Ancestry
	// Traceparent is the caller's span, under which the run's are to stand.
	Traceparent string
	// Records are stored in one step with the run. One that is not new fails with store.ErrExists.
	Records []store.Record
	// Unqueued keeps the run and its descendants from workers, so only Run and Drive work on them.
	Unqueued bool
	// ForWorkers says that this process only queues the run, so the workers' settings are the ones that are meant.
	ForWorkers bool
}

// Start stores a run as queued, for a worker or Drive to take, and returns its ID.
func (r *Runner) Start(ctx context.Context, in Input) (string, error) {
	x, err := r.create(ctx, in, store.Ready)
	if err != nil {
		return "", err
	}
	return x.row.ID, nil
}

// Run starts a run and drives it here. See Drive. It cancels an interrupted run that
// stands in the way on its thread: whoever sends a new message has moved on from it.
func (r *Runner) Run(ctx context.Context, in Input) (*Result, error) {
	drive, err := r.Begin(ctx, in)
	if err != nil {
		return nil, err
	}
	return drive()
}

// Begin is the first half of Run, which stores the run. It returns the second, which must be called once.
// A caller with many runs at once returns from its own frames in between: a goroutine that has only
// the second half on its stack gets through an ordinary turn in 8 KB, and otherwise keeps 16.
func (r *Runner) Begin(ctx context.Context, in Input) (drive func() (*Result, error), _ error) {
	x, err := r.create(ctx, in, store.Running)
	if err != nil {
		return nil, err
	}
	return func() (*Result, error) { return r.driveNew(ctx, x) }, nil
}

func (r *Runner) create(ctx context.Context, in Input, state store.State) (*execution, error) {
	if err := refuseScript(in.Agent); err != nil {
		return nil, err
	}
	agent, err := r.agent(in.Agent)
	if err != nil {
		return nil, err
	}
	if err := checkInput(agent, in); err != nil {
		return nil, err
	}
	id := cmp.Or(in.ID, NewID())
	started := in.firstEvent(id, r.Origin)
	refusal := r.checkRules(tool.WithUser(ctx, started.User()), agent)
	if refusal == nil {
		refusal = r.checkBudgets(ctx, agent, in)
	}
	// A repeated request must hear that its run exists, whatever would now stop a new one.
	if in.Thread != "" || refusal != nil {
		if _, err := r.store.Get(ctx, id); err == nil {
			return nil, store.ErrExists
		}
	}
	if refusal != nil {
		return nil, refusal
	}
	row := store.Run{ID: id, Unqueued: in.Unqueued}
	if in.Thread == "" {
		return r.begin(ctx, row, agent, started, state, in.Records...)
	}
	started.Scope = ScopeOf(store.Run{Pack: r.pack, Owner: in.Owner, Thread: in.Thread})
	for {
		previous, err := r.freeThread(ctx, in, state == store.Running)
		if err != nil {
			return nil, err
		}
		started.Previous = previous.ID
		var x *execution
		unreported, err := r.unreportedMarks(ctx, previous)
		if err == nil {
			started.SetMarks(slices.Concat(in.Marks, unreported))
			x, err = r.begin(ctx, row, agent, started, state, in.Records...)
		}
		// Meanwhile the thread may have gained a run, or been pruned while it was read.
		if err == nil || !errors.Is(err, store.ErrThread) && !r.isGone(ctx, previous.ID) {
			return x, err
		}
	}
}

func (in Input) firstEvent(id string, origin journal.Origin) *journal.RunStarted {
	started := &journal.RunStarted{
		Agent: in.Agent, Input: in.Parts, Thread: in.Thread, Scope: id, Origin: origin,
		Owner: in.Owner, Roles: in.Roles, Limits: in.Limits, AutoApprove: in.AutoApprove,
		HasCaller: in.HasCaller, Ancestry: in.Ancestry, Traceparent: in.Traceparent,
	}
	if in.ForWorkers {
		started.Origin.Binding = journal.BindsNamed
	}
	if in.Owner != "" && in.Roles == nil {
		started.Roles = []string{} // nil would mean that they are not known
	}
	started.SetMarks(in.Marks)
	return started
}

// checkRules refuses a new run if the agent, or a member that it can reach, has a rule or pin that
// guards nothing. It lists the tools only of those that have rules. Whatever else is wrong with
// an agent is left for the run to meet, and the loop guards the calls of one that is missed here.
func (r *Runner) checkRules(ctx context.Context, lead *Agent) error {
	var faults []string
	agents := []*Agent{lead}
	seen := map[string]bool{}
	for i := 0; i < len(agents); i++ {
		agent := agents[i]
		for _, m := range agent.Members {
			if seen[m.Agent] {
				continue
			}
			seen[m.Agent] = true
			if member, err := r.agent(m.Agent); err == nil {
				agents = append(agents, member)
			}
		}
		if len(agent.Approve)+len(agent.Deny)+len(agent.Pins) == 0 {
			continue
		}
		if tools, err := guarded(func() (*loop.Toolset, error) { return r.Toolset(ctx, agent) }); err == nil {
			faults = append(faults, tools.Rules.Faults...)
		}
	}
	if faults == nil {
		return nil
	}
	slices.Sort(faults)
	return explain(ErrInvalid, "%s", r.Redactor.String(strings.Join(slices.Compact(faults), "\n")))
}

// isGone reports whether a run that was there has been deleted.
func (r *Runner) isGone(ctx context.Context, id string) bool {
	if id == "" {
		return false
	}
	_, err := r.store.Get(ctx, id)
	return errors.Is(err, store.ErrNotFound)
}

func checkInput(agent *Agent, in Input) error {
	size := 0
	for _, p := range in.Parts {
		size += len(p.Text) + len(p.Data)
	}
	if size > MaxInputBytes {
		const tooLarge = "the input is %d bytes and the limit is %d: give the agent a tool that reads it in parts"
		return explain(ErrInvalid, tooLarge, size, MaxInputBytes)
	}
	if len(in.Thread) > maxThreadBytes || !utf8.ValidString(in.Thread) || strings.ContainsFunc(in.Thread, unicode.IsControl) {
		return explain(ErrInvalid, "a thread's name is up to %d bytes of text on one line", maxThreadBytes)
	}
	if _, err := agent.Input.Conform(model.TextOf(in.Parts)); err != nil {
		return explain(ErrInvalid, "the input does not meet the contract of agent %s: %v", agent.Name, err)
	}
	return agent.CheckCostLimit(in.Limits.Cost)
}

// begin stores a run's first event, and any records with it. Of row it reads ID and Unqueued.
func (r *Runner) begin(
	ctx context.Context, row store.Run, agent *Agent,
	started *journal.RunStarted, state store.State, records ...store.Record,
) (*execution, error) {
	started.Instructions = agent.Instructions
	started.Origin.Digest = agent.Digest
	row.Root, row.Pack, row.Agent, row.Team = row.ID, r.pack, started.Agent, agent.Team
	row.Owner, row.Thread, row.Previous = started.Owner, started.Thread, started.Previous
	if above := started.Ancestry.Runs; len(above) > 0 {
		row.Root, row.Parent = above[0], above[len(above)-1]
	}
	x := r.newExecution()
	x.row, x.state = row, new(loop.State)
	x.use(agent)
	if state == store.Running && started.Previous != "" {
		thread, err := r.foldThread(ctx, started.Previous)
		if err != nil {
			return nil, err
		}
		x.folded = thread
		if started.Thread != "" {
			x.takeSnapshot()
		}
	}
	if err := x.record(started.Opening()...); err != nil {
		return nil, err
	}
	first := x.change(state)
	first.Records = append(first.Records, records...)
	writer, err := r.store.Create(ctx, row, first, x.notify)
	if err != nil {
		return nil, err
	}
	x.writer = writer
	x.committed()
	return x, nil
}

// startChild creates the run that a Child wait is for, unless it exists.
// If it cannot be started, that is the answer to the wait.
func (x *execution) startChild(ctx context.Context, wait *journal.WaitOpened) error {
	started := x.state.ChildStart(x.world.Agent, wait)
	agent, err := x.r.agent(started.Agent)
	if err == nil && started.Script == nil {
		budget := journal.Limits{Cost: x.state.Limits(x.world.Agent).Cost}
		err = checkInput(agent, Input{Parts: started.Input, Limits: budget})
	}
	if err != nil {
		refusal := &journal.WaitClosed{ID: wait.ID, Decision: journal.Deny, Note: err.Error()}
		return ignore(x.r.answer(ctx, refusal), store.ErrAnswered)
	}
	_, err = x.r.begin(ctx, store.Run{ID: wait.Child}, agent, started, store.Ready)
	x.spawned()
	return ignore(err, store.ErrExists)
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
