//go:build unix

package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/tests/wiretest"
)

// withOutage gives the user an agent, and a team of it, whose model makes one call and then is down until told otherwise.
func (u *user) withOutage() (up *atomic.Bool) {
	up = new(atomic.Bool)
	s := wiretest.NewServer(u.t, wiretest.Chat, func(body []byte) wiretest.Answer {
		switch {
		case !strings.Contains(string(body), "tool_call_id"):
			return wiretest.Answer{Calls: []wiretest.Call{{ID: "1", Name: "toolbox__calculate", Arguments: `{"expression":"1+1"}`}}}
		case up.Load():
			return wiretest.Answer{Text: "Back again."}
		}
		return wiretest.Answer{Status: http.StatusServiceUnavailable, Body: "overloaded", Header: http.Header{"Retry-After-Ms": {"1"}}}
	})
	u.withPack(`
models: {m: {provider: openai-compat, model: test, base_url: "` + s.URL + `"}}
agents: {helper: {tools: [toolbox__calculate]}}
teams: {desk: {steps: [helper]}}`)
	return up
}

func TestChatRetriesInPlaceAfterAnOutage(t *testing.T) {
	for _, name := range []string{"helper", "desk"} {
		u := newUser(t)
		up := u.withOutage()
		y := u.onTerminal("chat", "-a", name).enters("/retry").shows("nothing to retry")
		y.enters("Add").shows("overloaded", "Type /retry")
		up.Store(true)
		y.enters("/retry").shows("Back again.").enters("/cost").shows("1 message").leaves()

		up.Store(false)
		y = u.onTerminal("chat", "-a", name).enters("Add").shows("Type /retry")
		y.enters("/model fixed").enters("/retry").shows("✓ completed ·").leaves()
	}
}

func TestAHostedRunGoesOnAfterAnOutageWhenItIsFollowed(t *testing.T) {
	for _, name := range []string{"helper", "desk"} {
		u := newUser(t)
		up := u.withOutage()
		_, url := u.serve()
		url += "/mcp"
		call := `"name": "` + name + `", "arguments": {"message": "Add"}`
		idIn := func(answer string) string {
			return regexp.MustCompile(`"taskId":"(\w+)"`).FindStringSubmatch(answer)[1]
		}

		task := idIn(taskRequest(t, url, "tools/call", name, call))
		var polled string
		eventually(t, &polled, func() bool {
			polled = taskRequest(t, url, "tasks/get", task, `"taskId": "`+task+`"`)
			return strings.Contains(polled, "retry required")
		})
		contains(t, polled, `"status":"completed"`, `"isError":true`)

		stopped := mcpRequest(t, url, "tools/call", name, call, "{}")
		run := idIn(stopped)
		contains(t, stopped, `"isError":true`, `call run_status {\"run\":\"`+run)
		up.Store(true)
		contains(t, mcpRequest(t, url, "tools/call", "run_status", `"name": "run_status", "arguments": {"run": "`+run+`"}`, "{}"), "Back again.")
	}
}

func TestMCPSaysWhenItIsOnStdioByMistake(t *testing.T) {
	u := newUser(t).withPack(`agents: {helper: {model: fixed}}`)
	u.troupe(2, "mcp", "--addr", "127.0.0.1:0").says("add --transport http")
	u.onTerminal("mcp").shows("waits for an MCP client").types(ctrlD).exits(0)
}
