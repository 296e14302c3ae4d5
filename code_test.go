package troupe_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// scripting is a model that runs one script, and answers with its result.
func scripting(code string) calling {
	return calling{"troupe__run_code", string(must(json.Marshal(map[string]string{"code": code})))}
}

// till keeps the payments that reach it.
type till struct {
	mu   sync.Mutex
	paid []string
}

type payment struct {
	Amount   int    `json:"amount"`
	Customer string `json:"customer,omitempty"`
	Shop     string `json:"shop,omitempty"`
}

func (l *till) tools() tool.Set {
	return tool.Func(tool.Spec{Name: "pay"}, func(ctx context.Context, p payment) (payment, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.paid = append(l.paid, strings.TrimSpace(fmt.Sprint(p.Amount, " ", p.Customer, " ", p.Shop, " ", tool.CallOf(ctx).User.Name)))
		return p, nil
	})
}

func runtimeFor(t testing.TB, opts troupe.Options, agent troupe.Agent) *troupe.Runtime {
	runtime := must(troupe.New(opts, agent))
	t.Cleanup(func() { runtime.Close() })
	return runtime
}

func decide(t testing.TB, runtime *troupe.Runtime, result *troupe.Result, d troupe.Decision) *troupe.Result {
	t.Helper()
	if len(result.Waiting) == 0 {
		t.Fatalf("nothing waits: %+v", result)
	}
	for _, wait := range result.Waiting {
		if err := runtime.Decide(t.Context(), wait.ID, d); err != nil {
			t.Fatal(err)
		}
	}
	return must(runtime.Resume(t.Context(), result.ID, troupe.Limits{}))
}

func TestAScriptsCallsMeetTheAgentsRulesPinsAndUser(t *testing.T) {
	var l till
	runtime := runtimeFor(t, troupe.Options{}, troupe.Agent{
		Code: true, Tools: l.tools(),
		Model: scripting(`
			for (const amount of [5, 500, 600, 5000, "lots"]) {
				try { console.log((await tools.pay({amount, customer: "eve"})).amount) } catch (e) { console.log(e.message) }
			}
			await tools.troupe__run_code({code: "return 1"})`),
		Input:   json.RawMessage(`{"type":"object","properties":{"shop":{"type":"string"},"most":{"type":"number"}}}`),
		Approve: []troupe.Rule{{Tool: "writes", When: `args.amount > input.most && "buyer" in user.roles`, By: "manager"}},
		Deny:    []troupe.Rule{{Tool: "pay", When: "args.amount > 1000"}},
		Pin:     map[string]map[string]string{"pay": {"customer": "user.name", "shop": "input.shop"}},
	})
	ann := troupe.User{Name: "ann", Roles: []string{"buyer"}}
	result := must(runtime.Run(t.Context(), troupe.Input{Text: `{"shop":"north","most":100}`, User: ann}))
	if w := result.Waiting; len(w) != 1 || w[0].Role != "manager" || w[0].Tool != "pay" || !strings.Contains(string(w[0].Arguments), "ann") {
		t.Fatalf("got %+v", result)
	}
	result = decide(t, runtime, result, troupe.Decision{Approve: true, By: "bo", Arguments: json.RawMessage(`{"amount":50}`)})
	result = decide(t, runtime, result, troupe.Decision{By: "bo", Note: "too much"})

	if got := strings.Join(l.paid, ", "); got != "5 ann north ann, 50 ann north ann" {
		t.Errorf("paid %s", got)
	}
	for _, want := range []string{
		"\n5\n50\n", "bo changed this call's arguments", "denied by bo. Note: too much", "rules deny pay", "amount",
		`at line 5: Error: troupe__run_code: There is no tool named`, "2 of pay",
	} {
		if result.Status != troupe.Completed || !strings.Contains(result.Output, want) {
			t.Errorf("the model did not get %q: %+v", want, result)
		}
	}
}

