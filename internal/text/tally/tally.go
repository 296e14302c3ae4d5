// Package tally tells a model what a script had done when it stopped, which the model would otherwise do again.
package tally

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/model"
)

// Succeeded returns a line that counts, by tool, the calls of a conversation that succeeded. It is empty if none did.
func Succeeded(messages []*model.Message) string {
	counts := map[string]int{}
	for _, m := range messages {
		if m.Role == model.ToolResult && !m.IsError {
			counts[m.Tool]++
		}
	}
	if len(counts) == 0 {
		return ""
	}
	var made []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		made = append(made, fmt.Sprintf("%d of %s", counts[name], name))
	}
	return "These calls had succeeded, and are not undone: " + strings.Join(made, ", ") + ".\n"
}
