package service

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// MaxInputBytes bounds the input of a run.
const MaxInputBytes = runner.MaxInputBytes

// Request asks for a run.
type Request struct {
	// ID is made up if empty. Take one from NewID to watch the run from its first moment.
	ID string
	// IdempotencyKey, if set, decides the ID: one user's requests with one key start one run.
	IdempotencyKey string

	Agent  string // may be empty if there is only one
	Parts  []model.Part
	Thread string // continues the user's conversation of this name
	// Labels say what the input holds. A webhook's is untrusted.
	Labels tool.Labels
	// For, if set, is whom the run is for in place of the caller. Only an operator may ask.
	For *User

	Limits      journal.Limits // no higher than the agent's own, unless an operator asks
	AutoApprove bool           // only an operator may ask
	HasCaller   bool           // the caller can answer for a model of the provider "sampling"

	// Ancestry is what an outside caller says of the team members above it.
	Ancestry journal.Ancestry
	// Traceparent is the caller's span, under which the run's are to stand.
	Traceparent string
	// Records are stored in one step with the run. If one is not new, the start fails with store.ErrExists.
	Records []store.Record
	// Unqueued keeps the run from workers, whose models and servers may not be this process's.
	Unqueued bool
}

func (r Request) owner(caller User) User {
	if r.For != nil {
		return *r.For
	}
	return caller
}

// Started names the run that a Request led to.
type Started struct {
	ID string
	// Repeat says that an earlier request with the same idempotency key started it.
	Repeat bool
	// Joined says that the run was under way, and has been sent the input as a message.
	Joined bool
}

// Start queues a run, and returns once it is stored. While its thread has an unfinished run, it is refused.
func (s *Service) Start(ctx context.Context, user User, req Request) (_ Started, err error) {
	defer user.conceal(&err)
	in, err := s.input(user, req)
	if err != nil {
		return Started{}, err
	}
	in.ForWorkers = user.Operator && s.config.Takes == TakesNone
	// A repeat is looked for first, so that it is answered even when the queue is full.
	if req.IdempotencyKey != "" {
		if started, err := s.repeat(ctx, in); !errors.Is(err, store.ErrNotFound) {
			return started, err
		}
	}
	start := func() error {
		_, err := s.runner.Start(ctx, in)
		return err
	}
	err = s.enqueue(ctx, in.ID, in.Owner, start)
	if errors.Is(err, store.ErrThread) && s.threadFreed(ctx, req.owner(user), in.Thread) {
		err = s.enqueue(ctx, in.ID, in.Owner, start)
	}
	if errors.Is(err, store.ErrExists) && req.IdempotencyKey != "" {
		return s.repeat(ctx, in)
	}
	return Started{ID: in.ID}, err
}

// Run starts a run and works on it in this process, until it has ended or waits. It takes no place
// in the queue, so it is for operators. It waits for its turn on a thread. If ctx is cancelled, so is the run.
func (s *Service) Run(ctx context.Context, user User, req Request) (*Result, error) {
	drive, err := s.Begin(ctx, user, req)
	if err != nil {
		return nil, err
	}
	return drive()
}

// Begin is Run in two halves, as [runner.Runner.Begin] is. The function that it returns must be called once.
func (s *Service) Begin(ctx context.Context, user User, req Request) (drive func() (*Result, error), _ error) {
	if err := user.checkOperator("run past the queue"); err != nil {
		return nil, err
	}
	in, err := s.input(user, req)
	if err != nil {
		return nil, err
	}
	return s.runner.Begin(ctx, in)
}

// input judges a request. Every new run but a fork passes through it.
func (s *Service) input(user User, req Request) (runner.Input, error) {
	if err := user.checkNamed(); err != nil {
		return runner.Input{}, err
	}
	agent, err := s.chooseAgent(user, req.Agent)
	if err != nil {
		return runner.Input{}, err
	}
	if err := user.checkAutoApprove(req.AutoApprove); err != nil {
		return runner.Input{}, err
	}
	if err := s.checkLimits(user, agent, req.Limits, journal.Limits{}, user.Operator); err != nil {
		return runner.Input{}, err
	}
	if err := user.checkOperator("start a run for someone else"); req.For != nil && err != nil {
		return runner.Input{}, err
	}
	owner := req.owner(user)
	in := runner.Input{
		ID:          cmp.Or(req.ID, NewID()),
		Agent:       agent,
		Parts:       req.Parts,
		Unqueued:    req.Unqueued || s.config.Unqueued,
		Owner:       owner.owner(),
		Roles:       owner.Roles,
		Thread:      owner.storedThread(req.Thread),
		Limits:      req.Limits.Or(s.config.Limits[agent]),
		AutoApprove: req.AutoApprove,
		HasCaller:   req.HasCaller && !user.Guest, // a request for a model holds the instructions
		Ancestry:    req.Ancestry,
		Traceparent: req.Traceparent,
		Records:     req.Records,
	}
	if req.IdempotencyKey != "" {
		in.ID = s.IDOfKey(owner, req.IdempotencyKey)
	}
	in.Marks = journal.Mark{Source: journal.FromInput, Run: in.ID}.For(req.Labels)
	if user.Guest { // who is told what is wrong with their input, and nothing of what is wrong with the pack
		return in, asWorded(s.runner.CheckInput(in))
	}
	return in, nil
}

// chooseAgent keeps a user to the agents that are offered. An operator may also name a team's member.
func (s *Service) chooseAgent(user User, name string) (string, error) {
	if name != "" && user.Operator {
		return name, nil
	}
	if name != "" {
		agent, err := s.Agent(user, name)
		return agent.Name, err
	}
	names := s.agentNames(user)
	switch len(names) {
	case 0:
		return "", Refuse(AgentNotFound, "there is no agent that this user may start")
	case 1:
		return names[0], nil
	}
	return "", Refuse(Invalid, "agent is missing: name one of %s", strings.Join(names, ", "))
}

// threadFreed gives a thread's last run a moment to end if its wait has timed out, and reports whether it did.
func (s *Service) threadFreed(ctx context.Context, user User, thread string) bool {
	owner := user.owner()
	last, err := s.runs.List(ctx, store.Filter{Owner: &owner, Thread: thread, Limit: 1}, "")
	if err != nil || len(last) == 0 || !last[0].Overdue {
		return false
	}
	ctx, stop := context.WithTimeout(ctx, settleTimeout)
	defer stop()
	run, err := s.Await(ctx, user, last[0].ID)
	return err == nil && run.Ended
}
