package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/store"
)

// The record under this scope and the pack's name holds when the pack was last pruned.
const retentionScope = "retention"

// pruneEvery is a tenth of the retention, from a second to an hour.
func pruneEvery(retention time.Duration) time.Duration {
	return min(max(retention/10, time.Second), time.Hour)
}

// KeepPruned deletes the runs that are older than Config.Retention, until ctx is done. Only a process
// that takes all of the pack's runs does so, since that one has the teams' files.
func (s *Service) KeepPruned(ctx context.Context) {
	if s.config.Retention <= 0 || s.config.Takes != TakesAll {
		return
	}
	for {
		err := s.pruneIfDue(ctx, time.Now())
		if err != nil && ctx.Err() == nil {
			s.reportFault("", fmt.Errorf("deleting the runs that are past the retention: %w", err))
		}
		if ctxtime.Sleep(ctx, pruneEvery(s.config.Retention)/4) != nil {
			return
		}
	}
}

// pruneIfDue prunes unless some node has lately begun to. The turn only saves work: prunes may overlap,
// and what a node leaves when it dies goes at the next turn.
func (s *Service) pruneIfDue(ctx context.Context, now time.Time) error {
	mine, err := s.takePruneTurn(ctx, now)
	if !mine {
		return err
	}
	before := now.Add(-s.config.Retention)
	evaluations := runner.NewRetention(s.config.Store, s.Pack()+store.EvaluationSuffix)
	for _, retention := range []*runner.Retention{s.retention, evaluations} {
		old, err := retention.Prunable(ctx, before)
		if err == nil {
			_, err = retention.Prune(ctx, old, func(scope string) error {
				return errors.Join(s.removeFiles(scope), ctx.Err())
			})
		}
		if err != nil {
			return err
		}
	}
	return s.pruneBatches(ctx, before)
}

func (s *Service) takePruneTurn(ctx context.Context, now time.Time) (mine bool, err error) {
	turn, err := s.config.Store.Record(ctx, retentionScope, s.Pack())
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return false, err
	}
	last, _ := time.Parse(time.RFC3339Nano, string(turn.Value)) // none is long ago
	if now.Sub(last).Abs() < pruneEvery(s.config.Retention) {
		return false, nil
	}
	value := []byte(now.UTC().Format(time.RFC3339Nano))
	_, err = s.config.Store.PutRecord(ctx, store.Record{
		Scope: retentionScope, Key: s.Pack(), Value: value, Version: turn.Version,
	})
	if errors.Is(err, store.ErrExists) {
		return false, nil
	}
	return err == nil, err
}
