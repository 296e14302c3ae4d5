package teamfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/tool"
)

// A workspace has the labels of all the runs that have written to it. They are not kept by file,
// since a name holds text too, and a reviewer may move text between files. Each label is an
// empty file beside the workspace, where no tool reaches it.
const (
	untrustedFile = ".untrusted"
	privateFile   = ".private"
)

// labelled keeps the labels of the workspaces that its tools work on.
type labelled struct {
	tool.Set
	options Options
}

// Call labels a workspace before a write, and looks at its labels after a read, so no race can part text from them.
func (l labelled) Call(ctx context.Context, call *tool.Call) (*tool.Result, error) {
	specs, err := l.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", tool.ErrNotStarted, err)
	}
	writes := slices.ContainsFunc(specs, func(s tool.Spec) bool { return s.Name == call.Name && !s.ReadOnly })
	dir, err := l.options.folder(call)
	if err == nil && writes {
		err = label(dir, call.Labels)
	}
	if err != nil {
		return tool.Error(explain(err, ".").Error()), nil
	}
	result, err := l.Set.Call(ctx, call)
	if err == nil && (!writes || result.IsError) { // an error may name a file
		result.Labels = labelsOf(dir)
	}
	return result, err
}

func label(dir string, labels tool.Labels) error {
	if labels == (tool.Labels{}) {
		return nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for name, set := range map[string]bool{untrustedFile: labels.Untrusted, privateFile: labels.Private} {
		if !set {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o666); err != nil {
			return err
		}
	}
	return nil
}

// labelsOf counts a label that it cannot look for as set.
func labelsOf(dir string) tool.Labels {
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return !errors.Is(err, fs.ErrNotExist)
	}
	return tool.Labels{Untrusted: has(untrustedFile), Private: has(privateFile)}
}
