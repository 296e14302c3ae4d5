package memstore

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/store"
)

// Snapshot implements store.Store.
func (s *Store) Snapshot(_ context.Context, id string) ([]byte, error) {
	s.mu.Lock()
	defer s.unlock()
	if r := s.runs[id]; r != nil && r.snapshot != nil {
		return bytes.Clone(r.snapshot), nil
	}
	return nil, fmt.Errorf("snapshot of run %q: %w", id, store.ErrNotFound)
}

func (s *Store) putSnapshot(r *run, data []byte) {
	if data == nil || r.Thread == "" {
		return
	}
	for _, earlier := range slices.Backward(s.threads[threadOf(&r.Run)]) {
		if earlier.snapshot != nil {
			earlier.snapshot = nil
			break
		}
	}
	r.snapshot = bytes.Clone(data)
}
