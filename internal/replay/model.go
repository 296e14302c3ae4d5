package replay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/models/steps"
	"github.com/troupe/troupe/model"
)

const recordedName = "(recorded)"

var errNoReply = errors.New("the test has no more replies")

// liveSteps plays a team's steps, which cost nothing and are part of the pack under test,
// up to where the recorded run was cancelled.
type liveSteps struct {
	steps.Source
	stage *stage
}

func (m liveSteps) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	var cancelled bool
	m.stage.in(runner.RunOf(ctx), func(s *scene) {
		cancelled = s.script.Status == journal.Cancelled && s.turns == len(s.script.Turns)
	})
	if cancelled {
		return nil, m.stage.cancel(ctx)
	}
	return m.Source.Complete(ctx, req)
}

// recordedModel gives each run of an agent its next recorded reply.
type recordedModel struct {
	stage *stage
	agent string
}

// borrowed is the context key of the *Turn that answers a server's request for a completion.
type borrowed struct{}

// Info has a price of nothing, since each reply comes with its cost.
func (*recordedModel) Info() model.Info {
	return model.Info{Name: recordedName, Price: &model.Price{}, Offline: true}
}

func (m *recordedModel) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	turn, lent := ctx.Value(borrowed{}).(*Turn)
	if !lent {
		var err error
		if turn, err = m.next(ctx, runner.RunOf(ctx)); err != nil {
			return nil, err
		}
	}
	if f := turn.Failure; f != nil {
		return nil, &model.Error{Fault: cmp.Or(f.Fault, model.Permanent), Code: f.Code, Message: f.Message, RetryAfter: time.Microsecond}
	}
	reply := model.Reply{Parts: slices.Clone(turn.Text), Stop: turn.Stop, Usage: model.Usage(turn.Usage)}
	for _, c := range turn.Calls {
		reply.Parts = append(reply.Parts, model.Part{Type: model.CallPart, Name: c.Tool, Arguments: []byte(c.Arguments), Text: c.Malformed})
	}
	if req.MaxTokens > 0 && reply.Usage.OutputTokens > req.MaxTokens {
		reply.Stop = model.StopLength
	}
	price := m.stage.suite.price(m.agent, turn.Model)
	if price != nil && reply.Usage.InputTokens+reply.Usage.OutputTokens > 0 {
		reply.Usage.CostUSD, reply.Usage.Unpriced = 0, false
	}
	// With no price in the pack, the recording says what the reply cost, and whether that is known.
	reply = loop.Tidy(reply, cmp.Or(price, &model.Price{}))
	return &reply, nil
}

// next returns a run's next turn. A failure stays the next, however often the loop tries again.
func (m *recordedModel) next(ctx context.Context, run string) (turn *Turn, err error) {
	var cancelled bool
	var stopped *Shortfall
	m.stage.in(run, func(s *scene) {
		if s.replies == len(s.script.Turns) {
			cancelled = s.script.Status == journal.Cancelled
			stopped = s.script.Shortfall
			m.stage.gap = m.stage.gap || !cancelled && stopped == nil
			return
		}
		if turn = s.script.Turns[s.replies]; !s.failing {
			s.took[""] = turn.Took
		}
		if s.failing = turn.Failure != nil; !s.failing {
			s.replies++
		}
	})
	switch {
	case turn != nil:
		return turn, nil
	case stopped != nil:
		return nil, &budget.ShortfallError{Limit: stopped.Limit, Needed: stopped.Needed}
	case !cancelled:
		return nil, errNoReply
	}
	return nil, m.stage.cancel(ctx)
}

// cancel stops the run that has asked for a reply, and returns the error for that request.
func (st *stage) cancel(ctx context.Context) error {
	if err := st.store.Cancel(ctx, runner.RunOf(ctx)); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}
