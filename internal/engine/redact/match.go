package redact

import (
	"sort"
	"unicode/utf8"
)

// maxGap is the most white space that may interrupt a secret: a line's end, and the next one's indent.
const maxGap = 64

// prefix is the start of a secret that a text has spelled so far.
type prefix struct {
	forms  []string // those that start so, sorted
	length int
	gap    int // white space skipped since the last character
}

// extend returns the prefix one character longer. It has no forms if none goes on that way.
func (p prefix) extend(r reading) prefix {
	if r.isByte {
		return p.extendByte(byte(r.char))
	}
	var buf [utf8.UTFMax]byte
	for _, b := range utf8.AppendRune(buf[:0], r.char) {
		p = p.extendByte(b)
	}
	return p
}

func (p prefix) extendByte(b byte) prefix {
	from := sort.Search(len(p.forms), func(i int) bool { return p.next(i) >= int(b) })
	to := sort.Search(len(p.forms), func(i int) bool { return p.next(i) > int(b) })
	return prefix{forms: p.forms[from:to], length: p.length + 1}
}

// next returns the byte with which a form goes on, or -1 if it is complete.
func (p prefix) next(form int) int {
	if p.length >= len(p.forms[form]) {
		return -1
	}
	return int(p.forms[form][p.length])
}

// A matcher follows every reading of a text, from one place, for as long as it spells a secret.
type matcher struct {
	text []byte
	kind kind

	end  int  // of the longest match, or 0
	open bool // the text ended in the middle of a possible match
}

func (m *matcher) match(p prefix, i int) {
	for len(p.forms) > 0 {
		if p.next(0) < 0 {
			m.end = max(m.end, i)
			p.forms = p.forms[1:]
			continue
		}
		if i == len(m.text) {
			m.open = true
			return
		}
		r := literal(m.text, i)
		m.matchOtherReadings(p, r)
		p = p.extend(r)
		i++
	}
}

// matchOtherReadings follows each reading of a character but the literal one.
func (m *matcher) matchOtherReadings(p prefix, r reading) {
	for range maxEscapeDepth {
		if r.char == '+' && m.kind != inBase64 { // as a form spells a space
			m.match(p.extendByte(' '), r.end)
		}
		if m.maySkip(p, r.char) {
			m.match(prefix{forms: p.forms, length: p.length, gap: p.gap + 1}, r.end)
		}
		var result outcome
		r, result = unescape(m.text, r)
		if result != escaped {
			m.open = m.open || result == cutShort
			return
		}
		m.match(p.extend(r), r.end)
	}
}

// maySkip reports whether a character may be layout within a secret. Base64 is wrapped anywhere,
// and a secret of several lines, such as a private key, gets indented or has its line ends changed.
func (m *matcher) maySkip(p prefix, c rune) bool {
	switch {
	case !isSpace(c) || p.length == 0 || p.gap == maxGap:
		return false
	case m.kind == inBase64:
		return true
	case c == '\r':
		return len(p.extendByte('\n').forms) > 0
	}
	return c != '\n' && p.forms[0][p.length-1] == '\n'
}
