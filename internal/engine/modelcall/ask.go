package modelcall

import (
	"cmp"
	"context"
	"strings"

	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// Question asks for one reply outside any run.
type Question struct {
	ID          string // names the request in traces
	Traceparent string
	Request     model.Request
	// OnDelta, if set, hears the reply as it arrives, and which model writes it. No delta is empty.
	OnDelta func(from model.Info, d model.Delta)
}

// Answer is the reply to a Question, and the model that wrote it.
type Answer struct {
	model.Reply
	Model model.Info
}

// Failure is why one model gave no answer.
type Failure struct {
	Model string
	*model.Error
}

// Failures is the error of a Question that no model answered. It has one entry for each model tried.
type Failures []Failure

// Error is for whoever asked, so it names no endpoint.
func (failures Failures) Error() string {
	messages := make([]string, len(failures))
	for i, f := range failures {
		messages[i] = f.Model + ": " + cmp.Or(f.Public, f.Message)
	}
	return strings.Join(messages, "; ")
}

// Ask tries each model in turn, until one has answered or OnDelta has heard a part of a reply.
// It never waits to try a model again: whoever asks knows better how long they can wait.
// The error is the context's, or Failures.
func (p *Path) Ask(ctx context.Context, user string, models []model.Model, q Question) (*Answer, error) {
	a := &asking{path: p, user: user, Question: q}
	var failures Failures
	for _, m := range models {
		reply, err := a.ask(ctx, m)
		if err == nil {
			return &Answer{Reply: *reply, Model: m.Info()}, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		failures = append(failures, Failure{Model: m.Info().Name, Error: p.redactError(err)})
		if a.begun {
			break
		}
	}
	return nil, failures
}

// asking is a Question under way.
type asking struct {
	Question
	path  *Path
	user  string
	begun bool // OnDelta has heard something, which cannot be taken back
}

// ask asks one model, and fails if the reply does not answer the request as it was put.
func (a *asking) ask(ctx context.Context, m model.Model) (*model.Reply, error) {
	req := &a.Request
	info := m.Info()
	call := Call{Kind: Direct, For: Payer{User: a.user}, Model: m, Request: req, ID: a.ID, Traceparent: a.Traceparent}
	controls := cmp.Or(req.Controls, new(model.Controls))
	cut := stopper{stops: controls.Stop}
	// A reply that owes a call may yet be refused, so it is not shown before it is whole.
	if a.OnDelta != nil && !controls.MustCall {
		call.OnDelta = func(d model.Delta) { a.show(info, cut.delta(d)) }
	}
	purse := directPurse{a.path.Ledger, store.Payer{Pack: a.path.Ledger.Pack, User: a.user}}
	reply, err := a.path.Negotiate(ctx, call, purse)
	if err != nil {
		return nil, err
	}
	a.show(info, model.Delta{Text: cut.flush()})
	return reply, nil
}

func (a *asking) show(from model.Info, d model.Delta) {
	if d.Text != "" {
		a.begun = true
		a.OnDelta(from, d)
	}
}
