// Package clip shortens text.
package clip

import (
	"errors"
	"strings"
	"unicode/utf8"
)

// Bytes returns at most n bytes of s, and no broken character.
func Bytes(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

// Line returns the first n bytes of s on one line, with "…" at the end if there is more.
// Requests are rebuilt from journals with it, so what it returns for a given text must not change.
func Line(s string, n int) string {
	line := strings.Join(strings.Fields(Bytes(s, n)), " ")
	if len(s) > n {
		line += "…"
	}
	return line
}

// Error returns the first line of an error, such as one of expr's without the drawing under it. Nil stays nil.
func Error(err error) error {
	if err == nil {
		return nil
	}
	line, _, _ := strings.Cut(err.Error(), "\n")
	return errors.New(line)
}
