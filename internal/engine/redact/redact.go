// Package redact takes known secrets out of text, by value.
package redact

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"
)

// Mask is what stands in a secret's place.
const Mask = "[redacted]"

// MinLength is the length, in characters, of the shortest value that counts as a secret.
const MinLength = 8

// Redactor hides a set of secrets, also where they are JSON-escaped, URL-encoded or in
// base64. It is safe for concurrent use, and a nil Redactor hides nothing.
type Redactor struct {
	mu      sync.Mutex
	secrets map[string]bool
	index   atomic.Pointer[index]
}

// New returns a Redactor that hides secrets.
func New(secrets ...string) *Redactor {
	r := new(Redactor)
	r.Add(secrets...)
	return r
}

// Add hides more secrets from now on. It ignores those shorter than [MinLength].
func (r *Redactor) Add(secrets ...string) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.secrets == nil {
		r.secrets = map[string]bool{}
	}
	known := len(r.secrets)
	for _, secret := range secrets {
		secret = strings.TrimSpace(secret)
		if utf8.RuneCountInString(secret) >= MinLength {
			r.secrets[secret] = true
		}
	}
	if len(r.secrets) > known {
		r.index.Store(newIndex(r.secrets))
	}
}

func (r *Redactor) current() *index {
	if r == nil {
		return nil
	}
	return r.index.Load()
}

// String returns s without its secrets.
func (r *Redactor) String(s string) string {
	return mask(s, find(r.current(), s))
}

// JSON hides the secrets in the strings of a JSON text, and keeps its shape. It returns data
// itself when there are none. In a key, a secret that is a plain word stays: a password
// such as "arguments" must not rename a field.
func (r *Redactor) JSON(data []byte) (out []byte, changed bool) {
	x := r.current()
	if x == nil || !x.mayBeIn(data) {
		return data, false
	}
	copied := 0
	for start, end := nextString(data, 0); start >= 0; start, end = nextString(data, end) {
		literal := data[start:end]
		isKey := bytes.HasPrefix(bytes.TrimLeft(data[end:], " \t\r\n"), []byte(":"))
		var text string
		if !x.mayBeIn(literal) || json.Unmarshal(literal, &text) != nil {
			continue
		}
		spans := find(x, text)
		if isKey {
			spans = slices.DeleteFunc(spans, func(s span) bool { return isWord(text[s.start:s.end]) })
		}
		if len(spans) > 0 {
			out = append(out, data[copied:start]...)
			out = append(out, `"`+escape(mask(text, spans))+`"`...)
			copied = end
		}
	}
	if copied == 0 {
		return data, false
	}
	return append(out, data[copied:]...), true
}

func isWord(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return c != '_' && !unicode.IsLetter(c) })
}

// nextString returns the bounds of the next string literal, quotes included, or -1.
func nextString(data []byte, from int) (start, end int) {
	start = bytes.IndexByte(data[from:], '"')
	if start < 0 {
		return -1, -1
	}
	start += from
	for i := start + 1; i < len(data); i++ {
		switch data[i] {
		case '\\':
			i++
		case '"':
			return start, i + 1
		}
	}
	return -1, -1
}

// Writer hides the secrets in each write to w. It holds nothing back, so text that is
// cut at arbitrary places needs a [Stream].
func (r *Redactor) Writer(w io.Writer) io.Writer {
	if r == nil {
		return w
	}
	return writer{r, w}
}

type writer struct {
	r *Redactor
	w io.Writer
}

func (w writer) Write(p []byte) (int, error) {
	spans := find(w.r.current(), p)
	if len(spans) == 0 {
		return w.w.Write(p)
	}
	if _, err := io.WriteString(w.w, mask(string(p), spans)); err != nil {
		return 0, err
	}
	return len(p), nil
}
