package gateway_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/model"
)

func TestAnErrorTellsTheClientWhatMayHelp(t *testing.T) {
	var (
		invalid  = &model.Error{Fault: model.Permanent, Status: 400}
		badKey   = &model.Error{Fault: model.Permanent, Status: 401}
		noCredit = &model.Error{Fault: model.Permanent, Status: 429}
		tooLong  = &model.Error{Fault: model.Overflow, Status: 413}
		limited  = &model.Error{Fault: model.Transient, Status: 429, RetryAfter: 1500 * time.Millisecond}
		down     = &model.Error{Fault: model.Transient, Status: 500}
	)
	for _, c := range []struct {
		failures []error
		want     string // the status, the code, Retry-After and X-Should-Retry
	}{
		{[]error{invalid}, "400 invalid_request  false"},
		{[]error{tooLong}, "400 context_length_exceeded  false"},
		{[]error{badKey}, "502 model_failed  false"},
		{[]error{noCredit}, "429 insufficient_quota  false"},
		{[]error{limited}, "429 rate_limit_exceeded 2 "},
		{[]error{down}, "503 model_unavailable  "},
		{[]error{badKey, invalid}, "400 invalid_request  false"},
		{[]error{invalid, limited, down}, "429 rate_limit_exceeded 2 "},
	} {
		var models []model.Model
		for i, failure := range c.failures {
			models = append(models, speaks(fmt.Sprint(i), failure))
		}
		r := newRig(t, loop.Agent{}, models...)
		for _, streamed := range []bool{false, true} {
			_, err := r.complete(streamed, chat("smart"), noRetries)
			e, ok := errors.AsType[*openai.Error](err)
			if !ok {
				t.Fatalf("got %v, want %s", err, c.want)
			}
			header := e.Response.Header
			equal(t, fmt.Sprintf("%d %s %s %s", e.StatusCode, e.Code, header.Get("Retry-After"), header.Get("X-Should-Retry")), c.want)
		}
	}
}
