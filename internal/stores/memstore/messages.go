package memstore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

// messageSum tells a message that is sent again from another with its ID.
type messageSum [sha256.Size]byte

// mailbox is one run's messages.
type mailbox struct {
	sent   []string // the IDs of all
	unread []store.Message
	sealed bool // the run's latest change was to Ended
}

// Send implements store.Store.
func (s *Store) Send(_ context.Context, id string, m store.Message) (repeat bool, err error) {
	if err := storekit.Fits(len(m.Data)); err != nil {
		return false, err
	}
	sum := messageSum(sha256.Sum256(m.Data))
	s.mu.Lock()
	defer s.unlock()
	r, err := s.find(id)
	first, known := s.messages[m.ID]
	switch {
	case err != nil:
		return false, err
	case known && first == sum:
		return true, nil
	case known:
		return false, fmt.Errorf("message %q: %w", m.ID, store.ErrExists)
	case r.mailbox.sealed || r.Cancel:
		return false, store.ErrEnded
	case len(r.mailbox.sent) >= store.MaxMessages:
		return false, store.ErrNoRoom
	}
	s.messages[m.ID] = sum
	r.mailbox.sent = append(r.mailbox.sent, m.ID)
	r.mailbox.unread = append(r.mailbox.unread, store.Message{ID: m.ID, Data: bytes.Clone(m.Data)})
	s.wake(r)
	s.changed(r)
	return false, nil
}

func (b *mailbox) read() (messages []store.Message) {
	for _, m := range b.unread {
		messages = append(messages, store.Message{ID: m.ID, Data: bytes.Clone(m.Data)})
	}
	return messages
}

func (b *mailbox) apply(c store.Change) {
	b.unread = slices.DeleteFunc(b.unread, func(m store.Message) bool { return slices.Contains(c.Taken, m.ID) })
	b.sealed = c.State == store.Ended
}
