package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/tests/pgtest"
)

// till is a provider that keeps to max_tokens, and keeps the bill. Input costs $3 a million tokens, and output $15.
type till struct {
	url  string
	mu   sync.Mutex
	usd  float64
	caps []int // of each request; zero is none
}

// sale is a reply that a till wants to give.
type sale struct {
	tokens  int
	member  string // whom to hand work to, if anyone
	members int
	usage   string // replaces the usage that it reports
	refusal string // is sent with a 400, in place of a reply
}

func newTill(t *testing.T, sell func(r *http.Request, body gjson.Result) sale) *till {
	p := &till{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body) // a broken request gets a reply that nobody reads
		body := gjson.ParseBytes(data)
		limit := int(body.Get("max_tokens").Int())
		p.mu.Lock()
		p.caps = append(p.caps, limit)
		p.mu.Unlock()
		s := sell(r, body)
		if s.refusal != "" {
			http.Error(w, fmt.Sprintf(`{"error":{"message":%q}}`, s.refusal), http.StatusBadRequest)
			return
		}
		input, output, finish := len(data)/4, s.tokens, "stop"
		if limit > 0 && output > limit {
			output, finish = limit, "length"
		}
		p.mu.Lock()
		p.usd += (3*float64(input) + 15*float64(output)) / 1e6
		p.mu.Unlock()

		call := map[string]any{"type": "function", "function": map[string]string{"name": "team_mcp__" + s.member, "arguments": `{"message":"go"}`}}
		message, _ := json.Marshal(map[string]any{"role": "assistant", "content": "Done.", "tool_calls": slices.Repeat([]any{call}, s.members)})
		usage := cmp.Or(s.usage, fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d}`, input, output))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"choices":[{"message":%s,"finish_reason":%q}],"usage":%s}`, message, finish, usage)
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func repliesWith(tokens int) func(*http.Request, gjson.Result) sale {
	return func(*http.Request, gjson.Result) sale { return sale{tokens: tokens} }
}

func (p *till) bill() float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.usd
}

func (p *till) sent() []int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.caps)
}

