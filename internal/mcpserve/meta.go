package mcpserve

import (
	"context"
	"maps"
	"sync"

	"github.com/troupe/troupe/internal/mcpwire"
)

type exchangeKey struct{}

// exchange holds the _meta of one call, in both directions.
type exchange struct {
	request map[string]any

	mu     sync.Mutex
	result map[string]any
}

func (e *exchange) finish() map[string]any {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.result)
}

// RequestMeta returns the _meta of the call being served, or nil if it did not come over MCP.
func RequestMeta(ctx context.Context) map[string]any {
	if e, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		return e.request
	}
	return nil
}

// SetResultMeta adds to the _meta of the call's result. It does nothing unless the call came over MCP.
func SetResultMeta(ctx context.Context, key string, value any) {
	e, ok := ctx.Value(exchangeKey{}).(*exchange)
	if !ok {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.result == nil {
		e.result = map[string]any{}
	}
	e.result[key] = value
}

// RelateTask points the call's result at a task.
func RelateTask(ctx context.Context, id string) {
	SetResultMeta(ctx, mcpwire.RelatedTaskKey, map[string]string{"taskId": id})
}
