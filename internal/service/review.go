package service

import (
	"context"
	"encoding/json"
	"slices"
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
	// Messages is what has been said since, to the waiting run or one above it, the oldest first.
	Messages []LaterMessage `json:"messages,omitempty"`
	// Schema is that of the tool's arguments, if they can be edited.
	Schema   json.RawMessage `json:"schema,omitempty"`
	Document *app.Document   `json:"document,omitempty"`
}

// LaterMessage is the start of a message that a run was sent after its request.
type LaterMessage struct {
	Text string    `json:"text"`
	By   string    `json:"by,omitempty" jsonschema:"Left out for the run's owner."`
	Time time.Time `json:"time"`
}

const maxExcerptBytes = 2000

func excerptOf(parts []model.Part) string {
	text := model.TextOf(parts)
	if len(text) > maxExcerptBytes {
		return clip.Bytes(text, maxExcerptBytes) + "…"
	}
	return text
}

// Review returns the request and the messages that led to a wait, and the schema of the call that it
// holds up or the document that it asks about.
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
	started, err := s.runs.Started(ctx, w.Run)
	if err != nil {
		return Review{}, err
	}
	review := Review{Request: excerptOf(root.Input)}
	review.Messages, err = s.messagesTo(ctx, append(started.Ancestry.Runs, w.Run))
	if err != nil {
		return Review{}, err
	}
	if w.Gates() {
		review.Schema, err = s.runner.OfferedSchema(ctx, w.Run, w.Tool)
	} else {
		review.Document = s.documentOf(started, w)
	}
	return review, err
}

func (s *Service) messagesTo(ctx context.Context, runs []string) (messages []LaterMessage, err error) {
	for _, run := range runs {
		err := s.runs.Events(ctx, run, 0, func(e journal.Event) error {
			if m, ok := e.Body.(*journal.MessageReceived); ok {
				messages = append(messages, LaterMessage{Text: excerptOf(m.Input), By: m.By, Time: e.Time})
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(messages, func(a, b LaterMessage) int { return a.Time.Compare(b.Time) })
	return messages, nil
}

func (s *Service) documentOf(started *journal.RunStarted, w Wait) *app.Document {
	if s.config.Document == nil {
		return nil
	}
	document := s.config.Document(started, &w.WaitOpened)
	if document != nil { // a file has not been through a journal
		for i, version := range document.Versions {
			document.Versions[i].Text = s.Redact(version.Text)
		}
	}
	return document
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
