// Package suggest finds what a mistyped name probably meant.
package suggest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
)

const (
	maxLength = 128 // of a name worth comparing, in bytes
	maxEdits  = 3
)

// Nearest returns the name that word most likely meant, if any is close.
func Nearest(word string, among []string) (string, bool) {
	if near := Near(word, among, 1); len(near) > 0 {
		return near[0], true
	}
	return "", false
}

// Near returns up to n names that are close to word, best first. Case and
// separators do not count, and "search" is close to "web__search".
func Near(word string, among []string, n int) []string {
	if len(word) > maxLength {
		return nil
	}
	type match struct {
		name string
		cost int
	}
	var matches []match
	for _, name := range among {
		if cost, ok := closeness(word, name); ok {
			matches = append(matches, match{name, cost})
		}
	}
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(cmp.Compare(a.cost, b.cost), cmp.Compare(a.name, b.name))
	})
	var names []string
	for _, m := range slices.Compact(matches) {
		if len(names) >= n {
			break
		}
		names = append(names, m.name)
	}
	return names
}

// closeness ranks a typo of the whole name first, then a typo of the part
// after the server's prefix, then one name inside the other.
func closeness(word, name string) (cost int, ok bool) {
	if len(name) > maxLength {
		return 0, false
	}
	a, b := fold(word), fold(name)
	if a == "" || b == "" {
		return 0, false
	}
	if edits, ok := typo(a, b); ok {
		return 2 * edits, true
	}
	if edits, ok := typo(fold(bare(word)), fold(bare(name))); ok {
		return 2*edits + 1, true
	}
	if len(a) > len(b) {
		a, b = b, a
	}
	return 2*maxEdits + 2 + len(b) - len(a), len(a) >= 4 && strings.Contains(b, a)
}

func bare(name string) string {
	if _, rest, ok := strings.Cut(name, "__"); ok {
		return rest
	}
	return name
}

func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_-. ", r) {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// typo counts the insertions, deletions, changes and swaps that turn a into b,
// and reports whether they are few for words of that length.
func typo(a, b string) (edits int, ok bool) {
	allowed := min(max(len(a), len(b))/3, maxEdits)
	if max(len(a)-len(b), len(b)-len(a)) > allowed {
		return 0, false
	}
	edits = edlib.OSADamerauLevenshteinDistance(a, b)
	return edits, edits <= allowed
}

const maxListed = 12

// Hint ends a message about an unknown word with the nearest choice, or else with the choices.
func Hint(word string, choices []string) string {
	if near, ok := Nearest(word, choices); ok {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	switch {
	case len(choices) == 0:
		return "; there are none"
	case len(choices) > maxListed:
		return "; choose from " + strings.Join(choices[:maxListed], ", ") + ", …"
	}
	return "; choose from " + strings.Join(choices, ", ")
}

// Typo returns the name that word differs from only by case, separators or a slip of the finger.
func Typo(word string, among []string) (string, bool) {
	near, _ := Nearest(word, among)
	_, ok := typo(fold(word), fold(near))
	return near, ok && near != ""
}

// Alike reports whether one name could be a new spelling of the other, as environment and
// target_env could be of env.
func Alike(a, b string) bool {
	a, b = fold(a), fold(b)
	if len(a) > len(b) {
		a, b = b, a
	}
	if len(a) < 3 || len(b) > maxLength {
		return a == b
	}
	return strings.HasPrefix(b, a) || strings.HasSuffix(b, a) || len(a) > 4 && edlib.OSADamerauLevenshteinDistance(a, b) <= 1
}