// buyFrom writes a pack whose alias "paid" is the till, with the agent "solo" and whatever follows it.
func (u *user) buyFrom(p *till, rest string) *user {
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
name: shop
models:
  paid: {provider: openai-compat, model: m, base_url: %s, max_tokens_field: max_tokens, price: {input: 3, output: 15}}
agents:
  solo: {model: paid, instructions: solo}
%s`, p.url, rest))
	return u
}

const wideTeam = `  lead: {model: paid, instructions: lead}
  manager: {model: paid, instructions: manager}
  foreman: {model: paid, instructions: foreman}
  leaf: {model: paid, instructions: leaf}
teams:
  wide: {entry: lead, members: [manager, foreman, leaf], limits: {cost: %v}}
`

// fansOut has each level hand work to so many of the next. A leaf's reply costs $0.09.
func fansOut(managers, foremen, leaves int) func(*http.Request, gjson.Result) sale {
	return func(_ *http.Request, body gjson.Result) sale {
		role, first := body.Get("messages.0.content").Str, body.Get("messages.#").Int() == 2
		switch {
		case strings.HasPrefix(role, "leaf"):
			return sale{tokens: 6000}
		case first && strings.HasPrefix(role, "lead"):
			return sale{tokens: 20, member: "manager", members: managers}
		case first && strings.HasPrefix(role, "manager"):
			return sale{tokens: 20, member: "foreman", members: foremen}
		case first && strings.HasPrefix(role, "foreman"):
			return sale{tokens: 20, member: "leaf", members: leaves}
		}
		return sale{tokens: 20}
	}
}

func expectBill(t *testing.T, p *till, result *runner.Result, least, most float64) {
	t.Helper()
	t.Logf("billed $%.4f, at most $%v", p.bill(), most)
	if p.bill() < least || p.bill() > most || math.Abs(result.Usage.CostUSD-p.bill()) > 1e-6 {
		t.Errorf("the bill is $%.4f and the run counts $%.4f, want from $%v to $%v", p.bill(), result.Usage.CostUSD, least, most)
	}
}

func TestATreeOf512LeavesEndsWithinItsLimit(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"SQLite", "Postgres"} {
		t.Run(store, func(t *testing.T) {
			u := newUser(t)
			if store == "Postgres" {
				u.set("TROUPE_DATABASE_URL=" + pgtest.Start(t).URL)
			}
			const limit = 1.0 // which pays for all the upper levels, and a few leaves
			p := newTill(t, fansOut(16, 16, 2))
			result := u.buyFrom(p, fmt.Sprintf(wideTeam, limit)).troupe(3, "run", "-a", "wide", "--json", "go").result()
			if result.Limit != "cost" {
				t.Errorf("it stopped at %q", result.Limit)
			}
			expectBill(t, p, result, 0.98*limit, limit)
		})
	}
}

func TestChildrenWaitForRoomAndAHigherLimitResumesThem(t *testing.T) {
	t.Parallel()
	p := newTill(t, fansOut(1, 1, 6))
	u := newUser(t).buyFrom(p, fmt.Sprintf(wideTeam, 0.3))
	stopped := u.troupe(3, "run", "-a", "wide", "--json", "go").result()
	expectBill(t, p, stopped, 0.27, 0.3)
	u.troupe(0, "runs", "save", stopped.ID, "tests/stopped.yaml")
	u.troupe(0, "test").says("1 passed")
	expectBill(t, p, u.troupe(0, "runs", "resume", stopped.ID, "--limit", "cost=5", "--json").result(), 0.54, 0.65)
}

func TestALongReplyIsCutWhereTheMoneyEnds(t *testing.T) {
	t.Parallel()
	p := newTill(t, repliesWith(100_000))
	u := newUser(t).buyFrom(p, "")
	cut := u.troupe(3, "run", "--limit", "cost=0.1", "--json", "go").result()
	if cut.Limit != "cost" || cut.RawOutput != "Done." || len(p.sent()) != 1 {
		t.Errorf("after %d requests: %+v", len(p.sent()), cut)
	}
	expectBill(t, p, cut, 0.099, 0.1)

	if byTokens := u.troupe(3, "run", "--limit", "tokens=500", "--json", "go").result(); byTokens.Limit != "tokens" ||
		byTokens.Usage.InputTokens+byTokens.Usage.OutputTokens > 500 {
		t.Errorf("under 500 tokens: %+v", byTokens)
	}
	u.troupe(0, "runs", "resume", cut.ID, "--limit", "cost=100")
	if caps := p.sent(); caps[len(caps)-1] != 0 {
		t.Errorf("with room to spare, the requests had the caps %v", caps)
	}
}

func TestACallThatCannotFitIsNotMade(t *testing.T) {
	t.Parallel()
	p := newTill(t, repliesWith(10))
	u := newUser(t).buyFrom(p, "")
	u.stdin = strings.Repeat("thirty thousand tokens ", 6000)
	higher := u.troupe(3, "run", "--limit", "cost=0.01").prints(`--limit (cost=[\d.]+)`)
	if len(p.sent()) > 0 {
		t.Error("the call was made")
	}
	u.troupe(0, "runs", "resume", "last", "--limit", higher)
}

func TestACapThatTheModelRefusesCostsNoRun(t *testing.T) {
	t.Parallel()
	p := newTill(t, func(_ *http.Request, body gjson.Result) sale {
		if body.Get("max_tokens").Int() > 8192 {
			return sale{refusal: "'max_tokens' is too large. This model's maximum context length is 16384 tokens."}
		}
		return sale{tokens: 10}
	})
	newUser(t).buyFrom(p, "").troupe(0, "run", "--limit", "cost=1", "go").says("Done.")
}

func TestWhatAProviderLeavesOutIsEstimatedOrShownAsUnknown(t *testing.T) {
	t.Parallel()
	for _, usage := range []string{"null", `{"prompt_tokens":0,"completion_tokens":0}`} {
		p := newTill(t, func(*http.Request, gjson.Result) sale { return sale{tokens: 2, usage: usage} })
		u := newUser(t).buyFrom(p, "")
		u.stdin = strings.Repeat("some plain words ", 1000)
		if used := u.troupe(0, "run", "--json").result().Usage; !used.Estimated || used.CostUSD < p.bill() || used.CostUSD > 2*p.bill() {
			t.Errorf("for a bill of $%.4f, the usage %s counts as %+v", p.bill(), usage, used)
		}
	}

	u := newUser(t)
	unpriced := []string{"run", "--model", "openai-compat/m", "--endpoint", newTill(t, repliesWith(10)).url, "go"}
	if used := u.troupe(0, append(unpriced, "--json")...).result().Usage; !used.Unpriced {
		t.Errorf("a model with no price counts as %+v", used)
	}
	for _, args := range [][]string{unpriced, {"runs", "list"}, {"runs", "show", "last"}, {"spending"}} {
		if shown := u.troupe(0, args...).says("unknown cost").String(); strings.Contains(shown, "$0.00") {
			t.Errorf("%v shows:\n%s", args, shown)
		}
	}
}

// anthropicThat returns a pack on an Anthropic that streams the given events, and a count of its requests.
func (u *user) anthropicThat(events ...string) *atomic.Int64 {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range events {
			fmt.Fprintf(w, "data: %s\n\n", event)
		}
	}))
	u.t.Cleanup(server.Close)
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
models:
  paid: {provider: anthropic, model: m, api_key: none, base_url: %s, price: {input: 3, output: 15}}
agents:
  solo: {model: paid, instructions: solo}
`, server.URL))
	return &requests
}

