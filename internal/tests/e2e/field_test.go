package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/tests/wiretest"
)

// alias returns the settings of a model on a stand-in provider, to go between braces.
func alias(s *wiretest.Server) string {
	c := s.Config()
	settings := fmt.Sprintf("provider: %s, model: test, base_url: %q", c.Provider, c.BaseURL)
	if c.API != "" {
		settings += ", api: " + c.API
	}
	return settings
}

// fieldPack gives the user an agent with a model's settings, and all the tools of a server.
func (u *user) fieldPack(model, server string) *user {
	u.write("troupe.yaml", fmt.Sprintf(`
version: 1
name: field
models:
  m: {%s}
servers:
  s: {%s}
agents:
  a: {tools: [s__*], limits: {turns: 1000}}
`, model, server))
	return u
}

// webServer starts an MCP server whose results are written by two functions, and returns its settings.
func webServer(t *testing.T, list, call func(w io.Writer)) string {
	server := httptest.NewServer(webTools(list, call))
	t.Cleanup(server.Close)
	return fmt.Sprintf("url: %q", server.URL)
}

func webTools(list, call func(w io.Writer)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := gjson.ParseBytes(body)
		result := map[string]func(io.Writer){
			"initialize": sends(`{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}`),
			"tools/list": list, "tools/call": call,
		}[request.Get("method").Str]
		switch {
		case result != nil:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":`, request.Get("id").Raw)
			result(w)
			fmt.Fprint(w, "}")
		case r.Method == http.MethodPost && !request.Get("id").Exists():
			w.WriteHeader(http.StatusAccepted)
		default:
			w.WriteHeader(http.StatusMethodNotAllowed)
		}
	}
}

func sends(text string) func(io.Writer) { return func(w io.Writer) { fmt.Fprint(w, text) } }

func returnsText(text string) func(io.Writer) {
	return sends(`{"content":[{"type":"text","text":"` + text + `"}]}`)
}

// listsTools lists t0, t1 and so on, each with a description of about the given size.
func listsTools(n, bytes int) func(io.Writer) {
	tools := make([]string, n)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"t%d","description":"Handles case %[1]d. %s","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`,
			i, strings.Repeat("x", bytes))
	}
	return sends(`{"tools":[` + strings.Join(tools, ",") + `]}`)
}

func callOf(tool, arguments string) wiretest.Answer {
	return wiretest.Answer{Thinking: "Private.", Calls: []wiretest.Call{{ID: "same", Name: tool, Arguments: arguments}}}
}

func searchFor(query string) wiretest.Answer {
	return callOf("troupe__search_tools", `{"query":"`+query+`"}`)
}

var allDone = wiretest.Answer{Text: "All done."}

// window refuses a request that is over a number of tokens, and counts how often it has.
type window struct {
	tokens    int
	overflows atomic.Int32
}

func (w *window) around(answer func([]byte) wiretest.Answer) func([]byte) wiretest.Answer {
	return func(body []byte) wiretest.Answer {
		if len(body)/4 > w.tokens {
			w.overflows.Add(1)
			return wiretest.Answer{Status: http.StatusBadRequest, Body: fmt.Sprintf("The maximum context length is %d tokens.", w.tokens)}
		}
		a := answer(body)
		a.Usage.InputTokens = len(body) / 4
		return a
	}
}

func inEachFormat(t *testing.T, test func(*testing.T, wiretest.Format)) {
	for _, format := range wiretest.Formats {
		t.Run(string(format), func(t *testing.T) { test(t, format) })
	}
}

func lastSent(s *wiretest.Server) string {
	requests := s.Requests()
	return string(requests[len(requests)-1])
}

func TestAnAliasPointedAtAnotherProviderIsSentNoOldSignatures(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format wiretest.Format) {
		before := wiretest.Anthropic
		if format == before {
			before = wiretest.Gemini
		}
		first := wiretest.NewServer(t, before, wiretest.InOrder(callOf("s__t0", "{}"), allDone))
		second := wiretest.NewServer(t, format, wiretest.InOrder(allDone))
		server := webServer(t, listsTools(1, 0), returnsText("the result"))
		u := newUser(t).fieldPack(alias(first), server)
		u.troupe(0, "run", "--thread", "t", "Go.")
		contains(t, lastSent(first), wiretest.Signature)

		u.fieldPack(alias(second), server)
		for range 2 {
			u.troupe(0, "run", "--thread", "t", "Go on.")
			sent := lastSent(second)
			if contains(t, sent, "the result"); strings.Contains(sent, wiretest.Signature) || strings.Contains(sent, "Private.") {
				t.Errorf("another model's thinking was sent: %s", sent)
			}
		}
	})
}

