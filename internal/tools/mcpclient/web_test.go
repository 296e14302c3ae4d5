package mcpclient

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/tool"
)

func webRig(t testing.TB, s *site) *rig { return newRig(t, Server{Name: "s", URL: newSite(t, s).URL}) }

func TestACallCarriesItsKeyItsTraceAndTheConfiguredHeaders(t *testing.T) {
	s := newSite(t, new(site))
	s.intercept(func(_ http.ResponseWriter, r *http.Request, _ string) bool {
		contains(t, r.Header.Get("Authorization"), "Bearer key")
		return false
	})
	trace := func(context.Context, *tool.Call) map[string]any { return map[string]any{"traceparent": "00-ab"} }
	r := newRigWith(t, Options{Meta: trace}, Server{Name: "s", URL: s.URL + "?key=hidden", Headers: map[string]string{"authorization": "Bearer key"}})
	result, err := r.Call(t.Context(), &tool.Call{Name: "s__meta", Key: "k1"})
	contains(t, fmt.Sprint(result, err), `"troupe/call-id":"k1"`, `"traceparent":"00-ab"`)
	if target := r.States()[0].Target; target != s.URL {
		t.Errorf("the target is shown as %s", target)
	}
}

func TestHeadersNeverFollowARedirectToAnotherOrigin(t *testing.T) {
	s, other := newSite(t, new(site)), newSite(t, new(site))
	s.intercept(func(w http.ResponseWriter, r *http.Request, _ string) bool {
		http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		return true
	})
	r := newRig(t, Server{Name: "s", URL: s.URL, Headers: map[string]string{"X-Key": "k"}})
	if err := r.Health(t.Context())[0].Err; err == nil || other.connections.Load() > 0 {
		t.Errorf("got %v after %d connections", err, other.connections.Load())
	}
}

