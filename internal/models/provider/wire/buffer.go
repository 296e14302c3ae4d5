package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/text/plainjson"
)

// Buffer is JSON that is written by hand.
type Buffer struct{ bytes []byte }

// Raw writes s as it is.
func (b *Buffer) Raw(s string) *Buffer {
	b.bytes = append(b.bytes, s...)
	return b
}

// JSON writes a value that is already encoded.
func (b *Buffer) JSON(value []byte) *Buffer {
	if !utf8.Valid(value) {
		value = bytes.ToValidUTF8(value, []byte("\uFFFD"))
	}
	b.bytes = append(b.bytes, value...)
	return b
}

// End drops the comma after a list's last item, and writes s.
func (b *Buffer) End(s string) *Buffer {
	b.bytes = bytes.TrimSuffix(b.bytes, []byte(","))
	return b.Raw(s)
}

// Base64 writes a string of a prefix that needs no escapes, and then data.
func (b *Buffer) Base64(prefix string, data []byte) *Buffer {
	b.Raw(`"`).Raw(prefix)
	b.bytes = base64.StdEncoding.AppendEncode(b.bytes, data)
	return b.Raw(`"`)
}

// Quote writes s as a string. Bytes that are not UTF-8 become U+FFFD.
func (b *Buffer) Quote(s string) *Buffer {
	const hex = "0123456789abcdef"
	out, start := append(b.bytes, '"'), 0
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c >= ' ' && c < utf8.RuneSelf && c != '"' && c != '\\' {
			continue
		}
		if _, size := utf8.DecodeRuneInString(s[i:]); size > 1 {
			i += size - 1
			continue
		}
		out, start = append(out, s[start:i]...), i+1
		switch {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c == '\n':
			out = append(out, `\n`...)
		case c == '\t':
			out = append(out, `\t`...)
		case c < ' ':
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			out = append(out, "\uFFFD"...)
		}
	}
	b.bytes = append(append(out, s[start:]...), '"')
	return b
}

// Marshal encodes a value that is made of JSON's own types, with its keys in order.
func Marshal(value any) json.RawMessage {
	data, err := plainjson.Marshal(value)
	if err != nil {
		return json.RawMessage("null")
	}
	return data
}

// Valid reports whether s is JSON. The quick check recurses without a bound, so long
// text goes to the standard library's, which refuses more than 10,000 levels.
func Valid(s string) bool {
	if len(s) > 10_000 {
		return json.Valid([]byte(s))
	}
	return gjson.Valid(s)
}

// Items returns the items of a list, and none for anything else.
func Items(list gjson.Result) []gjson.Result {
	if !list.IsArray() {
		return nil
	}
	return list.Array()
}

// Count reads a number of tokens. What is absent or absurd counts as zero.
func Count(from gjson.Result, path string) int {
	if n := from.Get(path).Int(); n > 0 && n < 1<<30 {
		return int(n)
	}
	return 0
}
