package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
)

// BenchmarkOneUsersMemory has one user do their worst to a fresh server. Run it with -benchtime 1x.
func BenchmarkOneUsersMemory(b *testing.B) {
	const token = "benchmark-token"
	word := strings.Repeat("x", 1023) + " " // a script streams word by word
	post := func(b *testing.B, url, agent string, inputBytes int) *runner.Result {
		body := fmt.Sprintf(`{"agent": %q, "input": %q}`, agent, strings.Repeat(word, inputBytes/len(word)))
		_, answer := request(b, "POST", url+"/run", token, body)
		return decode[*runner.Result](b, answer)
	}
	for name, load := range map[string]func(b *testing.B, url string){
		"200 streams that never read 8 MB": func(b *testing.B, url string) {
			run := post(b, url, "quiet", 8_000_000)
			for range 200 {
				conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
				if err != nil {
					b.Fatal(err)
				}
				b.Cleanup(func() { _ = conn.Close() })
				const get = "GET /v1/runs/%s/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n\r\n"
				fmt.Fprintf(conn, get, run.ID, token)
			}
			time.Sleep(15 * time.Second)
		},
		"64 waiting runs of 8 MB": func(b *testing.B, url string) {
			for range 64 {
				contains(b, string(post(b, url, "asking", 8_000_000).Status), "waiting")
			}
		},
		"a list of 200 outputs of 1 MiB": func(b *testing.B, url string) {
			for range 200 {
				contains(b, string(post(b, url, "echo", 1<<20).Status), "completed")
			}
			_, page := request(b, "GET", url+"/v1/runs?limit=200", token, "")
			contains(b, page, "next_cursor")
		},
		"20,000 MCP sessions": func(b *testing.B, url string) {
			const greeting = `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params":
				{"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "flood", "version": "1"}}}`
			for range 20_000 {
				req, _ := http.NewRequest(http.MethodPost, url+"/mcp", strings.NewReader(greeting))
				req.Header.Set("Authorization", "Bearer "+token)
				req.Header.Set("Content-Type", "application/json")
				req.Header.Set("Accept", "application/json, text/event-stream")
				resp, err := http.DefaultClient.Do(req)
				if err != nil || resp.Header.Get("Mcp-Session-Id") == "" {
					b.Fatal(resp, err)
				}
				_, _ = io.Copy(io.Discard, resp.Body) // so that the connection is used again
				resp.Body.Close()
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			u := newUser(b).set("TROUPE_TOKEN=" + token)
			u.write("troupe.yaml", `version: 1
models:
  quiet: {provider: script, context_window: 100000000, replies: [done]}
  echo: {provider: script, context_window: 100000000, replies: ["{{ input }}"]}
  asking: {provider: script, context_window: 100000000, replies: [{call: {tool: toolbox__secret_code}}, done]}
servers:
  toolbox: {builtin: toolbox}
agents:
  quiet: {model: quiet}
  echo: {model: echo}
  asking: {model: asking, tools: [toolbox__secret_code], approve: [toolbox__*]}
`)
			server, url := u.serve()
			load(b, url)
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.cmd.Process.Pid))
			kilobytes, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(kilobytes/1024, "peak-MB")
		})
	}
}
