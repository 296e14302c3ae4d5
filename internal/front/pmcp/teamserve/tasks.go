package teamserve

import (
	"context"
	"errors"

	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/tool"
)

type task struct {
	ID      string `json:"taskId"`
	Related string `json:"relatedTaskId,omitempty"`
}

type completed struct {
	OK bool `json:"ok"`
	task
	Status string `json:"status"`
}

// completeTask returns the tool by which a PMCP client reports a task of its own as done.
func completeTask(name string) tool.Set {
	return tool.Func(tool.Spec{
		Name:        name,
		Description: "Acknowledge that a task is done. This stores nothing.",
		Input: []byte(`{"type":"object","properties":{"taskId":{"type":"string"},` +
			`"relatedTaskId":{"type":"string","description":"a task for the result to point at"}},"required":["taskId"]}`),
		Idempotent: true,
	}, func(ctx context.Context, in task) (completed, error) {
		if in.ID == "" {
			return completed{}, errors.New("invalid arguments: taskId must be non-empty")
		}
		if in.Related != "" {
			mcphost.RelateTask(ctx, in.Related)
		}
		return completed{true, in, "completed"}, nil
	})
}
