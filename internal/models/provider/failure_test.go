package provider_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
)

func refuse(status int, body string, header ...string) answer {
	a := answer{Status: status, Body: body, Header: http.Header{}}
	if header != nil {
		a.Header.Set(header[0], header[1])
	}
	return a
}

func TestRefusalsAreSortedByTheirRemedy(t *testing.T) {
	cases := []struct {
		answer answer
		fault  model.Fault
		wait   time.Duration
		window int
		says   string
	}{
		{answer: refuse(429, "slow down", "Retry-After", "2"), fault: model.Transient, wait: 2 * time.Second, says: "HTTP 429: slow down"},
		{answer: refuse(429, "", "Retry-After-Ms", "1500"), fault: model.Transient, wait: 1500 * time.Millisecond},
		{answer: refuse(503, "", "Retry-After", "1e99"), fault: model.Transient, wait: 7 * 24 * time.Hour},
		{answer: refuse(503, "", "Retry-After", "Wed, 21 Oct 2015 07:28:00 GMT"), fault: model.Transient},
		{answer: refuse(429, `{"error":{"message":"check your plan and billing","details":[{"retryDelay":"38.5s"}]}}`), fault: model.Transient, wait: 38500 * time.Millisecond},
		{answer: refuse(429, `{"error":{"message":"Please try again in 1m2s."}}`), fault: model.Transient, wait: 62 * time.Second},
		{answer: refuse(429, `{"error":{"details":[{"quotaId":"RequestsPerDayPerProject"},{"retryDelay":"3s"}]}}`), fault: model.Permanent},
		{answer: refuse(429, `{"error":{"type":"insufficient_quota"}}`), fault: model.Permanent},
		{answer: refuse(429, `{"error":{"message":"check your plan and billing","details":[{"quotaId":"RequestsPerMinute"}]}}`), fault: model.Transient},
		{answer: refuse(429, "Please retry after 6 seconds."), fault: model.Transient, wait: 6 * time.Second},
		{answer: refuse(429, `{"error":{"code":"project_spend_limit_exceeded"}}`), fault: model.Permanent},
		{answer: refuse(429, `{"error":{"code":"organization_usage_limit_exceeded"}}`), fault: model.Permanent},
		{answer: refuse(429, `{"error":{"code":"billing_not_active"}}`), fault: model.Permanent},
		{answer: refuse(429, `{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}`), fault: model.Permanent},
		{answer: refuse(429, "The project has exceeded its monthly spending cap."), fault: model.Permanent},
		{answer: refuse(429, "Request too large on tokens per min."), fault: model.Overflow},
		{answer: refuse(400, `{"error":{"code":"tool_use_failed"}}`), fault: model.Transient},
		{answer: refuse(400, `{"error":{"type":"exceed_context_size_error","n_ctx":2048}}`), fault: model.Overflow, window: 2048},
		{answer: refuse(422, "`inputs` tokens + `max_new_tokens` must be <= 4096"), fault: model.Overflow},
		{answer: refuse(400, "Range of input length should be [1, 30720]"), fault: model.Overflow},
		{answer: refuse(402, "no credit"), fault: model.Permanent},
		{answer: refuse(402, "", "Retry-After", "1"), fault: model.Transient, wait: time.Second},
		{answer: refuse(529, ""), fault: model.Transient},
		{answer: refuse(408, ""), fault: model.Transient},
		{answer: refuse(500, "", "X-Should-Retry", "false"), fault: model.Permanent},
		{answer: refuse(502, "<html>\n\x1b[31mBad gateway"), fault: model.Transient, says: "<html> [31mBad gateway"},
		{answer: refuse(401, `{"error":{"message":"Wrong key."}}`), fault: model.Permanent, says: "Wrong key.; check the API key"},
		{answer: refuse(404, "404 page not found"), fault: model.Permanent, says: "/v1"},
		{answer: refuse(200, "<!doctype html>\n<title>Sign in</title>"), fault: model.Permanent, says: "Sign in"},
		{answer: refuse(200, `{"error":"Unexpected endpoint"}`), fault: model.Permanent, says: "Unexpected endpoint"},
		{answer: refuse(200, `{"status":"ok"}`), fault: model.Permanent, says: "not a model's reply"},
		{answer: refuse(400, "Invalid 'tools': array too long."), fault: model.Permanent},
		{answer: refuse(400, "Invalid 'messages': array too long."), fault: model.Overflow},
		{answer: refuse(400, "prompt token count of 9000 exceeds the limit of 8192"), fault: model.Overflow},
		{answer: refuse(400, "Input length 9000 exceeds the maximum allowed input length of 8192 tokens."), fault: model.Overflow},
		{answer: refuse(400, "This model's maximum prompt length is 8192 but the request contains 9000 tokens."), fault: model.Overflow, window: 8192},
		{answer: refuse(413, ""), fault: model.Overflow},
		{answer: refuse(400, `{"error":{"code":"context_length_exceeded"}}`), fault: model.Overflow},
		{answer: refuse(400, `prompt is too long: 9000 tokens > 8000 maximum`), fault: model.Overflow, window: 8000},
		{answer: refuse(400, `This model's maximum context length is 4097 tokens.`), fault: model.Overflow, window: 4097},
		{answer: refuse(400, `The input token count (9000) exceeds the maximum number of tokens allowed (8192).`), fault: model.Overflow, window: 8192},
		{answer: refuse(400, "input length and `max_tokens` exceed context limit"), fault: model.Overflow},
	}
	eachService(t, func(t *testing.T, v service) {
		for _, c := range cases {
			s, m := v.serve(t, c.answer)
			err := failure(t, m, ask("Go."), c.fault)
			equal(t, err.RetryAfter, c.wait)
			contains(t, err.Message, s.URL, c.says)
			equal(t, len(s.Requests()), 1)
			if c.window > 0 {
				equal(t, m.Info().ContextWindow, c.window)
			}
		}
	})
}

