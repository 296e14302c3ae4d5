package memstore_test

import (
	"errors"
	"testing"

	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/store/storetest"
)

func TestKeepsTheContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return memstore.New() })
}

func TestAnExpiredWriterGoesOnUntilSomeoneElseClaims(t *testing.T) {
	ctx, s := t.Context(), memstore.New()
	step := store.Change{State: store.Running, Events: []store.Event{{Type: "step"}}}
	old, err := s.Create(ctx, store.Run{ID: "a", Pack: "shop"}, step, nil)
	if err != nil {
		t.Fatal(err)
	}
	s.Expire("a")
	if err := old.Append(ctx, step); err != nil {
		t.Fatalf("Append after Expire: %v", err)
	}
	if due, err := s.Next(ctx, "shop", store.Gate{}); due.ID != "a" {
		t.Fatalf("Next = %q, %v", due.ID, err)
	}
	if successor, err := s.Claim(ctx, "a", nil); err != nil || !successor.Run().Orphaned {
		t.Fatalf("Claim = %+v, %v; want an orphan", successor, err)
	}
	if err := old.Append(ctx, step); !errors.Is(err, store.ErrLost) {
		t.Fatalf("Append after the takeover = %v, want ErrLost", err)
	}
}
