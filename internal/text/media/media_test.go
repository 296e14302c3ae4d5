package media

import "testing"

func TestTheBytesAreTrustedOverTheirLabel(t *testing.T) {
	const png, binary = "\x89PNG\r\n\x1a\n\x00", "\x00\x01\x02\xff"
	for _, c := range []struct{ data, label, want string }{
		{png, "", "image/png"},
		{png, "image/jpeg", "image/png"},
		{"%PDF-1.7 and only text after it", "text/plain", "application/pdf"},
		{"not found", "image/png", Text},
		{"<html></html>", "", Text},
		{"BMW sales", "", Text},
		{"ID3 is a tag format", "", Text},
		{"caf\xe9", "", "text/plain"},
		{binary, "image/png", "application/octet-stream"},
		{binary, "Image/HEIC; x=1", "image/heic"},
		{"OggS\x00\xff", "audio/ogg", "audio/ogg"},
	} {
		if got := Type([]byte(c.data), c.label); got != c.want {
			t.Errorf("%q labelled %q is %q, want %q", c.data, c.label, got, c.want)
		}
	}
}
