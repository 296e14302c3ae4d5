//go:build unix

package e2e

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/batch"
)

const batchPack = `version: 1
name: rows
users:
  clerk: {token: clerk-has-a-token}
  root: {token: root-has-a-token, roles: [admin]}
servers:
  l: {command: ledger, args: [ledger.txt]}
models:
  echo: {provider: script, replies: ["{{ input }}"]}
  picky: {provider: script, replies: [{when: 'input not startsWith "bad"', text: fine}]}
  dear:
    provider: script
    price: {input: 0, output: 1000}
    replies: [{text: done, usage: {output_tokens: 100}, delay: 5ms}]
  writer:
    provider: script
    price: {input: 1, output: 1}
    replies:
      - {when: 'input startsWith "pay"', call: {tool: l__pay, arguments: {text: "{{ input }}"}}}
      - {when: 'input not startsWith "pay"', call: {tool: l__write, arguments: {text: "{{ input }}", linger: 2}}}
      - "did {{ input }}"
agents:
  echo: {model: echo}
  picky: {model: picky}
  dear: {model: dear}
  writer: {model: writer, tools: [l__write, l__pay]}
  strict: {model: echo, input: {type: string, maxLength: 5}}
`

func newBatchUser(t testing.TB) *user {
	program(t, "./internal/tests/e2e/ledger")
	u := newUser(t)
	u.write("troupe.yaml", batchPack)
	return u
}

// tableOfRows returns a table of the inputs "row 1" to "row n".
func tableOfRows(n int) string {
	var table strings.Builder
	table.WriteString("input\n")
	for i := range n {
		fmt.Fprintln(&table, "row", i+1)
	}
	return table.String()
}

func resultsOf(t testing.TB, lines string) (results []batch.Result) {
	t.Helper()
	for line := range strings.Lines(lines) {
		results = append(results, decode[batch.Result](t, line))
	}
	return results
}

func statusesOf(t testing.TB, lines string) string {
	t.Helper()
	var statuses []string
	for _, r := range resultsOf(t, lines) {
		statuses = append(statuses, r.Status)
	}
	return strings.Join(statuses, " ")
}

func (u *user) countRuns() int {
	return len(decode[[]runner.Result](u.t, u.troupe(0, "runs", "list", "--json", "--limit", "5000").stdout.String()))
}

func (u *user) writes() []string { return slices.Collect(strings.Lines(u.read("ledger.txt"))) }

func TestABatchOfAThousandThatIsKilledThreeTimesHasEachRowOnce(t *testing.T) {
	const rows = 1000
	u := newBatchUser(t)
	u.write("rows.csv", tableOfRows(rows))
	command := []string{"batch", "rows.csv", "-a", "writer", "--out", "out.jsonl"}
	for kill := range 3 {
		release := u.holdLedger(200*(kill+1) + 100)
		p := u.start(command...)
		eventually(t, p, func() bool { return len(u.writes()) > 200*(kill+1) })
		p.kill()
		p.exits(-1)
		release()
	}
	u.troupe(0, command...).says("Going on with batch", "1000 of 1000 done")

	results := resultsOf(t, u.read("out.jsonl"))
	if len(results) != rows || u.countRuns() != rows {
		t.Fatalf("%d results, and %d runs", len(results), u.countRuns())
	}
	written := map[string]int{}
	for _, line := range u.writes() {
		written[strings.TrimSpace(line)]++
	}
	for i, r := range results {
		input := fmt.Sprint("row ", i+1)
		if r.Input != input || string(r.Output) != `"did `+input+`"` || written[input] > 1 {
			t.Fatalf("%s was written %d times: %+v", input, written[input], r)
		}
		if written[input] == 0 { // a write that was cut off is never repeated, and its journal says so
			u.troupe(0, "runs", "show", r.Run, "--events").says(`"outcome":"unknown"`)
		}
	}

	before := u.read("ledger.txt")
	u.troupe(0, command...).says("no finished row runs twice")
	if u.read("ledger.txt") != before {
		t.Error("a finished batch wrote again")
	}
}

