package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/tests/pgtest"
	"github.com/troupe/troupe/internal/tests/testenv"
)

const chatPack = `version: 1
name: chat
cors: [https://Shop.test/]
users:
  shop: {token: shop-has-a-token, acts_for: true}
  owner: {token: owner-has-a-token}
  boss: {token: boss-has-a-token, roles: [manager]}
servers: {toolbox: {builtin: toolbox}}
models:
  twice: {provider: script, replies: ["First {{ input }}", "Second {{ input }}"]}
  sums:
    provider: script
    replies: [{text: Let me see., call: {tool: toolbox__calculate, arguments: {expression: 6*7}}}, {when: waiting, text: Not yet.}, Done.]
  typed: {provider: script, replies: [Not JSON at all., '{"n": 1}']}
  leads: {provider: script, replies: [{call: {tool: team_mcp__helper, arguments: {message: go}}}, "{{ last }}"]}
  asks:
    provider: script
    replies: [{call: {tool: team_approval__ask_manager, arguments: {question: "Which?", options: [red, blue]}}}, "{{ last.verdict }}"]
agents:
  twice: {model: twice, public: true}
  asks-owner: {model: sums, tools: [toolbox__*], approve: [toolbox__calculate]}
  asks-manager: {model: sums, public: true, tools: [toolbox__*], approve: [{tool: toolbox__calculate, by: manager}]}
  short: {model: sums, public: true, tools: [toolbox__*], limits: {turns: 1}}
  typed: {model: typed, public: true, output: {type: object, required: [n], properties: {n: {type: integer}}}}
  lead: {model: leads}
  helper: {model: asks}
teams:
  crew: {entry: lead, members: [lead, helper], humans: [manager]}
`

func TestAGUIWithItsOwnClient(t *testing.T) {
	t.Parallel()
	script := testenv.TypeScript(t, filepath.Join(checkout, "internal/tests/e2e/testdata/agui/client.ts"))
	u := newUser(t)
	u.write("troupe.yaml", chatPack)
	_, url := u.serve()
	u.startCommand(u.command(testenv.Program(t, "node", "install Node 22"), append(script, url)...)).exits(0).says("# fail 0")
}

func TestOnlyListedPagesMayCallAndOnlyWhatGuestsMay(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("troupe.yaml", chatPack)
	_, url := u.serve()
	for _, c := range []struct {
		origin, method, path string
		allowed              bool
	}{
		{"https://shop.test", "POST", "/ag-ui/twice", true},
		{"https://shop.test", "DELETE", "/v1/threads/a/b", true},
		{"https://shop.test", "GET", "/v1/spending", false},
		{"https://shop.test", "GET", "/metrics", false},
		{"https://shop.test", "POST", "/mcp", false},
		{"https://other.test", "POST", "/ag-ui/twice", false},
		{"null", "GET", "/v1/threads", false},
	} {
		// The request has no token, and the page must be able to read that it needs one.
		for method, status := range map[string]int{"OPTIONS": 204, c.method: 401} {
			req, _ := http.NewRequest(method, url+c.path, nil)
			req.Header.Set("Origin", c.origin)
			req.Header.Set("Access-Control-Request-Method", c.method)
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			allowed := resp.Header.Get("Access-Control-Allow-Origin") != ""
			if allowed != c.allowed || allowed && resp.StatusCode != status || resp.Header.Get("Access-Control-Allow-Credentials") != "" {
				t.Errorf("%+v: %s got %d %v", c, method, resp.StatusCode, resp.Header)
			}
		}
	}
}

// The provider writes a piece only once the reader has had the one before, so the test ends only if text streams.
func TestTextStreamsFromANodeThatDoesNotWorkOnTheRun(t *testing.T) {
	t.Parallel()
	for _, database := range []string{"SQLite", "Postgres"} {
		t.Run(database, func(t *testing.T) {
			const secret = "sk-a-key-that-must-not-stream"
			goOn := make(chan bool, 2)
			var attempts atomic.Int32
			provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				w.Header().Set("Content-Type", "text/event-stream")
				write := func(text string) {
					fmt.Fprintf(w, `data: {"choices": [{"delta": {"content": %q}}]}`+"\n\n", text)
					w.(http.Flusher).Flush()
				}
				wait := func() {
					select {
					case <-goOn:
					case <-r.Context().Done():
					}
				}
				if attempts.Add(1) == 1 {
					write("A false start. ")
					wait()
					panic(http.ErrAbortHandler)
				}
				write("The key is " + secret[:9])
				write(secret[9:] + ", and then ")
				wait()
				write("the end.")
				fmt.Fprint(w, `data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}`+"\n\ndata: [DONE]\n\n")
			}))
			t.Cleanup(provider.Close)

			u := newUser(t).set("TROUPE_TOKEN=" + soakToken)
			if database == "Postgres" {
				u.set("TROUPE_DATABASE_URL=" + pgtest.Start(t).URL)
			}
			u.write("troupe.yaml", fmt.Sprintf(`version: 1
name: fleet
models: {m: {provider: openai-compat, model: m, base_url: %q, api_key: %s}}
agents: {a: {instructions: Help.}}
`, provider.URL, secret))
			u.serve("--role", "worker")
			_, first := u.serve("--role", "api")
			_, second := u.serve("--role", "api")

			// open returns a function that reads the stream up to a text.
			open := func(url string) func(text string) string {
				const body = `{"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "go"}]}`
				req, _ := http.NewRequest(http.MethodPost, url+"/ag-ui/a", strings.NewReader(body))
				req.Header.Set("Authorization", "Bearer "+soakToken)
				resp, err := (&http.Client{Timeout: testTimeout}).Do(req)
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { resp.Body.Close() })
				lines := bufio.NewScanner(resp.Body)
				return func(text string) (read string) {
					for !strings.Contains(read, text) {
						if !lines.Scan() {
							t.Fatalf("the stream ended before %q: %v\n%s", text, lines.Err(), read)
						}
						read += lines.Text()
					}
					return read
				}
			}
			early := open(first)
			early("false start")
			goOn <- true
			if retracted := early("MESSAGES_SNAPSHOT"); strings.Contains(retracted, "false start") {
				t.Errorf("the failed attempt's text stayed: %s", retracted)
			}
			heard := early("and then")
			late := open(second)
			heard += late("and then")
			goOn <- true
			heard += early("the end.") + late("the end.")
			if strings.Count(heard, "The key is") != 2 || strings.Contains(heard, secret[:9]) {
				t.Errorf("the two readers heard %s", heard)
			}
			early(`"success"`)
		})
	}
}
