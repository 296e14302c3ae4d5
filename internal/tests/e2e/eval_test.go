//go:build unix

package e2e

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/eval"
	"github.com/troupe/troupe/internal/replay"
)

func (p *process) report() *eval.Report {
	p.t.Helper()
	return decode[*eval.Report](p.t, p.stdout.String())
}

func namesOf(changes []eval.Change) (names []string) {
	for _, c := range changes {
		names = append(names, c.Name)
	}
	return names
}

func TestAPromptThatBreaksSomeCasesAndMendsMoreIsReportedAsThat(t *testing.T) {
	u := newUser(t)
	if err := os.CopyFS(u.dir, os.DirFS(example("sorter"))); err != nil {
		t.Fatal(err)
	}
	u.write("cases.csv", u.read("cases.csv")+"markup,<img src=/leak><b>x</b>,<i>y</i>\n")
	u.troupe(0, "eval", "cases.csv", "--out", "before.json", "--min-pass", "50%")
	u.troupe(0, "eval", "cases.csv", "--baseline", "before.json").says("0 broke, 0 mended")
	u.troupe(1, "eval", "cases.csv", "--min-pass", "0.6").says("passed 6 of 11")

	prompt := strings.NewReplacer("refund, invoice", "refund, invoice, charge, paid", "parcel, courier", "parcel, courier, arrive, tracking")
	u.write("troupe.yaml", prompt.Replace(u.read("troupe.yaml")))
	p := u.troupe(1, "eval", "cases.csv", "--baseline", "before.json", "--repeat", "2", "--json", "--junit", "j.xml", "--html", "index.html")
	c := p.report().Comparisons[0]
	if got := fmt.Sprint(namesOf(c.Broke), namesOf(c.Mended), c.Before, c.After); got != "[express charger] [twice overpaid late tracking] {6 11} {16 22}" {
		t.Error(got)
	}
	var junit struct {
		Failures []string `xml:"testsuite>testcase>failure"`
	}
	if err := xml.Unmarshal([]byte(u.read("j.xml")), &junit); err != nil || len(junit.Failures) != 6 {
		t.Errorf("%v in %s", err, u.read("j.xml"))
	}

	site := httptest.NewServer(http.FileServer(http.Dir(u.dir)))
	defer site.Close()
	page := newTab(chromium(t), t, site.URL).visit("").shows("h2", "2 broke, 4 mended")
	page.click("summary", "charger").shows("details[open] pre", "other", "billing")
	page.click("summary", "markup").shows("details[open] pre", "<img src=/leak><b>x</b>").has(0, "img, details b, details i")
}

func TestVariantsStandSideBySide(t *testing.T) {
	u := newUser(t).set("TROUPE_PACK=" + example("sorter"))
	p := u.troupe(0, "eval", example("sorter/cases.csv"), "--station", "", "--station", "wider", "--repeat", "3")
	p.says("60% (18/30)  80% (24/30)", "31% to 83%   49% to 94%", "wider against default: 60% → 80%, 2 broke, 4 mended")

	u = newBatchUser(t)
	u.write("cases.csv", "input,expected\nfine,fine\nsame,same\n")
	u.troupe(1, "eval", "cases.csv", "-a", "echo", "--model", "echo", "--model", "picky", "--min-pass", "1").
		says("100% (2/2)   50% (1/2)", "picky passed 1 of 2")
}

func TestAnEvaluationWritesOnlyWhenTold(t *testing.T) {
	u := newBatchUser(t)
	u.write("cases.jsonl", `{"input": "note", "expect": {"calls": [{"tool": "l__write", "when": "args.text == 'note'"}]}}
{"input": "pay yes", "approval": "approve", "expect": {"calls": ["l__pay"]}}
{"input": "pay no", "approval": {"decision": "deny", "note": "No."}, "expect": {"not_called": ["l__pay"]}}
{"input": "pay later", "expect": {"status": "waiting"}}
`)
	u.serve() // its worker must take none of the runs
	command := []string{"eval", "cases.jsonl", "-a", "writer", "--min-pass", "100%", "--json"}
	report := u.troupe(0, command...).says("l__write may write").report()
	u.troupe(0, "runs", "show", "-f", ".", report.Cases[0].Trials[0].Run).says("This is a trial")
	u.troupe(0, "runs", "fork", report.Cases[0].Trials[0].Run, "--at", "1", "--yes", "--input", "forked")
	if u.read("ledger.txt") != "" || strings.Contains(u.troupe(0, "approvals", "list", "--json").String(), "l__pay") {
		t.Fatalf("it wrote %q, or left an approval", u.read("ledger.txt"))
	}
	u.troupe(0, append(command, "--allow-writes")...)
	if got := u.read("ledger.txt"); got != "note\npay yes\n" {
		t.Errorf("it wrote %q", got)
	}
}

