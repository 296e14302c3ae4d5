//nolint:staticcheck // Sampling is deprecated in 2026-07-28, and still part of it.
package mcphost

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/model"
)

// completion is a sampling result as the result of a client's request.
type completion struct {
	mcp.ResultBase
	fields object
}

func (c *completion) MarshalJSON() ([]byte, error) { return json.Marshal(c.fields) }

// addLLM has the host answer a sampling request that its client sends, from the first of the
// models that can.
func (h *host) addLLM(models []model.Model) error {
	return mcp.AddReceivingCustomMethod(h.server.sdk, "sampling/createMessage", func(ctx context.Context, _ *mcp.ServerSession, params *mcp.CreateMessageWithToolsParams) (*completion, error) {
		req, err := mcpwire.Request(cmp.Or(params, new(mcp.CreateMessageWithToolsParams)))
		if err != nil {
			return nil, refuse("%v", err)
		}
		result, err := complete(ctx, models, req)
		if err != nil {
			return nil, err
		}
		data := h.service.RedactJSON(encode(result))
		c := &completion{fields: object{}}
		if peerOf(ctx).stateless {
			c.fields["resultType"] = encode("complete")
		}
		return c, json.Unmarshal(data, &c.fields)
	})
}

func complete(ctx context.Context, models []model.Model, req *model.Request) (*mcp.CreateMessageWithToolsResult, error) {
	var faults []error
	for _, m := range models {
		info := m.Info()
		reply, err := m.Complete(ctx, req)
		if err == nil {
			return mcpwire.SamplingResult(reply, cmp.Or(info.ID, info.Name)), nil
		}
		if faults = append(faults, fmt.Errorf("model %s: %w", info.Name, err)); ctx.Err() != nil {
			break
		}
	}
	return nil, errors.Join(faults...)
}
