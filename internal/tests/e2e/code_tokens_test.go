//go:build unix

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/internal/tests/wiretest"
)

// tokenJob is a task on the npm filesystem server, and the replies that do it with no wasted step.
type tokenJob struct {
	name          string
	files         map[string]string
	plain, script []wiretest.Answer
	// What the last request must hold for the model to answer, with no script and with one.
	plainNeeds, scriptNeeds string
	// The share of the input tokens that is left with a script.
	least, most float64
}

func atOnce(answers []wiretest.Answer) (all wiretest.Answer) {
	for i, a := range answers {
		all.Calls = append(all.Calls, wiretest.Call{ID: fmt.Sprint("c", i), Name: a.Calls[0].Name, Arguments: a.Calls[0].Arguments})
	}
	return all
}

func readFile(path string) wiretest.Answer {
	return callOf("s__read_text_file", fmt.Sprintf(`{"path":%q}`, path))
}

// outliersJob looks at the table's first rows before it writes a script. With none, it asks for all further pages at once.
func outliersJob() tokenJob {
	const rows, page = 5000, 50_000
	random := rand.New(rand.NewPCG(1, 2))
	var table strings.Builder
	table.WriteString("order,placed,customer,country,product,quantity,total,status\n")
	var outliers []string
	for i := range rows {
		total := 5 + random.IntN(200)
		if i%997 == 0 {
			total *= 1000
			outliers = append(outliers, fmt.Sprint(100001+i))
		}
		fmt.Fprintf(&table, "%d,2026-%02d-%02dT%02d:%02d:00Z,customer%d@example.com,%s,SKU-%d,%d,%d.00,shipped\n",
			100001+i, 1+random.IntN(12), 1+random.IntN(28), random.IntN(24), random.IntN(60), random.IntN(900),
			[]string{"DE", "FR", "US"}[i%3], random.IntN(300), 1+random.IntN(5), total)
	}
	var pages []wiretest.Answer
	for offset := page; offset < table.Len(); offset += page {
		pages = append(pages, callOf("troupe__read_result", fmt.Sprintf(`{"id":"same","offset":%d}`, offset)))
	}
	return tokenJob{
		name: "outliers in 5,000 rows", files: map[string]string{"orders.csv": table.String()}, most: 0.05,
		plain: []wiretest.Answer{readFile("orders.csv"), atOnce(pages)}, plainNeeds: fmt.Sprint(100000+rows, ","),
		script: []wiretest.Answer{callOf("s__read_text_file", `{"path":"orders.csv","head":3}`), runCode(`
const {content} = await tools.s__read_text_file({path: "orders.csv"})
const rows = content.trim().split("\n").slice(1).map((line) => line.split(","))
const median = rows.map((r) => +r[6]).sort((a, b) => a - b)[rows.length >> 1]
return rows.filter((r) => r[6] > 10 * median).map((r) => r[0]).join(" ")`)},
		scriptNeeds: strings.Join(outliers, " "),
	}
}

// ticketJobs read 50 tickets. In a chain each names the next, so a model needs a turn for each.
func ticketJobs() []tokenJob {
	const tickets = 50
	files := map[string]string{}
	var reads []wiretest.Answer
	for i := range tickets {
		name := fmt.Sprintf("t%d.json", i)
		files[name] = fmt.Sprintf(`{"minutes":%d,"text":%q,"next":"t%d.json"}`, i,
			strings.Repeat("The parcel came late, and one of the two lamps was cracked. ", 5), i+1)
		reads = append(reads, readFile(name))
	}
	script := []wiretest.Answer{readFile("t0.json"), runCode(`
let minutes = 0, path = "t0.json"
for (let i = 0; i < 50; i++) {
  const ticket = JSON.parse((await tools.s__read_text_file({path})).content)
  minutes += ticket.minutes
  path = ticket.next
}
return "sum " + minutes`)}
	chain := tokenJob{
		name: "50 calls, each after the last", files: files, most: 0.2,
		plain: reads, plainNeeds: "t50.json", script: script, scriptNeeds: "sum 1225",
	}
	batch := chain
	batch.name, batch.plain, batch.most = "50 calls in one reply", []wiretest.Answer{atOnce(reads)}, 1.5
	one := tokenJob{
		name: "one call", files: files, least: 1, most: 1.5,
		plain: reads[:1], plainNeeds: "t1.json", script: reads[:1], scriptNeeds: "t1.json",
	}
	return []tokenJob{chain, batch, one}
}

// inputTokens plays a job, and adds up troupe's estimate of all that the provider was sent.
func (j tokenJob) inputTokens(t testing.TB, code bool, replies []wiretest.Answer, needs string) (tokens int) {
	s := wiretest.NewServer(t, wiretest.Chat, wiretest.InOrder(append(replies[:len(replies):len(replies)], allDone)...))
	u := newUser(t).standInPack(alias(s), fmt.Sprintf("command: %q, args: [data]", testenv.NodeProgram(t, "mcp-server-filesystem")))
	u.changePack("tools: [s__*]", fmt.Sprint("tools: [s__*], code: ", code))
	for name, text := range j.files {
		u.write("data/"+name, text)
	}
	u.troupe(0, "run", "Go.")
	if !strings.Contains(lastSent(s), needs) {
		t.Fatalf("%s: with code: %v, the model never saw %q", j.name, code, needs)
	}
	for _, request := range s.Requests() {
		tokens += budget.TextTokens(request)
	}
	return tokens
}

func (j tokenJob) compare(t testing.TB) (without, with float64) {
	without = float64(j.inputTokens(t, false, j.plain, j.plainNeeds))
	with = float64(j.inputTokens(t, true, j.script, j.scriptNeeds))
	if share := with / without; share < j.least || share > j.most {
		t.Errorf("%s: %.0f input tokens with a script, and %.0f without", j.name, with, without)
	}
	return without, with
}

func TestScriptsSaveTokensOnLargeJobs(t *testing.T) {
	outliersJob().compare(t)
	ticketJobs()[0].compare(t)
}

func BenchmarkCodeTokens(b *testing.B) {
	for _, job := range append([]tokenJob{outliersJob()}, ticketJobs()...) {
		b.Run(job.name, func(b *testing.B) {
			without, with := job.compare(b)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(without, "tokens-without")
			b.ReportMetric(with, "tokens-with")
			b.ReportMetric(100*with/without, "%")
		})
	}
}