func TestAnEvaluationSpendsThePacksBudget(t *testing.T) {
	u := newBatchUser(t)
	u.write("troupe.yaml", batchPack+"budgets: [{per: month, cost: 0.35, "+atNoon+"}]\n") // a run costs 0.10
	u.write("cases.csv", "input,user,expected\na,ann,done\nb,ann,done\nc,ann,done\nd,ann,done\n")
	u.troupe(0, "run", "-a", "dear", "first")
	u.troupe(3, "eval", "cases.csv", "-a", "dear", "--parallel", "1").says("budget")
	u.troupe(3, "run", "-a", "dear", "last")
	if spent := u.troupe(0, "spending", "-f", ".", "--by", "user").String(); strings.Contains(spent, "ann") {
		t.Errorf("a case has spent its user's budget:\n%s", spent)
	}
}

func TestAJudgesScoreIsMarkedAsAModels(t *testing.T) {
	u := newBatchUser(t)
	u.write("troupe.yaml", strings.Replace(batchPack, "models:\n", `models:
  grader:
    provider: script
    price: {input: 1, output: 1}
    replies: ['{"reason": "For: {{ fromJSON(input).rubric }}", "score": {{ fromJSON(input).answer == "please" ? 1 : 0.2 }}}']
`, 1))
	u.write("cases.csv", `input;expect
please;judge: {model: grader, rubric: It is polite.}
now;judge: {model: grader, rubric: It is polite.}
`)
	u.troupe(0, "eval", "cases.csv", "-a", "picky", "--model", "echo", "--out", "r.json").
		says("the model grader scores the answer 0.2, below 0.7", "score, by a model  0.60")
	first := decode[eval.Report](t, u.read("r.json")).Cases[0].Trials[0]
	if want := (replay.Score{Model: "grader", Score: 1, Reason: "For: It is polite."}); *first.Score != want || first.JudgeUsage.CostUSD == 0 {
		t.Errorf("%+v", first)
	}
}

func TestAFaultyCaseIsRefusedBeforeAnyRuns(t *testing.T) {
	u := newBatchUser(t)
	for row, want := range map[string]string{
		`{"input": "b"}`: "nothing is expected",
		`{"input": "b", "expect": {"outptu": "b"}}`:                           `"output"`,
		`{"input": "b", "expect": {"not_called": ["l__pya"]}}`:                "has no tool l__pya",
		`{"input": "b", "expect": {"judge": {"model": "no", "rubric": "r"}}}`: "the judge: unknown model",
		`{"input": "b", "expected": "b", "id": "one"}`:                        "has the id",
		`{"input": "b", "expected": "b", "agent": "nobody"}`:                  "no agent or team",
	} {
		u.write("cases.jsonl", `{"id": "one", "input": "a", "expected": "a"}`+"\n"+row)
		u.troupe(2, "eval", "cases.jsonl", "-a", "writer").says("cases.jsonl:2:", want)
	}
	u.write("cases.jsonl", `{"input": "a", "expected": "a"}`)
	u.troupe(2, "eval", "cases.jsonl", "-a", "echo", "--baseline", "troupe.yaml").says("not the result of an evaluation")
	if n := u.countRuns(); n != 0 {
		t.Errorf("%d runs", n)
	}
}

func TestTheExpectedAnswerIsNoPartOfTheInput(t *testing.T) {
	u := newBatchUser(t)
	u.write("cases.csv", "question,Expected\nWhy?,Because.\n")
	if got := u.troupe(0, "eval", "cases.csv", "-a", "echo", "--json").report().Cases[0].Trials[0].Answer; got != `{"question":"Why?"}` {
		t.Error(got)
	}
}

func TestAStoppedEvaluationGoesOn(t *testing.T) {
	u := newBatchUser(t)
	u.write("cases.csv", "input,expected\n"+strings.Repeat("a,done\n", 10))
	u.troupe(3, "eval", "cases.csv", "-a", "dear", "--budget", "0.55", "--out", "r.json")
	if u.read("r.json") != "" {
		t.Error("half an evaluation gave a result")
	}
	u.troupe(0, "eval", "cases.csv", "-a", "dear").says("Going on with evaluation", "100% (10/10)")
	if n := u.countRuns(); n != 10 {
		t.Errorf("%d runs", n)
	}
}

