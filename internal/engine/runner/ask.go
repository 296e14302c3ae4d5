package runner

import (
	"context"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/model"
)

// asking is a model call in flight.
type asking struct {
	loop.AskModel
	call    modelcall.Call
	after   int64           // the event that the reply follows
	written strings.Builder // the reply's text so far, in case it is cut off
}

func (x *execution) askModel(ask loop.AskModel) {
	x.busy = true
	a := &asking{AskModel: ask, after: x.state.Seq}
	a.call = modelcall.Call{
		Kind: modelcall.Turn, For: x.caller(), Model: x.agent.modelAt(ask.Model),
		Request: ask.Request, Grant: ask.Grant,
	}
	if !ask.ForSummary() { // which is not for the user to see, and shares nothing with the turns
		if x.scratch[ask.Model] == nil {
			x.scratch[ask.Model] = new(any)
		}
		ask.Request.Scratch = x.scratch[ask.Model]
		a.call.OnDelta = x.showReply(a.after, &a.written)
	}
	x.launch(func() {
		began := time.Now()
		reply, err := x.attempt(a)
		took := journal.Since(began)
		x.r.observers.replyOver(x.row.Root, x.row.ID, a.after)
		x.post(func() error {
			x.busy = false
			return x.endTurn(a.AskModel, reply, err, took, a.written.String())
		})
	})
}

func (x *execution) attempt(a *asking) (*model.Reply, error) {
	ctx := x.effects
	if a.Timeout > 0 {
		// An attempt that is in time leaves its context open, since a script's process lives by it.
		var stop context.CancelCauseFunc
		ctx, stop = context.WithCancelCause(ctx)
		defer time.AfterFunc(a.Timeout, func() { stop(errTimeLimit) }).Stop()
	}
	if a.ForSummary() {
		// The loop negotiates only for turns, so a summary gets past its endpoint's refusals here.
		// A refused request is free, so one reservation covers them all.
		return model.Negotiate(ctx, reserved{x.r.Calls, &a.call}, a.Request)
	}
	return x.r.Calls.Attempt(ctx, &a.call)
}

// reserved is the model of a call that has its reservation, reached through the path.
type reserved struct {
	path *modelcall.Path
	call *modelcall.Call
}

func (m reserved) Info() model.Info { return m.call.Model.Info() }

func (m reserved) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	call := *m.call
	call.Request = req
	return m.path.Attempt(ctx, &call)
}
