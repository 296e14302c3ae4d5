package modelcall

import (
	"cmp"
	"context"
	"fmt"

	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
)

// Negotiate gets one reply for a caller that has no loop. If the endpoint refuses something that the
// model can do without, it tries again at once, as a run would. Each try is paid from the purse.
// The usage of the reply, or of the error, is that of all of them.
// It fails if the reply does not answer the request as it was put.
func (p *Path) Negotiate(ctx context.Context, c Call, purse Purse) (*model.Reply, error) {
	req := c.Request
	reply, err := model.Negotiate(ctx, onPath{path: p, call: c, purse: purse}, req)
	if err != nil {
		return nil, err
	}
	if window.WasCut(req, c.Model.Info(), reply.Usage) {
		return nil, &model.Error{Fault: model.Overflow, Message: fmt.Sprintf(
			"its server cut the prompt to %d tokens: shorten it, or raise the server's context length", reply.Usage.InputTokens)}
	}
	return enforce(cmp.Or(req.Controls, new(model.Controls)), req.Tools, *reply)
}

// onPath is a call's model, reached through the path.
type onPath struct {
	path  *Path
	call  Call
	purse Purse
}

func (m onPath) Info() model.Info { return m.call.Model.Info() }

func (m onPath) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	c := m.call
	c.Request = req
	if req.Probe { // its reply is not used
		c.OnDelta = nil
	}
	return m.path.pay(ctx, c, m.purse)
}