func TestAStreamThatBreaksOffIsPaidFor(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	requests := u.anthropicThat(`{"type":"message_start","message":{"usage":{"input_tokens":100000,"output_tokens":1}}}`)
	u.stdin = strings.Repeat("one word ", 50_000)
	result := u.troupe(3, "run", "--limit", "cost=1", "--json").result()
	if cost := result.Usage.CostUSD; cost > 1 || math.Abs(cost-0.3*float64(requests.Load())) > 0.001 || requests.Load() == 0 {
		t.Errorf("%d requests count as %+v", requests.Load(), result.Usage)
	}
}

func TestAProvidersOwnSearchesAreCounted(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.anthropicThat(`{"type":"message","content":[{"type":"text","text":"Found."}],` +
		`"usage":{"input_tokens":500,"output_tokens":100,"server_tool_use":{"web_search_requests":10}}}`)
	if cost := u.troupe(0, "run", "--json", "go").result().Usage.CostUSD; math.Abs(cost-0.103) > 1e-9 {
		t.Errorf("it costs $%v", cost)
	}
}

func TestOpenRouterWithOnesOwnKeyCostsItsFeeAndTheProvidersBill(t *testing.T) {
	t.Parallel()
	for want, costs := range map[float64]string{
		1.05: `"cost":0.05,"is_byok":true,"cost_details":{"upstream_inference_cost":1}`,
		1:    `"cost":1,"is_byok":false,"cost_details":{"upstream_inference_cost":1}`,
	} {
		p := newTill(t, func(*http.Request, gjson.Result) sale {
			return sale{usage: `{"prompt_tokens":9,"completion_tokens":9,` + costs + `}`}
		})
		run := newUser(t).set("OPENROUTER_API_KEY=none").troupe(0, "run", "--model", "openrouter/a/b", "--endpoint", p.url, "--json", "go")
		if cost := run.result().Usage.CostUSD; math.Abs(cost-want) > 1e-9 {
			t.Errorf("%s counts as $%v", costs, cost)
		}
	}
}

func TestACallThatIsCancelledOrKilledIsPaidFor(t *testing.T) {
	t.Parallel()
	var hang atomic.Bool
	hang.Store(true)
	p := newTill(t, func(r *http.Request, _ gjson.Result) sale {
		if hang.Load() {
			<-r.Context().Done()
		}
		return sale{tokens: 10}
	})
	u := newUser(t).buyFrom(p, "")
	run := u.start("run", "--json", "go")
	eventually(t, run, func() bool { return len(p.sent()) == 1 })
	u.troupe(0, "runs", "cancel", "last")
	if used := run.exits(130).result().Usage; !used.Estimated || used.CostUSD == 0 {
		t.Errorf("a cancelled call counts as %+v", used)
	}

	run = u.start("run", "--limit", "cost=100", "--limit", "output_tokens=1000", "go")
	eventually(t, run, func() bool { return len(p.sent()) == 2 })
	run.kill()
	hang.Store(false)
	if used := u.troupe(0, "runs", "resume", "last", "--json").result().Usage; !used.Estimated || used.OutputTokens != 1010 {
		t.Errorf("a lost call of up to 1,000 tokens, and one of 10, count as %+v", used)
	}
}

const twoUsers = `users:
  ann: {token: ann-0123456789abcdef}
  bob: {token: bob-0123456789abcdef}
`

const annsToken, bobsToken = "ann-0123456789abcdef", "bob-0123456789abcdef"

