package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// Package batch does a batch's work. This file has what the store keeps of one.

// The scopes of the records.
const (
	batchScope    = "batches"        // a Batch for each, of every pack
	failuresScope = "batch-failures" // by a batch's ID
	rowsScope     = "batch-rows/"    // and a batch's ID
)

// The kinds of batch.
const (
	KindBatch      = "batch"
	KindEvaluation = "evaluation"
)

// The statuses of a batch.
const (
	BatchRunning     = "running"
	BatchInterrupted = "interrupted" // its process has died
	BatchUnfinished  = "unfinished"  // its command has ended, and would go on if it were given again
	BatchFinished    = "finished"
)

const (
	// MaxFailedRows is how many failed rows are kept of a batch.
	MaxFailedRows = 100
	// BatchSilence is how long a running batch may go without a report before it counts as interrupted.
	BatchSilence = 30 * time.Second
)

// Batch is where a batch or an evaluation stands.
type Batch struct {
	ID     string `json:"id"`
	Kind   string `json:"kind" jsonschema:"batch or evaluation."`
	Pack   string `json:"pack"`
	File   string `json:"file"`
	Agent  string `json:"agent,omitempty"`
	Status string `json:"status" jsonschema:"running, interrupted, unfinished or finished."`

	Total    int            `json:"total" jsonschema:"Its rows. An evaluation has one for each case, variant and repeat."`
	Done     int            `json:"done" jsonschema:"The rows that have their outcome."`
	Failed   int            `json:"failed" jsonschema:"Those of them that did not complete or, in an evaluation, pass."`
	Statuses map[string]int `json:"statuses" jsonschema:"How many rows' runs have each status."`
	Variants []BatchVariant `json:"variants,omitempty"`
	Usage    model.Usage    `json:"usage"`
	Budget   float64        `json:"budget_usd,omitempty"`

	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`

	FailedRows []FailedRow `json:"failed_rows,omitempty" jsonschema:"The first 100. A list leaves them out."`
}

// BatchVariant is how one variant of an evaluation is doing.
type BatchVariant struct {
	Name   string `json:"name"`
	Done   int    `json:"done"`
	Passed int    `json:"passed"`
}

// FailedRow is a row that did not complete, or a case that did not pass.
type FailedRow struct {
	Line    int    `json:"line"`
	ID      string `json:"id,omitempty" jsonschema:"The row's own."`
	Variant string `json:"variant,omitempty"`
	Run     string `json:"run"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
}

// StoredBatch is a Batch with what it takes to tell whether a command means it.
type StoredBatch struct {
	Batch
	Command string `json:"command"` // a hash of what was asked for
	Digest  string `json:"digest"`  // and one of the files that were read
	Again   bool   `json:"again,omitempty"`
	// Edited says that it has gone on after a change, so it may have runs whose rows have left the file.
	Edited bool `json:"edited,omitempty"`
	// Key is that of its record. It follows from the batch before, so two commands at once begin only one.
	Key string `json:"key"`
}

func (b Batch) shown() Batch {
	if b.Status == BatchRunning && time.Since(b.Updated) > BatchSilence {
		b.Status = BatchInterrupted
	}
	return b
}

// Batches returns a page of the pack's batches and evaluations, the latest first, and the next page's cursor.
func (s *Service) Batches(ctx context.Context, user User, p Page) (batches []Batch, next string, err error) {
	stored, err := s.visibleBatches(ctx, user)
	if err != nil {
		return nil, "", err
	}
	after := slices.IndexFunc(stored, func(b StoredBatch) bool { return b.ID == p.Cursor })
	if after < 0 && p.Cursor != "" {
		return nil, "", Refuse(Invalid, "cursor is not the next_cursor of a page: start again without it")
	}
	for _, b := range stored[after+1:] {
		batches = append(batches, b.shown())
	}
	batches, next = cut(batches, p, func(b Batch) string { return b.ID })
	return batches, next, nil
}

// Batch returns a batch or an evaluation, with its failed rows.
func (s *Service) Batch(ctx context.Context, user User, id string) (Batch, error) {
	stored, err := s.visibleBatches(ctx, user)
	if err != nil {
		return Batch{}, err
	}
	i := slices.IndexFunc(stored, func(b StoredBatch) bool { return b.ID == id })
	if i < 0 {
		return Batch{}, Refuse(NotFound, "there is no batch %.100q", id)
	}
	b := stored[i].shown()
	failures, err := s.config.Store.Record(ctx, failuresScope, id)
	if err != nil {
		return b, ignoreNotFound(err)
	}
	return b, json.Unmarshal(failures.Value, &b.FailedRows)
}

func (s *Service) visibleBatches(ctx context.Context, user User) ([]StoredBatch, error) {
	if err := user.CheckStaff(); err != nil || !user.seesBatches() {
		return nil, err
	}
	return s.storedBatches(ctx)
}

// batchPack returns the pack that batches are listed under. An evaluation's runs have a name of their own.
func (s *Service) batchPack() string { return strings.TrimSuffix(s.Pack(), store.EvaluationSuffix) }

func (s *Service) storedBatches(ctx context.Context) (batches []StoredBatch, err error) {
	records, err := s.config.Store.FindRecords(ctx, store.RecordQuery{Scope: batchScope})
	for _, record := range records {
		var b StoredBatch
		if err := json.Unmarshal(record.Value, &b); err != nil {
			return nil, fmt.Errorf("the record of a batch is damaged: %w", err)
		}
		if cmp.Or(s.batchPack(), b.Pack) == b.Pack {
			batches = append(batches, b)
		}
	}
	return batches, err
}

