// Package web holds what the front ends on HTTP share: routes and the checks before them,
// one error shape, JSON bodies, and server-sent events.
package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/suggest"
)

// Error is a refusal or a failure, as a client is told of it.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`

	Status     int           `json:"-"`
	RetryAfter time.Duration `json:"-"`
}

func (e *Error) Error() string { return e.Message }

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

// retrySoon is the Retry-After of a request that may be sent again as it is.
const retrySoon = time.Second

// ErrStoreDown answers while the store cannot be read. It names no host.
var ErrStoreDown = &Error{
	Status:     http.StatusServiceUnavailable,
	Code:       "store_unavailable",
	Message:    "the store cannot be reached: send the request again later",
	RetryAfter: retrySoon,
}

// statuses has the status of each refusal that is no 400.
var statuses = map[service.Code]int{
	service.Unauthorized:        http.StatusUnauthorized,
	service.Forbidden:           http.StatusForbidden,
	service.LimitTooHigh:        http.StatusForbidden,
	service.ForeignHost:         http.StatusForbidden,
	service.ForeignOrigin:       http.StatusForbidden,
	service.NotFound:            http.StatusNotFound,
	service.AgentNotFound:       http.StatusNotFound,
	service.AlreadyDecided:      http.StatusConflict,
	service.ThreadBusy:          http.StatusConflict,
	service.RunBusy:             http.StatusConflict,
	service.RunEnded:            http.StatusConflict,
	service.NoModel:             http.StatusConflict,
	service.TooManyMessages:     http.StatusConflict,
	service.NotResumable:        http.StatusConflict,
	service.KeyReused:           http.StatusUnprocessableEntity,
	service.TooManyRuns:         http.StatusTooManyRequests,
	service.QueueFull:           http.StatusTooManyRequests,
	service.BudgetExceeded:      http.StatusTooManyRequests,
	service.ProviderUnavailable: http.StatusServiceUnavailable,
	service.Draining:            http.StatusServiceUnavailable,
}

// Known returns err as an Error if it is one, or a refusal of the service. It returns nil for a fault.
func Known(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	refusal := service.RefusalOf(err)
	if refusal == nil {
		return nil
	}
	e := Errorf(cmp.Or(statuses[refusal.Code], http.StatusBadRequest), string(refusal.Code), "%v", refusal)
	if refusal.Transient() {
		e.RetryAfter = retrySoon
	}
	if !refusal.RetryAt.IsZero() {
		e.RetryAfter = max(time.Until(refusal.RetryAt), retrySoon)
	}
	return e
}

// Explain words any error for a client, without secrets. It tells a store that is down, which
// is transient, from a fault that is not.
func Explain(ctx context.Context, svc *service.Service, err error) *Error {
	e := Known(err)
	switch {
	case e != nil:
	case ctx.Err() != nil: // if anyone still listens, it is the server that ended the request
		return Known(service.ErrDraining)
	case svc.Ping(ctx) != nil:
		return ErrStoreDown
	default:
		e = Errorf(http.StatusInternalServerError, "internal", "%v", err)
	}
	clean := *e
	clean.Message = svc.Redact(e.Message)
	return &clean
}

// WriteError answers with e.
func WriteError(w http.ResponseWriter, e *Error) {
	if e.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int((e.RetryAfter+time.Second-1)/time.Second)))
	}
	if e.Status == http.StatusUnauthorized && w.Header().Get("WWW-Authenticate") == "" {
		w.Header().Set("WWW-Authenticate", `Bearer realm="troupe"`)
	}
	_ = WriteJSON(w, e.Status, ErrorBody{e}) // two strings always encode
}