func TestAFilteredPromptIsNamedAsAFilteredReplyIs(t *testing.T) {
	_, m := datedAzure.serve(t, refuse(400, `{"error":{"code":"content_filter","message":"It was filtered."}}`))
	equal(t, failure(t, m, ask("Go."), model.Permanent).Code, "content_filter")
}

var whole = answer{Text: "Some text.", Calls: []call{{ID: "a", Name: "read", Arguments: `{"path":"a"}`}}}

// unfinished returns a stream up to the line with its stop reason.
func unfinished(format wiretest.Format) string {
	body := wiretest.Stream(format, whole)
	end := map[wiretest.Format]string{
		wiretest.Chat: `"finish_reason":"`, wiretest.Responses: "response.completed", wiretest.Anthropic: "message_delta",
		wiretest.Gemini: "finishReason", wiretest.Ollama: "done_reason",
	}[format]
	before, _, _ := strings.Cut(body, end)
	return body[:strings.LastIndexByte(before, '\n')+1]
}

func TestAReplyThatDidNotFinishIsNeverASuccess(t *testing.T) {
	eachFormat(t, func(t *testing.T, format wiretest.Format) {
		start := unfinished(format)
		bodies := []string{"data: [DONE]\n\n", start, start + "data: [DONE]\n\n", wiretest.Stream(format, answer{Calls: []call{{ID: "a", Arguments: "{}"}}})}
		for cut := 0; cut < len(start); cut += 23 {
			bodies = append(bodies, start[:cut])
		}
		for _, body := range bodies {
			_, m := serve(t, format, refuse(200, body))
			_ = failure(t, m, ask("Go."), model.Transient)
		}
	})
}

func TestAnErrorInMidStreamCountsAsItsStatusWould(t *testing.T) {
	eachService(t, func(t *testing.T, v service) {
		for chunk, fault := range map[string]model.Fault{
			`{"error":{"code":502,"message":"it failed"}}`:                               model.Transient,
			`{"error":"it failed"}`:                                                      model.Transient,
			`{"type":"error","error":{"type":"overloaded_error","message":"it failed"}}`: model.Transient,
			`{"type":"error","code":"invalid_prompt","message":"it failed"}`:             model.Permanent,
			`{"error":{"code":"credit_balance_exhausted","message":"it failed"}}`:        model.Permanent,
			`{"error":{"code":402,"message":"it failed"}}`:                               model.Permanent,
			`{"error":{"code":"context_length_exceeded","message":"it failed"}}`:         model.Overflow,
		} {
			if v.format != wiretest.Ollama {
				chunk = events(chunk)
			}
			_, m := v.serve(t, answer{Body: unfinished(v.format) + chunk})
			contains(t, failure(t, m, ask("Go."), fault).Message, "it failed")
		}
	})
}

