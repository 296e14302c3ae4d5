package service

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/model"
)

// IDOfKey returns the ID of the run that a user's requests with an idempotency key lead to.
func (s *Service) IDOfKey(user User, key string) string {
	// Stored runs have IDs that were made from these parts, so the parts must not change.
	return runner.HashID("http", s.Pack(), user.owner(), key)
}

// repeat returns the run that has in's ID, provided that the same request started it.
func (s *Service) repeat(ctx context.Context, in runner.Input) (Started, error) {
	if _, err := s.runs.Get(ctx, in.ID); err != nil {
		return Started{}, err
	}
	first, err := s.runs.Started(ctx, in.ID)
	if err != nil {
		return Started{}, err
	}
	labels, err := s.runs.InputLabels(ctx, in.ID)
	if err != nil {
		return Started{}, err
	}
	parts, err := s.asStored(in.Parts)
	if err != nil {
		return Started{}, err
	}
	same := first.Agent == in.Agent &&
		first.Limits == in.Limits &&
		first.Thread == s.Redact(in.Thread) &&
		labels == journal.LabelsOf(in.Marks) &&
		slices.EqualFunc(first.Input, parts, func(a, b model.Part) bool { return reflect.DeepEqual(a, b) })
	if !same {
		return Started{}, Refuse(KeyReused,
			"this idempotency key started run %s with another body: use a new key for a new request", in.ID)
	}
	return Started{ID: in.ID, Repeat: true}, nil
}

// asStored returns an input as a journal gives it back: without its secrets, and with broken UTF-8 replaced.
func (s *Service) asStored(parts []model.Part) (stored []model.Part, _ error) {
	data, err := plainjson.Marshal(parts)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(s.RedactJSON(data), &stored)
	return stored, err
}
