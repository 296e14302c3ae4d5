package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/store"
)

// Volumes finds the folders of team files that this machine cannot write, or does not
// share with the others on its database. The first machine to check a folder leaves a marker
// in it and the marker's name in the store, and every later one must see that marker.
func Volumes(ctx context.Context, a *app.App) (problems []error) {
	volumes := volumesOf(a)
	for _, key := range slices.Sorted(maps.Keys(volumes)) {
		if err := checkVolume(ctx, a, key, volumes[key]); err != nil {
			problems = append(problems, err)
		}
	}
	return problems
}

// volumesOf returns the folders that team-fs uses, by keys that are the same on every machine.
func volumesOf(a *app.App) map[string]string {
	volumes := map[string]string{}
	perRun := func() { volumes["workspaces"] = app.Workspaces(a.Options().DataDir) }
	for _, server := range a.Pack.Servers {
		if server.Builtin == "team-fs" && !server.Disabled {
			perRun()
		}
	}
	for name, team := range a.Pack.Teams {
		switch {
		case team.Unset != nil || !slices.Contains(team.Builtins, "team-fs"):
		case team.Workspace == "":
			perRun()
		default:
			volumes["team/"+name] = team.Workspace
		}
	}
	return volumes
}

func checkVolume(ctx context.Context, a *app.App, key, dir string) error {
	// Making a marker of its own also proves that this machine can write.
	own := ".troupe-volume-" + runner.NewID()
	if err := cmp.Or(os.MkdirAll(dir, 0o777), os.WriteFile(filepath.Join(dir, own), nil, 0o666)); err != nil {
		return fmt.Errorf("team files cannot be written in %s (%w): "+
			"mount a writable volume there, or name another folder with --data-dir or the team's workspace", dir, err)
	}
	marker := store.Record{Scope: "volumes/" + a.Pack.Name, Key: key, Value: []byte(own)}
	_, err := a.Store.PutRecord(ctx, marker)
	if !errors.Is(err, store.ErrExists) {
		return err // the marker stays, since even a failed write may have been stored
	}
	_ = os.Remove(filepath.Join(dir, own)) // a spare one does no harm
	marker, err = a.Store.Record(ctx, marker.Scope, key)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, string(marker.Value))
	_, err = os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("team files in %s are not on the volume that this database's other nodes use: "+
			"mount that volume there or, if this one replaces it, create the empty file %s", dir, path)
	}
	return err
}
