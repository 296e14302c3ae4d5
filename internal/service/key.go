package service

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/troupe/troupe/store"
)

// SigningKey returns the pack's key for signing state that a client holds between requests.
// It is kept in the store, so that any process can check what another has signed.
func (s *Service) SigningKey(ctx context.Context) ([]byte, error) {
	fresh := store.Record{Scope: "host/" + s.Pack(), Key: "request-state-key", Value: []byte(rand.Text())}
	record, err := s.config.Store.PutRecord(ctx, fresh)
	if errors.Is(err, store.ErrExists) {
		record, err = s.config.Store.Record(ctx, fresh.Scope, fresh.Key)
	}
	return record.Value, err
}
