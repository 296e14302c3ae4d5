// Package kit holds what the built-in team servers have in common.
package kit

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"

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