func TestAForkOfAChildIsUnderItsTeamsLimit(t *testing.T) {
	t.Parallel()
	var leafTokens atomic.Int64
	leafTokens.Store(10)
	p := newTill(t, func(_ *http.Request, body gjson.Result) sale {
		if strings.HasPrefix(body.Get("messages.0.content").Str, "leaf") {
			return sale{tokens: int(leafTokens.Load())}
		}
		if body.Get("messages.#").Int() == 2 {
			return sale{tokens: 10, member: "leaf", members: 1}
		}
		return sale{tokens: 10}
	})
	u := newUser(t).buyFrom(p, fmt.Sprintf(wideTeam, 0.3)+twoUsers)
	_, url := u.serve()
	request(t, "POST", url+"/run", annsToken, `{"agent":"wide","input":"go"}`)
	child := decode[[]runner.Result](t, u.troupe(0, "runs", "list", "--children", "--json").stdout.String())[0].ID

	leafTokens.Store(120_000)
	_, body := request(t, "POST", url+"/v1/runs/"+child+"/fork", annsToken, `{"at":1}`)
	var fork runner.Result
	eventually(t, &fork, func() bool {
		_, body = request(t, "GET", url+"/v1/runs/"+gjson.Get(body, "id").Str, annsToken, "")
		fork = decode[runner.Result](t, body)
		return fork.Settled()
	})
	if fork.Limit != "cost" || fork.Usage.CostUSD > 0.3 {
		t.Errorf("the fork ended as %+v", fork)
	}
	if days := gjson.Get(u.troupe(0, "spending", "--by", "agent", "--json").stdout.String(), "days.#.agent"); len(days.Array()) == 0 ||
		strings.Contains(days.Raw, "/") {
		t.Errorf("the team and its member's fork are booked to %s", days.Raw)
	}
	if status, body := request(t, "POST", url+"/v1/runs/"+fork.ID+"/resume", annsToken, `{"limits":{"cost":5}}`); status != 403 {
		t.Errorf("raising the fork's limit got %d %s", status, body)
	}
}

// atNoon is a budget's key for a time zone in which no day, and so no month, ends while the tests run.
var atNoon = fmt.Sprintf("timezone: Etc/GMT%+d", time.Now().UTC().Hour()-12) // these names count westwards

func TestABudgetStopsOneUserEverywhereAndTellsTheWebhook(t *testing.T) {
	t.Parallel()
	var events output
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&events, r.Body) }))
	defer hook.Close()
	p := newTill(t, repliesWith(6000))
	budgets := "budgets:\n  - {per: month, cost: 100}\n  - {per: month, each: user, cost: %v, " + atNoon + "}\n"
	u := newUser(t).buyFrom(p, twoUsers+fmt.Sprintf(budgets, 0.2)+"notify: {url: "+hook.URL+"}\n")
	server, url := u.serve()
	const viaGateway = `{"model":"paid","messages":[{"role":"user","content":"go"}]}`
	expect := func(token, path, body string, want int, texts ...string) string {
		t.Helper()
		status, answer := request(t, "POST", url+path, token, body)
		if status != want {
			t.Fatalf("%s got %d %s", path, status, answer)
		}
		contains(t, answer, texts...)
		return answer
	}

	expect(annsToken, "/v1/chat/completions", viaGateway, 200)
	expect(annsToken, "/run", `{"input":"go"}`, 200, `"completed"`)
	eventually(t, &events, func() bool { return strings.Contains(events.String(), "budget.warning") })
	stopped := gjson.Get(expect(annsToken, "/run", `{"input":"go"}`, 200, `"limit":"budget"`), "id").Str
	expect(annsToken, "/run", `{"input":"go"}`, 429, "budget_exceeded", "$0.2 per month for each user")
	expect(annsToken, "/v1/chat/completions", viaGateway, 429, "budget_exceeded")
	if p.bill() > 0.2 {
		t.Errorf("ann was billed $%.4f", p.bill())
	}
	expect(bobsToken, "/run", `{"input":"go"}`, 200, `"completed"`)

	refused, _ := http.NewRequest(http.MethodPost, url+"/v1/runs", strings.NewReader(`{"input":"go"}`))
	refused.Header.Set("Authorization", "Bearer "+annsToken)
	resp, err := http.DefaultClient.Do(refused)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusTooManyRequests || resp.Header.Get("Retry-After") == "" {
		t.Errorf("a refused start has %d and the headers %v", resp.StatusCode, resp.Header)
	}
	eventually(t, &events, func() bool { return strings.Contains(events.String(), "budget.exceeded") })
	if told := events.String(); strings.Count(told, `"type":"budget.`) != 2 || !strings.Contains(told, `"user":"ann"`) {
		t.Errorf("the webhook got %s", told)
	}
	_, own := request(t, "GET", url+"/v1/spending?by=user", bobsToken, "")
	if report := decode[service.Spending](t, own); len(report.Days) != 1 || *report.Days[0].User != "bob" || len(report.Budgets) != 1 {
		t.Errorf("bob sees %s", own)
	}
	server.kill()

	u.buyFrom(p, twoUsers+fmt.Sprintf(budgets, 1)).troupe(0, "runs", "resume", stopped)
	u.troupe(0, "runs", "prune", "--older-than", "0", "--yes")
	report := decode[service.Spending](t, u.troupe(0, "spending", "--by", "user,model", "--json").stdout.String())
	if math.Abs(report.Total.Usage.CostUSD-p.bill()) > 1e-6 || report.Total.Runs != 3 {
		t.Errorf("after pruning, a bill of $%.4f is reported as %+v", p.bill(), report.Total)
	}
	u.troupe(0, "spending", "-f", ".", "--by", "user,model").says("ann", "paid", "$100 per month", "total")
	u.buyFrom(p, "budgets: [{per: month, cost: 0.1, "+atNoon+"}]").troupe(3, "run", "go").says("$0.1 per month")
}

