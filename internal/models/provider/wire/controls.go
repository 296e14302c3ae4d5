package wire

import (
	"context"
	"net/http"
	"strings"

	"github.com/troupe/troupe/model"
)

// Unsupported is the code of a failure that one of the [Controls] caused, or a tool that came with them.
const Unsupported = "unsupported_parameter"

// Controls are what a client of the gateway may ask for, and no run does. Not every server
// can force a call or stop at a text, so whoever asks for those must check the reply.
type Controls struct {
	MustCall bool // the reply is to call one of the tools
	Stop     []string
	TopP     *float64
	Seed     *int64
}

// CompleteWith makes one attempt under controls.
func (c *Client) CompleteWith(ctx context.Context, req *model.Request, controls Controls) (*model.Reply, error) {
	if controls.Seed != nil && c.rules.NoSeed {
		return nil, &model.Error{Fault: model.Permanent, Code: Unsupported, Message: "its API takes no seed: leave seed out"}
	}
	return c.complete(ctx, &encoding{client: c, controls: &controls}, req)
}

// Put sets the controls in fields under a format's names for them. It leaves out one whose name is empty.
func (c *Controls) Put(fields Object, stop, topP, seed string) Object {
	if c == nil {
		return fields
	}
	if len(c.Stop) > 0 && stop != "" {
		fields[stop] = c.Stop
	}
	if c.TopP != nil && topP != "" {
		fields[topP] = *c.TopP
	}
	if c.Seed != nil && seed != "" {
		fields[seed] = *c.Seed
	}
	return fields
}

// ForcesCall reports whether the reply is to call one of the tools.
func (c *Controls) ForcesCall() bool { return c != nil && c.MustCall }

// caused reports whether a refusal names a control that was sent.
func (c *Controls) caused(r *refusal) bool {
	said := strings.ToLower(r.said)
	return c != nil && r.status == http.StatusBadRequest && (c.MustCall && strings.Contains(said, "tool_choice") ||
		len(c.Stop) > 0 && strings.Contains(said, "stop") ||
		c.TopP != nil && strings.Contains(said, "top_p") ||
		c.Seed != nil && strings.Contains(said, "seed"))
}
