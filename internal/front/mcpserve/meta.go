package mcpserve

import (
	"context"
	"sync/atomic"

	"github.com/troupe/troupe/internal/mcpwire"
)

type relatedKey struct{}

// related holds the task that one call's result points at.
type related struct{ task atomic.Pointer[string] }

// meta returns the result's _meta.
func (r *related) meta() map[string]any {
	id := r.task.Load()
	if id == nil {
		return nil
	}
	return map[string]any{mcpwire.RelatedTaskKey: map[string]string{"taskId": *id}}
}

// RelateTask points the call's result at a task. It does nothing unless the call came over MCP.
func RelateTask(ctx context.Context, id string) {
	if r, ok := ctx.Value(relatedKey{}).(*related); ok {
		r.task.Store(&id)
	}
}
