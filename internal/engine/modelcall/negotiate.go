package modelcall

import (
	"context"

	"github.com/troupe/troupe/model"
)

// Negotiate gets one reply for a caller that has no loop. If the endpoint refuses something that the
// model can do without, it tries again at once, as a run would. Each try is paid from the purse.
// The usage of the reply, or of the error, is that of all of them.
func (p *Path) Negotiate(ctx context.Context, c Call, purse Purse) (*model.Reply, error) {
	return model.Negotiate(ctx, onPath{path: p, call: c, purse: purse}, c.Request)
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
