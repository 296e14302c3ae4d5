// Package pmcp and those below it serve what PMCP specifies. This package has the forms of its
// tools, teamserve has its team servers, and walkthrough its demo. Nothing outside depends on their details.
package pmcp

import (
	"context"
	"errors"
	"strings"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/tool"
)

// HostedAgent returns the form of a PMCP hosted agent. Like one, it says that it requires a task,
// and takes a plain call too. Its runId names a thread, which each new conversation gets.
func HostedAgent() *mcphost.Dialect {
	return &mcphost.Dialect{
		ThreadKeys:  []string{"run_id", "conversation_id"},
		TaskSupport: "required",
		Prepare: func(_ *mcp.CallToolRequest, req *service.Request) error {
			if req.Thread == "" {
				req.Thread = "run-" + uuid.NewString()
			}
			return nil
		},
		Answer: func(run *service.Result, asTask bool) *tool.Result {
			result := answer(run.Thread, run.Text())
			if !asTask {
				result.Content = nil // so that the text is the structured result's JSON
			}
			return result
		},
	}
}

// Member returns the form of a hand-over to a team's member, which takes only a message.
// admit refuses a call, or says which members handed the work down.
func Member(admit func(*mcp.CallToolRequest) (journal.Ancestry, error)) *mcphost.Dialect {
	return &mcphost.Dialect{
		TaskSupport: "optional",
		Prepare: func(call *mcp.CallToolRequest, req *service.Request) (err error) {
			req.Ancestry, err = admit(call)
			return err
		},
		Answer: func(run *service.Result, _ bool) *tool.Result { return answer(run.ID, run.Text()) },
	}
}

func answer(runID, text string) *tool.Result {
	result := tool.Text(text)
	result.Structured, _ = plainjson.Marshal(map[string]string{"runId": runID, "text": text}) // strings always encode
	return result
}

// SayNotFound adds the words by which PMCP's clients know an unknown tool.
func SayNotFound(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, req)
		if e, ok := errors.AsType[*jsonrpc.Error](err); ok && strings.HasPrefix(e.Message, "unknown tool") {
			return nil, &jsonrpc.Error{Code: e.Code, Message: e.Message + ": not found"}
		}
		return result, err
	}
}
