package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/common/expfmt"
	prometheus "github.com/prometheus/common/model"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
)

// receiver decodes OTLP with the OpenTelemetry Collector's own code.
type receiver struct {
	url   string
	busy  int // how many requests to refuse first
	mu    sync.Mutex
	spans []ptrace.Span
	heard output // each request's path and key, and its body as JSON
}

func newReceiver(t *testing.T) *receiver {
	r := new(receiver)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.busy--; r.busy >= 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if err := r.take(req); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) take(req *http.Request) (err error) {
	body, export := req.Body, ptraceotlp.NewExportRequest()
	if req.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return err
		}
	}
	data, _ := io.ReadAll(body) // a short body does not decode
	if err := export.UnmarshalProto(data); err != nil {
		return err
	}
	for _, s := range export.Traces().ResourceSpans().At(0).ScopeSpans().At(0).Spans().All() {
		r.spans = append(r.spans, s)
	}
	data, err = export.MarshalJSON()
	fmt.Fprintln(&r.heard, req.URL.Path, req.Header.Get("Authorization"), string(data))
	return err
}

// tree returns the names of the spans, indented under their parents. They must make one trace, with nothing left over.
func (r *receiver) tree(t *testing.T) string {
	t.Helper()
	tree := r.treeUnder(t, pcommon.NewSpanIDEmpty())
	if strings.Contains(tree, "\ninvoke_agent") {
		t.Fatalf("there are two roots in:\n%s", tree)
	}
	return tree
}

func (r *receiver) treeUnder(t *testing.T, top pcommon.SpanID) string {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	slices.SortStableFunc(r.spans, func(a, b ptrace.Span) int { return a.StartTimestamp().AsTime().Compare(b.StartTimestamp().AsTime()) })
	var under func(parent pcommon.SpanID, indent string) string
	under = func(parent pcommon.SpanID, indent string) (text string) {
		for _, s := range r.spans {
			if s.ParentSpanID() == parent && s.TraceID() == r.spans[0].TraceID() && s.StartTimestamp() <= s.EndTimestamp() {
				text += indent + s.Name() + "\n" + under(s.SpanID(), indent+"  ")
			}
		}
		return text
	}
	tree := under(top, "")
	if strings.Count(tree, "\n") != len(r.spans) {
		t.Fatalf("%d spans make:\n%s", len(r.spans), tree)
	}
	return tree
}

func (u *user) writeTracedTeam() {
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
models:
  boss: {provider: script, replies: [{call: {tool: made_up}}, {call: {tool: team_mcp__clerk, arguments: {message: "{{ input }}"}}}, "{{ last }}"]}
  hand:
    provider: script
    price: {input: 1000, output: 0}
    replies:
      - {call: {tool: l__pay, arguments: {text: "{{ input }}"}}, usage: {input_tokens: 700}}
      - {call: {tool: l__traceparent}, usage: {input_tokens: 200}}
      - {text: "{{ last.text }}", usage: {input_tokens: 100}}
servers:
  l: {command: %q, args: [%q], env: {API_KEY: hunter2-hunter2}}
agents:
  lead: {model: boss}
  clerk: {model: hand, tools: [l__*]}
teams:
  desk: {entry: lead, members: [lead, clerk]}
`, program(u.t, "./internal/tests/e2e/ledger"), u.write("ledger", "")))
}

func TestATeamsRunIsOneTraceAcrossProcesses(t *testing.T) {
	u, r := newUser(t), newReceiver(t)
	u.writeTracedTeam()
	u.set("OTEL_EXPORTER_OTLP_ENDPOINT="+r.url, "OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20k", "OTEL_SERVICE_NAME=billing", "OTEL_RESOURCE_ATTRIBUTES=region=north")
	w := u.troupe(4, "run", "--json", "--limit", "turns=2", "confidential").result().Waiting[0]
	u.troupe(3, "approvals", "approve", w.ID, "--resume")
	traceparent := u.troupe(0, "runs", "resume", w.Root, "--limit", "turns=5").stdout.String()

	const want = `invoke_agent desk
  chat script
  execute_tool _OTHER
  chat script
  execute_tool team_mcp__clerk
    invoke_agent desk/clerk
      chat script
      wait approval l__pay
      execute_tool l__pay
      chat script
      execute_tool l__traceparent
      chat script
  invoke_agent desk
  chat script
`
	if got := r.tree(t); got != want {
		t.Errorf("got:\n%s", got)
	}
	call := r.spans[slices.IndexFunc(r.spans, func(s ptrace.Span) bool { return s.Name() == "execute_tool l__traceparent" })]
	contains(t, traceparent, fmt.Sprintf("00-%s-%s-01", call.TraceID(), call.SpanID()))
	contains(t, r.heard.String(), "/v1/traces Bearer k", `"billing"`, `"north"`, `"tools/call"`,
		`"gen_ai.usage.input_tokens","value":{"intValue":"700"}`, `{"doubleValue":0.7}`, `limit on turns","code":2`)
	if strings.Contains(r.heard.String(), "confidential") {
		t.Error("content was sent unasked")
	}
}

