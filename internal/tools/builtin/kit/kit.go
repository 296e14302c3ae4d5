// Package kit holds what the built-in team servers have in common.
package kit

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"

	"github.com/troupe/troupe/internal/front/mcpserve"
	"github.com/troupe/troupe/tool"
)

// ID returns an ID for what the current call creates. Every attempt at one call gets the same.
func ID(ctx context.Context, prefix string) string {
	key := tool.CallOf(ctx).Key
	if key == "" {
		key = rand.Text()
	}
	sum := sha256.Sum256([]byte(key))
	return prefix + hex.EncodeToString(sum[:12])
}

type task struct {
	ID      string `json:"taskId"`
	Related string `json:"relatedTaskId,omitempty"`
}

type completed struct {
	OK bool `json:"ok"`
	task
	Status string `json:"status"`
}

// CompleteTask returns the tool by which a PMCP client reports a task of its own as done.
func CompleteTask(name string) tool.Set {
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
			mcpserve.RelateTask(ctx, in.Related)
		}
		return completed{true, in, "completed"}, nil
	})
}
