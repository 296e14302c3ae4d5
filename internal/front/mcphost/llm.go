//nolint:staticcheck // Sampling is deprecated in 2026-07-28, and still part of it.
package mcphost

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
)

// completion is a sampling result as the result of a client's request.
type completion struct {
	mcp.ResultBase
	fields object
}

func (c *completion) MarshalJSON() ([]byte, error) { return json.Marshal(c.fields) }

// addLLM has the host answer the sampling requests that its client sends, from an alias.
func (h *host) addLLM(alias string) error {
	return mcp.AddReceivingCustomMethod(h.server.sdk, "sampling/createMessage",
		func(ctx context.Context, _ *mcp.ServerSession, params *mcp.CreateMessageWithToolsParams) (*completion, error) {
			return h.sample(ctx, alias, cmp.Or(params, new(mcp.CreateMessageWithToolsParams)))
		})
}

func (h *host) sample(ctx context.Context, alias string, params *mcp.CreateMessageWithToolsParams) (*completion, error) {
	req, err := mcpwire.Request(params)
	if err != nil {
		return nil, refuse("%v", err)
	}
	p := peerOf(ctx)
	q := service.Question{ID: service.NewID(), Request: *req}
	q.Traceparent, _ = params.Meta["traceparent"].(string) // the tracer ignores one that is not valid
	answer, err := h.service.Complete(ctx, p.user, alias, q)
	if err != nil {
		return nil, err
	}

	c := &completion{fields: object{}}
	if p.stateless {
		c.fields["resultType"] = encode("complete")
	}
	result := mcpwire.SamplingResult(&answer.Reply, cmp.Or(answer.Model.ID, answer.Model.Name))
	return c, json.Unmarshal(encode(result), &c.fields)
}
