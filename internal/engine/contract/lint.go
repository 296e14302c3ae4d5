package contract

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/text/suggest"
)

const maxWarnings = 20

// Warnings describes keys in a schema that are no keywords, and so check less than their author
// will think. A key that starts with x- is taken to be meant.
func Warnings(schema json.RawMessage) []string {
	n, err := normalize(schema, strict)
	if err != nil {
		return nil
	}
	slices.Sort(n.warnings)
	return slices.Compact(n.warnings)
}

func (n *normalizer) warnOfKeyword(key, pointer string) {
	if n.mode == lenient || strings.HasPrefix(key, "x-") || len(n.warnings) == maxWarnings {
		return
	}
	hint := "a field goes under properties"
	if near, ok := suggest.Nearest(key, slices.Sorted(maps.Keys(keywordSyntax))); ok {
		hint = fmt.Sprintf("did you mean %q?", near)
	}
	warning := fmt.Sprintf("%s: %q is no keyword of JSON Schema, and checks nothing; %s", pointer, key, hint)
	n.warnings = append(n.warnings, warning)
}
