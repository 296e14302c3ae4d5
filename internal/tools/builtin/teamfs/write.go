package teamfs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

const tempPrefix = ".troupe-tmp-"

func (r *request) done() any { return map[string]any{"ok": true, "path": r.Path} }

func makeDirectory(_ context.Context, r *request) (any, error) {
	return r.done(), r.workspace.MkdirAll(r.Path, 0o777)
}

func write(_ context.Context, r *request) (any, error) {
	if len(r.Content) > maxFile {
		return nil, tooLarge(r.Path)
	}
	return r.done(), replace(r.workspace, r.Path, strings.NewReader(r.Content))
}

func tooLarge(name string) error {
	return fmt.Errorf("%s would be larger than %d MiB: split it", name, maxFile>>20)
}

// prepare makes the folders above a file that is about to be written, and returns its size.
func prepare(root *os.Root, name string) (int64, error) {
	size, err := regularSize(root, name)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, root.MkdirAll(path.Dir(name), 0o777)
	}
	return size, err
}

// replace writes a file so that a reader, or a crash, finds all of the old one or all of the new.
func replace(root *os.Root, name string, content io.Reader) error {
	if _, err := prepare(root, name); err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	if old, err := root.Stat(name); err == nil {
		mode = old.Mode().Perm()
	}
	temp := path.Join(path.Dir(name), tempPrefix+rand.Text())
	err := save(root, temp, os.O_EXCL, mode, content)
	if err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		_ = root.Remove(temp) // it may never have been made
	}
	return err
}

func save(root *os.Root, name string, flag int, mode fs.FileMode, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|flag, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(err, file.Sync(), file.Close())
}

// appendTo adds the text in one write, so that two members' additions do not interleave.
func appendTo(_ context.Context, r *request) (any, error) {
	size, err := prepare(r.workspace, r.Path)
	if err != nil {
		return nil, err
	}
	if size+int64(len(r.Content)) > maxFile {
		return nil, tooLarge(r.Path)
	}
	return r.done(), save(r.workspace, r.Path, os.O_APPEND, 0o666, strings.NewReader(r.Content))
}

func syncToReview(ctx context.Context, r *request) (any, error) {
	return r.done(), copyTree(ctx, r.workspace, r.review, r.Path)
}

func syncFromReview(ctx context.Context, r *request) (any, error) {
	return r.done(), copyTree(ctx, r.review, r.workspace, r.Path)
}

// copyTree looks at the whole tree first, so one that is refused is not half copied.
func copyTree(ctx context.Context, from, to *os.Root, name string) error {
	entries, err := survey(from, to, name)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := copyEntry(from, to, e); err != nil {
			return err
		}
	}
	return nil
}

func survey(from, to *os.Root, name string) ([]entry, error) {
	if err := refuseSymlinks(from, name); err != nil {
		return nil, err
	}
	top, err := from.Stat(name)
	if err != nil {
		return nil, err
	}
	entries, total := []entry{describe(name, top)}, int64(0)
	for i := 0; i < len(entries); i++ {
		e := entries[i]
		total += e.Size
		if total > maxSyncBytes || len(entries) > maxSyncEntries {
			return nil, fmt.Errorf("%s holds more than %d entries or %d MiB: sync it in parts",
				name, maxSyncEntries, maxSyncBytes>>20)
		}
		if err := cmp.Or(refuseSymlinks(from, e.Path), refuseSymlinks(to, e.Path)); err != nil {
			return nil, err
		}
		var children []fs.FileInfo
		if e.IsDir {
			children, err = readDir(from, e.Path, maxSyncEntries)
		} else {
			_, err = regularSize(from, e.Path)
		}
		if err != nil {
			return nil, err
		}
		for _, child := range children {
			entries = append(entries, describe(path.Join(e.Path, child.Name()), child))
		}
	}
	return entries, nil
}

func copyEntry(from, to *os.Root, e entry) error {
	if e.IsDir {
		return to.MkdirAll(e.Path, 0o777)
	}
	file, err := from.Open(e.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	return replace(to, e.Path, file)
}
