package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/store"
)

// backoffs are the waits after an event's first failures. The last repeats for retryDays.
var backoffs = [...]time.Duration{5 * time.Second, 30 * time.Second, 2 * time.Minute, 10 * time.Minute, time.Hour}

const (
	longestPause = 24 * time.Hour // that a receiver can ask for
	retryDays    = 3
	maxAttempts  = len(backoffs) - 1 + retryDays*24
)

// queues holds the new events, and those that failed in one queue for each backoff.
// Within a queue all wait equally long, so the oldest is due first, and a pass reads only
// the head of each however many are behind it. Only a receiver that asks for a pause of more than
// the last backoff makes those behind an event in that queue wait longer too.
type queues struct {
	records store.Records
	pack    string
}

// queued is an event as it is stored. A new one has only its WebhookEvent.
type queued struct {
	runner.WebhookEvent
	Attempts int       `json:"attempts"` // that have failed
	Due      time.Time `json:"due"`

	record store.Record
	damage error
}

// backoff is how long the event waits after an attempt that failed, and the queue in which it does:
// the next on its schedule, or a later one if the receiver asked for a longer pause.
func (n queued) backoff(asked time.Duration) (wait, queue time.Duration) {
	step := min(n.Attempts, len(backoffs)-1)
	for step < len(backoffs)-1 && backoffs[step] < asked {
		step++
	}
	return max(backoffs[step], asked), backoffs[step]
}

func (q queues) scope(backoff time.Duration) string {
	return fmt.Sprintf("notice-retries/%v/%s", backoff, q.pack)
}

// due returns up to limit events from the head of each queue, the new ones first.
func (q queues) due(ctx context.Context, limit int) ([]queued, error) {
	scopes := []string{runner.WebhookScope(q.pack)}
	for _, backoff := range backoffs {
		scopes = append(scopes, q.scope(backoff))
	}
	var due []queued
	for _, scope := range scopes {
		head, err := q.records.FindRecords(ctx, store.RecordQuery{Scope: scope, Oldest: true, Limit: limit})
		if err != nil {
			return nil, err
		}
		for _, record := range head {
			n := queued{record: record}
			n.damage = json.Unmarshal(record.Value, &n)
			if time.Now().Before(n.Due) {
				break
			}
			due = append(due, n)
		}
	}
	return due, nil
}

// putOff moves an event to the back of its next queue. A crash midway leaves it in both.
func (q queues) putOff(ctx context.Context, n queued, wait, queue time.Duration) error {
	n.Attempts++
	n.Due = time.Now().Add(wait)
	value, err := plainjson.Marshal(n)
	if err != nil {
		return err
	}
	key := fmt.Sprintf("%s/%d", n.ID, n.Attempts)
	_, err = q.records.PutRecord(ctx, store.Record{Scope: q.scope(queue), Key: key, Value: value})
	if err != nil && !errors.Is(err, store.ErrExists) {
		return err
	}
	return q.remove(ctx, n)
}

func (q queues) remove(ctx context.Context, n queued) error {
	if err := q.records.DeleteRecord(ctx, n.record.Scope, n.record.Key); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}
