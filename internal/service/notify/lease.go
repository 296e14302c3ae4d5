package notify

import (
	"context"
	"errors"
	"time"

	"github.com/troupe/troupe/store"
)

const leaseTime = 2 * postTimeout

// ErrLeased says that another process holds a Lease.
var ErrLeased = errors.New("another process is sending them")

// Lease is the right to send a pack's events to one receiver. Its record holds the time at which it runs
// out, and the record's version lets only one process take or extend it.
type Lease struct {
	records store.Records
	scope   string
	pack    string
	version int64 // zero unless held
	until   time.Time
}

// NewLease returns a Lease that is not held. Its scope is stored, and names the receiver.
func NewLease(records store.Records, scope, pack string) *Lease {
	return &Lease{records: records, scope: scope, pack: pack}
}

// Hold takes or extends the lease so that it outlasts one more post.
func (l *Lease) Hold(ctx context.Context) error {
	if l.version != 0 && time.Until(l.until) > postTimeout+time.Second {
		return nil
	}
	version := l.version
	if version == 0 {
		record, err := l.records.Record(ctx, l.scope, l.pack)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		until, err := time.Parse(time.RFC3339Nano, string(record.Value))
		if err == nil && time.Now().Before(until) {
			return ErrLeased
		}
		version = record.Version
	}
	return l.write(ctx, version, time.Now().Add(leaseTime))
}

func (l *Lease) write(ctx context.Context, version int64, until time.Time) error {
	value := []byte(until.UTC().Format(time.RFC3339Nano))
	record, err := l.records.PutRecord(ctx, store.Record{Scope: l.scope, Key: l.pack, Value: value, Version: version})
	switch {
	case errors.Is(err, store.ErrExists):
		l.version = 0
		return ErrLeased
	case err == nil:
		l.version = record.Version
		l.until = until
	}
	return err
}

// Release gives the lease up, if it is held.
func (l *Lease) Release(ctx context.Context) {
	if l.version != 0 {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer stop()
		_ = l.write(ctx, l.version, time.Time{}) // failing that, it runs out
		l.version = 0
	}
}
