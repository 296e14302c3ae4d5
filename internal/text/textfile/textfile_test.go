package textfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSavedFormsReadAlike(t *testing.T) {
	for name, data := range map[string]string{
		"clean":     "é\nb",
		"BOM":       "\xef\xbb\xbfé\nb",
		"CRLF":      "é\r\nb",
		"CR":        "é\rb",
		"UTF-16 LE": "\xff\xfe\xe9\x00\r\x00\n\x00b\x00",
		"UTF-16 BE": "\xfe\xff\x00\xe9\x00\n\x00b",
	} {
		if got, err := DecodeConfig([]byte(data)); got != "é\nb" || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestOtherEncodingsAreRefusedWithTheFix(t *testing.T) {
	for data, want := range map[string]string{"a\ncaf\xe9": "line 2", "\xef\xbb\xbfa\r\nb\r\n\xe9": "line 3"} {
		if _, err := DecodeConfig([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", data, err, want)
		}
	}
}

func TestReadKeepsToItsLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	if _, err := Read(path, 4); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: %v", err)
	}
	if err := os.WriteFile(path, []byte("four"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := Read(path, 4); got != "four" || err != nil {
		t.Errorf("at the limit: %q, %v", got, err)
	}
	if _, err := Read(path, 3); err == nil || !strings.Contains(err.Error(), "limit of 3 bytes") {
		t.Errorf("past the limit: %v", err)
	}
}
