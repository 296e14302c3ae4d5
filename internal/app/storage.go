package app

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/stores/sqlstore"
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

// OpenStore opens Postgres if there is a URL, and otherwise SQLite in dataDir.
func OpenStore(ctx context.Context, dataDir, databaseURL string) (*sqlstore.Store, error) {
	if databaseURL != "" && !strings.Contains(databaseURL, "=") && !strings.HasPrefix(databaseURL, "postgres") {
		return nil, runner.Invalid("the database URL is not Postgres's: write postgres://USER:PASSWORD@HOST/DATABASE")
	}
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

// CopyWorkspace gives one scope a copy of another's team files.
func CopyWorkspace(dataDir, from, to string) error { return teamfs.Copy(workspaces(dataDir), from, to) }
