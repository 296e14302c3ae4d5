//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// floodPack has a tree of 12 x 12 x 12 runs, a team of three steps, and agents that take 1 s, 2 s and 15 s.
const floodPack = `version: 1
name: flood
servers: {l: {command: %q, args: [ledger.txt], shared: true}}
models:
  quick: {provider: script, replies: [{text: done, delay: 1s}]}
  long: {provider: script, replies: [{text: done, delay: 2s}]}
  stuck: {provider: script, replies: [call: {tool: l__write, arguments: {text: x, linger: 15000}}, done]}
  top: {provider: script, replies: [calls: [%s], done]}
  mid: {provider: script, replies: [calls: [%s], done]}
  low: {provider: script, replies: [calls: [%s], done]}
agents:
  quick: {model: quick}
  long: {model: long}
  stuck: {model: stuck, tools: [l__write]}
  top: {model: top}
  mid: {model: mid}
  low: {model: low}
teams:
  tree: {entry: top, members: [mid, low, long]}
  steps: {steps: [quick, quick, quick]}
` + twoUsers

// BenchmarkFlood times Bob's run alone, and then beside Ann's flood. Run it with -benchtime 1x.
func BenchmarkFlood(b *testing.B) {
	twelveOf := func(member string) string {
		var calls []string
		for i := range 12 {
			calls = append(calls, fmt.Sprintf("{tool: team_mcp__%s, arguments: {message: job %d}}", member, i))
		}
		return strings.Join(calls, ", ")
	}
	for _, c := range []struct {
		name         string
		floods       int
		path         string
		flood, agent string
	}{
		{"a full queue", 1064, "/v1/runs", "long", "quick"},
		{"a team behind a queue", 320, "/v1/runs", "long", "steps"},
		{"held requests", 64, "/run", "stuck", "quick"},
		{"one large team", 1, "/v1/runs", "tree", "quick"},
		{"a slow tool", 128, "/v1/runs", "stuck", "quick"},
	} {
		b.Run(c.name, func(b *testing.B) {
			u := newUser(b)
			ledger := program(b, "./internal/tests/e2e/ledger")
			u.write("troupe.yaml", fmt.Sprintf(floodPack, ledger, twelveOf("mid"), twelveOf("low"), twelveOf("long")))
			_, url := u.serve()
			timeBob := func() float64 {
				began := time.Now()
				_, answer := request(b, "POST", url+"/run", bobsToken, fmt.Sprintf(`{"agent": %q, "input": "go"}`, c.agent))
				contains(b, answer, `"completed"`)
				return time.Since(began).Seconds()
			}
			alone := timeBob()

			body := fmt.Sprintf(`{"agent": %q, "input": "go"}`, c.flood)
			for range c.floods {
				if c.path == "/run" {
					go hold(url+c.path, annsToken, body)
				} else {
					request(b, "POST", url+c.path, annsToken, body)
				}
			}
			time.Sleep(1500 * time.Millisecond)
			_, busy := request(b, "GET", url+"/v1/runs?limit=1", annsToken, "")
			if strings.Contains(busy, `"completed"`) || strings.Contains(busy, `"failed"`) {
				b.Fatalf("the flood is over: %s", busy)
			}
			beside := timeBob()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(alone, "alone-s")
			b.ReportMetric(beside, "beside-s")
		})
	}
}

// hold makes a request that lasts until its server is killed.
func hold(url, token, body string) {
	req, _ := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+token)
	if resp, err := http.DefaultClient.Do(req); err == nil {
		resp.Body.Close()
	}
}
