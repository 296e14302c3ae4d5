// Package media says what kind of content some bytes are. It is the only code that sniffs.
package media

import (
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

// Text is the type of all text in UTF-8, whatever its format. Text in another encoding has no charset in its type.
const Text = "text/plain; charset=utf-8"

// Type returns the media type of data, which its sender labelled as given, if at all.
// It trusts the bytes over the label, since a provider refuses a whole request for one wrong type.
func Type(data []byte, label string) string {
	label, _, _ = mime.ParseMediaType(label)
	if strings.HasPrefix(label, "audio/") || strings.HasPrefix(label, "video/") {
		return label // one container holds many codecs, so the label knows more
	}
	sniffed, _, _ := strings.Cut(http.DetectContentType(data), ";")
	switch {
	case Provable(sniffed):
		return sniffed
	case sniffed != "application/octet-stream" && utf8.Valid(data):
		return Text // other signatures are so short that text has them too, as "BMW" has a bitmap's
	case label != "" && !Provable(label):
		return label
	}
	return sniffed
}

// Provable reports whether real content of a type is always known by its first bytes.
func Provable(mediaType string) bool {
	signed := []string{"image/png", "image/jpeg", "image/jpg", "image/gif", "image/webp", "application/pdf"}
	return slices.Contains(signed, mediaType)
}
