package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// withdrawal is the text of a message that only withdraws.
const withdrawal = "I withdraw my request."

// Steering is a message to a run that has not ended.
type Steering struct {
	Parts []model.Part // may be empty with Withdraw
	// Withdraw takes back the run's calls that have not begun, with their approvals, and cancels its children.
	Withdraw bool
	// Untrusted says that its text may be anyone's, and so marks the run.
	Untrusted bool
	// IdempotencyKey, if set, makes one message of all that one user sends to one run with it.
	IdempotencyKey string
}

// Sent names a message that is stored.
type Sent struct {
	ID string
	// Repeat says that an earlier request with the same idempotency key stored it.
	Repeat bool
}

// Send gives a run a message, which its model reads at its next turn, and returns once that is stored.
func (s *Service) Send(ctx context.Context, user User, id string, m Steering) (_ Sent, err error) {
	defer user.conceal(&err)
	run, err := s.controlled(ctx, user, id)
	if err != nil {
		return Sent{}, err
	}
	messageID := NewID()
	if m.IdempotencyKey != "" {
		messageID = s.IDOfKey(user, fmt.Sprintf("message %q %q", id, m.IdempotencyKey))
	}
	return s.send(ctx, user, run, messageID, m)
}

// send is the one way in for a message.
func (s *Service) send(ctx context.Context, user User, run store.Run, id string, m Steering) (Sent, error) {
	message := journal.MessageReceived{ID: id, Input: m.Parts, Withdraw: m.Withdraw, Untrusted: m.Untrusted}
	if user.owner() != run.Owner {
		message.By = user.Name
	}
	if m.Withdraw && len(m.Parts) == 0 {
		message.Input = []model.Part{model.Text(withdrawal)}
	} else if !user.Admin() { // or a message would be a way around the agent's input contract
		if err := s.runner.CheckInput(runner.Input{Agent: run.Agent, Parts: m.Parts}); err != nil {
			return Sent{}, asWorded(err)
		}
	}
	repeat, err := s.runner.Send(ctx, run, message)
	switch {
	case errors.Is(err, store.ErrEnded):
		return Sent{}, Refuse(RunEnded, "run %s has ended or is stopping, and did not get the message: "+
			"send it as a new run, on the same thread if there is one", run.ID)
	case errors.Is(err, store.ErrExists):
		return Sent{}, Refuse(KeyReused, "this idempotency key sent another message: use a new key for a new message")
	case errors.Is(err, store.ErrNoRoom):
		return Sent{}, Refuse(TooManyMessages, "run %s has had %d messages, which is the limit: "+
			"let it end or cancel it, and go on with a new run", run.ID, store.MaxMessages)
	case err != nil:
		return Sent{}, asWorded(err)
	}
	s.calledFor(run.Root, run.Owner)
	return Sent{ID: id, Repeat: repeat}, nil
}

// Say is Start for a chat, whose user writes to a thread and knows of no runs. If the thread has an
// unfinished run of the same agent, that gets the input as a message. The request needs an idempotency key.
func (s *Service) Say(ctx context.Context, user User, req Request) (started Started, err error) {
	defer user.conceal(&err)
	in, err := s.input(user, req)
	if err != nil {
		return Started{}, err
	}
	for range 2 { // the thread may gain a run between the two steps
		started, err = s.join(ctx, user, in)
		if err != nil || started.ID != "" {
			return started, err
		}
		started, err = s.Start(ctx, user, req)
		if !errors.Is(err, store.ErrThread) {
			break
		}
	}
	return started, err
}

// join sends an input to the latest run of its thread. It returns no ID if the input is to start a run.
// It also asks of a run that has ended, since only the store can tell a message that it has had.
func (s *Service) join(ctx context.Context, user User, in runner.Input) (Started, error) {
	latest, err := s.config.Store.List(ctx, store.Filter{Pack: s.Pack(), Owner: &in.Owner, Thread: in.Thread, Limit: 1})
	if err != nil || len(latest) == 0 || latest[0].Agent != in.Agent {
		return Started{}, err
	}
	if started, err := s.repeat(ctx, in); !errors.Is(err, store.ErrNotFound) {
		return started, err
	}
	run := latest[0]
	sent, err := s.send(ctx, user, run, in.ID, Steering{Parts: in.Parts, Untrusted: journal.LabelsOf(in.Marks).Untrusted})
	switch code := CodeOf(err); {
	case code == RunEnded, code == NoModel, code == Invalid && run.State == store.Ended:
		return Started{}, nil
	case err != nil:
		return Started{}, err
	}
	return Started{ID: run.ID, Repeat: sent.Repeat, Joined: true}, nil
}
