// Package search finds texts by their words, in any script. Memories and tools are both found with it.
package search

import (
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

const maxTerm = 64 // characters; the rest of a longer word is ignored

// Terms returns the terms that find a text: its words, and in scripts
// that do not space their words, every character and every pair.
//
// Stores keep the terms of each memory. A change to them needs a migration, or old memories are not found.
func Terms(text string) []string {
	return terms(text, func(rune) bool { return true })
}

// QueryTerms returns the terms to look for. It leaves out single letters of those scripts, which would
// match nearly anything. A Han character has a meaning of its own, and stays.
func QueryTerms(text string) []string {
	return terms(text, func(r rune) bool { return unicode.Is(unicode.Han, r) })
}

func terms(text string, alone func(rune) bool) []string {
	var found []string
	runes := []rune(fold(text))
	for len(runes) > 0 {
		kind, n := kindOf(runes[0]), 1
		for n < len(runes) && kindOf(runes[n]) == kind {
			n++
		}
		run := runes[:n]
		runes = runes[n:]
		switch kind {
		case spaced:
			found = append(found, string(run[:min(n, maxTerm)]))
		case unspaced:
			for i, r := range run {
				if n == 1 || alone(r) {
					found = append(found, string(r))
				}
				if i > 0 {
					found = append(found, string(run[i-1:i+1]))
				}
			}
		}
	}
	return found
}

// fold makes texts equal that differ only in case, in width, in how accents are
// encoded, or in characters that do not show.
func fold(text string) string {
	text = strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && r != zeroWidthSpace && unicode.In(r, unicode.Cf, unicode.Variation_Selector) {
			return -1
		}
		return r
	}, text)
	text = cases.Fold().String(norm.NFKC.String(text))
	return norm.NFKC.String(strings.ReplaceAll(text, "i\u0307", "i")) // what folding makes of a Turkish İ
}

const zeroWidthSpace = '\u200b'

type runeKind int

const (
	separator runeKind = iota
	spaced
	unspaced
)

func kindOf(r rune) runeKind {
	switch {
	case !unicode.In(r, unicode.L, unicode.N, unicode.M):
		return separator
	case r <= unicode.MaxLatin1:
		return spaced
	case r == 'ー', unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao,
		unicode.Khmer, unicode.Myanmar, unicode.Tibetan,
		unicode.Hangul): // Korean has spaces, but joins its particles to its nouns
		return unspaced
	}
	return spaced
}
