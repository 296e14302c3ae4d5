package redact

import (
	"bytes"
	"html"
	"unicode/utf16"
	"unicode/utf8"
)

// Encoders differ in which characters they escape, and text often passes through several. So a
// secret is matched character by character, and each character may be spelled in any of these ways.

const (
	maxEscapeDepth = 16 // a quote that has been through JSON four times has 15 backslashes
	maxEntityBytes = 9  // as in #x1F600;
)

// reading is one way to read the text at some place: the character, and where its spelling ends.
type reading struct {
	char   rune
	isByte bool // char is one byte of UTF-8
	end    int
}

func literal(text []byte, i int) reading {
	return reading{char: rune(text[i]), isByte: true, end: i + 1}
}

func beginsEscape(c rune) bool { return c == '\\' || c == '%' || c == '&' }

// outcome says whether some text is an escape.
type outcome int

const (
	noEscape outcome = iota
	escaped
	cutShort // the text ends in what may yet become one
)

// unescape takes r as the start of an escape, and reads on. What it returns may begin an escape
// in its turn, as in %252F.
func unescape(text []byte, r reading) (reading, outcome) {
	switch {
	case !beginsEscape(r.char):
		return r, noEscape
	case r.end == len(text):
		return r, cutShort
	case r.char == '%':
		return hexByte(text, r.end)
	case r.char == '&':
		return entity(text, r.end)
	}
	const letters, meanings = `\/"'nrtbf`, "\\/\"'\n\r\t\b\f"
	switch c := text[r.end]; c {
	case 'x':
		return hexByte(text, r.end+1)
	case 'u':
		return codePoint(text, r.end+1)
	default:
		if k := bytes.IndexByte([]byte(letters), c); k >= 0 {
			return reading{char: rune(meanings[k]), end: r.end + 1}, escaped
		}
	}
	return r, noEscape
}

func hexByte(text []byte, i int) (reading, outcome) {
	r, result := hexDigits(text, i, 2)
	r.isByte = true
	return r, result
}

func hexDigits(text []byte, i, count int) (r reading, _ outcome) {
	for r.end = i; r.end < i+count; r.end++ {
		if r.end == len(text) {
			return r, cutShort
		}
		switch c := rune(text[r.end]); {
		case '0' <= c && c <= '9':
			r.char = r.char<<4 | (c - '0')
		case 'a' <= c && c <= 'f':
			r.char = r.char<<4 | (c - 'a' + 10)
		case 'A' <= c && c <= 'F':
			r.char = r.char<<4 | (c - 'A' + 10)
		default:
			return r, noEscape
		}
	}
	return r, escaped
}

// codePoint reads what follows \u, and the second half too if it is the first of a surrogate pair.
func codePoint(text []byte, i int) (reading, outcome) {
	high, result := hexDigits(text, i, 4)
	if result != escaped || !utf16.IsSurrogate(high.char) {
		return high, result
	}
	i = high.end
	for i < len(text) && text[i] == '\\' && i < high.end+maxEscapeDepth {
		i++
	}
	switch {
	case i == len(text):
		return high, cutShort
	case text[i] != 'u':
		return high, noEscape
	}
	low, result := hexDigits(text, i+1, 4)
	low.char = utf16.DecodeRune(high.char, low.char)
	return low, result
}

// entity reads what follows & in HTML or XML.
func entity(text []byte, i int) (reading, outcome) {
	for end := i; end < i+maxEntityBytes; end++ {
		switch {
		case end == len(text):
			return reading{}, cutShort
		case text[end] == ';':
			decoded := html.UnescapeString("&" + string(text[i:end+1]))
			if char, size := utf8.DecodeRuneInString(decoded); size == len(decoded) {
				return reading{char: char, end: end + 1}, escaped
			}
			return reading{}, noEscape
		case text[end] != '#' && !isAlphanumeric(text[end]):
			return reading{}, noEscape
		}
	}
	return reading{}, noEscape
}

func isAlphanumeric(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

func isSpace(c rune) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }
