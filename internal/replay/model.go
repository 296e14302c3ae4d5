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
	"github.com/troupe/troupe/model"
)

const recordedName = "(recorded)"

var errNoReply = errors.New("the test has no more replies")

// liveProgram runs a team's steps or a script for real, since they cost nothing, up to where the
// recorded run was cancelled. A script has the clock and seed that it was recorded with.
type liveProgram struct {
	model.Model
	playback *playback
}

func (m liveProgram) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	var cancelled bool
	var pinned *Pinned
	m.playback.in(runner.RunOf(ctx), func(s *playedRun) {
		pinned = s.script.Pinned
		cancelled = s.script.Status == journal.Cancelled && s.turns == len(s.script.Turns)
	})
	if cancelled {
		return nil, m.playback.cancel(ctx)
	}
	if pinned != nil {
		req = pinned.into(*req)
	}
	return m.Model.Complete(ctx, req)
}

// into returns a script's request with this clock and seed in place of its own.
func (p *Pinned) into(req model.Request) *model.Request {
	code := req.Messages[0].Parts[0]
	code.Opaque, _ = journal.Marshal(p) // texts always encode
	req.Messages = slices.Clone(req.Messages)
	req.Messages[0] = &model.Message{Role: model.User, Parts: []model.Part{code}}
	return &req
}

// recordedModel gives each run of an agent its next recorded reply.
type recordedModel struct {
	playback *playback
	agent    string
}

// sampledKey is the context key of the *Turn that answers a server's request for a completion.
type sampledKey struct{}

// Info gives a price of zero, since each recorded reply states its own cost.
func (*recordedModel) Info() model.Info {
	return model.Info{Name: recordedName, Price: &model.Price{}, Offline: true}
}

func (m *recordedModel) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	turn, sampled := ctx.Value(sampledKey{}).(*Turn)
	if !sampled {
		if summary := m.dueSummary(runner.RunOf(ctx)); summary != nil {
			return nil, summary
		}
		var err error
		turn, err = m.next(ctx, runner.RunOf(ctx))
		if err != nil {
			return nil, err
		}
	}
	if f := turn.Failure; f != nil {
		return nil, &model.Error{Fault: cmp.Or(f.Fault, model.Permanent), Code: f.Code, Message: f.Message, RetryAfter: time.Microsecond}
	}
	reply := model.Reply{Parts: slices.Clone(turn.Text), Stop: turn.Stop, Usage: m.priced(turn.Usage, turn.Model)}
	for _, c := range turn.Calls {
		reply.Parts = append(reply.Parts, model.Part{Type: model.CallPart, Name: c.Tool, Arguments: []byte(c.Arguments), Text: c.Malformed})
	}
	if req.MaxTokens > 0 && reply.Usage.OutputTokens > req.MaxTokens {
		reply.Stop = model.StopLength
	}
	reply = loop.Tidy(reply, &model.Price{})
	return &reply, nil
}

// priced returns a recorded usage at the pack's price. With no price in the pack, the recording says
// what it cost, and whether that is known.
func (m *recordedModel) priced(recorded Usage, alias string) model.Usage {
	used := model.Usage(recorded)
	price := m.playback.suite.price(m.agent, alias)
	if price != nil && used.InputTokens+used.OutputTokens > 0 {
		used.CostUSD, used.Unpriced = 0, false
	}
	return loop.Priced(used, cmp.Or(price, &model.Price{}))
}

// next returns a run's next turn. A recorded failure is returned again for each retry.
func (m *recordedModel) next(ctx context.Context, run string) (turn *Turn, err error) {
	var cancelled bool
	var stopped *Shortfall
	m.playback.in(run, func(s *playedRun) {
		if s.replies == len(s.script.Turns) {
			cancelled = s.script.Status == journal.Cancelled
			stopped = s.script.Shortfall
			m.playback.gap = m.playback.gap || !cancelled && stopped == nil
			return
		}
		turn = s.script.Turns[s.replies]
		if !s.failing {
			s.took[""] = turn.Took
		}
		s.failing = turn.Failure != nil
		if !s.failing {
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
	return nil, m.playback.cancel(ctx)
}

// cancel stops the run that has asked for a reply, and returns the error for that request.
func (pb *playback) cancel(ctx context.Context) error {
	if err := pb.store.Cancel(ctx, runner.RunOf(ctx)); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}