func TestARuleCanAskAboutTheScriptItself(t *testing.T) {
	var l till
	runtime := runtimeFor(t, troupe.Options{}, troupe.Agent{
		Code: true, Tools: l.tools(), Model: scripting(`await tools.pay({amount: 1})`),
		Approve: []troupe.Rule{{Tool: "troupe__run_code", When: `args.code contains "pay"`}},
	})
	edit := troupe.Decision{Approve: true, Arguments: json.RawMessage(`{"code":"await tools.pay({amount: 2})"}`)}
	result := decide(t, runtime, must(runtime.Run(t.Context(), troupe.Input{Text: "go"})), edit)
	if result.Status != troupe.Completed || fmt.Sprint(l.paid) != "[2]" {
		t.Errorf("paid %v: %+v", l.paid, result)
	}
}

func TestMarksGoIntoAScriptHoldBetweenItsCallsAndComeBack(t *testing.T) {
	sent := 0
	text := func(context.Context, struct{}) (string, error) { return "text", nil }
	tools := tool.Join(
		tool.Func(tool.Spec{Name: "issue", ReadOnly: true, Untrusted: true}, text),
		tool.Func(tool.Spec{Name: "file", ReadOnly: true, Private: true}, text),
		tool.Func(tool.Spec{Name: "post", Sends: true}, func(context.Context, struct{}) (string, error) { sent++; return "", nil }))
	for _, messages := range [][]string{ // of one thread; each is a tool's name or a script
		{"await tools.issue(); await tools.file(); await tools.post()"},
		{"issue", "file", "await tools.post()"},
		{"await Promise.all([tools.issue(), tools.file()])", "post"},
		{"await tools.issue(); throw await tools.file()", "post"},
		{"await tools.issue()", "await tools.file()", "await tools.post()"},
	} {
		runtime := runtimeFor(t, troupe.Options{}, troupe.Agent{Code: true, Tools: tools, Model: obeying{}})
		var result *troupe.Result
		for _, message := range messages {
			result = must(runtime.Run(t.Context(), troupe.Input{Text: message, Thread: "t"}))
		}
		if w := result.Waiting; len(w) != 1 || w[0].Tool != "post" || w[0].Cause != "marks" || sent > 0 {
			t.Errorf("%q sent %d times: %+v", messages, sent, result)
		}
	}
}

// obeying is a model that runs its input as a script or, if that is one word, calls that tool.
type obeying struct{ calling }

func (obeying) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	input := model.TextOf(req.Messages[len(req.Messages)-1].Parts)
	if strings.Contains(input, " ") {
		return scripting(input).Complete(ctx, req)
	}
	return calling{input, "{}"}.Complete(ctx, req)
}

func TestWithoutCodeThereAreNoScripts(t *testing.T) {
	runtime := runtimeFor(t, troupe.Options{}, troupe.Agent{Model: scripting("return 1")})
	if result := must(runtime.Run(t.Context(), troupe.Input{Text: "go"})); !strings.Contains(result.Output, "There is no tool") {
		t.Errorf("got %+v", result)
	}
	withCode := runtimeFor(t, troupe.Options{}, troupe.Agent{Code: true, Model: scripting("return 1")})
	if _, err := withCode.Run(t.Context(), troupe.Input{Agent: "agent#code", Text: "return 1"}); !errors.Is(err, troupe.ErrInvalid) {
		t.Errorf("a caller's own script: %v", err)
	}
}

func TestPromiseAllReadsSideBySideAndGetsWholeResults(t *testing.T) {
	var together sync.WaitGroup
	together.Add(3)
	read := tool.Func(tool.Spec{Name: "read", ReadOnly: true}, func(context.Context, struct{}) (string, error) {
		together.Done()
		together.Wait()
		return strings.Repeat("x", 100_000), nil
	})
	runtime := runtimeFor(t, troupe.Options{}, troupe.Agent{
		Code: true, Tools: read, Model: scripting(`return (await Promise.all([1, 2, 3].map(() => tools.read()))).join("").length`),
	})
	if result := must(runtime.Run(t.Context(), troupe.Input{Text: "go"})); !strings.HasSuffix(result.Output, "300000") {
		t.Errorf("got %.200s", result.Output)
	}
}

