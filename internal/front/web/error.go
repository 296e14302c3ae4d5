// Package web holds what the API and the gateway share: one error shape, JSON bodies,
// server-sent events, and a run's events merged with its token deltas.
package web

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/store"
)

// Error is a refusal or a failure, as a client is told of it.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`

	Status     int           `json:"-"`
	RetryAfter time.Duration `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// Is makes a refusal that passes a runner.ErrBusy, for front ends that know no HTTP.
func (e *Error) Is(target error) bool { return target == runner.ErrBusy && e.RetryAfter > 0 }

// ErrorBody is the body of every answer with a status of 400 or more.
type ErrorBody struct {
	Error *Error `json:"error"`
}

// Errorf returns an Error.
func Errorf(status int, code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalid returns the Error for a request that its sender can fix.
func Invalid(format string, args ...any) *Error {
	return Errorf(http.StatusBadRequest, "invalid_request", format, args...)
}

// Unknown returns the Error for a name, of an agent or a model, that is not among those known.
func Unknown(kind, name string, known []string) *Error {
	e := Errorf(http.StatusNotFound, kind+"_not_found", "there is no %s %.100q", kind, name)
	if near, ok := suggest.Nearest(name, known); ok {
		e.Message += fmt.Sprintf(": did you mean %q?", near)
	}
	return e
}

// Later returns the Error for a request that may be sent again as it is.
func Later(status int, code, format string, args ...any) *Error {
	e := Errorf(status, code, format, args...)
	e.RetryAfter = time.Second
	return e
}

// Known translates the errors that the runner and the store have names for. It returns nil for others.
func Known(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	for _, known := range []struct {
		err    error
		status int
		code   string
	}{
		{runner.ErrInvalid, http.StatusBadRequest, "invalid_request"},
		{runner.ErrForbidden, http.StatusForbidden, "forbidden"},
		{store.ErrNotFound, http.StatusNotFound, "not_found"},
		{store.ErrAnswered, http.StatusConflict, "already_decided"},
		{store.ErrThread, http.StatusConflict, "thread_busy"},
		{store.ErrOwned, http.StatusConflict, "run_busy"},
	} {
		if errors.Is(err, known.err) {
			return Errorf(known.status, known.code, "%v", err)
		}
	}
	return nil
}

// WriteError answers with e.
func WriteError(w http.ResponseWriter, e *Error) {
	if e.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int((e.RetryAfter+time.Second-1)/time.Second)))
	}
	if e.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="troupe"`)
	}
	_ = WriteJSON(w, e.Status, ErrorBody{e}) // two strings always encode
}
