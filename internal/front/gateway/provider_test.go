package gateway_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
)

// behind returns a gateway whose alias is an OpenAI model that a handler serves.
func behind(t *testing.T, name string, handler http.HandlerFunc) *rig {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	config := provider.Config{Name: "smart", Provider: "openai", Model: name, BaseURL: s.URL + "/tenant/v1", APIKey: "k"}
	return newRig(t, loop.Agent{}, must(provider.New(config)))
}

func apiError(t *testing.T, err error) *openai.Error {
	t.Helper()
	e, ok := errors.AsType[*openai.Error](err)
	if !ok {
		t.Fatalf("got %v, want an error from the gateway", err)
	}
	return e
}

func TestAProvidersPauseIsA429WhileItLasts(t *testing.T) {
	var requests atomic.Int32
	r := behind(t, "gpt-4o", func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	for _, streamed := range []bool{false, false, true} {
		_, err := r.complete(streamed, chat("smart"), noRetries)
		expectError(t, err, 429, "rate_limit_exceeded", "smart: ")
		equal(t, len(apiError(t, err).Response.Header.Get("Retry-After")), len("3600"))
	}
	equal(t, requests.Load(), 1)
	contains(t, r.runner.Calls.Health.Of("smart").Summary(), "HTTP 429")
}

func TestAClientIsNotHeldAndItsRetriesDoNotMakeAModelDown(t *testing.T) {
	r := newRig(t, loop.Agent{}, fake{"smart", func(_ context.Context, req *model.Request) (*model.Reply, error) {
		equal(t, req.NoWait, true)
		return nil, &model.Error{Fault: model.Transient, Status: 429, Code: model.NotWaited}
	}})
	_, err := r.complete(false, chat("smart"), noRetries)
	expectError(t, err, 429, "rate_limit_exceeded", "")
	equal(t, r.runner.Calls.Health.Of("smart").Failures, 0)
}

func TestAFieldThatOnlyChatTakesIsRefusedByNameWhereChatIsRefused(t *testing.T) {
	const tools = `"tools":[{"type":"function","function":{"name":"a"}}],`
	// By its name, the first is asked through Responses first, and the second through chat.
	for _, name := range []string{"gpt-5.5", "ours"} {
		r := behind(t, name, func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			format := wiretest.Chat
			if strings.HasSuffix(req.URL.Path, "/responses") {
				format = wiretest.Responses
			} else if gjson.GetBytes(body, "tools").Exists() {
				http.Error(w, refuses("Function tools are not supported here. Please use /v1/responses instead.").Body, http.StatusBadRequest)
				return
			}
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, wiretest.Stream(format, wiretest.Answer{Text: "Hi."}))
		})
		for _, field := range []string{"seed", "frequency_penalty", "presence_penalty"} {
			expectError(t, r.post("smart", tools+`"`+field+`":1`), 400, "unsupported_parameter", "leave "+field+" out")
			equal(t, r.post("smart", `"`+field+`":1`), nil)
		}
		equal(t, r.post("smart", tools+`"top_p":0.5`), nil)
	}
}

func TestAnErrorDoesNotSayWhereTheProviderIs(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"smart: HTTP 400: No.": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "No.", http.StatusBadRequest) },
		"smart: HTTP 307: redirects are not followed; check base_url": func(w http.ResponseWriter, req *http.Request) {
			http.Redirect(w, req, "http://"+req.Host+"/moved", http.StatusTemporaryRedirect)
		},
		"smart: the connection to its server failed": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		r := behind(t, "gpt-4o", handler)
		_, err := r.complete(false, chat("smart"), noRetries)
		equal(t, apiError(t, err).Message, want)
		contains(t, (<-r.called).Message, "/tenant/v1/chat/completions") // its span is for the operator
	}
}

func TestACostThatIsNotKnownIsNull(t *testing.T) {
	answer := wiretest.Answer{Text: "Hi.", Usage: model.Usage{InputTokens: 1000, OutputTokens: 100}}
	for name, want := range map[string]gjson.Type{"gpt-4o": gjson.Number, "unheard-of": gjson.Null} {
		m, _ := served(t, wiretest.Chat, name, answer)
		r := newRig(t, loop.Agent{}, m)
		for _, asked := range []string{"smart", "agent/helper"} {
			cost := gjson.Get(must(r.complete(false, chat(asked))).RawJSON(), "usage.cost_usd")
			equal(t, cost.Exists(), true)
			equal(t, cost.Type, want)
		}
	}
}
