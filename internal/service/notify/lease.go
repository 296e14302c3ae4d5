package notify

import (
	"context"
	"errors"
	"time"

	"github.com/troupe/troupe/store"
)

const (
	leaseScope = "notice-senders"
	leaseTime  = 2 * postTimeout
)

var errLeased = errors.New("another process is sending them")

// lease is the right to send a pack's events. Its record holds the time at which it runs
// out, and the record's version lets only one process take or extend it.
type lease struct {
	records store.Records
	pack    string
	version int64 // zero unless held
	until   time.Time
}

// hold takes or extends the lease so that it outlasts one more post.
func (l *lease) hold(ctx context.Context) error {
	if l.version != 0 && time.Until(l.until) > postTimeout+time.Second {
		return nil
	}
	version := l.version
	if version == 0 {
		record, err := l.records.Record(ctx, leaseScope, l.pack)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		until, err := time.Parse(time.RFC3339Nano, string(record.Value))
		if err == nil && time.Now().Before(until) {
			return errLeased
		}
		version = record.Version
	}
	return l.write(ctx, version, time.Now().Add(leaseTime))
}

func (l *lease) write(ctx context.Context, version int64, until time.Time) error {
	value := []byte(until.UTC().Format(time.RFC3339Nano))
	record, err := l.records.PutRecord(ctx, store.Record{Scope: leaseScope, Key: l.pack, Value: value, Version: version})
	switch {
	case errors.Is(err, store.ErrExists):
		l.version = 0
		return errLeased
	case err == nil:
		l.version = record.Version
		l.until = until
	}
	return err
}

func (l *lease) release(ctx context.Context) {
	if l.version != 0 {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer stop()
		_ = l.write(ctx, l.version, time.Time{}) // failing that, it runs out
		l.version = 0
	}
}
