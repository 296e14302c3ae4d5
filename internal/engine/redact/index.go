package redact

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// Every form has at least MinLength bytes, so wherever one stands, one of its first
// stride four-byte grams starts at a multiple of stride. A search looks only there, and
// its cost does not grow with the number of secrets.
const (
	gramSize = 4
	stride   = MinLength - gramSize + 1
)

type text interface{ string | []byte }

// index finds the forms of a set of secrets. It does not change once built.
type index struct {
	forms   []form
	filter  [1 << 10]uint64 // a bit for the hash of each key of grams
	grams   map[uint32][]anchor
	escaped bool // JSON escapes a character of some form
}

// anchor is a gram's place in a form.
type anchor struct {
	form
	offset int
}

type span struct {
	start, end int
	base64     bool
}

func newIndex(secrets map[string]bool) *index {
	x := &index{grams: map[uint32][]anchor{}}
	for secret := range secrets {
		x.escaped = x.escaped || escape(secret) != secret || escapeASCII(secret) != secret
		x.forms = append(x.forms, formsOf(secret)...)
	}
	for _, f := range x.forms {
		for offset := range stride {
			g := gram(f.text, offset)
			word, bit := slot(g)
			x.filter[word] |= bit
			x.grams[g] = append(x.grams[g], anchor{f, offset})
		}
	}
	return x
}

func gram[T text](s T, i int) uint32 {
	s = s[i : i+gramSize]
	return uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24
}

func slot(gram uint32) (word uint32, bit uint64) {
	hash := gram * 2654435761 >> 16
	return hash >> 6, 1 << (hash & 63)
}

// find returns where the secrets are in s, in order, with overlaps joined.
func find[T text](x *index, s T) []span {
	if x == nil {
		return nil
	}
	var spans []span
	for i := 0; i+gramSize <= len(s); i += stride {
		g := gram(s, i)
		if word, bit := slot(g); x.filter[word]&bit == 0 {
			continue
		}
		for _, a := range x.grams[g] {
			start := i - a.offset
			if end := start + len(a.text); start >= 0 && end <= len(s) && string(s[start:end]) == a.text {
				spans = append(spans, span{start, end, a.base64})
			}
		}
	}
	return join(spans)
}

func join(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	joined := spans[:0]
	for _, s := range spans {
		if n := len(joined) - 1; n >= 0 && s.start < joined[n].end {
			joined[n].end = max(joined[n].end, s.end)
			joined[n].base64 = joined[n].base64 && s.base64
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// mayBeIn reports whether the strings of a JSON text could hold a secret once decoded.
func (x *index) mayBeIn(data []byte) bool {
	if x.escaped && bytes.IndexByte(data, '\\') >= 0 {
		return true
	}
	return bytes.Contains(data, []byte(`\u`)) || bytes.Contains(data, []byte(`\/`)) || len(find(x, data)) > 0
}

// unfinished returns where the longest end of s that could grow into a secret starts.
func (x *index) unfinished(s string) int {
	cut := len(s)
	for _, f := range x.forms {
		for i := max(0, len(s)-len(f.text)+1); i < cut; i++ {
			if s[i] == f.text[0] && strings.HasPrefix(f.text, s[i:]) {
				cut = i
			}
		}
	}
	return cut
}

func mask(s string, spans []span) string {
	if len(spans) == 0 {
		return s
	}
	var b strings.Builder
	copied := 0
	for _, sp := range spans {
		b.WriteString(s[copied:sp.start])
		if sp.base64 {
			// Same length and alphabet, so that an attachment still decodes.
			b.WriteString(strings.Repeat("X", sp.end-sp.start))
		} else {
			b.WriteString(Mask)
		}
		copied = sp.end
	}
	b.WriteString(s[copied:])
	return b.String()
}
