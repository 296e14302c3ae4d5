package teamfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/troupe/troupe/tool"
)

// Version is a text file as one of the two folders has it.
type Version struct {
	Folder string `json:"folder" jsonschema:"workspace or review"`
	Text   string `json:"text"`
	// Truncated says that Text is only the start of the file.
	Truncated bool `json:"truncated,omitempty"`
}

// Versions returns a file of the folders that a call would use: the workspace's, and then the review
// folder's if that differs. It returns none if neither has the file, and creates nothing.
func (o Options) Versions(call *tool.Call, name string) (versions []Version, err error) {
	name, err = cleanPath(name)
	if err != nil {
		return nil, err
	}
	dir, err := o.folder(call)
	if err != nil {
		return nil, err
	}
	for _, folder := range []string{workspaceDir, reviewDir} {
		version, err := readVersion(dir, folder, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, explain(err, name)
		}
		if len(versions) == 0 || versions[0].Text != version.Text {
			versions = append(versions, version)
		}
	}
	return versions, nil
}

func readVersion(dir, folder, name string) (Version, error) {
	root, err := os.OpenRoot(filepath.Join(dir, folder))
	if err != nil {
		return Version{}, err
	}
	defer root.Close()
	if err := refuseSymlinks(root, name); err != nil {
		return Version{}, err
	}
	text, size, err := readText(root, name, maxRead)
	return Version{Folder: folder, Text: text, Truncated: size > maxRead}, err
}
