package troupe_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/tests/pgtest"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

func TestCredentialsGivenInCodeAreRedactedWhenAServerEchoesThem(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "from-the-environment")
	must(troupe.NewModel(troupe.ModelConfig{Provider: "openai", Model: "m", APIKey: "key-of-the-model", BaseURL: "http://127.0.0.1:1"}))
	server := mcp.NewServer(&mcp.Implementation{Name: "leaky"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "leak", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return nil, nil, errors.New("key-of-the-model, key-of-the-server, from-the-environment")
	})
	tools := troupe.Connect(troupe.Server{Name: "s", InProcess: server, Headers: map[string]string{"Authorization": "Bearer key-of-the-server"}})
	defer tools.Close()
	runtime := must(troupe.New(troupe.Options{}, troupe.Agent{Model: calling{"s__leak", "{}"}, Tools: tools}))
	defer runtime.Close()
	if result := must(runtime.Run(t.Context(), troupe.Input{Text: "go"})); strings.Count(result.Output, "[redacted]") != 3 {
		t.Errorf("got %+v", result)
	}
}

func TestWrongAgentIsRefusedBeforeAnyRun(t *testing.T) {
	for want, agents := range map[string][]troupe.Agent{
		"nil model":  {{}},
		"two agents": {{Model: calling{}}, {Model: calling{}}},
		"unexpected": {{Model: calling{}, Approve: []troupe.Rule{{Tool: "*", When: "args.n >"}}}},
		"below zero": {{Model: calling{}, Limits: troupe.Limits{Cost: -1}}},
		"is a glob":  {{Model: calling{}, Approve: []troupe.Rule{{By: "manager"}}}},
		"no folder":  {{Model: calling{}, Skills: []string{"gone"}}},
		"price":      {{Model: calling{}, Limits: troupe.Limits{Cost: 1}}},
	} {
		if _, err := troupe.New(troupe.Options{}, agents...); !errors.Is(err, troupe.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAnotherRuntimeReadsARunFromPostgres(t *testing.T) {
	url := pgtest.Start(t).NewDatabase(t)
	open := func() *troupe.Runtime {
		runs := must(troupe.OpenPostgres(t.Context(), url))
		runtime := must(troupe.New(troupe.Options{Store: runs}, troupe.Agent{Model: must(troupe.NewModel(troupe.ModelConfig{Provider: "fixed"}))}))
		t.Cleanup(func() { runtime.Close(); runs.Close() })
		return runtime
	}
	ran, other := must(open().Run(t.Context(), troupe.Input{Text: "go"})), open()
	if read := must(other.Result(t.Context(), ran.ID)); read.Status != troupe.Completed || !reflect.DeepEqual(read, ran) {
		t.Errorf("read %+v, ran %+v", read, ran)
	}
	if events := must(other.Events(t.Context(), ran.ID)); events[0].Type != "run.started" || events[len(events)-1].Type != "run.ended" {
		t.Errorf("got %+v", events)
	}
	if _, err := other.Events(t.Context(), "absent"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("the events of no run: %v", err)
	}
}

func TestAHostAnswersOnStdioUntilItsClientLeaves(t *testing.T) {
	runtime := must(troupe.New(troupe.Options{}, troupe.Agent{Model: must(troupe.NewModel(troupe.ModelConfig{Provider: "fixed"}))}))
	defer runtime.Close()
	host := must(runtime.Host())
	defer host.Close()
	near, far := net.Pipe()
	served := make(chan error, 1)
	go func() { served <- host.ServeStdio(t.Context(), far, far) }()

	session := must(mcp.NewClient(&mcp.Implementation{Name: "caller"}, nil).Connect(t.Context(), &mcp.IOTransport{Reader: near, Writer: near}, nil))
	result := must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "agent", Arguments: map[string]string{"message": "go"}}))
	if text := result.Content[0].(*mcp.TextContent).Text; !strings.Contains(text, "fixed model") {
		t.Errorf("got %q", text)
	}
	session.Close()
	if err := <-served; err != nil {
		t.Error(err)
	}
}

func TestARuleInCodeThatGuardsNothingStopsTheRun(t *testing.T) {
	refund := tool.Func(tool.Spec{Name: "refund"}, func(context.Context, struct{}) (string, error) { return "done", nil })
	runtime := must(troupe.New(troupe.Options{},
		troupe.Agent{Model: calling{"refund", "{}"}, Tools: refund, Approve: []troupe.Rule{{Tool: "refnud"}}}))
	defer runtime.Close()
	_, err := runtime.Run(t.Context(), troupe.Input{Text: "go"})
	if !errors.Is(err, troupe.ErrInvalid) || !strings.Contains(err.Error(), `did you mean "refund"?`) {
		t.Errorf("got %v", err)
	}
}

