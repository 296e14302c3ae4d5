package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/store"
)

// backoffs are the waits after a notice's first failures. The last repeats for retryDays.
var backoffs = [...]time.Duration{5 * time.Second, 30 * time.Second, 2 * time.Minute, 10 * time.Minute, time.Hour}

const (
	retryDays   = 3
	maxAttempts = len(backoffs) - 1 + retryDays*24
)

// queues holds the new notices, and those that failed in one queue for each backoff.
// Within a queue all wait equally long, so the oldest is due first, and a pass reads only
// the head of each however many are behind it.
type queues struct {
	records store.Records
	pack    string
}

// queued is a notice as it is stored. A new one has only its Notice.
type queued struct {
	runner.Notice
	Attempts int       `json:"attempts"` // that have failed
	Due      time.Time `json:"due"`

	record store.Record
	damage error
}

// backoff is how long the notice waits if its next attempt fails.
func (n queued) backoff() time.Duration { return backoffs[min(n.Attempts, len(backoffs)-1)] }

func (q queues) scope(backoff time.Duration) string {
	return fmt.Sprintf("notice-retries/%v/%s", backoff, q.pack)
}

// due returns up to limit notices from the head of each queue, the new ones first.
func (q queues) due(ctx context.Context, limit int) ([]queued, error) {
	scopes := []string{runner.NoticeScope(q.pack)}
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
			if n.damage = json.Unmarshal(record.Value, &n); time.Now().Before(n.Due) {
				break
			}
			due = append(due, n)
		}
	}
	return due, nil
}

// putOff moves a notice to the back of its next queue. A crash midway leaves it in both.
func (q queues) putOff(ctx context.Context, n queued) error {
	backoff := n.backoff()
	n.Attempts, n.Due = n.Attempts+1, time.Now().Add(backoff)
	value, err := journal.Marshal(n)
	if err != nil {
		return err
	}
	_, err = q.records.PutRecord(ctx, store.Record{Scope: q.scope(backoff), Key: fmt.Sprintf("%s/%d", n.ID, n.Attempts), Value: value})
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