// withLockedModel adds the model "locked". It refuses each request until it is unlocked, and then gives the reply.
func (u *user) withLockedModel(reply string) (unlock func()) {
	var unlocked atomic.Bool
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if !unlocked.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"choices": [{"message": {"role": "assistant", "content": %q}, "finish_reason": "stop"}]}`, reply)
	}))
	u.t.Cleanup(provider.Close)
	u.changePack("models:\n", fmt.Sprintf("models:\n  locked: {provider: openai-compat, model: m, base_url: %q}\n", provider.URL))
	return func() { unlocked.Store(true) }
}

func TestRunsThatStoppedAnEvaluationDoNotCountOnceTheModelIsBack(t *testing.T) {
	u := newBatchUser(t)
	unlock := u.withLockedModel("done")
	u.write("cases.csv", "input,expected\n"+strings.Repeat("a,done\n", 30))
	command := []string{"eval", "cases.csv", "-a", "echo", "--model", "locked"}
	u.troupe(5, command...).says("row after row")
	u.troupe(5, command...).says("row after row")
	unlock()
	u.troupe(0, command...).says("Going on with evaluation", "100% (30/30)")
}

func TestARefusedKeyGivesNoResultHoweverFewTheRuns(t *testing.T) {
	for _, agent := range []string{"guarded", "crew"} {
		t.Run(agent, func(t *testing.T) {
			u := newBatchUser(t)
			unlock := u.withLockedModel("done")
			u.changePack("agents:\n", "teams:\n  crew: {entry: boss, members: [guarded]}\n"+
				"agents:\n  guarded: {model: locked}\n  boss: {model: boss}\n")
			u.changePack("models:\n", "models:\n  boss: {provider: script, replies: "+
				"[{call: {tool: team_mcp__guarded, arguments: {message: go}}}, done]}\n")
			u.write("cases.csv", "input,expected\na,done\nb,done\n")
			command := []string{"eval", "cases.csv", "-a", agent, "--out", "r.json"}
			for range 2 {
				u.troupe(5, command...).says("2 of the runs could not finish, so there is no result", "check the API key")
			}
			if u.read("r.json") != "" {
				t.Error("it gave a result")
			}
			unlock()
			u.troupe(0, command...).says("Going on with evaluation", "100% (2/2)")
		})
	}
}

func TestAJudgeThatIsRefusedFailsNoCase(t *testing.T) {
	u := newBatchUser(t)
	unlock := u.withLockedModel(`{"reason": "It is.", "score": 1}`)
	u.write("cases.jsonl", `{"input": "please", "expect": {"judge": {"model": "locked", "rubric": "It is polite."}}}`)
	command := []string{"eval", "cases.jsonl", "-a", "echo", "--out", "r.json"}
	u.troupe(5, command...).says("there is no result", "401")
	if u.read("r.json") != "" {
		t.Error("it gave a result")
	}
	unlock()
	u.troupe(0, command...).says("Going on with evaluation", "100% (1/1)")
}

func TestAPastRunBecomesACase(t *testing.T) {
	u := newBatchUser(t)
	u.write("cases.jsonl", `{"agent": "echo", "input": "a", "expected": "a"}`)
	u.troupe(0, "run", "-a", "writer", "--yes", "pay 5")
	u.troupe(0, "runs", "save", "last", "cases.jsonl").says("added run")
	u.troupe(2, "runs", "save", "last", "cases.jsonl").says("already")
	u.troupe(0, "eval", "cases.jsonl").says("100% (2/2)")
	u.write("troupe.yaml", strings.Replace(batchPack, `l__pay, arguments: {text: "`, `l__pay, arguments: {text: "twice `, 1))
	u.troupe(0, "eval", "cases.jsonl").says("an expected call is not made")
}

func TestFreshServersForgetTheRunBefore(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
servers: {jar: {command: %q}}
models: {m: {provider: script, replies: [{call: {tool: jar__add_cookies, arguments: {count: 2}}}, "{{ last.cookies }}"]}}
agents: {a: {tools: [jar__add_cookies]}}
`, program(t, "./examples/cookie-jar/jar")))
	u.write("cases.jsonl", `{"input": "Add two.", "expected": 2}`)
	u.troupe(0, "eval", "cases.jsonl", "--repeat", "3", "--allow-writes").says("(1/3)")
	u.troupe(0, "eval", "cases.jsonl", "--repeat", "3", "--allow-writes", "--fresh-servers").says("(3/3)")
}
