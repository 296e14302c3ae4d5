package service

import (
	"context"

	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/model"
)

// What Complete takes and returns.
type (
	// Question asks a model for one reply, outside any run.
	Question = modelcall.Question
	// Answer is the reply to a Question, and the model that wrote it.
	Answer = modelcall.Answer
	// ModelFailure is why one model gave no answer.
	ModelFailure = modelcall.Failure
	// ModelFailures is the error of a Question that no model answered.
	ModelFailures = modelcall.Failures
)

// Complete asks an alias, and then its fallbacks, for one reply. The front end chooses
// which aliases it offers. Secrets are removed both ways, and each attempt is priced and reported.
// No queue bounds these calls, so each takes a place as Hold does.
func (s *Service) Complete(ctx context.Context, user User, alias string, q Question) (*Answer, error) {
	if !user.MayAsk(alias) {
		return nil, Refuse(Forbidden, "this user may not ask the model directly")
	}
	if err := user.checkNamed(); err != nil {
		return nil, err
	}
	ctx, release, err := s.Hold(ctx, user)
	if err != nil {
		return nil, err
	}
	defer release()
	models, err := s.config.Models(alias)
	if err != nil {
		// The pack is at fault, as when it lacks a key. The request is not.
		unusable := &model.Error{Fault: model.Permanent, Message: s.Redact(err.Error())}
		return nil, ModelFailures{{Model: alias, Error: unusable}}
	}
	return s.runner.Calls.Ask(ctx, user.owner(), models, q)
}
