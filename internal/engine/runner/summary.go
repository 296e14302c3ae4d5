package runner

import (
	"context"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/model"
)

// attempt makes the call of an AskModel. The loop negotiates only for turns, so a summary gets past its
// endpoint's refusals here. A refused request is free, so one reservation covers them all.
func (r *Runner) attempt(ctx context.Context, ask loop.AskModel, call modelcall.Call) (*model.Reply, error) {
	if ask.ForSummary() {
		return model.Negotiate(ctx, reserved{r.Calls, call}, call.Request)
	}
	return r.Calls.Attempt(ctx, call)
}

// reserved is the model of a call that has its reservation, reached through the path.
type reserved struct {
	path *modelcall.Path
	call modelcall.Call
}

func (m reserved) Info() model.Info { return m.call.Model.Info() }

func (m reserved) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	m.call.Request = req
	return m.path.Attempt(ctx, m.call)
}
