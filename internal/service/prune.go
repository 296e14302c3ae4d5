package service

import (
	"context"
	"errors"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/store"
)

// Pruned says what Prune did.
type Pruned = runner.Pruned

// Prunable is a choice of runs to delete, for a person to look over first.
type Prunable struct {
	// Runs are top-level runs, the latest first. They lack their output, since there may be very many.
	Runs   []*Result
	rows   []store.Run
	before time.Time
}

// Prunable chooses the runs that finished before a time, and that no other run still reads.
func (s *Service) Prunable(ctx context.Context, user User, before time.Time) (*Prunable, error) {
	if err := user.checkOperator("delete runs"); err != nil {
		return nil, err
	}
	rows, err := s.retention.Prunable(ctx, before)
	if err != nil {
		return nil, err
	}
	chosen := &Prunable{Runs: []*Result{}, rows: rows, before: before}
	for _, row := range rows {
		run, err := s.runs.Result(ctx, row.ID)
		if errors.Is(err, store.ErrNotFound) {
			continue // another prune was first
		}
		if err != nil {
			return nil, err
		}
		run.Output, run.RawOutput = nil, ""
		chosen.Runs = append(chosen.Runs, run)
	}
	return chosen, nil
}

// Prune deletes the chosen runs, with their children and their team's files. What is in use again stays.
func (s *Service) Prune(ctx context.Context, user User, chosen *Prunable) (Pruned, error) {
	if err := user.checkOperator("delete runs"); err != nil {
		return Pruned{}, err
	}
	pruned, err := s.retention.Prune(ctx, chosen.rows, s.removeFiles)
	if err != nil {
		return pruned, err
	}
	return pruned, s.pruneBatches(ctx, chosen.before)
}

func (s *Service) removeFiles(scope string) error {
	return app.RemoveWorkspace(s.config.DataDir, scope)
}
