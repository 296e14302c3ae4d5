package textfile

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Write is [Replace] with all of the content at hand.
func Write(path string, data []byte) error {
	return Replace(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Replace writes a file atomically: a crash, or an error from write, leaves the old one.
func Replace(path string, write func(io.Writer) error) error {
	draft, path, err := createDraft(path)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	buffered := bufio.NewWriter(draft)
	if err := write(buffered); err != nil {
		return err
	}
	err = cmp.Or(buffered.Flush(), draft.Sync(), draft.Close())
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	return cannotWrite(path, err)
}

// CheckWritable says why [Replace] would fail, for a caller who has costly work to do first.
func CheckWritable(path string) error {
	draft, _, err := createDraft(path)
	if err != nil {
		return err
	}
	return errors.Join(draft.Close(), os.Remove(draft.Name()))
}

// createDraft returns a new file beside the one that a path leads to, and the name of that one.
func createDraft(path string) (draft *os.File, target string, err error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	mode := os.FileMode(0o666)
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, "", fmt.Errorf("cannot write %s: it is not a plain file", path)
	} else if err == nil {
		mode = info.Mode().Perm()
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, "", cannotWrite(path, err)
	}
	draft, err = os.OpenFile(filepath.Join(filepath.Dir(path), "."+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	return draft, path, cannotWrite(path, err)
}

// cannotWrite leaves the draft's name out of an error.
func cannotWrite(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
}
