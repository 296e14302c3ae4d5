// Package teamfs is the built-in team-fs server: a workspace that members share,
// and a review folder beside it for people.
package teamfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/tool"
)

// UsersDir is the folder under a Root that holds users' own folders, and so is no scope's.
const UsersDir = "users"

const (
	workspaceDir = "workspace"
	reviewDir    = "review"

	maxRead        = 1 << 20 // bytes in one result
	maxFile        = 64 << 20
	maxListing     = 1000
	maxSyncEntries = 10_000
	maxSyncBytes   = 256 << 20
	maxPathDepth   = 64
	defaultHead    = 4096
)

// Options says where the files are.
type Options struct {
	Root string
	// Shared gives every run the same folders, directly under Root.
	// Otherwise each [tool.Call.Scope] has its own.
	Shared bool
	// Own, if set, returns a user's own place for the folders that would lie directly under Root, or "" for Root.
	Own func(tool.User) string
}

// The input schemas are those of PMCP's contract.
const (
	pathProperty = `{"type":"object","properties":{"path":{"type":"string","description":"relative to the workspace"}`
	optionalPath = pathProperty + `}}`
	pathOnly     = pathProperty + `},"required":["path"]}`
	pathAndText  = pathProperty + `,"content":{"type":"string"}},"required":["path","content"]}`
	pathAndSize  = pathProperty +
		`,"maxBytes":{"type":"integer","minimum":0,"description":"4096 by default"}},"required":["path"]}`
)

// New returns the server's tools.
func New(o Options) tool.Set {
	reads := func(name, description, input string, op operation) tool.Set {
		spec := tool.Spec{Name: name, Description: description, Input: []byte(input), ReadOnly: true}
		spec.Private = o.Shared // it holds what people and other conversations have left there
		return tool.Func(spec, o.run(op))
	}
	writes := func(name, description, input string, op operation) tool.Set {
		return tool.Func(tool.Spec{Name: name, Description: description, Input: []byte(input), Idempotent: true}, o.run(op))
	}
	tools := tool.Join(
		reads("fs__list", "List a folder of the team's workspace; by default, the top one.", optionalPath, list),
		reads("fs__read", "Read a text file.", pathOnly, read),
		reads("fs__head", "Read the start of a text file.", pathAndSize, head),
		reads("fs__stat", "Get the size and kind of a file or folder.", pathOnly, stat),
		writes("fs__write", "Create or replace a text file, and any folders it needs.", pathAndText, write),
		tool.Func(tool.Spec{ // the one write that is not safe to repeat
			Name: "fs__append_file", Description: "Add text to the end of a file, creating it if need be.",
			Input: []byte(pathAndText),
		}, o.run(appendTo)),
		writes("fs__create_directory", "Create a folder, and any above it.", pathOnly, makeDirectory),
		reads("fs__get_download_url", "Get a file:// link to a file.", pathOnly, downloadURL),
		writes("fs__sync_to_review", "Copy a file or folder to where people review it.", pathOnly, syncToReview),
		writes("fs__sync_from_review", "Copy a reviewed file or folder back over the workspace's.", pathOnly, syncFromReview),
	)
	return labelled{tools, o}
}

// Remove deletes the folders of one scope. It is no error if it has none.
func Remove(root, scope string) error {
	dir, err := scopeDir(root, scope)
	if err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// Copy gives one scope a copy of another's files, if that has any.
func Copy(root, from, to string) error {
	source, errFrom := scopeDir(root, from)
	target, errTo := scopeDir(root, to)
	if _, err := os.Stat(source); errFrom != nil || errTo != nil || errors.Is(err, os.ErrNotExist) {
		return errors.Join(errFrom, errTo)
	}
	if err := os.Mkdir(target, 0o700); err != nil {
		return err
	}
	if err := os.CopyFS(target, os.DirFS(source)); err != nil {
		return err
	}
	return label(target, labelsOf(source)) // it may have gained one during the copy
}

func scopeDir(root, scope string) (string, error) {
	isOneName := filepath.IsLocal(scope) && filepath.Base(scope) == scope && scope != "."
	isShared := scope == workspaceDir || scope == reviewDir || scope == UsersDir
	if root == "" || !isOneName || isShared {
		return "", fmt.Errorf("%q under %q is not the folder of a run", scope, root)
	}
	return filepath.Join(root, scope), nil
}

// request is one call. Path is clean, relative and slash-separated by the time an operation sees it.
type request struct {
	Path     string `json:"path"`
	Content  string `json:"content"`
	MaxBytes *int64 `json:"maxBytes"`

	workspace, review *os.Root
}

type operation func(context.Context, *request) (any, error)

func (o Options) run(op operation) func(context.Context, request) (any, error) {
	return func(ctx context.Context, r request) (result any, err error) {
		r.Path, err = cleanPath(r.Path)
		if err != nil {
			return nil, err
		}
		call := tool.CallOf(ctx)
		r.workspace, err = o.open(call, workspaceDir)
		if err != nil {
			return nil, err
		}
		defer r.workspace.Close()
		r.review, err = o.open(call, reviewDir)
		if err != nil {
			return nil, err
		}
		defer r.review.Close()
		err = refuseSymlinks(r.workspace, r.Path)
		if err == nil {
			result, err = op(ctx, &r)
		}
		return result, explain(err, r.Path)
	}
}

// folder returns the one that holds a call's workspace and review folder.
func (o Options) folder(call *tool.Call) (string, error) {
	switch {
	case o.Root == "":
		return "", errors.New("team-fs has no folder to keep files in")
	case !o.Shared && call.Scope != "":
		return scopeDir(o.Root, call.Scope)
	case o.Own != nil:
		return cmp.Or(o.Own(call.User), o.Root), nil
	}
	return o.Root, nil
}

func (o Options) open(call *tool.Call, name string) (*os.Root, error) {
	dir, err := o.folder(call)
	if err != nil {
		return nil, err
	}
	dir, err = filepath.Abs(filepath.Join(dir, name))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("io error: %w", err)
	}
	return os.OpenRoot(dir)
}

func cleanPath(given string) (string, error) {
	clean := path.Clean(filepath.ToSlash(given))
	switch {
	case strings.ContainsRune(given, 0):
		return "", errors.New("invalid path: it holds a NUL")
	case !filepath.IsLocal(clean):
		return "", fmt.Errorf("path escapes root: %.200s: give a path inside the workspace, such as notes/plan.md", given)
	case strings.Count(clean, "/") >= maxPathDepth:
		return "", fmt.Errorf("invalid path: it is more than %d folders deep", maxPathDepth)
	}
	return clean, nil
}

// refuseSymlinks gives the contract's error. It can lose a race, and then os.Root still holds.
func refuseSymlinks(root *os.Root, name string) error {
	for ; name != "."; name = path.Dir(name) {
		if info, err := root.Lstat(name); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return fmt.Errorf("path traverses a symlink: %s", name)
		}
	}
	return nil
}

// explain words a failure as the contract does, without the host's paths.
func explain(err error, name string) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("path not found: %s", name)
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("io error: %.200s: %w", name, e.Err)
	}
	return err
}
