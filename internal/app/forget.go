package app

import (
	"context"
	"errors"

	"github.com/troupe/troupe/store"
)

// ForgetRecords deletes a user's own memories and logins. Those that a pack shares are nobody's, and stay.
func (a *App) ForgetRecords(ctx context.Context, id string) (memories, logins int, err error) {
	memories, err = emptyScope(ctx, a.Store, a.ownMemoryScope(id))
	return memories, logins, err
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
