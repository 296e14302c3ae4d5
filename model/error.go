package model

import (
	"errors"
	"time"
)

// Error is a failed attempt that says what may help. Any other error counts as [Permanent].
type Error struct {
	Fault      Fault
	Message    string        // the cause and, where there is one, the fix
	RetryAfter time.Duration // the wait that the provider asked for, if any
	Status     int           // the HTTP status of the provider's refusal, if any
	// Public is Message without the endpoint's address, for those who only call the model and do not
	// run it. If it is empty, they are shown Message.
	Public string
	// Code names the cause. A run that a Permanent failure ends has this error code
	// in place of model_error, and Message as it stands.
	Code string
	// Usage is what the provider had counted before the attempt failed. If the provider took
	// the request but gave no count, set Estimated, and the tokens are estimated.
	Usage Usage
	// Concessions are what the Model could do without to get past a refusal. It lists one if it knows
	// the cause, and otherwise every suspect, the likeliest first. The caller then tries again at
	// once, and finds out which are needed. Fault says what to do if none of them helps.
	Concessions []Concession
}

func (e *Error) Error() string { return e.Message }

// NotWaited is the [Error.Code] of an attempt that, but for [Request.NoWait], would have waited and been sent.
// It does not count against the model's health.
const NotWaited = "not_waited"

// Fault sorts failures by their remedy.
type Fault string

// The faults.
const (
	Transient Fault = "transient" // the same request may work later
	Overflow  Fault = "overflow"  // a shorter request may work
	Permanent Fault = "permanent" // only another model, or a person, can help
)

// ErrAskCaller is returned by a Model that stands for the MCP caller's. The run
// then waits until its caller supplies the reply.
var ErrAskCaller = errors.New("the caller's model writes this reply")

// AskCallerWithin is [ErrAskCaller] with a limit on the wait. Zero is the default limit.
type AskCallerWithin time.Duration

func (AskCallerWithin) Error() string { return ErrAskCaller.Error() }
func (AskCallerWithin) Unwrap() error { return ErrAskCaller }
