package app

import (
	"context"
	"errors"
	"os"

	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// ForgetRecords deletes a user's own memories, logins and folders, and ends their sessions in this process.
// What a pack shares is nobody's, and stays.
func (a *App) ForgetRecords(ctx context.Context, id string) (memories, logins int, err error) {
	memories, err = emptyScope(ctx, a.Store, a.ownMemoryScope(id))
	account := a.account(tool.User{ID: id})
	if err != nil || account == "" {
		return memories, 0, err
	}
	logins, err = a.Pool.Forget(ctx, account)
	return memories, logins, errors.Join(err, a.removeFolders(account))
}

func (a *App) removeFolders(account string) error {
	err := os.RemoveAll(a.userFolder(account))
	for _, team := range a.Pack.Teams {
		if team.Workspace != "" {
			err = errors.Join(err, os.RemoveAll(ownWorkspace(team.Workspace, account)))
		}
	}
	return err
}

func emptyScope(ctx context.Context, records store.Records, scope string) (deleted int, err error) {
	for {
		page, err := records.FindRecords(ctx, store.RecordQuery{Scope: scope, Limit: 100})
		if err != nil || len(page) == 0 {
			return deleted, err
		}
		for _, r := range page {
			if err := records.DeleteRecord(ctx, scope, r.Key); err != nil && !errors.Is(err, store.ErrNotFound) {
				return deleted, err
			}
			deleted++
		}
	}
}
