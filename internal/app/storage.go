package app

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/troupe/troupe/internal/builtin/teamfs"
	"github.com/troupe/troupe/internal/sqlstore"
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

// OpenStore opens Postgres if there is a URL, and otherwise SQLite in dataDir.
func OpenStore(ctx context.Context, dataDir, databaseURL string) (*sqlstore.Store, error) {
	if databaseURL != "" {
		return sqlstore.OpenPostgres(ctx, databaseURL)
	}
	return sqlstore.OpenSQLite(ctx, cmp.Or(dataDir, DefaultDataDir()))
}

func workspaces(dataDir string) string {
	return filepath.Join(cmp.Or(dataDir, DefaultDataDir()), "workspaces")
}

// RemoveWorkspace deletes the team files of one top-level run or thread.
func RemoveWorkspace(dataDir, scope string) error { return teamfs.Remove(workspaces(dataDir), scope) }

// CopyWorkspace gives a fork the team files of its original, as they are now.
func CopyWorkspace(dataDir, from, to string) error { return teamfs.Copy(workspaces(dataDir), from, to) }