func TestCtrlCLetsABatchsCallsFinish(t *testing.T) {
	u := newBatchUser(t)
	u.write("rows.csv", tableOfRows(200))
	command := []string{"batch", "rows.csv", "-a", "writer", "--parallel", "2"}
	release := u.holdLedger(1)
	p := u.start(command...)
	eventually(t, p, func() bool { return len(u.writes()) > 0 })
	p.signal(syscall.SIGINT)
	p.prints("Stopping once the calls in flight are done")
	release()
	p.exits(130).says("The same command goes on", "not_started")
	u.troupe(0, command...)
	if writes := slices.Compact(slices.Sorted(slices.Values(u.writes()))); len(writes) != 200 || len(u.writes()) != 200 {
		t.Errorf("%d writes, of %d rows", len(u.writes()), len(writes))
	}
}

func TestAChangedFileIsResumedOrRunAgainOnlyWhenTold(t *testing.T) {
	u := newBatchUser(t)
	command := []string{"batch", "rows.csv", "-a", "writer", "--parallel", "1"}
	u.write("rows.csv", "input\na\nb\nb\n")
	u.troupe(0, command...)
	u.write("rows.csv", "input\nnew\nb\na\nb\nb\n")
	u.troupe(2, command...).says("has changed", "--resume", "--again")
	u.troupe(0, append(command, "--resume")...)
	u.troupe(0, command...)
	u.troupe(0, append(command, "--again")...)
	if got := strings.Join(strings.Fields(u.read("ledger.txt")), " "); got != "a b b new b new b a b b" {
		t.Errorf("the writes are %s", got)
	}
}

func TestARowThatWaitsHoldsUpNoOther(t *testing.T) {
	u := newBatchUser(t)
	u.write("rows.csv", "input\npay 1\npay 2\na\nb\n")
	command := []string{"batch", "rows.csv", "-a", "writer", "--parallel", "1", "--budget", "1"}
	p := u.troupe(4, command...).says("2 waiting", "approvals list")
	if got := statusesOf(t, p.stdout.String()); got != "waiting waiting completed completed" {
		t.Fatal(got)
	}
	u.troupe(0, "approvals", "approve", "last")
	u.troupe(0, "approvals", "approve", "last", "--resume")

	// The rows of an unfinished batch outlast their runs.
	u.troupe(0, "runs", "prune", "--older-than", "0", "--yes")
	if got := statusesOf(t, u.troupe(0, command...).stdout.String()); got != "pruned completed pruned pruned" || len(u.writes()) != 4 {
		t.Errorf("%s, after the writes %q", got, u.writes())
	}
	u.troupe(0, "runs", "prune", "--older-than", "0", "--yes")
	u.troupe(4, command...)
}

func TestNoServerFinishesARowUnderAnotherModel(t *testing.T) {
	u := newBatchUser(t)
	u.write("troupe.yaml", strings.Replace(batchPack, "models:\n", `models:
  other: {provider: script, replies: [{call: {tool: l__pay, arguments: {text: "{{ input }}"}}}, "other did it"]}
`, 1))
	u.write("rows.csv", "input\npay 1\n")
	command := []string{"batch", "rows.csv", "-a", "writer", "--model", "other"}
	u.troupe(4, command...)
	if said := u.troupe(0, "approvals", "approve", "last").String(); strings.Contains(said, "by itself") {
		t.Error(said)
	}
	// The row is due before this run is, so a worker that took it would have by the time that this has ended.
	_, url := u.serve()
	patron{t: t, url: url, token: "root-has-a-token"}.run("writer", "", "later")
	u.troupe(0, command...).says("other did it")
}