// BeginBatch returns the latest batch of next's command, if goesOn says so of it. Otherwise it stores next as a new one.
func (s *Service) BeginBatch(
	ctx context.Context, user User, next StoredBatch, goesOn func(latest StoredBatch) (bool, error),
) (_ StoredBatch, resumed bool, err error) {
	if err := user.checkOperator("run a batch"); err != nil {
		return next, false, err
	}
	stored, err := s.storedBatches(ctx)
	if err != nil {
		return next, false, err
	}
	var latest StoredBatch
	if i := slices.IndexFunc(stored, func(b StoredBatch) bool { return b.Command == next.Command }); i >= 0 {
		latest = stored[i]
		if yes, err := goesOn(latest); yes || err != nil {
			return latest, true, err
		}
	}
	next.ID, next.Pack, next.Created = NewID(), s.batchPack(), time.Now().UTC()
	next.Key = runner.HashID(next.Pack, next.Command, latest.ID)
	next.Updated = next.Created
	value, err := json.Marshal(next)
	if err != nil {
		return next, false, err
	}
	_, err = s.config.Store.PutRecord(ctx, store.Record{Scope: batchScope, Key: next.Key, Value: value})
	if errors.Is(err, store.ErrExists) {
		err = Refuse(RunBusy, "another process has just begun this batch: give the command again to join it")
	}
	return next, false, err
}

// ReportBatch stores where a batch stands.
func (s *Service) ReportBatch(ctx context.Context, user User, b StoredBatch) error {
	if err := user.checkOperator("run a batch"); err != nil {
		return err
	}
	failures := b.FailedRows
	b.FailedRows, b.Updated = nil, time.Now().UTC()
	return errors.Join(s.replaceRecord(ctx, failuresScope, b.ID, failures), s.replaceRecord(ctx, batchScope, b.Key, b))
}

// replaceRecord stores a value, unless another process stores one at the same moment.
func (s *Service) replaceRecord(ctx context.Context, scope, key string, v any) error {
	value, err := json.Marshal(v)
	if err != nil {
		return err
	}
	old, err := s.config.Store.Record(ctx, scope, key)
	if ignoreNotFound(err) != nil || slices.Equal(old.Value, value) {
		return err
	}
	_, err = s.config.Store.PutRecord(ctx, store.Record{Scope: scope, Key: key, Value: value, Version: old.Version})
	if errors.Is(err, store.ErrExists) {
		return nil
	}
	return err
}

// RowRecord returns a record that lasts as long as a batch, for Request.Records.
func RowRecord(batch, key string) store.Record {
	return store.Record{Scope: rowsScope + batch, Key: key, Value: []byte("null")}
}

// KeepRow stores a value for as long as a batch lasts.
func (s *Service) KeepRow(ctx context.Context, user User, batch, key string, v any) error {
	if err := user.checkOperator("run a batch"); err != nil {
		return err
	}
	return s.replaceRecord(ctx, rowsScope+batch, key, v)
}

// KeptRow reads what KeepRow or RowRecord has stored into v, and reports whether it was there.
func (s *Service) KeptRow(ctx context.Context, user User, batch, key string, v any) (found bool, err error) {
	if err := user.checkOperator("run a batch"); err != nil {
		return false, err
	}
	record, err := s.config.Store.Record(ctx, rowsScope+batch, key)
	if err != nil {
		return false, ignoreNotFound(err)
	}
	return true, json.Unmarshal(record.Value, v)
}

// RowKeys returns the key of each value that is kept for a batch.
func (s *Service) RowKeys(ctx context.Context, user User, batch string) (keys []string, err error) {
	if err := user.checkOperator("run a batch"); err != nil {
		return nil, err
	}
	records, err := s.config.Store.FindRecords(ctx, store.RecordQuery{Scope: rowsScope + batch})
	for _, record := range records {
		keys = append(keys, record.Key)
	}
	return keys, err
}

// pruneBatches forgets those that were last worked on before a time. An unfinished batch
// stays, since its records are what keeps a finished row from running again.
func (s *Service) pruneBatches(ctx context.Context, before time.Time) error {
	stored, err := s.storedBatches(ctx)
	for _, b := range stored {
		over := b.Status == BatchFinished || b.Kind == KindEvaluation && b.shown().Status != BatchRunning
		if err == nil && over && b.Updated.Before(before) {
			err = s.deleteBatch(ctx, b)
		}
	}
	return err
}

// deleteBatch takes the batch's own record last, so that the next prune finds what a crash has left.
func (s *Service) deleteBatch(ctx context.Context, b StoredBatch) error {
	const page = 1000
	for {
		records, err := s.config.Store.FindRecords(ctx, store.RecordQuery{Scope: rowsScope + b.ID, Limit: page})
		if err != nil {
			return err
		}
		last := len(records) < page
		if last {
			records = append(records, store.Record{Scope: failuresScope, Key: b.ID}, store.Record{Scope: batchScope, Key: b.Key})
		}
		for _, record := range records {
			if err := s.config.Store.DeleteRecord(ctx, record.Scope, record.Key); ignoreNotFound(err) != nil {
				return err
			}
		}
		if last {
			return nil
		}
	}
}

func ignoreNotFound(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}
