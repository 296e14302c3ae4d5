package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/model"
)

func TestConsoleTriggersAndBatches(t *testing.T) {
	t.Parallel()
	testConsole(t, []consoleTest{
		{"RunNowStartsOneRunAndIsOfferedOnlyIfItCan", triggersRunNow},
		{"ABatchWhoseCommandHasDiedIsNotShownAsRunning", batchesNoticeADeath},
		{"ABatchShowsItsProgressAndItsFailedRows", batchesShowProgress},
	})
}

// loseNextAnswer lets the page's next POST reach the server, and then fails it as a broken connection would.
func (p *tab) loseNextAnswer() *tab {
	p.t.Helper()
	return p.until(`(send => window.fetch = async (url, init) => {
		const response = await send(url, init);
		if (init.method !== "POST") return response;
		window.fetch = send;
		throw new TypeError("lost");
	})(window.fetch.bind(window))`)
}

func triggersRunNow(b context.Context, t *testing.T) {
	farOff := fmt.Sprintf("30 2 1 %d *", time.Now().AddDate(0, 6, 0).Month())
	u := consoleUser(b, t).withPack(`
agents: {auditor: {model: fixed}}
triggers:
  yearly: {agent: auditor, cron: "` + farOff + `", input: Audit the books.}
  issues: {agent: auditor, webhook: github, secret: hook-secret, when: body.action == "opened", input: "See {{ body.title }}"}
budgets: [{per: month, each: user, tokens: 100000, ` + atNoon + `}]
users:
  ana: {token: ana-token, roles: [admin]}
  ben: {token: ben-token}
  narrow: {token: narrow-token, roles: [admin], agents: []}`)
	site := u.deploy()
	yearly, issues := keyed("article", "yearly"), keyed("article", "issues")
	p := newTab(b, t, site.url, "400").visit("#token=ana-token").click("nav a", "Triggers")
	p.has(5, yearly+" .next li").shows(yearly, farOff, "not fired yet").shows(issues, site.url+"/hooks/issues")

	p.click(yearly+" button", "Run now").loseNextAnswer().click("dialog button", "Run").shows("dialog .problem", "cannot be reached")
	p.click("dialog button", "Run").status("completed").shows(".prompt", "Audit the books.", "started by hand at")
	p.open("#/triggers").shows(yearly+" .past", "completed", "Run by ana").has(1, yearly+" .past li")
	p.click(yearly+" a", "All runs").shows("h1", "Runs").has(1, "tbody tr")

	setBody := func(body string) *tab {
		return p.until("document.querySelector('dialog textarea').value = %s", body).click("dialog button", "Run")
	}
	p.open("#/triggers").click(issues+" button", "Run now").has(1, "dialog").audit("run-now")
	setBody(`{"action": "closed"}`).shows("dialog .problem", "starts no run")
	setBody(`{"action": "opened"}`).shows("dialog .problem", "body.title")
	setBody(`{"action": "opened", "title": "the crash"}`).shows(".prompt", "See the crash")

	u.hasSpent("test", pastCall{time.Now(), "trigger:yearly", "auditor", "fixed", model.Usage{OutputTokens: 100000}})
	p.open("#/triggers").shows(issues+" .past", "refused", "body.title").shows(yearly+" .notice", "per month for each user")
	p.lacks(yearly+" .notice", "T00:00:00")
	p.has(0, yearly+" button").has(1, issues+" button").audit("triggers-blocked")

	p.visit("#token=ben-token").shows(".user", "ben").has(0, `nav [href="#/triggers"]`).open("#/triggers").shows("main", "Only admins")
	for token, want := range map[string]int{"ben-token": http.StatusForbidden, "narrow-token": http.StatusNotFound} {
		fired, _ := request(t, "POST", site.url+"/v1/triggers/yearly/run", token, "")
		_, listed := request(t, "GET", site.url+"/v1/triggers", token, "")
		if fired != want || strings.Contains(listed, "yearly") {
			t.Errorf("with %s, firing gives %d, want %d; and the list is %s", token, fired, want, listed)
		}
	}
}

func batchesShowProgress(b context.Context, t *testing.T) {
	live, words := dictation(t)
	u := consoleUser(b, t).withPack(`
models:
  live: {provider: openai-compat, model: m, base_url: "` + live + `"}
  demo: {provider: script, replies: [{call: {tool: toolbox__calculate, arguments: {expression: "1"}}}, Done.]}
agents:
  poet: {model: live}
  short: {model: demo, tools: [toolbox__*], limits: {turns: 1}}
  asker: {model: demo, tools: [toolbox__*], approve: [toolbox__calculate]}
  wrong: {model: fixed}`)
	u.write("two.csv", "id,input,expected\n<b>first</b>,One,1\nsecond,Two,2\n")
	u.write("many.csv", "input\n"+strings.Repeat("Go\n", 102))
	p, _ := u.console(b, t)
	p.click("nav a", "Batches").shows(".empty", "No batches yet")

	batch := u.start("batch", "two.csv", "--agent", "poet", "--parallel", "1")
	p.shows("tr", "two.csv", "running", "0 of 2").until("(document.querySelector('a.row').focus(), true)")
	for _, shown := range []string{"1 of 2", "finished"} {
		words <- "Verse"
		words <- ""
		p.shows("tr", shown).until("document.activeElement.matches('a.row')")
	}
	batch.exits(0)

	openLatest := func(n int) *tab { return p.open("#/batches").has(n, "tbody tr").click("a.row", ".csv") }
	u.troupe(1, "batch", "many.csv", "--agent", "short", "--local")
	openLatest(2).shows("main", "first 100 of 102", "limit on turns").has(100, "tbody tr")
	p.click("tbody a", "limit reached").shows("h1", "short")

	u.troupe(4, "batch", "two.csv", "--agent", "asker")
	openLatest(3).shows(".notice", "these figures are from then", "waited for a decision").shows(".totals", "0 of 2")

	u.start("eval", "two.csv", "--agent", "wrong").wait()
	openLatest(4).shows("tr", "<b>first</b>", "not the one expected").click("tbody a", "Open run")
	p.shows("h1", "wrong").shows(".notice", "case of an evaluation").shows(".prompt", "One").has(1, ".end")
	p.has(0, ".heading button").audit("evaluation-run")
}

func batchesNoticeADeath(b context.Context, t *testing.T) {
	u := consoleUser(b, t).withPack(`
models: {slow: {provider: script, replies: [{text: Done., delay: 1h}]}}
agents: {thinker: {model: slow}}`)
	u.write("one.csv", "input\nThink\n")
	p, _ := u.console(b, t)
	batch := u.start("batch", "one.csv")
	p.open("#/batches").click("a.row", "one.csv").status("running").has(0, ".notice")
	batch.kill()
	p.status("interrupted").shows(".notice", "stopped reporting", "these figures are from then")
}
