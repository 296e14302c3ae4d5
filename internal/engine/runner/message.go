package runner

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// This file is the runner's part in a message, whose life loop/message.go tells.

// MaxMessageBytes bounds one message to a run.
const MaxMessageBytes = 1 << 20

// ErrNoModel is wrapped by the refusal of a message to a run that a program leads.
var ErrNoModel = errors.New("no model leads the run")

// Send stores a message for a run, and queues the run if it is parked. Whether it is the sender's to give
// is for the service to say. It reports a repeat, and fails, as store.Store.Send does.
func (r *Runner) Send(ctx context.Context, run store.Run, m journal.MessageReceived) (repeat bool, err error) {
	if err := checkMessage(m.Input); err != nil {
		return false, err
	}
	if _, isScript := journal.AgentOf(run.Agent); isScript {
		return false, explain(ErrNoModel, "run %s is a script, so no model would read a message: send it to run %s", run.ID, run.Parent)
	}
	if agent, err := r.agent(run.Agent); err == nil && agent.Program {
		return false, explain(ErrNoModel, "run %s follows fixed steps, so no model would read a message: "+
			"send it to the run of the member who is at work, or cancel this one", run.ID)
	}
	data, _, err := r.marshalRedacted(&m)
	if err != nil {
		return false, err
	}
	message := store.Message{ID: m.ID, Data: data}
	if m.Withdraw {
		return r.sendWithdrawal(ctx, run, message)
	}
	return r.store.Send(ctx, run.ID, message)
}

// sendWithdrawal also stops the run's children. Were that left to the run, a child could act on an approval
// after the withdrawal was acknowledged. They are listed first, since a later one is work for the message itself.
func (r *Runner) sendWithdrawal(ctx context.Context, run store.Run, m store.Message) (repeat bool, err error) {
	tree, err := r.Runs.subtree(ctx, run)
	if err != nil {
		return false, err
	}
	repeat, err = r.store.Send(ctx, run.ID, m)
	if err != nil || repeat {
		return repeat, err
	}
	for _, child := range tree {
		if child.Parent != run.ID {
			continue
		}
		if err := ignore(r.askToStop(context.WithoutCancel(ctx), child.ID), store.ErrNotFound); err != nil {
			return false, err
		}
	}
	return false, nil
}

func checkMessage(parts []model.Part) error {
	size := 0
	for _, p := range parts {
		size += len(p.Text) + len(p.Data)
	}
	if size > MaxMessageBytes {
		const tooLarge = "the message is %d bytes, and a run under way takes up to %d: shorten it, or send it once the run has ended"
		return explain(ErrInvalid, tooLarge, size, MaxMessageBytes)
	}
	if !slices.ContainsFunc(parts, func(p model.Part) bool { return len(p.Data) > 0 || strings.TrimSpace(p.Text) != "" }) {
		return explain(ErrInvalid, "the message is empty: give it some text")
	}
	return nil
}

func (x *execution) readInbox(ctx context.Context) (inbox store.Inbox, err error) {
	err = x.r.retrying(ctx, func() (err error) { inbox, err = x.writer.Inbox(ctx); return err })
	x.unread = slices.DeleteFunc(inbox.Messages, func(m store.Message) bool { return slices.Contains(x.batch.Taken, m.ID) })
	return inbox, err
}

// takeNews journals the messages that the execution has been told of, unless its run is about to end.
func (x *execution) takeNews(ctx context.Context) error {
	if x.state.Ended != nil {
		return nil
	}
	select {
	case <-x.wake:
		if err := x.collect(ctx); err != nil {
			return err
		}
	default:
	}
	return x.receive(ctx)
}

// receive journals the messages that readInbox found. No turn may be in flight.
func (x *execution) receive(ctx context.Context) error {
	unread := x.unread
	x.unread = nil
	for _, m := range unread {
		received := &journal.MessageReceived{}
		if json.Unmarshal(m.Data, received) != nil {
			received = &journal.MessageReceived{Input: []model.Part{model.Text("[A message was damaged in the store.]")}}
		}
		received.ID = m.ID
		if err := x.record(x.state.Received(received)...); err != nil {
			return err
		}
		x.batch.Taken = append(x.batch.Taken, m.ID)
		if err := x.commitIfLarge(ctx); err != nil {
			return err
		}
	}
	return nil
}

// catchUp follows a write that the store has refused with ErrUnread. If that would have ended the run,
// the end is taken back, so that the messages come before it.
func (x *execution) catchUp(ctx context.Context) error {
	x.batch.CaughtUp = false
	if last := len(x.batch.events) - 1; last >= 0 && x.batch.events[last].Body == journal.Body(x.state.Ended) {
		x.state.RetractEnd()
		x.batch.events, x.batch.Events = x.batch.events[:last], x.batch.Events[:last]
		x.batch.Answers = nil // its report to its parent
		x.stale = true
	}
	if _, err := x.readInbox(ctx); err != nil {
		return err
	}
	return x.receive(ctx)
}

// end stores an end that no message can change, after any that have come.
func (x *execution) end(ctx context.Context) error {
	for end := x.state.Ended; ; {
		err := x.commit(ctx, store.Ended)
		if !errors.Is(err, store.ErrUnread) {
			return err
		}
		if err := x.catchUp(ctx); err != nil {
			return err
		}
		if x.state.Ended == nil {
			if err := x.record(end); err != nil {
				return err
			}
		}
	}
}

// cancelWithdrawn stops the children whose work the user has withdrawn, once that is on disk.
// It is done before each rest, so no crash can skip it, and nor can a child that Send was too early to see.
func (x *execution) cancelWithdrawn(ctx context.Context) error {
	for _, child := range x.state.WithdrawnChildren() {
		if err := x.commit(ctx, store.Running); err != nil {
			return err
		}
		if err := ignore(x.r.askToStop(ctx, child), store.ErrNotFound); err != nil {
			return err
		}
	}
	return nil
}