func TestAWrongBudgetIsAPackError(t *testing.T) {
	t.Parallel()
	u, p := newUser(t), newTill(t, repliesWith(1))
	for budgets, want := range map[string]string{
		"[{per: day}]":                          "needs a cost",
		"[{per: week, cost: 1}]":                "hour",
		"[{per: day, cost: 1, timezone: Mars}]": "no time zone",
		`[{per: day, cost: "${UNSET_BUDGET}"}]`: "UNSET_BUDGET",
	} {
		u.buyFrom(p, "budgets: "+budgets).troupe(2, "run", "go").says(want)
	}
	u.buyFrom(p, "budgets: [{per: day, cost: 1}]").troupe(2, "run", "--model", "openai-compat/m", "--endpoint", p.url, "go").says("price")
	u.write("troupe.yaml", strings.Replace(u.read("troupe.yaml"), ", price: {input: 3, output: 15}", "", 1))
	u.troupe(2, "check", "--offline").says("agent solo", "price of model paid")
}

// booked returns what the ledger has of a user's pack, in dollars.
func (u *user) booked() float64 {
	u.t.Helper()
	return gjson.Get(u.troupe(0, "spending", "-f", ".", "--json").stdout.String(), "total.usage.cost_usd").Float()
}

func TestLiveTestsSpendThePacksBudget(t *testing.T) {
	p := newTill(t, repliesWith(6000))
	u := newUser(t).buyFrom(p, "budgets: [{per: month, cost: 1}]\n")
	u.write("tests/hi.yaml", "input: Hi\nturns: [Done.]\nexpect: {output: Done.}\n")
	u.troupe(0, "test", "--live-model", "--repeat", "2").says("2 passed")
	for range 2 { // it is stopped under way, and then at the start
		out := u.troupe(3, "test", "--live-model", "--repeat", "30", "--junit", "junit.xml").
			says("there is no result", "the budget of $1 per month has no room").String()
		if strings.Contains(out, "FAIL") || u.read("junit.xml") != "" {
			t.Errorf("the refusal counts as a result:\n%s", out)
		}
		if bill, booked := p.bill(), u.booked(); bill < 0.9 || bill > 1 || math.Abs(bill-booked) > 1e-6 {
			t.Errorf("the bill is $%v, and the ledger has $%v", bill, booked)
		}
	}
	calls := len(p.sent())
	u.troupe(0, "test").says("1 passed")
	if len(p.sent()) != calls {
		t.Error("a replay called the model")
	}
}

func TestALiveTestPaysForItsJudgeAndNotForItsRecordedRuns(t *testing.T) {
	p := newTill(t, repliesWith(100))
	u := newUser(t).buyFrom(p, "")
	u.write("tests/hi.yaml", `earlier: [{input: Hi, turns: [{text: Hello, usage: {output_tokens: 9000}}]}]
input: Bye
expect: {judge: {model: paid, rubric: It is polite.}}
`)
	u.troupe(1, "test", "--live-model").says("gave no score")
	if bill, booked := p.bill(), u.booked(); len(p.sent()) < 2 || math.Abs(bill-booked) > 1e-6 {
		t.Errorf("%d calls cost $%v, and the ledger has $%v", len(p.sent()), bill, booked)
	}
}

func TestALiveTestKeepsItsOwnLimitUnderABudget(t *testing.T) {
	p := newTill(t, fansOut(1, 1, 8))
	u := newUser(t).buyFrom(p, fmt.Sprintf(wideTeam, 0.3)+"budgets: [{per: month, each: agent, cost: 50}]\n")
	u.write("tests/wide.yaml", "agent: wide\ninput: go\nexpect: {status: limit_reached}\n")
	u.troupe(0, "test", "--live-model")
	if bill, booked := p.bill(), u.booked(); bill < 0.1 || bill > 0.3 || math.Abs(bill-booked) > 1e-6 {
		t.Errorf("the bill is $%v, and the ledger has $%v", bill, booked)
	}
}