func TestAForgottenSessionIsOpenedAgainAndTheCallSentOnce(t *testing.T) {
	on(t, framings[1:], func(t *testing.T, w way) {
		for _, status := range []int{http.StatusNotFound, http.StatusBadRequest, http.StatusUnauthorized, http.StatusGone} {
			r, s := w.start(t, "")
			s.staleStatus = status
			r.names()
			s.session.Add(1)
			contains(t, r.text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
			if s.calls.Load() != 1 {
				t.Errorf("after %d, the tool ran %d times", status, s.calls.Load())
			}
		}
	})
}

func TestASessionThatOnlyGetsSomeOtherErrorIsReplaced(t *testing.T) {
	on(t, framings[1:], func(t *testing.T, w way) {
		for status, lost := range map[int]int{http.StatusServiceUnavailable: 2, http.StatusInternalServerError: 1, http.StatusForbidden: 1} {
			r, s := w.start(t, "")
			s.staleStatus = status
			r.names()
			s.session.Add(1)
			for range lost {
				if result, err := r.try("s__echo", `{}`); err == nil && !result.IsError {
					t.Errorf("a call that got %d succeeded", status)
				}
			}
			contains(t, r.text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
		}
	})
}

// failOnce has the site answer its next request for a tools/ method with the status that is stored.
func failOnce(s *site) *atomic.Int32 {
	status := new(atomic.Int32)
	s.intercept(func(w http.ResponseWriter, _ *http.Request, body string) bool {
		code := 0
		if strings.Contains(body, `"tools/`) {
			code = int(status.Swap(0))
		}
		if code != 0 {
			http.Error(w, "a proxy says no", code)
		}
		return code != 0
	})
	return status
}

func TestAnHTTPErrorCostsOneCallAndSaysWhetherItMayHaveRun(t *testing.T) {
	on(t, webWays, func(t *testing.T, w way) {
		r, s := w.start(t, "")
		status := failOnce(s)
		status.Store(http.StatusServiceUnavailable)
		if !r.has("s__echo") {
			t.Fatalf("one transient error cost the list: %s", &r.warnings)
		}
		before := r.session()
		notStarted := map[int32]bool{403: true, 413: true, 429: true, 500: false, 503: false}
		if !s.legacy { // where 200 only accepts the request
			notStarted[200] = false
		}
		for code, notStarted := range notStarted {
			status.Store(code)
			contains(t, r.failure("s__echo", `{}`, notStarted), strconv.Itoa(int(code)), "a proxy says no")
			contains(t, r.text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
		}
		if r.session() != before {
			t.Error("the session was lost")
		}
	})
}

func TestAnOlderWebServerIsReachedWhateverItDoesWithTheProbe(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{
		"silence":  func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"hangs up": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"accepts":  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) },
		"breaks":   func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) },
		"empty stream": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
		},
		"names no request": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Server not initialized"}}`, http.StatusBadRequest)
		},
		"makes up an ID": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"jsonrpc":"2.0","id":"server-error","error":{"code":-32600,"message":"Missing session ID"}}`, http.StatusBadRequest)
		},
	} {
		s := new(site)
		r := webRig(t, s)
		r.pace.probe = 100 * time.Millisecond
		s.intercept(func(w http.ResponseWriter, r *http.Request, body string) bool {
			probe := strings.Contains(body, methodDiscover)
			if probe {
				answer(w, r)
			}
			return probe
		})
		if h := r.Health(t.Context())[0]; h.Err != nil || h.Protocol != mcpwire.Protocol2025 {
			t.Errorf("%s: %+v", name, h)
		}
	}
}

func TestAConnectionThatBreaksDuringACallFailsItAsUnknownAndItIsNotSentAgain(t *testing.T) {
	on(t, webWays, func(t *testing.T, w way) {
		r, s := w.start(t, "")
		r.servers[0].Timeout = time.Hour
		var breaker sync.WaitGroup
		breaker.Go(func() {
			eventually(t, "the call arrives", func() bool { return s.calls.Load() > 0 })
			s.CloseClientConnections()
		})
		r.failure("s__hang", `{"n":1}`, false)
		if breaker.Wait(); s.calls.Load() != 1 {
			t.Errorf("the tool ran %d times", s.calls.Load())
		}
		eventually(t, "it takes calls again", func() bool { _, err := r.try("s__echo", `{}`); return err == nil })
	})
}

func TestAnAnswerThatBreaksOffHalfWayIsResumed(t *testing.T) {
	s := new(site)
	r := webRig(t, s)
	var answer atomic.Value
	s.intercept(func(w http.ResponseWriter, r *http.Request, body string) bool {
		var call message
		switch _ = json.Unmarshal([]byte(body), &call); {
		case call.Method == methodCallTool:
			whole := fmt.Sprintf("id: 2\ndata: {\"jsonrpc\":\"2.0\",\"id\":%s,\"result\":%s}\n\n", call.ID, textResult("all of it"))
			answer.Store(whole)
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "id: 1\nretry: 1\ndata:\n\n", whole[:len(whole)-10])
		case r.Header.Get("Last-Event-ID") == "1":
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, answer.Load())
		default:
			return false
		}
		return true
	})
	contains(t, r.text(nil, "s__echo", `{}`), "all of it")
}

func TestAServerThatWasDownComesBack(t *testing.T) {
	s := new(site)
	r := webRig(t, s)
	s.intercept(func(http.ResponseWriter, *http.Request, string) bool { panic(http.ErrAbortHandler) })
	if names := r.names(); len(names) > 0 {
		t.Fatal(names)
	}
	s.before.Store(nil)
	eventually(t, "its tools are back", func() bool { return r.has("s__echo") })

	r = newRig(t, Server{Name: "s", URL: "http://" + testenv.FreeAddr(t) + "?key=hidden"})
	if text := r.failure("s__echo", `{}`, true); strings.Contains(text, "hidden") {
		t.Error(text)
	}
}

func TestAStandaloneStreamThatSendsNothingDoesNotDelayTheStart(t *testing.T) {
	s := new(site)
	r := webRig(t, s)
	s.intercept(func(_ http.ResponseWriter, r *http.Request, _ string) bool {
		if r.Method == http.MethodGet {
			<-r.Context().Done()
		}
		return r.Method == http.MethodGet
	})
	contains(t, r.text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
}

func TestARequestOnTheStandaloneStreamIsAnswered(t *testing.T) {
	s, answers := new(site), new(notes)
	r := webRig(t, s)
	s.intercept(func(w http.ResponseWriter, r *http.Request, _ string) bool {
		if r.Method == http.MethodGet {
			for id, method := range []string{"ping", methodListRoots} {
				answers.add(s.ask(strconv.Itoa(id), `"method":"`+method+`"`, func(text string) { sendEvent(w, text) }))
			}
			<-r.Context().Done()
		}
		return r.Method == http.MethodGet
	})
	r.names()
	eventually(t, "both are answered", func() bool { return len(answers.all()) == 2 })
	contains(t, answers.String(), `"id":0,"result":{}`, `"id":1,"error":{"code":-32601`)
}

func TestCallsReuseTheirConnection(t *testing.T) {
	for _, s := range []*site{{}, {events: true}} {
		r := webRig(t, s)
		for range 100 {
			r.text(nil, "s__echo", `{}`)
		}
		if n := s.connections.Load(); n > 20 {
			t.Errorf("100 calls took %d connections", n)
		}
	}
}
