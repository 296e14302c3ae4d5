//go:build unix

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/oauthtest"
)

// patron is someone who calls a server: a pack's user, or a customer for whom one acts.
type patron struct {
	t                    *testing.T
	url, token, customer string
	header               http.Header // for the next request only
}

func (v patron) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+v.token)
	if v.customer != "" {
		req.Header.Set("Troupe-User", v.customer)
	}
	for name, values := range v.header {
		req.Header[name] = values
	}
	return http.DefaultTransport.RoundTrip(req)
}

func (v patron) withKey(key string) patron {
	v.header = http.Header{"Idempotency-Key": {key}}
	return v
}

func (v patron) send(method, path, body string) (int, string) {
	v.t.Helper()
	req, err := http.NewRequest(method, v.url+path, strings.NewReader(body))
	if err != nil {
		v.t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	return fetchPage(v.t, &http.Client{Transport: v, Timeout: testTimeout}, req)
}

func fetchPage(t *testing.T, client *http.Client, req *http.Request) (int, string) {
	t.Helper()
	resp, err := client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(data)
}

// run starts an agent on a thread, if one is named, and returns when the run ends or waits.
func (v patron) run(agent, thread, input string) *runner.Result {
	v.t.Helper()
	status, body := v.send("POST", "/run", fmt.Sprintf(`{"agent": %q, "thread": %q, "input": %q}`, agent, thread, input))
	if status >= http.StatusMultipleChoices {
		v.t.Fatalf("%s: %d: %s", agent, status, body)
	}
	return decode[*runner.Result](v.t, body)
}

// outcome waits for a run to end, and returns its text. It approves the writes that a fork asks about.
func (v patron) outcome(id string) string {
	v.t.Helper()
	var result *runner.Result
	eventually(v.t, &result, func() bool {
		_, body := v.send("GET", "/v1/runs/"+id, "")
		result = decode[*runner.Result](v.t, body)
		for _, w := range result.Waiting {
			if w.Gates() {
				v.send("POST", "/v1/approvals/"+w.ID, `{"decision": "approve"}`)
			}
		}
		return result.Status == "completed"
	})
	return result.Text()
}

// linkBrowser opens login links, and keeps its cookies.
type linkBrowser struct {
	t *testing.T
	*http.Client
}

func newLinkBrowser(t *testing.T) linkBrowser {
	jar, _ := cookiejar.New(nil)
	return linkBrowser{t, &http.Client{Jar: jar, Timeout: testTimeout}}
}

func (b linkBrowser) expect(method, link string, status int, text string) {
	b.t.Helper()
	req, err := http.NewRequest(method, link, nil)
	if err != nil {
		b.t.Fatal(err)
	}
	if got, page := fetchPage(b.t, b.Client, req); got != status || !strings.Contains(page, text) {
		b.t.Fatalf("%s %s: %d, want %d and %q:\n%s", method, link, got, status, text, page)
	}
}

func linkOf(t *testing.T, run *runner.Result) string {
	t.Helper()
	if len(run.Waiting) != 1 || run.Waiting[0].URL == "" {
		t.Fatalf("the run does not wait with a link: %s %q %+v", run.Status, run.Text(), run.Waiting)
	}
	return run.Waiting[0].URL
}

// notesHandler is an MCP server with the tools keep and recall. It keeps notes under whatever key a call has.
func notesHandler(keyOf func(*mcp.CallToolRequest) string) http.Handler {
	var notes sync.Map
	type note struct {
		Text string `json:"text,omitempty"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	for _, name := range []string{"keep", "recall"} {
		mcp.AddTool(server, &mcp.Tool{Name: name},
			func(_ context.Context, req *mcp.CallToolRequest, in note) (*mcp.CallToolResult, any, error) {
				if name == "keep" {
					notes.Store(keyOf(req), in.Text)
				}
				kept, _ := notes.Load(keyOf(req))
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint("notes: ", kept)}}}, nil, nil
			})
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
}

func serveSite(t *testing.T, handler http.Handler) string {
	site := httptest.NewServer(handler)
	t.Cleanup(site.Close)
	return site.URL
}

// serveAccounts serves notes by account, where each login is to another, and returns the URL.
func serveAccounts(t *testing.T) string {
	authority := &oauthtest.Authority{Registers: true}
	notes := notesHandler(func(req *mcp.CallToolRequest) string { return req.Extra.Header.Get("Authorization") })
	return serveSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !authority.Serve(w, r, string(body)) {
			notes.ServeHTTP(w, r)
		}
	})) + "/mcp"
}
