// Package textfile reads text as editors and shells save it, and replaces files atomically.
package textfile

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the text of a config file of at most maxBytes, as [DecodeConfig] does.
// Its errors are [*fs.PathError].
func Read(path string, maxBytes int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	if err != nil {
		return "", err
	}
	if int64(len(data)) > maxBytes {
		err := fmt.Errorf("the file is larger than the limit of %d bytes", maxBytes)
		return "", &fs.PathError{Op: "read", Path: path, Err: err}
	}
	text, err := DecodeConfig(data)
	if err != nil {
		return "", &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return text, nil
}

// Decode returns the text of a file without its byte order mark, and in UTF-8 if that mark says UTF-16.
func Decode(data []byte) (string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(text), err
}

// DecodeConfig is [Decode] for a file of settings or instructions, which must mean the same from
// any editor. So its line ends become "\n", and a byte that is not UTF-8 is an error.
func DecodeConfig(data []byte) (string, error) {
	decoder := transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator)
	valid, _, err := transform.Bytes(decoder, data)
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(valid))
	if err != nil {
		return "", fmt.Errorf("line %d is not valid UTF-8; save the file as UTF-8", strings.Count(text, "\n")+1)
	}
	return text, nil
}
