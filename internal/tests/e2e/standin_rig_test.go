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

// standInPack gives the user an agent with a model's settings, and all the tools of a server.
func (u *user) standInPack(model, server string) *user {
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
