package redact

import "sync"

// Marker is what stands in a secret's place.
const Marker = "[redacted]"

// base64Marker stands in a secret's place in base64, filled up with X to the same length so that an
// attachment still decodes. It is as long as the shortest secret is there.
const base64Marker = "XredactedX"

var markers = sync.OnceValue(func() *index {
	x := newIndex(map[string]bool{Marker: true})
	x.forms[inBase64] = append(x.forms[inBase64], base64Marker)
	x.sortAndMark()
	return x
})

// HasMarker reports whether a text, or the strings of a JSON text, spell what a Redactor puts in a
// secret's place. It cannot tell who wrote that: only the journal knows whether anything was hidden.
func HasMarker(text []byte) bool { return markers().mayBeIn(text) }

// hide returns text[from:to] with a marker in the place of each span.
func hide(text []byte, from, to int, spans []span) []byte {
	var out []byte
	for _, s := range spans {
		out = append(out, text[from:s.start]...)
		if s.base64 {
			out = appendBlanked(out, text[s.start:s.end])
		} else {
			out = append(out, Marker...)
		}
		from = s.end
	}
	return append(out, text[from:to]...)
}

// appendBlanked appends a marker as long as some base64, and keeps the breaks between its lines.
func appendBlanked(out, base64 []byte) []byte {
	written := 0
	for i := 0; i < len(base64); {
		r := literal(base64, i)
		for next, result := unescape(base64, r); result == escaped; next, result = unescape(base64, r) {
			r = next
		}
		if isSpace(r.char) {
			out = append(out, base64[i:r.end]...)
		} else {
			out = append(out, base64Marker[min(written, len(base64Marker)-1)])
			written++
		}
		i = r.end
	}
	return out
}
