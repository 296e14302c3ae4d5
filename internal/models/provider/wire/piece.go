package wire

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// JSON writes some characters, such as emoji, as two \u escapes, and a server may end a piece of
// a stream between the two. Until they meet in a Block, each half is kept as the three bytes that UTF-8
// would give it, which no valid text holds.

const (
	firstHalves  = 0xD800 // the start of a range of 0x400
	secondHalves = 0xDC00
	escapeBytes  = len(`\ud83d`)
	halfBytes    = 3
)

// Piece returns a string of a stream, and keeps half a character at either end for [Block.Add] to join.
func Piece(value gjson.Result) string {
	if !strings.Contains(value.Str, "\uFFFD") { // which is what gjson makes of half a character
		return value.Str
	}
	inner := value.Raw[1 : len(value.Raw)-1]
	var start, end string
	if half, ok := escapedHalf(inner, secondHalves); ok {
		start, inner = half, inner[escapeBytes:]
	}
	if at := len(inner) - escapeBytes; at >= 0 {
		backslashes := at - len(strings.TrimRight(inner[:at], `\`))
		if half, ok := escapedHalf(inner[at:], firstHalves); ok && backslashes%2 == 0 {
			end, inner = half, inner[:at]
		}
	}
	return start + gjson.Parse(`"`+inner+`"`).Str + end
}

// escapedHalf reads an escape at the start of s, if it is in the given range of halves.
func escapedHalf(s string, halves uint64) (half string, ok bool) {
	if len(s) < escapeBytes || !strings.HasPrefix(s, `\u`) {
		return "", false
	}
	code, err := strconv.ParseUint(s[2:escapeBytes], 16, 16)
	if err != nil || code&^0x3FF != halves {
		return "", false
	}
	return string([]byte{0xED, 0x80 | byte(code>>6&0x3F), 0x80 | byte(code&0x3F)}), true
}

// leadingHalf returns the half at the start of s, if it is in the given range, and otherwise zero.
func leadingHalf(s string, halves rune) rune {
	if len(s) < halfBytes || s[0] != 0xED {
		return 0
	}
	if code := 0xD000 | rune(s[1]&0x3F)<<6 | rune(s[2]&0x3F); code&^0x3FF == halves {
		return code
	}
	return 0
}

// Add appends a [Piece] to the block's content, and returns what was appended: half a character
// at the end waits for the next piece.
func (b *Block) Add(piece string) string {
	if piece == "" {
		return ""
	}
	if second := leadingHalf(piece, secondHalves); second != 0 {
		piece = string(utf16.DecodeRune(b.half, second)) + piece[halfBytes:]
	} else if b.half != 0 {
		piece = string(utf8.RuneError) + piece
	}
	b.half = leadingHalf(piece[max(0, len(piece)-halfBytes):], firstHalves)
	if b.half != 0 {
		piece = piece[:len(piece)-halfBytes]
	}
	b.Content = append(b.Content, piece...)
	return piece
}

// text returns the block's content as valid UTF-8.
func (b *Block) text() string {
	text := strings.ToValidUTF8(string(b.Content), "\uFFFD")
	if b.half != 0 {
		return text + "\uFFFD"
	}
	return text
}