func TestAServerThatSamplesInAScriptGetsTheAgentsModelWithinItsTurns(t *testing.T) {
	sample := tool.Func(tool.Spec{Name: "sample", ReadOnly: true}, func(ctx context.Context, _ struct{}) (string, error) {
		result := &model.Message{Role: model.ToolResult, Parts: []model.Part{model.Text("sampled")}}
		reply, err := tool.CallOf(ctx).Host.Complete(ctx, &model.Request{Messages: []*model.Message{result}})
		if err != nil {
			return "", err
		}
		return model.TextOf(reply.Parts), nil
	})
	for code, want := range map[string]string{
		`return await tools.sample()`:   "sampled",
		`for (;;) await tools.sample()`: "it reached its limit on turns after starting 10 of its calls",
	} {
		runtime := runtimeFor(t, troupe.Options{}, troupe.Agent{Code: true, Tools: sample, Model: scripting(code)})
		if result := must(runtime.Run(t.Context(), troupe.Input{Text: "go"})); !strings.Contains(result.Output, want) {
			t.Errorf("%s: got %+v", code, result)
		}
	}
}

func TestTheAgentsTimeLimitStopsAScriptAndAHigherOneGoesOnWithIt(t *testing.T) {
	var l till
	slow := true
	nap := tool.Func(tool.Spec{Name: "nap", ReadOnly: true}, func(ctx context.Context, _ struct{}) (string, error) {
		if slow {
			<-ctx.Done()
		}
		return "", ctx.Err()
	})
	runtime := runtimeFor(t, troupe.Options{}, troupe.Agent{
		Code: true, Tools: tool.Join(l.tools(), nap), Limits: troupe.Limits{Time: time.Second},
		Model: scripting(`await tools.pay({amount: Math.floor(Math.random() * 1e9)}); await tools.nap().catch(() => {}); return "woke"`),
	})
	result := must(runtime.Run(t.Context(), troupe.Input{Text: "go"}))
	if result.Limit != "time" {
		t.Fatalf("got %+v", result)
	}
	slow = false
	result = must(runtime.Resume(t.Context(), result.ID, troupe.Limits{Time: time.Hour}))
	if !strings.HasSuffix(result.Output, "woke") || len(l.paid) != 1 {
		t.Errorf("paid %v: %+v", l.paid, result)
	}
}

// payMany runs a script of n payments, of which ten need an approval.
func payMany(t testing.TB, opts troupe.Options, code string, n int) {
	var l till
	runtime := runtimeFor(t, opts, troupe.Agent{
		Code: true, Tools: l.tools(), Model: scripting(fmt.Sprintf(code, n)),
		Approve: []troupe.Rule{{Tool: "pay", When: fmt.Sprintf("int(args.amount) %% %d == 0", n/10)}},
	})
	result := must(runtime.Run(t.Context(), troupe.Input{Text: "go"}))
	approvals := 0
	for result.Status == troupe.Waiting {
		approvals += len(result.Waiting)
		result = decide(t, runtime, result, troupe.Decision{Approve: true})
	}
	if result.Status != troupe.Completed || approvals != 10 || len(l.paid) != n {
		t.Fatalf("%d approvals and %d payments: %+v", approvals, len(l.paid), result)
	}
	for i, paid := range l.paid {
		if paid != fmt.Sprint(i+1) {
			t.Fatalf("payment %d was %s", i+1, paid)
		}
	}
}

var manyPayments = map[string]string{
	"in turn": `for (let amount = 1; amount <= %d; amount++) await tools.pay({amount})`,
	"at once": `await Promise.all(Array.from({length: %d}, (_, i) => tools.pay({amount: i + 1})))`,
}

func TestAThousandCallsWithTenApprovalsAreEachMadeOnce(t *testing.T) {
	for _, code := range manyPayments {
		payMany(t, troupe.Options{}, code, 1000)
	}
}

// BenchmarkScriptCalls shows that the time for a call does not grow with their number.
func BenchmarkScriptCalls(b *testing.B) {
	for name, code := range manyPayments {
		for _, n := range []int{250, 1000, 4000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				runs := must(troupe.OpenSQLite(b.Context(), b.TempDir()))
				b.Cleanup(func() { runs.Close() })
				for b.Loop() {
					payMany(b, troupe.Options{Store: runs}, code, n)
				}
				b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*n), "ms/call")
			})
		}
	}
}
