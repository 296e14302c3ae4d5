package service

import (
	"context"
	"encoding/json"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// Review is what someone may need for a decision, beside the wait itself.
type Review struct {
	// Request is the start of what the top-level run was asked.
	Request string `json:"request"`
	// Schema is that of the tool's arguments, if they can be edited.
	Schema   json.RawMessage `json:"schema,omitempty"`
	Document *app.Document   `json:"document,omitempty"`
}

const maxRequestBytes = 2000

// Review returns the request that led to a wait, and the schema of the call that it holds up
// or the document that it asks about.
func (s *Service) Review(ctx context.Context, user User, id string) (Review, error) {
	if err := user.CheckStaff(); err != nil {
		return Review{}, err
	}
	w, err := s.wholeWait(ctx, user, id)
	if err != nil {
		return Review{}, err
	}
	root, err := s.runs.Started(ctx, w.Root)
	if err != nil {
		return Review{}, err
	}
	request := model.TextOf(root.Input)
	review := Review{Request: clip.Bytes(request, maxRequestBytes)}
	if len(request) > maxRequestBytes {
		review.Request += "…"
	}
	if w.Gates() {
		review.Schema, err = s.runner.OfferedSchema(ctx, w.Run, w.Tool)
	} else {
		review.Document, err = s.documentOf(ctx, w)
	}
	return review, err
}

func (s *Service) documentOf(ctx context.Context, w Wait) (*app.Document, error) {
	started, err := s.runs.Started(ctx, w.Run)
	if err != nil || s.config.Document == nil {
		return nil, err
	}
	document := s.config.Document(started, &w.WaitOpened)
	if document != nil { // a file has not been through a journal
		for i, version := range document.Versions {
			document.Versions[i].Text = s.Redact(version.Text)
		}
	}
	return document, nil
}

// Outcome returns how a wait has closed, or nil while it can be decided. Unlike AnswerTo, it
// tells of a deadline that has passed before any worker has noticed.
func (s *Service) Outcome(ctx context.Context, user User, id string) (*journal.WaitClosed, error) {
	if err := user.CheckStaff(); err != nil {
		return nil, err
	}
	w, err := s.wholeWait(ctx, user, id)
	if err != nil {
		return nil, err
	}
	found, err := s.config.Store.Waits(ctx, store.WaitFilter{IDPrefix: id, Limit: 1})
	if err != nil || len(found) == 0 {
		return nil, err
	}
	answer, err := s.runs.AnswerTo(ctx, found[0])
	switch {
	case err != nil || answer != nil:
		return answer, err
	case !w.Deadline.IsZero() && !time.Now().Before(w.Deadline):
		return &journal.WaitClosed{ID: id, Decision: journal.Expired, Decided: w.Deadline}, nil
	case found[0].Closed:
		return &journal.WaitClosed{ID: id, Decision: journal.Withdrawn}, nil
	}
	return nil, nil
}
