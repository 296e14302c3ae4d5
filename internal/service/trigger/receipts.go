package trigger

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/store"
)

// Kind says what came of a firing.
type Kind string

// The kinds of Outcome.
const (
	Started Kind = "started"
	Skipped Kind = "skipped" // the last run was still at work
	Refused Kind = "refused" // by admission, a budget, a contract or the trigger's own expressions
	Ignored Kind = "ignored" // it asks for no run, and is not stored
)

// Outcome is what came of a due time or a delivery. It is stored as the receipt.
type Outcome struct {
	Kind   Kind      `json:"outcome"`
	Time   time.Time `json:"time"`
	Due    time.Time `json:"due,omitzero"`
	Manual bool      `json:"manual,omitempty"`
	By     string    `json:"by,omitempty"` // who fired it by hand, if it was not at the command line
	Run    string    `json:"run,omitempty"`
	Reason string    `json:"reason,omitempty"`

	// Repeat says that this is the receipt of an earlier try.
	Repeat bool `json:"-"`
}

const (
	// keptDueTimes is how many receipts a schedule keeps. Its cursor stands in for the older ones.
	keptDueTimes = 1000
	// keptDeliveries outlasts any sender's retries.
	keptDeliveries = 90 * 24 * time.Hour
	sweepBatch     = 4 // more than a firing adds
	maxReasonBytes = 1000
)

func (s *Set) scope(t *pack.Trigger) string {
	if t.Webhook != "" {
		return "trigger-deliveries/" + s.service.Pack() + "/" + t.Name
	}
	return "trigger-times/" + s.service.Pack() + "/" + t.Name
}

func (s *Set) record(t *pack.Trigger, key string, o Outcome) store.Record {
	o.Reason = clip.Line(o.Reason, maxReasonBytes)
	value, _ := plainjson.Marshal(o) // strings and times always encode
	return store.Record{Scope: s.scope(t), Key: key, Value: value}
}

// outcomeOf reads a receipt. One that is damaged still says that its key is taken.
func outcomeOf(record store.Record) (o Outcome) {
	if err := json.Unmarshal(record.Value, &o); err != nil {
		o.Reason = "this receipt is damaged: " + err.Error()
	}
	return o
}

func (s *Set) receipt(ctx context.Context, t *pack.Trigger, key string) (Outcome, error) {
	record, err := s.store.Record(ctx, s.scope(t), key)
	if err != nil {
		return Outcome{}, err
	}
	o := outcomeOf(record)
	o.Repeat = true
	return o, nil
}

// note stores an outcome that has no run, unless its key has one already.
func (s *Set) note(ctx context.Context, t *pack.Trigger, key string, o Outcome) error {
	_, err := s.store.PutRecord(ctx, s.record(t, key, o))
	if errors.Is(err, store.ErrExists) {
		return nil
	}
	if err == nil {
		s.sweep(ctx, t)
	}
	return err
}

// sweep deletes a few receipts that are no longer needed. What it fails to do, the next one does.
func (s *Set) sweep(ctx context.Context, t *pack.Trigger) {
	if t.Webhook == "" {
		s.sweepDueTimes(ctx, t)
		return
	}
	if !senders[t.Webhook].signsTime {
		return // a delivery of any age could be sent again
	}
	oldest, _ := s.store.FindRecords(ctx, store.RecordQuery{Scope: s.scope(t), Oldest: true, Limit: sweepBatch})
	for _, record := range oldest {
		if s.now().Sub(outcomeOf(record).Time) > keptDeliveries {
			_ = s.store.DeleteRecord(ctx, record.Scope, record.Key)
		}
	}
}

func (s *Set) sweepDueTimes(ctx context.Context, t *pack.Trigger) {
	count, err := s.store.CountRecords(ctx, s.scope(t))
	if err != nil || count <= keptDueTimes {
		return
	}
	query := store.RecordQuery{Scope: s.scope(t), Oldest: true, Limit: min(count-keptDueTimes, sweepBatch)}
	oldest, _ := s.store.FindRecords(ctx, query)
	for _, record := range oldest {
		// The cursor moves first, so that the due time is never without a guard. One that lies ahead came of
		// a wrong clock, and would stop the schedule until then.
		_, err := s.moveCursor(ctx, t, func(c *cursor) {
			if due := outcomeOf(record).Due; due.After(c.Swept) && due.Before(s.now()) {
				c.Swept = due
			}
		})
		if err != nil {
			return
		}
		_ = s.store.DeleteRecord(ctx, record.Scope, record.Key)
	}
}

// cursor says which due times of a schedule are not to run, though they have no receipt.
type cursor struct {
	Schedule string    `json:"schedule"`
	Since    time.Time `json:"since"`          // when that schedule was first served
	Swept    time.Time `json:"swept,omitzero"` // the latest due time whose receipt has been deleted
}

// moveCursor applies a change to a trigger's cursor, and returns the result. It writes only if there is a change.
func (s *Set) moveCursor(ctx context.Context, t *pack.Trigger, change func(*cursor)) (cursor, error) {
	scope := "trigger-cursors/" + s.service.Pack()
	for {
		var c cursor
		record, err := s.store.Record(ctx, scope, t.Name)
		if err == nil {
			err = json.Unmarshal(record.Value, &c)
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return c, err
		}
		before := c
		change(&c)
		if c == before {
			return c, nil
		}
		value, _ := plainjson.Marshal(c) // strings and times always encode
		_, err = s.store.PutRecord(ctx, store.Record{Scope: scope, Key: t.Name, Value: value, Version: record.Version})
		if !errors.Is(err, store.ErrExists) {
			return c, err
		}
	}
}
