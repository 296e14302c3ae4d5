package service

import (
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/store"
)

// Code names the reason for a Refusal. Clients see it, so it never changes.
type Code string

// The codes.
const (
	Invalid         Code = "invalid_request"
	Unauthorized    Code = "unauthorized"
	Forbidden       Code = "forbidden"
	LimitTooHigh    Code = "limit_too_high"
	ForeignHost     Code = "foreign_host"
	ForeignOrigin   Code = "foreign_origin"
	NotFound        Code = "not_found"
	AgentNotFound   Code = "agent_not_found"
	AlreadyDecided  Code = "already_decided"
	ThreadBusy      Code = "thread_busy"
	RunBusy         Code = "run_busy"
	RunEnded        Code = "run_ended"
	NoModel         Code = "run_has_no_model"
	TooManyMessages Code = "too_many_messages"
	NotResumable    Code = "not_resumable"
	KeyReused       Code = "idempotency_key_reused"
	TooManyRuns     Code = "too_many_runs"
	QueueFull       Code = "queue_full"
	BudgetExceeded  Code = "budget_exceeded"
	Draining        Code = "draining"

	ProviderUnavailable Code = "identity_provider_unavailable"
)

// sentinels pairs codes with the errors by which the engine, the store and Go programs know them.
var sentinels = []struct {
	code Code
	err  error
}{
	{Invalid, runner.ErrInvalid},
	{NotFound, store.ErrNotFound},
	{AlreadyDecided, store.ErrAnswered},
	{ThreadBusy, store.ErrThread},
	{RunBusy, store.ErrOwned},
	{RunEnded, store.ErrEnded},
	{NoModel, runner.ErrNoModel},
}

// Refusal is an error that lies with the request or the moment. Any other error is a fault of the server.
type Refusal struct {
	Code    Code
	Message string
	// RetryAt is when the same request may succeed, if that is known.
	RetryAt time.Time
	cause   error
}

// Refuse returns a Refusal.
func Refuse(code Code, format string, args ...any) *Refusal {
	r := &Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
	for _, s := range sentinels {
		if s.code == code {
			r.cause = s.err
		}
	}
	return r
}

func (r *Refusal) Error() string { return r.Message }
func (r *Refusal) Unwrap() error { return r.cause }

// Transient reports whether nothing was started, and the same request may succeed in a moment.
func (r *Refusal) Transient() bool {
	return r.Code == TooManyRuns || r.Code == QueueFull || r.Code == Draining || r.Code == ProviderUnavailable
}

// CodeOf returns the reason why a request was refused. It is empty for a fault, and for nil.
func CodeOf(err error) Code {
	if r := RefusalOf(err); r != nil {
		return r.Code
	}
	return ""
}

// RefusalOf returns an error of the service as a Refusal, or nil if it is a fault.
func RefusalOf(err error) *Refusal {
	if _, ok := errors.AsType[concealed](err); ok {
		return nil
	}
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r
	}
	if exceeded, ok := errors.AsType[*budget.ExceededError](err); ok {
		return &Refusal{Code: BudgetExceeded, Message: err.Error(), RetryAt: exceeded.Renews, cause: err}
	}
	for _, s := range sentinels {
		if errors.Is(err, s.err) {
			return &Refusal{Code: s.code, Message: err.Error(), cause: err}
		}
	}
	return nil
}

// ErrFinished is wrapped by the refusal to resume a run that has ended for good.
var ErrFinished = runner.ErrFinished

// ErrDraining refuses new work, and ends a wait for a run, once the process is shutting down.
var ErrDraining error = Refuse(Draining, "this server is shutting down: send the request again")

func noAgent(name string, known []string) error {
	if near, ok := suggest.Nearest(name, known); ok {
		return Refuse(AgentNotFound, "there is no agent %.100q: did you mean %q?", name, near)
	}
	return Refuse(AgentNotFound, "there is no agent %.100q", name)
}