func TestStepsAndACancelFromElsewhereEachGiveAWholeTrace(t *testing.T) {
	u, steps, cancelled := newUser(t), newReceiver(t), newReceiver(t)
	u.set("OTEL_EXPORTER_OTLP_ENDPOINT="+steps.url).troupe(0, "run", "-f", example("pipeline"), "-a", "report", "Orders went from 1200 to 1380.")
	contains(t, steps.tree(t), "  invoke_agent report/skeptic", "  invoke_agent report/writer")
	if strings.Contains(steps.tree(t), "\n  chat") {
		t.Error("a team's steps were traced as calls of a model")
	}

	u.set("OTEL_EXPORTER_OTLP_ENDPOINT=" + cancelled.url).writeTracedTeam()
	u.troupe(0, "runs", "cancel", u.troupe(4, "run", "--json", "go").result().ID)
	contains(t, cancelled.tree(t), "    invoke_agent desk/clerk")
}

func TestContentIsSentWhenAskedForAndStillRedacted(t *testing.T) {
	u, r := newUser(t), newReceiver(t)
	r.busy = 1
	u.writeTracedTeam()
	u.set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+r.url+"/here", "OTEL_EXPORTER_OTLP_COMPRESSION=gzip", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true")
	u.troupe(0, "run", "--yes", "confidential hunter2-hunter2")
	contains(t, r.heard.String(), "/here ", "gen_ai.input.messages", "gen_ai.tool.call.arguments", "gen_ai.tool.call.result", "confidential")
	if strings.Contains(r.heard.String(), "hunter2") {
		t.Error("a secret was sent")
	}
}

func TestAChatSpanSaysWhichModelAnsweredAndWhatItUsed(t *testing.T) {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"model": "big-2030", "choices": [{"message": {"role": "assistant", "content": "hi"}, "finish_reason": "stop"}],
			"usage": {"prompt_tokens": 50, "completion_tokens": 30, "completion_tokens_details": {"reasoning_tokens": 20}}}`)
	}))
	defer provider.Close()
	r := newReceiver(t)
	newUser(t).set("OTEL_EXPORTER_OTLP_ENDPOINT="+r.url).troupe(0, "run", "--model", "openai-compat/big", "--endpoint", provider.URL, "hi")
	contains(t, r.heard.String(),
		`"gen_ai.response.model","value":{"stringValue":"big-2030"}`,
		`"server.address","value":{"stringValue":"127.0.0.1"}`,
		`"gen_ai.usage.reasoning.output_tokens","value":{"intValue":"20"}`,
		`"gen_ai.usage.cache_write.input_tokens"`, `"gen_ai.usage.cache_creation.input_tokens"`)
}

func TestTracingThatIsOffOrBrokenSendsNothingAndFailsNoRun(t *testing.T) {
	for variable, warning := range map[string]string{
		"OTEL_SDK_DISABLED=true":           "",
		"OTEL_TRACES_EXPORTER=none":        "",
		"OTEL_TRACES_SAMPLER=always_off":   "",
		"OTEL_EXPORTER_OTLP_PROTOCOL=grpc": "sends only http/protobuf",
		"OTEL_EXPORTER_OTLP_HEADERS=oops":  "key=value",
		"OTEL_EXPORTER_OTLP_TIMEOUT=5s":    "milliseconds",
	} {
		r := newReceiver(t)
		newUser(t).set("OTEL_EXPORTER_OTLP_ENDPOINT="+r.url, variable).troupe(0, "run", "--model", "fixed", "hi").says(warning)
		if r.heard.String() != "" {
			t.Errorf("spans were sent with %s", variable)
		}
	}
	r := newReceiver(t)
	r.busy = 100
	newUser(t).set("OTEL_EXPORTER_OTLP_ENDPOINT="+r.url).troupe(0, "run", "--model", "fixed", "hi").says("did not reach", "503")
}

func TestPrometheusReadsTheMetrics(t *testing.T) {
	const token = "operator-token"
	u := newUser(t).set("TROUPE_TOKEN=" + token)
	u.writeTracedTeam()
	_, url := u.serve()
	scrape := func() (text string) {
		_, body := request(t, "GET", url+"/metrics", token, "")
		parser := expfmt.NewTextParser(prometheus.LegacyValidation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(body))
		if err != nil || families["troupe_model_call_duration_seconds"].GetMetric()[0].GetHistogram().GetSampleCount() == 0 {
			t.Fatalf("%v in:\n%s", err, body)
		}
		return body
	}
	request(t, "POST", url+"/run", token, `{"agent": "desk", "input": "go"}`)
	contains(t, scrape(), `troupe_open_waits{kind="approval"} 1`)
	w := u.troupe(0, "runs", "show", "last", "--json").result().Waiting[0]
	request(t, "POST", url+"/v1/approvals/"+w.ID, token, `{"decision": "approve"}`)
	eventually(t, "the run to end", func() bool {
		return strings.Contains(scrape(), `troupe_runs_ended_total{agent="desk",status="completed"} 1`)
	})
	contains(t, scrape(), `troupe_open_waits{kind="approval"} 0`, `troupe_turns_total{model="hand"} 3`, `troupe_input_tokens_total{model="hand"} 1000`,
		`troupe_cost_usd_total{model="hand"} `, `troupe_tool_calls_total{tool="l__pay",outcome="ok"} 1`, `troupe_tool_calls_total{tool="_OTHER",outcome="not_started"} 1`)
}

func TestServeLogsReadsWhenAskedTo(t *testing.T) {
	p, url := newUser(t).serve("-f", example("pipeline"), "--log-level", "debug")
	request(t, "GET", url+"/v1/runs", "", "")
	p.prints(`"DEBUG".*"/v1/runs"`)
}
