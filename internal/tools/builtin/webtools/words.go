package webtools

import (
	"strings"
	"unicode"
)

// A model that writes one of these where a shell would act on it expects a shell, and would misread what happened.
const (
	bareSyntax   = ";|&$`><*?!{}[]()\\\r\n"
	quotedSyntax = "$`" // between double quotes
)

// split divides a line into words as a POSIX shell does, and refuses all else that a shell would do with it.
func split(line string) (words []string, err error) {
	var word []rune
	var quote rune
	inWord, escaped := false, false
	for _, r := range line + " " {
		switch {
		case r == 0:
			return nil, needsShell(r)
		case escaped:
			if !strings.ContainsRune(quotedSyntax+`"\`, r) {
				word = append(word, '\\')
			}
			word, escaped = append(word, r), false
		case r == quote:
			quote = 0
		case quote == '"' && r == '\\':
			escaped = true
		case quote == '"' && strings.ContainsRune(quotedSyntax, r):
			return nil, needsShell(r)
		case quote != 0:
			word = append(word, r)
		case r == '"' || r == '\'':
			quote, inWord = r, true
		case strings.ContainsRune(bareSyntax, r), r == '~' && !inWord:
			return nil, needsShell(r)
		case !unicode.IsSpace(r):
			word, inWord = append(word, r), true
		case inWord:
			words, word, inWord = append(words, string(word)), nil, false
		}
	}
	if quote != 0 {
		return nil, fail("unparseable_command", "a quote is not closed")
	}
	return words, nil
}

func needsShell(r rune) error {
	return fail("unsupported_syntax",
		"%q needs a shell, and there is none: give one program, and put an argument that holds it in single quotes", r)
}
