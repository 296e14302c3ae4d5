package sqlstore

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/troupe/troupe/store"
)

var _ store.Broadcaster = (*Store)(nil)

// listeners are those in this process who hear what others broadcast.
type listeners struct {
	opening sync.Once
	mu      sync.RWMutex
	all     map[*func(string)]bool
}

// Broadcast implements store.Broadcaster.
func (s *Store) Broadcast(ctx context.Context, messages []string) error {
	if s.closed() {
		return errClosed
	}
	for _, message := range messages {
		if len(message) > store.MaxMessageBytes || strings.Contains(message, "\n") {
			return fmt.Errorf("a message is one line of up to %d bytes", store.MaxMessageBytes)
		}
	}
	return s.db.broadcast(ctx, messages)
}

// Listen implements store.Broadcaster.
func (s *Store) Listen(hear func(message string)) (stop func()) {
	l := &s.listeners
	l.opening.Do(s.db.receive)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.all == nil {
		l.all = map[*func(string)]bool{}
	}
	l.all[&hear] = true
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.all, &hear)
	}
}

func (l *listeners) tell(message string) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for hear := range l.all {
		(*hear)(message)
	}
}
