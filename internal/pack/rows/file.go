package rows

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
)

// File is a private copy of a file of rows. So it can be read several times, even if it came
// from a pipe, and does not change in between.
type File struct {
	Name   string
	Digest string // of its bytes
	Options

	copy *os.File
	size int64
}

// Open copies a file, or standard input for the name "-".
func Open(name string, o Options) (*File, error) {
	source := os.Stdin
	if name != "-" {
		opened, err := os.Open(name)
		if err != nil {
			return nil, problem(name, 0, "%v", errors.Unwrap(err))
		}
		defer opened.Close()
		source = opened
	}
	private, err := os.CreateTemp("", "troupe-rows-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(private.Name()) // so that a crash leaves nothing; on Windows it is left to Close
	f := &File{Name: name, Options: o, copy: private}
	digest := sha256.New()
	f.size, err = io.Copy(io.MultiWriter(private, digest), source)
	if err != nil {
		f.Close()
		return nil, problem(name, 0, "%v", cmp.Or(errors.Unwrap(err), err))
	}
	f.Digest = hex.EncodeToString(digest.Sum(nil))
	return f, nil
}

// Each is [Read] from the start of the file.
func (f *File) Each(visit func(Row) error) (Layout, error) {
	return Read(f.Name, io.NewSectionReader(f.copy, 0, f.size), f.Options, visit)
}

// Close deletes the copy.
func (f *File) Close() {
	f.copy.Close()
	_ = os.Remove(f.copy.Name()) // it has usually gone already
}
