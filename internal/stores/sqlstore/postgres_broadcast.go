package sqlstore

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/troupe/troupe/store"
)

// A message is a notification, "SENDER MESSAGE". It holds what a model writes, and Postgres lets any role
// in the database listen on any channel that it can name. So the name is random, and kept in the store.
const (
	channelScope = "broadcast"
	channelKey   = "channel"
)

// messageChannel returns the channel's name, and makes one up if this is the first process to ask.
func (d *postgres) messageChannel(ctx context.Context) (string, error) {
	if name := d.hints.channel.Load(); name != nil {
		return *name, nil
	}
	record, err := d.store.Record(ctx, channelScope, channelKey)
	if errors.Is(err, store.ErrNotFound) {
		record = store.Record{Scope: channelScope, Key: channelKey, Value: []byte("troupe_" + rand.Text())}
		record, err = d.store.PutRecord(ctx, record)
	}
	if errors.Is(err, store.ErrExists) {
		record, err = d.store.Record(ctx, channelScope, channelKey)
	}
	if err != nil {
		return "", err
	}
	name := string(record.Value)
	d.hints.channel.Store(&name)
	return name, nil
}

// broadcast notifies in a transaction of its own, for the reason given at hintEvery.
func (d *postgres) broadcast(ctx context.Context, messages []string) error {
	channel, err := d.messageChannel(ctx)
	if err != nil {
		return err
	}
	payloads := make([]string, len(messages))
	for i, message := range messages {
		payloads[i] = escape(d.store.holder + " " + message)
	}
	return d.borrow(ctx, func(c *pgConn) error {
		c.exec(`SELECT pg_notify($1, payload) FROM unnest($2::text[]) AS payload`, channel, payloads)
		return nil
	})
}

// receive needs no connection beside the one that hints come by.
func (d *postgres) receive() { d.follow() }

func (d *postgres) hearMessage(payload string) {
	if sender, message, _ := strings.Cut(unescape(payload), " "); sender != d.store.holder {
		d.store.listeners.tell(message)
	}
}
