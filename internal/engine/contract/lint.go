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

// Lint describes keys in a schema that are no keywords, and so check less than their author will think.
// One is a fault if it misspells a keyword that checks, or if the schema is left with nothing to check.
// A key that starts with x- is taken to be meant.
func Lint(schema json.RawMessage) (faults, warnings []string) {
	n, err := normalize(schema, strict)
	if err != nil {
		return nil, nil
	}
	faults, warnings = n.typos, n.warnings
	if keywords, ok := n.result.(map[string]any); ok && len(keywords) == 0 {
		faults, warnings = append(faults, warnings...), nil
	}
	slices.Sort(faults)
	slices.Sort(warnings)
	return slices.Compact(faults), slices.Compact(warnings)
}

func (n *normalizer) warnOfKeyword(key, pointer string) {
	if n.mode == lenient || strings.HasPrefix(key, "x-") || len(n.typos) == maxWarnings {
		return
	}
	keywords := slices.Sorted(maps.Keys(keywordSyntax))
	hint := "a field goes under properties"
	if near, ok := suggest.Nearest(key, keywords); ok {
		hint = fmt.Sprintf("did you mean %q?", near)
	}
	warning := fmt.Sprintf("%s: %q is no keyword of JSON Schema, and checks nothing; %s", pointer, key, hint)
	near, isTypo := suggest.Typo(key, keywords)
	switch {
	case isTypo && len(key) > len("note") && keywordSyntax[near] != annotation: // a short word is near too many
		n.typos = append(n.typos, warning)
	case len(n.warnings) < maxWarnings:
		n.warnings = append(n.warnings, warning)
	}
}
