package redact

import (
	"encoding/base64"
	"slices"
)

// kind is how a secret is looked for.
type kind int

const (
	anywhere   kind = iota
	asPassword      // an ordinary word: see words.go
	inBase64
	kinds
)

// index finds a set of secrets. It does not change once built.
type index struct {
	forms [kinds][]string // sorted

	// starts has, for each pair of bytes, a bit for each kind of match that can start with it.
	// Most places in a text are ruled out by this alone, however many secrets there are.
	starts [1 << 16]uint8
}

// span is where a secret stands in a text.
type span struct {
	start, end int
	base64     bool
}

func newIndex(secrets map[string]bool) *index {
	x := new(index)
	for secret := range secrets {
		if isOrdinaryWord(secret) {
			x.forms[asPassword] = append(x.forms[asPassword], secret)
			continue
		}
		x.forms[anywhere] = append(x.forms[anywhere], secret)
		x.forms[inBase64] = append(x.forms[inBase64], base64Forms(secret)...)
	}
	x.sortAndMark()
	return x
}

// sortAndMark makes the forms ready to be searched.
func (x *index) sortAndMark() {
	for k := range kinds {
		slices.Sort(x.forms[k])
		x.forms[k] = slices.Compact(x.forms[k])
		x.markStarts(k)
	}
}

// base64Forms returns what a secret looks like within a longer base64 text. It starts at one of three
// places in a group, and only the characters that depend on nothing around it are certain.
func base64Forms(secret string) (forms []string) {
	for lead := range 3 {
		data := append(make([]byte, lead), secret...)
		from, to := (lead*8+5)/6, len(data)*8/6
		forms = append(forms, base64.StdEncoding.EncodeToString(data)[from:to])
		forms = append(forms, base64.URLEncoding.EncodeToString(data)[from:to])
	}
	return forms
}

func (x *index) markStarts(k kind) {
	if len(x.forms[k]) == 0 {
		return
	}
	mark := func(first byte, seconds string) {
		for _, second := range []byte(seconds) {
			x.starts[pair(first, second)] |= 1 << k
		}
	}
	for _, form := range x.forms[k] {
		mark(form[0], form[1:2]+`\%&+`)
		if k == inBase64 || form[1] == '\n' {
			mark(form[0], " \n\r\t")
		}
	}
	// No form starts with white space, so \n starts none.
	mark('\\', `\/"'bfxu`)
	mark('%', "0123456789abcdefABCDEF")
	mark('&', "#abcdefghijklmnopqrstuvwxyz")
}

func pair(first, second byte) uint16 { return uint16(first)<<8 | uint16(second) }

// candidates calls yield for each place and kind at which a match may start, until it returns false.
func (x *index) candidates(text []byte, from int, yield func(start int, k kind) bool) {
	for i := from; i < len(text); i++ {
		possible := uint8(1<<kinds - 1)
		if i+1 < len(text) {
			possible = x.starts[pair(text[i], text[i+1])]
		}
		if possible == 0 {
			continue
		}
		for k := range kinds {
			if possible&(1<<k) != 0 && !yield(i, k) {
				return
			}
		}
	}
}

func (x *index) matchAt(text []byte, start int, k kind) matcher {
	m := matcher{text: text, kind: k}
	m.match(prefix{forms: x.forms[k]}, start)
	return m
}

// mayBeIn reports whether a text spells a secret, whatever stands around it. Since it reads through
// escapes, it can be asked of JSON that has not been decoded.
func (x *index) mayBeIn(text []byte) (found bool) {
	x.candidates(text, 0, func(start int, k kind) bool {
		found = x.matchAt(text, start, k).end > 0
		return !found
	})
	return found
}

// find returns where the secrets are in text[from:], in order and with overlaps joined. What comes
// before from only tells whether a word stands as a password. From unsettled on, more text could
// change the result.
func (x *index) find(text []byte, from int) (spans []span, unsettled int) {
	unsettled = len(text)
	x.candidates(text, from, func(start int, k kind) bool {
		m := x.matchAt(text, start, k)
		if m.open || k == asPassword && m.end == len(text) {
			unsettled = min(unsettled, start)
		}
		if m.end > 0 && (k != asPassword || standsAsPassword(text, start, m.end)) {
			spans = appendJoined(spans, span{start, m.end, k == inBase64})
		}
		return true
	})
	return spans, unsettled
}

func appendJoined(spans []span, s span) []span {
	if len(spans) == 0 || s.start >= spans[len(spans)-1].end {
		return append(spans, s)
	}
	last := &spans[len(spans)-1]
	last.end = max(last.end, s.end)
	last.base64 = last.base64 && s.base64
	return spans
}
