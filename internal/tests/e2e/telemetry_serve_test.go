package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/wiretest"
)

var (
	callersTrace = pcommon.TraceID{1, 2, 3}
	callersSpan  = pcommon.SpanID{4, 5, 6}
)

// postTraced sends a request from within the caller's span, and returns the body of the answer.
func postTraced(t *testing.T, url, body string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Traceparent", fmt.Sprintf("00-%s-%s-01", callersTrace, callersSpan))
	resp, err := (&http.Client{Timeout: testTimeout}).Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode/100 != 2 {
		t.Fatal(resp.Status, err, string(answer))
	}
	return string(answer)
}

// callersTree waits for n spans, and returns them as a tree, which must be under the caller's span.
func (r *receiver) callersTree(t *testing.T, n int) string {
	t.Helper()
	eventually(t, &r.heard, func() bool { return strings.Count(r.heard.String(), `"spanId"`) >= n })
	contains(t, r.heard.String(), callersTrace.String())
	return r.treeUnder(t, callersSpan)
}

func TestACallersTraceHoldsItsRunWhicheverProcessResumesIt(t *testing.T) {
	u, r, forked := newUser(t), newReceiver(t), newReceiver(t)
	u.writeTracedTeam()
	_, url := u.serve("--role", "api") // it traces nothing, and works on nothing
	id := decode[runner.Result](t, postTraced(t, url+"/v1/runs", `{"agent": "desk", "input": "go"}`)).ID
	u.set("OTEL_EXPORTER_OTLP_ENDPOINT=" + r.url)
	w := u.troupe(4, "runs", "resume", id, "--json").result().Waiting[0]
	u.troupe(0, "approvals", "approve", w.ID, "--resume").says("00-" + callersTrace.String())
	contains(t, r.callersTree(t, 13), "invoke_agent desk\n  chat", "\n    invoke_agent desk/clerk\n", "\n      execute_tool l__pay\n")

	u.set("OTEL_EXPORTER_OTLP_ENDPOINT="+forked.url).troupe(4, "runs", "fork", id, "--at", "1")
	if heard := forked.heard.String(); heard == "" || strings.Contains(heard, callersTrace.String()) {
		t.Errorf("a fork needs a trace of its own, and sent %s", heard)
	}
}

func TestAHostedAgentJoinsTheTraceOfATroupeThatCallsIt(t *testing.T) {
	r := newReceiver(t)
	env := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + r.url, "OTEL_BSP_SCHEDULE_DELAY=10"}
	_, url := newUser(t).set(env...).withPack(`agents: {helper: {model: fixed}}`).serve()
	caller := newUser(t).set(env...)
	caller.write("troupe.yaml", `version: 1
models: {m: {provider: script, replies: [{call: {tool: far__helper, arguments: {message: hi}}}, done]}}
servers: {far: {url: "`+url+`/mcp"}}
agents: {asker: {model: m, tools: [far__helper]}}`)
	caller.troupe(0, "run", "go")
	eventually(t, &r.heard, func() bool { return strings.Contains(r.heard.String(), "invoke_agent helper") })
	contains(t, r.tree(t), "  execute_tool far__helper\n    invoke_agent helper\n      chat fixed\n")
}

func TestTheGatewaysCallsAreTracedAndCounted(t *testing.T) {
	down := wiretest.NewServer(t, wiretest.Chat, wiretest.InOrder(wiretest.Answer{Status: 503, Body: "no room for hunter2-hunter2"}))
	r := newReceiver(t)
	u := newUser(t).set("OTEL_EXPORTER_OTLP_ENDPOINT="+r.url, "OTEL_BSP_SCHEDULE_DELAY=10").withPack(`
models:
  smart: {provider: openai, model: big, api_key: hunter2-hunter2, base_url: "` + down.URL + `", fallback: [spare]}
  spare: {provider: script, price: {input: 1000, output: 0}, replies: [{text: confidential, usage: {input_tokens: 700}}]}
agents: {helper: {model: fixed}}`)
	_, url := u.serve()
	for _, name := range []string{"smart", "agent/helper"} {
		postTraced(t, url+"/v1/chat/completions", `{"model": "`+name+`", "messages": [{"role": "user", "content": "hi"}]}`)
	}
	if got := r.callersTree(t, 4); got != "chat big\nchat script\ninvoke_agent helper\n  chat fixed\n" {
		t.Errorf("got:\n%s", got)
	}
	heard := r.heard.String()
	contains(t, heard, `"error.type","value":{"stringValue":"transient"}`, "no room for [redacted]", `"chatcmpl-`,
		`"gen_ai.usage.input_tokens","value":{"intValue":"700"}`, `{"doubleValue":0.7}`)
	if strings.Contains(heard, "confidential") {
		t.Error("content was sent unasked")
	}
	_, metrics := request(t, "GET", url+"/metrics", "", "")
	contains(t, metrics, `troupe_model_failures_total{model="smart",fault="transient"} 1`, `troupe_turns_total{model="spare"} 1`,
		`troupe_input_tokens_total{model="spare"} 700`, `troupe_cost_usd_total{model="spare"} 0.7`)
}