func TestSignaturesFollowAMovedAddressUntilItRefusesThem(t *testing.T) {
	for format, refusal := range map[wiretest.Format]string{
		wiretest.Anthropic: "Invalid `signature` in `thinking` block", wiretest.Gemini: "Corrupted thought signature.",
		wiretest.Responses: "The encrypted content could not be verified.",
	} {
		first := wiretest.NewServer(t, format, wiretest.InOrder(callOf("s__t0", "{}"), allDone))
		proxy := wiretest.NewServer(t, format, wiretest.InOrder(allDone))
		other := wiretest.NewServer(t, format, func(body []byte) wiretest.Answer {
			if strings.Contains(string(body), wiretest.Signature) {
				return wiretest.Answer{Status: http.StatusBadRequest, Body: refusal}
			}
			return allDone
		})
		u, server := newUser(t), webServer(t, listsTools(1, 0), returnsText("the result"))
		for _, s := range []*wiretest.Server{first, proxy, other, other} {
			u.fieldPack(alias(s), server).troupe(0, "run", "--thread", "t", "Go.")
		}
		contains(t, lastSent(proxy), wiretest.Signature)
		if contains(t, lastSent(other), "the result"); len(other.Requests()) != 3 {
			t.Errorf("%s: two runs took %d requests, want one refusal in all", format, len(other.Requests()))
		}
	}
}

func TestAnEmptyReplyEndsTheTurnWithAWarning(t *testing.T) {
	server := wiretest.NewServer(t, wiretest.Chat, wiretest.InOrder(wiretest.Answer{}))
	newUser(t).troupe(0, "run", "--model", "m", "--endpoint", server.URL, "hi").says("an empty reply")
}

func TestAHugeResultIsCutAndCanBeSearched(t *testing.T) {
	server := webServer(t, listsTools(1, 0), returnsText(strings.Repeat("a", 5<<20)+"needle in it"))
	inEachFormat(t, func(t *testing.T, format wiretest.Format) {
		s := wiretest.NewServer(t, format, wiretest.InOrder(callOf("s__t0", "{}"), callOf("troupe__read_result", `{"id":"same","search":"needle"}`), allDone))
		newUser(t).fieldPack(alias(s), server).troupe(0, "run", "Go.")
		if contains(t, lastSent(s), "of 5242892 bytes", "needle in it"); len(lastSent(s)) > 60_000 {
			t.Errorf("the request has %d bytes", len(lastSent(s)))
		}
	})
}

func TestOneOfFiveHundredToolsIsFoundUnderEveryProvidersCap(t *testing.T) {
	const tools, bytes = 500, 100
	server := webServer(t, listsTools(tools, bytes), returnsText("handled"))
	inEachFormat(t, func(t *testing.T, format wiretest.Format) {
		s := wiretest.NewServer(t, format, wiretest.InOrder(searchFor("case 321"), callOf("s__t321", "{}"), allDone))
		newUser(t).fieldPack(alias(s), server).troupe(0, "run", "Go.")
		if first := s.Requests()[0]; len(first) > tools*bytes/10 {
			t.Errorf("the first request has %d bytes", len(first))
		}
		contains(t, lastSent(s), "Handles case 321.", "handled")
	})
}

func TestToolsThatFillTheWindowGiveWayToASearch(t *testing.T) {
	server := webServer(t, listsTools(90, 800), returnsText("handled"))
	var answers []wiretest.Answer
	for i := 10; i < 70; i += 5 { // between them, these find more than fits
		answers = append(answers, searchFor(fmt.Sprint(i, i+1, i+2, i+3, i+4)))
	}
	answers = append(answers, callOf("s__t69", "{}"), allDone)
	for name, setting := range map[string]string{"known": ", context_window: 8000", "unknown": ""} {
		t.Run(name, func(t *testing.T) {
			s := wiretest.NewServer(t, wiretest.Chat, (&window{tokens: 8000}).around(wiretest.InOrder(answers...)))
			newUser(t).fieldPack(alias(s)+setting, server).troupe(0, "run", "Go.").says("a search in place of the tools")
			contains(t, lastSent(s), "handled")
		})
	}
}

func TestLaterRunsKeepWithinAWindowThatTheServerHasNamed(t *testing.T) {
	w := &window{tokens: 8000}
	s := wiretest.NewServer(t, wiretest.Chat, w.around(wiretest.InOrder(allDone)))
	_, url := newUser(t).fieldPack(alias(s), webServer(t, listsTools(90, 800), nil)).serve()
	for range 3 {
		_, body := request(t, http.MethodPost, url+"/run", "", `{"agent":"a","input":"Go."}`)
		contains(t, body, allDone.Text)
	}
	if n := w.overflows.Load(); n != 1 {
		t.Errorf("%d requests overflowed, want only the first", n)
	}
}

func TestAScriptPlaysAThousandTurnsInASmallWindow(t *testing.T) {
	const script = `provider: script, context_window: 16000, replies: [
    {repeat: 999, calls: [{tool: s__calculate, arguments: {expression: "2^2000 + {{ turn }}"}}]}, {text: "{{ input }} took {{ turn }}"}]`
	newUser(t).fieldPack(script, "builtin: toolbox").troupe(0, "run", "Counting").says("compacted the context", "Counting took 1000")
}
