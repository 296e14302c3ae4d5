package app

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/troupe/troupe/internal/tools/builtin/teamfs"
)

// DefaultDataDir returns where runs are kept unless the user says otherwise.
func DefaultDataDir() string {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, _ := os.UserHomeDir() // without one, opening the store says what to set
		state = filepath.Join(cmp.Or(home, string(filepath.Separator)), ".local", "state")
	}
	return filepath.Join(state, "troupe")
}

// Workspaces returns the folder that holds a folder of team files for each top-level run or thread.
func Workspaces(dataDir string) string {
	return filepath.Join(cmp.Or(dataDir, DefaultDataDir()), "workspaces")
}

// RemoveWorkspace deletes the team files of one top-level run or thread.
func RemoveWorkspace(dataDir, scope string) error { return teamfs.Remove(Workspaces(dataDir), scope) }

// CopyWorkspace gives one scope a copy of another's team files.
func CopyWorkspace(dataDir, from, to string) error { return teamfs.Copy(Workspaces(dataDir), from, to) }
