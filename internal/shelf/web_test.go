package shelf

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/testenv"
	"github.com/troupe/troupe/tool"
)

func webRig(t testing.TB, s *site) *rig { return newRig(t, Server{Name: "s", URL: newSite(t, s).URL}) }

// onEveryFraming runs a test on stdio, and on HTTP with JSON and with events.
func onEveryFraming(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Run("lines", func(t *testing.T) { test(t, newRig(t, fakeOnStdio("s", ""))) })
	t.Run("json", func(t *testing.T) { test(t, webRig(t, new(site))) })
	t.Run("events", func(t *testing.T) { test(t, webRig(t, &site{events: true})) })
}

func TestAnOddResultStillReachesTheModel(t *testing.T) {
	onEveryFraming(t, func(t *testing.T, r *rig) {
		for result, want := range map[string]string{
			`{"content":[]}`: "(no output)",
			`null`:           "(no output)",
			`{"content":[],"structuredContent":{"n":9007199254740993}}`:      `{"n":9007199254740993}`,
			`{"content":[{"type":"hologram"},{"type":"text","text":"ok"}]}`:  "hologram\"}]\nok",
			`{"content":[{"type":"text","text":"a\u0000b"}],"isError":true}`: "error: a\x00b",
			`{"content":"plain"}`:                       "plain",
			`{"content":{"type":"text","text":"lone"}}`: "lone",
			`{"isError":"no","content":[{"type":"text","text":"caf\u00e9 \ud83d\ude00"}]}`: "café 😀",
			`{"content":[{"type":"text","text":"\ud83d\ude00 \ud83d"}]}`:                   "😀 \ufffd",
			`"bare"`: "bare",
		} {
			contains(t, r.text(nil, "s__raw", `{"result":`+result+`}`), want)
		}
		contains(t, r.text(nil, "s__refuse", `{"object":{"code":-32602,"message":"MCP error -32602: bad city","data":["Oslo"]}}`), `error: MCP error -32602: bad city ["Oslo"]`)
		contains(t, r.failure("s__nothing", `{}`, true), "no tool named")
	})
}

func TestAnAnswerOverTheSizeLimitFailsOnlyItsOwnCall(t *testing.T) {
	onEveryFraming(t, func(t *testing.T, r *rig) {
		r.names()
		before := r.servers[0].state.Load().session
		contains(t, r.failure("s__huge", `{}`, false), "32 MiB")
		contains(t, r.text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
		if r.servers[0].state.Load().session != before {
			t.Error("the session was lost")
		}
	})
}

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
	for _, status := range []int{http.StatusNotFound, http.StatusBadRequest, http.StatusUnauthorized} {
		s := &site{staleStatus: status}
		r := webRig(t, s)
		r.names()
		s.session.Add(1)
		contains(t, r.text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
		if s.calls.Load() != 1 {
			t.Errorf("after %d, the tool ran %d times", status, s.calls.Load())
		}
	}
}

func TestASessionThatOnlyGets503IsReplaced(t *testing.T) {
	s := &site{staleStatus: http.StatusServiceUnavailable}
	r := webRig(t, s)
	r.names()
	s.session.Add(1)
	r.failure("s__echo", `{}`, false)
	r.failure("s__echo", `{}`, false)
	contains(t, r.text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
}

func TestAnHTTPErrorCostsOneCallAndSaysWhetherItMayHaveRun(t *testing.T) {
	s := new(site)
	r := webRig(t, s)
	var status atomic.Int32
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
	status.Store(http.StatusServiceUnavailable)
	if !r.has("s__echo") {
		t.Fatalf("one passing fault cost the list: %s", &r.warnings)
	}
	before := r.servers[0].state.Load().session
	for code, notStarted := range map[int32]bool{200: false, 403: true, 413: true, 429: true, 500: false, 503: false} {
		status.Store(code)
		contains(t, r.failure("s__echo", `{}`, notStarted), strconv.Itoa(int(code)), "a proxy says no")
		contains(t, r.text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
	}
	if r.servers[0].state.Load().session != before {
		t.Error("the session was lost")
	}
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

func TestPagingEndsWhateverTheCursorsDo(t *testing.T) {
	twoPages := func(next, last string) func(*string) string {
		return func(cursor *string) string {
			if cursor == nil {
				return `{` + toolList("b", "a") + `,"nextCursor":` + next + `}`
			}
			return `{` + toolList("a", "c") + `,"nextCursor":` + last + `}`
		}
	}
	var pages atomic.Int32
	for name, c := range map[string]struct {
		protocol       string
		list           func(*string) string
		names, warning string
	}{
		"two pages":          {"", twoPages(`"2"`, `null`), "s__a s__b s__c", ""},
		"a repeat":           {"", twoPages(`"2"`, `"2"`), "s__a s__b s__c", "repeats a cursor"},
		"empty ends":         {"", twoPages(`""`, `null`), "s__a s__b", ""},
		"empty is now valid": {mcpwire.Modern, twoPages(`""`, `null`), "s__a s__b s__c", ""},
		"no end":             {"", func(*string) string { return fmt.Sprintf(`{%s,"nextCursor":"%d"}`, toolList("a"), pages.Add(1)) }, "s__a", "1000 pages"},
		"too many":           {"", func(*string) string { return `{` + toolList(make([]string, maxItems+1)...) + `}` }, "", "10000 entries"},
	} {
		r := webRig(t, &site{fake: fake{list: c.list, protocol: c.protocol}})
		if got := strings.Join(r.names(), " "); got != c.names || (c.warning == "") != (r.warnings.String() == "") {
			t.Errorf("%s: listed %q and warned %q", name, got, &r.warnings)
		}
		contains(t, r.warnings.String(), c.warning)
	}
}

func TestABadToolCostsOnlyItselfAndSchemasAreKeptAsWritten(t *testing.T) {
	const cyclic = `{"type":"object","properties":{"z":{"$ref":"#"},"a":{"maximum":9007199254740993}}}`
	s := newSite(t, &site{fake: fake{list: func(*string) string {
		return `{"tools":[null,7,{"name":"list","inputSchema":{"type":"array"}},{"name":"word","inputSchema":"x"},
			{"name":"cyclic","description":5,"inputSchema":` + cyclic + `},{"name":"get/a"},{"name":"put"},
			{"name":"get_marked","annotations":{"destructiveHint":true}}]}`
	}}})
	r := newRig(t, Server{Name: "s", URL: s.URL, ReadOnly: []string{"get*"}, Idempotent: []string{"put"}})
	if names := r.names(); !slices.Equal(names, []string{"s__cyclic", "s__get/a", "s__get_marked", "s__put"}) {
		t.Fatal(names)
	}
	specs, _ := r.List(t.Context())
	if string(specs[0].Input) != cyclic || !specs[0].Unmarked || !specs[1].ReadOnly || specs[1].Unmarked || specs[2].ReadOnly || !specs[2].Destructive || !specs[3].Idempotent {
		t.Errorf("%+v", specs)
	}
	r.Health(t.Context())
	if again, _ := r.List(t.Context()); &again[0] != &specs[0] || len(r.warnings.all()) != 4 {
		t.Errorf("listing again made a new slice, or other warnings than four: %s", &r.warnings)
	}
}
