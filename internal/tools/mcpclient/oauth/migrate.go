package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/troupe/troupe/store"
)

// migrate encrypts the logins that the first release stored. Only the one that is needed now
// must succeed: a server that has no login must not fail for want of a key.
func (v *Vault) migrate(ctx context.Context, needed string) error {
	if v.records == nil {
		return nil
	}
	for {
		plain, err := v.records.FindRecords(ctx, store.RecordQuery{Scope: v.plainScope})
		if err != nil {
			return err
		}
		for _, record := range plain {
			if failure := v.migrateOne(ctx, record); record.Key == needed {
				err = failure
			}
		}
		if !errors.Is(err, store.ErrExists) {
			return err
		}
		select {
		case <-time.After(lockPoll):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// migrateOne moves a login under the lock that a refresh takes, so that no release spends its refresh
// token meanwhile. It fails with store.ErrExists while another process has that lock.
func (v *Vault) migrateOne(ctx context.Context, record store.Record) error {
	var g grant
	if json.Unmarshal(record.Value, &g) != nil {
		return v.delete(ctx, v.plainScope, record.Key) // no release can use it
	}
	if time.Now().Before(g.LockedUntil) {
		return store.ErrExists
	}
	secret, token := g.holds()
	if secret {
		if err := v.Ready(ctx); err != nil {
			return err
		}
	}
	locked := g
	locked.LockedUntil = time.Now().Add(lease)
	record.Value, _ = json.Marshal(locked) // it was decoded just now
	if _, err := v.records.PutRecord(ctx, record); err != nil {
		return err
	}

	ctx = context.WithoutCancel(ctx) // or the lock would be left to run out
	// A worker of the first release that finds its login gone leaves a record with no token,
	// which must not replace the login.
	_, err := v.put(ctx, record.Key, "", &g, 0)
	switch {
	case errors.Is(err, store.ErrExists) && token:
		err = v.replace(ctx, record.Key, "", &g)
	case errors.Is(err, store.ErrExists):
		err = nil
	}
	if err != nil {
		return err
	}
	return v.delete(ctx, v.plainScope, record.Key)
}
