// Package naming turns any text into the names that a pack allows.
package naming

import (
	"strings"
	"unicode"
)

// MaxLength is the longest name of an entry.
const MaxLength = 64

// Allows reports whether a name may hold r.
func Allows(r rune) bool {
	return r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-.", r))
}

// Legal makes a name out of any text. It holds no __, so it suits a server too.
func Legal(text string, maxLength int) string {
	parts := strings.FieldsFunc(text, func(r rune) bool { return !Allows(r) })
	name := strings.ReplaceAll(strings.Join(parts, "-"), "__", "_-")
	name = strings.TrimLeft(name, ".")
	return name[:min(len(name), maxLength)]
}

// Slug keeps the letters and digits of a name, in lower case, with _ for the rest.
func Slug(name string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case 'A' <= r && r <= 'Z':
			return r - 'A' + 'a'
		case 'a' <= r && r <= 'z', '0' <= r && r <= '9':
			return r
		}
		return '_'
	}, name)
}

// Variable names the variable that fills an editor's input, a slot or a connector.
func Variable(name string) string { return strings.ToUpper(Slug(name)) }
