package teamfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

type entry struct {
	Name  string `json:"name,omitempty"`
	Path  string `json:"path"`
	IsDir bool   `json:"isDir"`
	Size  int64  `json:"size"`
}

func describe(name string, info fs.FileInfo) entry {
	if info.IsDir() {
		return entry{Path: name, IsDir: true}
	}
	return entry{Path: name, Size: info.Size()}
}

func stat(_ context.Context, r *request) (any, error) {
	info, err := r.workspace.Stat(r.Path)
	if err != nil {
		return nil, err
	}
	return describe(r.Path, info), nil
}

type listing struct {
	Entries   []entry `json:"entries"`
	Truncated bool    `json:"truncated,omitempty"`
}

func list(_ context.Context, r *request) (any, error) {
	children, err := readDir(r.workspace, r.Path, maxSyncEntries)
	if err != nil {
		return nil, err
	}
	l := listing{Entries: []entry{}, Truncated: len(children) > maxListing}
	for _, child := range children[:min(len(children), maxListing)] {
		e := describe(path.Join(r.Path, child.Name()), child)
		e.Name = child.Name()
		l.Entries = append(l.Entries, e)
	}
	return l, nil
}

// readDir returns up to limit of a folder's entries, by name, without unfinished writes.
func readDir(root *os.Root, name string, limit int) ([]fs.FileInfo, error) {
	dir, err := root.Open(name + "/.") // fails on a pipe instead of blocking
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	children, err := dir.Readdir(limit)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	slices.SortFunc(children, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	return slices.DeleteFunc(children, func(c fs.FileInfo) bool { return strings.HasPrefix(c.Name(), tempPrefix) }), nil
}

func read(_ context.Context, r *request) (any, error) {
	text, size, err := readText(r.workspace, r.Path, maxRead)
	if err == nil && size > maxRead {
		err = fmt.Errorf("%s has %d bytes and a read returns at most %d: use fs__head", r.Path, size, maxRead)
	}
	return map[string]any{"content": text, "size": size}, err
}

func head(_ context.Context, r *request) (any, error) {
	limit := int64(defaultHead)
	if r.MaxBytes != nil {
		limit = min(*r.MaxBytes, maxRead)
	}
	text, _, err := readText(r.workspace, r.Path, limit)
	return map[string]any{"content": text, "bytes": len(text)}, err
}

// readText returns the whole characters in a file's first bytes, and the file's size.
func readText(root *os.Root, name string, limit int64) (string, int64, error) {
	size, err := regularSize(root, name)
	if err != nil {
		return "", 0, err
	}
	file, err := root.Open(name)
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	// A reviewer's editor may have added a byte order mark, or saved UTF-16.
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(decoded, limit))
	if err != nil {
		return "", 0, err
	}
	for cut := 0; size > limit && cut < utf8.UTFMax-1 && !utf8.Valid(data); cut++ {
		data = data[:len(data)-1]
	}
	if !utf8.Valid(data) {
		return "", 0, fmt.Errorf("io error: %s is not UTF-8 text: use fs__get_download_url", name)
	}
	return string(data), size, nil
}

// regularSize refuses what is not a plain file: opening a pipe would block for ever.
func regularSize(root *os.Root, name string) (int64, error) {
	info, err := root.Stat(name)
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, fmt.Errorf("io error: %s is not a file", name)
	}
	return info.Size(), nil
}

func downloadURL(_ context.Context, r *request) (any, error) {
	if _, err := r.workspace.Stat(r.Path); err != nil {
		return nil, err
	}
	link := url.URL{Scheme: "file", Path: path.Join("/", filepath.ToSlash(r.workspace.Name()), r.Path)}
	return map[string]string{"url": link.String()}, nil
}
