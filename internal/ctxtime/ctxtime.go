// Package ctxtime waits for a time, unless a context ends first.
package ctxtime

import (
	"context"
	"time"
)

// Sleep returns nil once d has passed, or the cause as soon as ctx is done.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