func TestAFailureThatIsSpelledAsAnEndingIsTriedAgain(t *testing.T) {
	for body, format := range map[string]wiretest.Format{
		events(finish("error")): wiretest.Chat,
		events(`{"choices":[{"finish_reason":"stop","native_finish_reason":"MALFORMED_FUNCTION_CALL"}]}`): wiretest.Chat,
		events(`{"choices":[{"finish_reason":"stop","error":{"code":502}}]}`):                             wiretest.Chat,
		events(delta(`"content":"a"`), `{"choices":[{"del`, finish("stop")):                               wiretest.Chat,
		"event: error\ndata: upstream died\n\n" + events(finish("stop")):                                  wiretest.Chat,
		events(`{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]}`):                             wiretest.Gemini,
		events(`{"type":"response.failed","response":{"error":{"code":"server_error"}}}`):                 wiretest.Responses,
	} {
		_, m := serve(t, format, answer{Body: body})
		_ = failure(t, m, ask("Go."), model.Transient)
	}
}

func TestAnOversizedOrOverNestedReplyIsRefused(t *testing.T) {
	for body, fault := range map[string]model.Fault{
		"data: " + strings.Repeat("x", 17<<20):                                          model.Permanent,
		strings.Repeat(events(delta(`"content":"`+strings.Repeat("x", 1<<20)+`"`)), 17): model.Permanent,
		events(`{"choices":` + strings.Repeat("[", 8<<20)):                              model.Transient,
	} {
		_, m := serve(t, wiretest.Chat, answer{Body: body})
		_ = failure(t, m, ask("Go."), fault)
	}
}

func handled(t *testing.T, handler http.HandlerFunc) provider.Config {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return provider.Config{Provider: "openai-compat", Model: "test", BaseURL: s.URL}
}

// hangs sends a body and then nothing, until the client leaves.
func hangs(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if body != "" {
			_, _ = io.WriteString(w, body)
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
	}
}

func TestSilenceEndsAnAttempt(t *testing.T) {
	eachFormat(t, func(t *testing.T, format wiretest.Format) {
		for _, body := range []string{"", unfinished(format)} {
			_, c := service{format: format}.start(t)
			c.BaseURL, c.IdleTimeout = handled(t, hangs(body)).BaseURL, 50*time.Millisecond
			contains(t, failure(t, open(t, c), ask("Go."), model.Transient).Message, "sent nothing for 50ms")
		}
	})
}

func TestAWholeReplyDoesNotWaitForTheServerToHangUp(t *testing.T) {
	m := open(t, handled(t, hangs(wiretest.Stream(wiretest.Chat, answer{Text: "Hi"}))))
	equal(t, summary(complete(t, m, ask("Go."))), "Hi | end")
}

func TestCancellingReturnsTheContextsError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	req := ask("Go.")
	req.OnDelta = func(model.Delta) { cancel() }
	if _, err := open(t, handled(t, hangs(unfinished(wiretest.Chat)))).Complete(ctx, req); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	elsewhere, _ := serve(t, wiretest.Anthropic, answer{})
	_, m := serve(t, wiretest.Anthropic, refuse(307, "", "Location", elsewhere.URL+"/v1/messages"))
	contains(t, failure(t, m, ask("Go."), model.Permanent).Message, elsewhere.URL)
	equal(t, len(elsewhere.Requests()), 0)
}

func TestOneConnectionServesEveryTurn(t *testing.T) {
	var opened atomic.Int32
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, wiretest.Stream(wiretest.Chat, whole))
		w.(http.Flusher).Flush()
	}))
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	s.Start()
	defer s.Close()
	m := open(t, provider.Config{Provider: "openai-compat", Model: "test", BaseURL: s.URL})
	for range 20 {
		complete(t, m, ask("Go."))
	}
	equal(t, opened.Load(), 1)
}

func TestARateLimitHoldsBackTheOtherRuns(t *testing.T) {
	s, m := serve(t, wiretest.Chat, refuse(429, "", "Retry-After", "3600"), answer{})
	_ = failure(t, m, ask("One run."), model.Transient)
	if wait := failure(t, m, ask("Another."), model.Transient).RetryAfter; wait < 30*time.Minute {
		t.Errorf("it was told to wait %s", wait)
	}
	equal(t, len(s.Requests()), 1)
}

func TestARequestPastTheCapWaitsItsTurn(t *testing.T) {
	s, _ := serve(t, wiretest.Chat, answer{Text: "Hi"})
	c, first := s.Config(), ask("First.")
	c.MaxInFlight = 1
	m := open(t, c)
	first.OnDelta = func(model.Delta) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if _, err := m.Complete(ctx, ask("Meanwhile.")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a second request in flight: %v", err)
		}
	}
	complete(t, m, first)
	complete(t, m, ask("Afterwards."))
	equal(t, len(s.Requests()), 2)
}
