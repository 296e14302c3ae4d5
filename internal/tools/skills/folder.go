package skills

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/tool"
)

// Folder is a skill on disk. Its files are read when they are loaded.
type Folder struct {
	Skill
	dir  string // absolute, and with no link in it
	main string // its SKILL.md, in the case that it has
}

func (f Folder) load(r Request) (*tool.Result, error) {
	name, err := r.Path()
	if err != nil {
		return nil, err
	}
	if name == MainFile {
		name = f.main
	}
	data, err := f.read(name)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", name, err)
	}
	if name != f.main {
		return File(name, data), nil
	}
	_, body, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", name, err)
	}
	files := f.files()
	text := Instructions(body, files)
	if len(files) > 0 {
		text += "\nA command finds them in " + f.dir
	}
	return tool.Text(text), nil
}

// open returns the folder as a root that no path or link leads out of.
func (f Folder) open() (*os.Root, error) {
	if now, err := filepath.EvalSymlinks(f.dir); err != nil || now != f.dir {
		return nil, errors.New("the skill's folder is gone, or has become a link")
	}
	return os.OpenRoot(f.dir)
}

// isHidden is true of such as .env and .git/config, which lie beside a skill and are no part of it.
func isHidden(name string) bool { return strings.Contains("/"+name, "/.") }

func (f Folder) read(name string) ([]byte, error) {
	root, err := f.open()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	switch info, err := root.Stat(name); {
	case isHidden(name), errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("the skill has no such file")
	case err != nil:
		return nil, errors.Unwrap(err) // without the path
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a file")
	case info.Size() > MaxFileBytes:
		return nil, fmt.Errorf("it is over the limit of %d MiB", MaxFileBytes>>20)
	}
	return root.ReadFile(name)
}

// files returns the skill's other files, up to one more than are listed.
func (f Folder) files() (names []string) {
	root, err := f.open()
	if err != nil {
		return nil
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(name string, e fs.DirEntry, err error) error { // it returns no error
		switch {
		case len(names) > maxListedFiles:
			return fs.SkipAll
		case err != nil || name == "." || name == f.main:
		case e.IsDir() && (isHidden(name) || isForeign(e.Name())):
			return fs.SkipDir
		case !e.IsDir() && !isHidden(name):
			names = append(names, name)
		}
		return nil //nolint:nilerr // a file that cannot be read is not listed
	})
	return names
}
