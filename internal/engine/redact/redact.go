// Package redact takes known secrets out of text, by value.
//
// It changes what is shown, stored and sent to a model, and never what a tool is given: the loop
// refuses a call that would carry a marker to a tool (see [HasMarker]).
package redact

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/text/plainjson"
)

// MinLength is the length, in characters, of the shortest value that counts as a secret.
const MinLength = 8

// Redactor hides a set of secrets, also where they are escaped for JSON, a URL or HTML, or are in
// base64. It is safe for concurrent use, and a nil Redactor hides nothing.
type Redactor struct {
	mu      sync.Mutex
	secrets map[string]bool
	tokens  map[string][]string // the latest of each series, oldest first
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
		r.reindex()
	}
}

// keptTokens is how many tokens of a series stay hidden. A call may still be open under one that was replaced.
const keptTokens = 3

// Rotate hides the newest token of a series, such as one login's, and forgets those that are long
// replaced. So a process that refreshes tokens for months gets no larger and no slower.
func (r *Redactor) Rotate(series, token string) {
	token = strings.TrimSpace(token)
	if r == nil || utf8.RuneCountInString(token) < MinLength {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(r.tokens[series], token) {
		return
	}
	if r.tokens == nil {
		r.tokens = map[string][]string{}
	}
	tokens := append(r.tokens[series], token)
	r.tokens[series] = tokens[max(0, len(tokens)-keptTokens):]
	r.reindex()
}

func (r *Redactor) reindex() {
	all := map[string]bool{}
	maps.Copy(all, r.secrets)
	for _, tokens := range r.tokens {
		for _, token := range tokens {
			all[token] = true
		}
	}
	r.index.Store(newIndex(all))
}

func (r *Redactor) current() *index {
	if r == nil {
		return nil
	}
	return r.index.Load()
}

// String returns s without its secrets.
func (r *Redactor) String(s string) string {
	if clean, changed := r.hideIn([]byte(s)); changed {
		return string(clean)
	}
	return s
}

func (r *Redactor) hideIn(text []byte) (clean []byte, changed bool) {
	x := r.current()
	if x == nil {
		return nil, false
	}
	spans, _ := x.find(text, 0)
	if len(spans) == 0 {
		return nil, false
	}
	return hide(text, 0, len(text), spans), true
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
		var value string
		if !x.mayBeIn(data[start:end]) || json.Unmarshal(data[start:end], &value) != nil {
			continue
		}
		// The key before a value tells whether an ordinary word is a password.
		context := data[max(0, start-maxContext) : start+1]
		text := append(slices.Clip(context), value...)
		spans, _ := x.find(text, len(context))
		if isKey := bytes.HasPrefix(bytes.TrimLeft(data[end:], " \t\r\n"), []byte(":")); isKey {
			spans = slices.DeleteFunc(spans, func(s span) bool { return couldNameField(text[s.start:s.end]) })
		}
		if len(spans) > 0 {
			out = append(out, data[copied:start]...)
			out = append(out, quote(hide(text, len(context), len(text), spans))...)
			copied = end
		}
	}
	if copied == 0 {
		return data, false
	}
	return append(out, data[copied:]...), true
}

func couldNameField(text []byte) bool {
	return !bytes.ContainsFunc(text, func(c rune) bool { return c != '_' && !unicode.IsLetter(c) })
}

// quote returns a text as a JSON string, with <, > and & as they are.
func quote(text []byte) []byte {
	quoted, _ := plainjson.Marshal(string(text)) // a string always encodes
	return quoted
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
// cut at arbitrary places needs a [Relay].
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
	clean, changed := w.r.hideIn(p)
	if !changed {
		return w.w.Write(p)
	}
	if _, err := w.w.Write(clean); err != nil {
		return 0, err
	}
	return len(p), nil
}