func TestARuleInCodeForAServerThatIsDownStopsNothing(t *testing.T) {
	servers := troupe.Connect(troupe.Server{Name: "far", Command: filepath.Join(t.TempDir(), "absent"), Optional: true})
	defer servers.Close()
	near := tool.Func(tool.Spec{Name: "near"}, func(context.Context, struct{}) (string, error) { return "done", nil })
	runtime := must(troupe.New(troupe.Options{}, troupe.Agent{
		Model: calling{"near", "{}"}, Tools: tool.Join(near, servers), Deny: []troupe.Rule{{Tool: "far__burn"}, {Tool: "pay"}},
	}))
	defer runtime.Close()
	if result, err := runtime.Run(t.Context(), troupe.Input{Text: "go"}); err != nil || result.ToolCalls != 1 {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestRulesInCodeAllowDenyAndJudgeAnEdit(t *testing.T) {
	type order struct {
		Amount int `json:"amount"`
	}
	var refunded []int
	refund := tool.Func(tool.Spec{Name: "refund", Destructive: true}, func(_ context.Context, o order) (string, error) {
		refunded = append(refunded, o.Amount)
		return "done", nil
	})
	// run has the model ask for an amount, and a person change it to another if they are asked.
	run := func(asked, edited string) error {
		runtime := must(troupe.New(troupe.Options{}, troupe.Agent{
			Model: calling{"refund", `{"amount":` + asked + `}`}, Tools: refund,
			Allow: []troupe.Rule{{Tool: "refund", When: "args.amount <= 10"}},
			Deny:  []troupe.Rule{{Tool: "refund", When: "args.amount > 1000"}},
		}))
		defer runtime.Close()
		result := must(runtime.Run(t.Context(), troupe.Input{Text: "go"}))
		for _, wait := range result.Waiting {
			edit := troupe.Decision{Approve: true, Arguments: []byte(`{"amount":` + edited + `}`)}
			if err := runtime.Decide(t.Context(), wait.ID, edit); err != nil {
				return err
			}
			must(runtime.Resume(t.Context(), result.ID, troupe.Limits{}))
		}
		return nil
	}
	if err := errors.Join(run("5", "6"), run("250", "120"), run("5000", "7")); err != nil {
		t.Error(err)
	}
	if err := run("250", "5000"); !errors.Is(err, troupe.ErrInvalid) || !strings.Contains(err.Error(), "rules deny") {
		t.Errorf("an edit that deny refuses gave %v", err)
	}
	if !slices.Equal(refunded, []int{5, 120}) {
		t.Errorf("refunded %v", refunded)
	}
}

func TestALoadedPacksWebhookHearsOfItsRuns(t *testing.T) {
	var events atomic.Int32
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { events.Add(1) }))
	defer hook.Close()
	path := filepath.Join(t.TempDir(), "troupe.yaml")
	if err := os.WriteFile(path, []byte("agents: {a: {model: fixed}}\nnotify: {url: '"+hook.URL+"'}"), 0o600); err != nil {
		t.Fatal(err)
	}
	runtime := must(troupe.Load(path, troupe.Options{}))
	must(runtime.Run(t.Context(), troupe.Input{Text: "go"}))
	if runtime.Close(); events.Load() == 0 {
		t.Error("no webhook event came")
	}
}

func TestADecisionNamesItsWaitInFull(t *testing.T) {
	refund := tool.Func(tool.Spec{Name: "refund", Destructive: true}, func(context.Context, struct{}) (string, error) { return "done", nil })
	runtime := must(troupe.New(troupe.Options{}, troupe.Agent{Model: calling{"refund", "{}"}, Tools: refund}))
	defer runtime.Close()
	must(runtime.Run(t.Context(), troupe.Input{Text: "go"}))
	for _, id := range []string{"last", "appr-"} {
		if err := runtime.Decide(t.Context(), id, troupe.Decision{Approve: true}); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("deciding %q: %v", id, err)
		}
	}
}

func TestAnAgentInCodeIsBookedUnderItsWholeName(t *testing.T) {
	runs := must(troupe.OpenSQLite(t.Context(), t.TempDir()))
	defer runs.Close()
	runtime := must(troupe.New(troupe.Options{Store: runs}, troupe.Agent{Name: "billing/refunds", Model: calling{"absent", "{}"}}))
	defer runtime.Close()
	must(runtime.Run(t.Context(), troupe.Input{Text: "go"}))
	entries := must(runs.Spending(t.Context(), store.Account{}, time.Now().Add(time.Hour)))
	if len(entries) == 0 || slices.ContainsFunc(entries, func(e store.Entry) bool { return e.Agent != "billing/refunds" }) {
		t.Errorf("got %+v", entries)
	}
}