func TestAQuestionThatHoldsItsCallOpenHoldsUpNoOtherRow(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
servers: {o: {command: %q, args: [-confirm], protocol: "2025-11-25"}}
models:
  m: {provider: script, replies: [{when: input == "ask", call: {tool: o__refund_order, arguments: {order_id: "1001", amount: 5}}}, done]}
agents: {a: {tools: [o__refund_order], approve: none}}
`, program(t, "./examples/shop/orders")))
	u.write("rows.csv", "input\nask\nother\n")
	p := u.start("batch", "rows.csv", "--parallel", "1")
	p.prints("keeps running until that is answered")
	u.troupe(0, "approvals", "answer", "last", `{"confirm": true}`)
	if got := statusesOf(t, p.exits(0).stdout.String()); got != "completed completed" {
		t.Error(got)
	}

	u.write("cases.jsonl", `{"input": "ask", "expect": {"status": "waiting"}}`)
	u.troupe(0, "eval", "cases.jsonl", "--allow-writes", "--min-pass", "1")
}

func TestABudgetCapsAllRowsOverAllCommands(t *testing.T) {
	u := newBatchUser(t)
	u.write("rows.csv", tableOfRows(30)) // of ten cents each
	for _, c := range []struct {
		budget      float64
		code, least int
	}{{1.05, 3, 9}, {1.05, 3, 9}, {2, 3, 18}, {10, 0, 30}} {
		p := u.troupe(c.code, "batch", "rows.csv", "-a", "dear", "--budget", fmt.Sprint(c.budget), "--out", "o.csv", "--json")
		state := decode[service.Batch](t, p.stdout.String())
		if state.Usage.CostUSD > c.budget+1e-9 || state.Done < c.least || state.Failed > 0 {
			t.Errorf("with $%g: %s", c.budget, p)
		}
	}
	u.troupe(2, "batch", "rows.csv", "-a", "dear", "--budget", "1", "--model", "openai-compat/x", "--endpoint", "http://127.0.0.1:1").
		says("the price of model")
}

func TestABudgetStillCountsRowsThatHaveLeftTheFile(t *testing.T) {
	u := newBatchUser(t)
	command := []string{"batch", "rows.csv", "-a", "dear", "--parallel", "1", "--budget"}
	u.write("rows.csv", "input\na\nb\nc\n") // of ten cents each
	u.troupe(0, append(command, "0.55")...)
	u.write("rows.csv", "input\na\nd\ne\nf\ng\n")
	u.troupe(3, append(command, "0.55", "--resume")...).says("3 of 5 done")
	u.troupe(3, append(command, "0.55")...).says("3 of 5 done")
	u.troupe(0, append(command, "0.75")...)
}

func TestABatchChecksEveryRowBeforeItRunsOne(t *testing.T) {
	u := newBatchUser(t)
	u.write("rows.csv", "input\nshort\nmuch too long\n")
	u.troupe(2, "batch", "rows.csv", "-a", "strict").says("rows.csv:3:", "contract")
	u.troupe(2, "batch", "rows.csv", "-a", "echo", "--out", "./rows.csv").says("named twice")
	u.troupe(2, "batch", "rows.csv", "-a", "echo", "--out", ".").says("cannot write")
	if n := u.countRuns(); n != 0 {
		t.Errorf("%d runs", n)
	}
}

func TestABatchReadsAndWritesWhatASpreadsheetDoes(t *testing.T) {
	u := newBatchUser(t)
	u.stdin = "\uFEFFMarch;\r\n;\r\nID;Text\r\n007;=1+1\r\n;\r\n008;\"1,50; net\"\r\n"
	u.troupe(0, "batch", "-", "-a", "echo", "--input", "{{ text }}", "--out", "out.csv").says("left out 1 line")
	table := csv.NewReader(strings.NewReader(u.read("out.csv")))
	table.Comma = ';'
	rows, err := table.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprintf("%q %q", rows[1][:5], rows[2][:5]); got != `["4" "007" "'=1+1" "completed" "'=1+1"] ["6" "008" "1,50; net" "completed" "1,50; net"]` {
		t.Error(got)
	}
}

func TestFailedRowsAreShownToAdminsAndRetriedWhenTold(t *testing.T) {
	u := newBatchUser(t)
	u.write("rows.jsonl", `{"id": "first", "input": "good"}`+"\n"+`{"id": "second", "input": "bad"}`)
	command := []string{"batch", "rows.jsonl", "-a", "picky"}
	u.troupe(1, command...).says("rows.jsonl:2: failed", "--retry-failed")
	u.troupe(1, command...)

	server, url := u.serve()
	_, list := request(t, "GET", url+"/v1/batches", "root"+tokenSuffix, "")
	listed := decode[struct{ Batches []service.Batch }](t, list).Batches
	_, one := request(t, "GET", url+"/v1/batches/"+listed[0].ID, "root"+tokenSuffix, "")
	b := decode[service.Batch](t, one)
	if len(listed) != 1 || b.Status != "finished" || b.Done != 2 || b.Failed != 1 || b.FailedRows[0].ID != "second" {
		t.Errorf("%s\n%s", list, one)
	}
	_, list = request(t, "GET", url+"/v1/batches", "clerk"+tokenSuffix, "")
	status, _ := request(t, "GET", url+"/v1/batches/"+b.ID, "clerk"+tokenSuffix, "")
	if strings.Contains(list, b.ID) || status != http.StatusNotFound {
		t.Errorf("a user who is no admin got %d, and %s", status, list)
	}
	server.kill()

	u.write("troupe.yaml", strings.Replace(batchPack, `"bad"`, `"worse"`, 1))
	u.troupe(1, append(command, "--resume")...)
	u.troupe(0, append(command, "--retry-failed")...)
	u.troupe(0, command...)
	if n := u.countRuns(); n != 3 {
		t.Errorf("%d runs", n)
	}
}

func TestABatchStopsWhenRowAfterRowFails(t *testing.T) {
	u := newBatchUser(t)
	u.write("rows.csv", "input\n"+strings.Repeat("bad\n", 100))
	u.troupe(5, "batch", "rows.csv", "-a", "picky", "--parallel", "1").says("row after row", "20 of 100 done")
}

func TestOnPostgresTheFleetRunsTheRows(t *testing.T) {
	f := newFleet(t)
	f.write("troupe.yaml", batchPack)
	f.write("rows.csv", tableOfRows(40)+"pay 1\n")
	command := []string{"batch", "rows.csv", "-a", "writer", "--parallel", "10", "--budget", "5"}
	p := f.start(command...)
	eventually(t, p, func() bool {
		return strings.Count(f.troupe(0, "runs", "list", "--json").stdout.String(), `"queued"`) == 10
	})
	p.kill()
	if len(f.writes()) > 0 {
		t.Fatal("the command ran a row itself")
	}
	f.node("worker")
	f.troupe(4, command...).says("40 of 41 done", "1 waiting")
	f.troupe(0, "approvals", "approve", "last")
	f.troupe(0, command...)
	if len(f.writes()) != 41 {
		t.Errorf("%d writes", len(f.writes()))
	}
}

func TestOnPostgresTheCommandRunsWhatNoWorkerShould(t *testing.T) {
	f := newFleet(t)
	f.write("troupe.yaml", batchPack)
	f.write("env/picky.yaml", "agents: {echo: {model: picky}}\n")
	f.write("rows.csv", "input\npay 1\n")
	f.node("worker")
	f.troupe(0, "batch", "rows.csv", "-a", "echo", "--station", "picky").says(`"output":"fine"`)

	f.troupe(4, "batch", "rows.csv", "-a", "writer", "--local")
	f.troupe(0, "approvals", "approve", "last")
	f.troupe(0, "batch", "rows.csv", "-a", "writer").says("did pay 1")
}

func TestABatchShowsABarOnATerminal(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", "version: 1\nmodels: {m: {provider: script, replies: [{when: input == 'row 2', text: late, delay: 1h}, soon]}}\nagents: {a: {}}")
	u.write("rows.csv", tableOfRows(2))
	u.onTerminal("batch", "rows.csv").shows("━············ 1 of 2 done")
}
