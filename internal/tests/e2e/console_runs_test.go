package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/troupe/troupe/internal/engine/journal"
)

func TestConsoleRuns(t *testing.T) {
	t.Parallel()
	testConsole(t, []consoleTest{
		{"ListsInputsAndOwnersFindsMembersAndSaysWhenItIsBehind", consoleFindsRuns},
		{"FindsARunWhoseProcessWasKilled", consoleFindsInterrupted},
		{"OffersResumeOnlyWhereItCanSucceedAndFollowsATeamOn", consoleResumes},
		{"OffersNoResumeUnderAFullBudgetAndAsksForEachLimitThatIsUsedUp", consoleResumesWithinLimits},
		{"ForksUnderTheAdminsNameAndSavesATestThatPasses", consoleForks},
		{"ShowsSkillsScriptsSummariesWarningsAndRetries", consoleShowsWork},
		{"ShowsACallAsWaitingWhileItsMemberWaits", consoleShowsAMembersWait},
	})
}

func consoleShowsAMembersWait(b context.Context, t *testing.T) {
	model, _ := dictation(t)
	site := consoleUser(b, t).withPack(staff + `
models:
  asking: {provider: script, replies: [{call: {tool: toolbox__calculate, arguments: {expression: "1"}}}, One.]}
  live: {provider: openai-compat, model: m, base_url: "` + model + `"}
agents:
  sums: {model: asking, tools: [toolbox__calculate], approve: [{tool: toolbox__calculate, by: manager}]}
  slow: {model: live}
teams: {desk: {steps: [sums, slow]}}`).deploy()
	run := site.ask("ana-token", `{"agent":"desk","thread":"sums","input":"Add"}`, journal.Waiting)
	const handOver = ".call:has(.child) > details > summary"

	p := signedIn(b, t, site.url, "ana-token").open("#/threads/sums").click(".work > summary", "desk")
	p.shows(".work "+handOver, "sums", "waiting")
	p.visit("#token=max-token").shows(".user", "max").open("#/inbox")
	p.click("summary", "Steps that led here").shows(".evidence "+handOver, "sums", "waiting")
	p.open("#/runs/"+run.ID).shows(".column > .timeline "+handOver, "sums", "waiting")

	site.decide("max-token", run.Waiting[0].ID, `{"decision":"approve"}`)
	p.shows(".column > .timeline .call[data-state=running]", "slow").has(0, ".column > .timeline .call[data-state=waiting]")
}

func consoleFindsRuns(b context.Context, t *testing.T) {
	model, _ := dictation(t)
	long := strings.Repeat("very-", 11) + "long"
	site := consoleUser(b, t).withPack(staff + `
models:
  live: {provider: openai-compat, model: m, base_url: "` + model + `"}
  demo: {provider: script, price: {input: 1, output: 1}, replies: [{text: "2**10 is 1024", usage: {input_tokens: 20, output_tokens: 1}}]}
agents: {maths: {model: demo}, checker: {model: demo}, slow: {model: live}, ` + long + `: {model: demo}}
teams: {desk: {steps: [maths, checker]}}`).deploy()
	for range 14 {
		request(t, "POST", site.url+"/run", "mia-token", `{"agent":"maths","input":"What is two to the tenth?"}`)
	}
	site.ask("mia-token", `{"agent":"desk","input":"Check it"}`, journal.Completed)
	site.ask("mia-token", `{"agent":"`+long+`","input":"Hello"}`, journal.Completed)
	site.ask("ana-token", `{"agent":"maths","thread":"homework-7","input":"Powers of two"}`, journal.Completed)
	site.ask("ana-token", `{"agent":"slow","input":"Take your time"}`, journal.Running)
	link := newSlowLink(t, site)
	p := signedIn(b, t, link.url, "root-token", "500").open("#/runs")
	p.shows("tbody tr:nth-child(2)", "Powers of two", "2**10 is 1024", "ana", "$0.000021")
	p.until("document.querySelector('td.gist').offsetWidth > 400").audit("runs")

	p.write("#search", "homew").has(1, "tbody tr").fill("#search", "").has(18, "tbody tr")
	p.choose("#filter-agent", "checker").has(1, "tbody tr").shows("tbody", "desk/checker")
	p.open("#/runs?status=running").has(1, "tbody tr").shows("tbody", "Take your time")

	p.open("#/runs").until("(scrollTo(0, 200), scrollY === 200)").click("a.row", "desk").shows(".tree", "desk/checker")
	p.until("[...document.querySelectorAll('.tree .took')].every(e => e.innerText.startsWith('$'))")
	p.until("history.back() || true").shows("h1", "Runs").until("scrollY === 200")

	link.failLists.Store(true)
	p.shows("#stale", "out of date")
	link.failLists.Store(false)
	p.has(1, "#stale[hidden]")

	// A run that has ended is asked about no more, and its age goes on all the same.
	p.click("a.row", "maths").status("completed").until("(now => Date.now = () => now() + 7.2e6)(Date.now)")
	p.shows("aside time", "2h ago")
}

func consoleFindsInterrupted(b context.Context, t *testing.T) {
	model, _ := dictation(t)
	u := consoleUser(b, t).withPack(staff + `
models: {live: {provider: openai-compat, model: m, base_url: "` + model + `"}}
agents: {slow: {model: live}}`)
	_, url := u.serve("--role", "api") // which takes no run over
	command := u.start("run", "Take your time")
	p := signedIn(b, t, url, "root-token").open("#/runs?status=running").shows("tbody", "Take your time")
	command.kill()
	p.shows(".empty", "No run matches").choose("#filter-status", "interrupted").click("a.row", "slow")
	p.status("interrupted").shows(".heading button", "Resume")
}

func consoleResumes(b context.Context, t *testing.T) {
	site := consoleUser(b, t).withPack(staff + `
models:
  six:
    provider: script
    price: {input: 0, output: 1000}
    replies:
      - {call: {tool: toolbox__calculate, arguments: {expression: "{{ turn }}"}}, repeat: 5, usage: {output_tokens: 100}}
      - {text: All six are done., usage: {output_tokens: 100}}
agents:
  worker: {model: six, tools: [toolbox__*]}
  brief: {model: six, tools: [toolbox__*], limits: {turns: 2}}
teams: {line: {steps: [worker], limits: {cost: 0.3}}}`).deploy()
	const resume = ".heading button"
	capped := site.ask("ana-token", `{"agent":"brief","input":"Go"}`, journal.LimitReached)
	p := signedIn(b, t, site.url, "ana-token").open("#/runs/" + capped.ID)
	p.shows(".obstacle", "only an admin can raise").lacks(resume, "Resume")

	low := `{"agent":"brief","thread":"t","input":"Go","limits":{"turns":1}}`
	p.open("#/runs/"+site.ask("ana-token", low, journal.LimitReached).ID).click(resume, "Resume").shows("dialog", "at most 2")
	p.fill("[name=limit]", "1").until("document.querySelector('[name=limit]').validationMessage.includes('used up')")
	p.fill("[name=limit]", "3").has(1, "[name=limit]:invalid").fill("[name=limit]", "2").has(1, "[name=limit]:valid")
	p.click("dialog button", "Close")
	site.ask("ana-token", low, journal.LimitReached)
	p.shows(".obstacle", "thread has gone on").lacks(resume, "Resume")

	team := site.ask("ana-token", `{"agent":"line","input":"Go"}`, journal.LimitReached)
	p.visit("#token=root-token").shows(".user", "root").open("#/runs/"+team.ID).click(".nested a", "Open run")
	p.shows(".obstacle", "with the run above it").lacks(resume, "Resume")
	p.open("#/runs/"+team.ID).click(resume, "Resume").fill("[name=limit]", "5").click("dialog button", "Resume")
	p.status("completed").shows(".child", "All six are done.").has(5, ".child .call[data-state=completed]")
}

func consoleResumesWithinLimits(b context.Context, t *testing.T) {
	site := consoleUser(b, t).withPack(staff + `
models:
  two:
    provider: script
    replies:
      - {call: {tool: toolbox__calculate, arguments: {expression: "1"}}, usage: {input_tokens: 2000, output_tokens: 10}}
      - {text: Both are done., usage: {input_tokens: 10, output_tokens: 10}}
  lean:
    provider: script
    replies:
      - {call: {tool: toolbox__calculate, arguments: {expression: "1"}}, usage: {input_tokens: 1000, output_tokens: 10}}
      - Both are done.
agents:
  worker: {model: two, tools: [toolbox__calculate]}
  tight: {model: lean, tools: [toolbox__calculate], limits: {turns: 1, tokens: 1000}}
teams: {line: {steps: [worker]}}
budgets: [{per: month, each: user, tokens: 3500, ` + atNoon + `}]`).deploy()
	const resume = ".heading button"
	p := signedIn(b, t, site.url, "root-token")
	// What is left of the budget would do for a first call, but not for the next of these.
	for token, agent := range map[string]string{"ana-token": "worker", "mia-token": "line"} {
		run := site.ask(token, `{"agent":"`+agent+`","input":"Go"}`, journal.LimitReached)
		p.open("#/runs/"+run.ID).shows(".obstacle", "has no room").lacks(resume, "Resume").lacks("main", "T00:00:00")
	}

	p.open("#/runs/"+site.ask("max-token", `{"agent":"tight","input":"Go"}`, journal.LimitReached).ID).click(resume, "Resume")
	p.shows("dialog", "New limit on tokens", "New limit on turns").audit("resume")
	p.fill("[name=limit]", "3000").click("dialog button", "Resume").status("completed").shows(".reply", "Both are done.")
}

func consoleForks(b context.Context, t *testing.T) {
	u := consoleUser(b, t).withPack(staff + `
models:
  demo:
    provider: script
    price: {input: 100, output: 100}
    replies: [{call: {tool: toolbox__calculate, arguments: {expression: "{{ turn }}"}}, repeat: 4}, Done.]
agents: {counter: {model: demo, tools: [toolbox__*]}}`)
	site := u.deploy()
	run := site.ask("ana-token", `{"input":"Count"}`, journal.Completed)
	link := newSlowLink(t, site)
	p := signedIn(b, t, link.url, "root-token", "504").open("#/runs/"+run.ID).shows(".reply", "Done.")
	link.loseStart.Store(true)
	p.click(".heading button", "Fork").until("document.querySelector('dialog select').selectedIndex = 4")
	p.click("dialog button", "Fork").shows("dialog .problem", "504").click("dialog button", "Fork")
	p.shows("a", "Forked from").status("completed").shows("aside dd", "root").lacks("aside dd", "ana")
	site.hasRuns("ana-token", 1)
	site.hasRuns("root-token", 2)

	u.write("tests/.keep", "")
	downloads := browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: u.dir + "/tests"}
	if _, err := chromedp.CallBrowser(b, browser.SetDownloadBehavior, downloads); err != nil {
		t.Fatal(err)
	}
	p.click("button", "Save as test").fill("[name=file]", "late.v2").click("button", "Download")
	eventually(t, p, func() bool { return u.read("tests/late.v2.yaml") != "" })
	u.troupe(0, "test").says("late.v2.yaml")
}

func consoleShowsWork(b context.Context, t *testing.T) {
	busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "50")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	t.Cleanup(busy.Close)
	u := consoleUser(b, t)
	u.write("skills/refunds/SKILL.md", "---\nname: refunds\ndescription: How to refund.\n---\nRefund within 30 days.\n")
	u.write("troupe.yaml", `
version: 1
servers: {toolbox: {builtin: toolbox}, gone: {command: "false"}}
models:
  busy: {provider: openai-compat, model: m, base_url: "`+busy.URL+`"}
  brief: {provider: script, replies: [The numbers were all added up.]}
  small:
    provider: script
    context_window: 4000
    replies:
      - {text: "`+strings.Repeat("Still adding. ", 150)+`", call: {tool: toolbox__calculate, arguments: {expression: "{{ turn }}"}}, repeat: 8}
      - Done.
  coder:
    provider: script
    replies:
      - call: {tool: troupe__load_skill, arguments: {name: refunds}}
      - call: {tool: troupe__run_code, arguments: {code: "const total = await tools.toolbox__calculate({expression: '25 * 4'})\nreturn total"}}
      - The refunds come to 100.
agents:
  auditor: {model: coder, tools: [toolbox__*, gone__*], skills: [skills], code: true}
  adder: {model: small, tools: [toolbox__calculate], context: {summary_model: brief}}
  patient: {model: busy}`)
	p, site := u.console(b, t)
	p.run("Add up the refunds").status("completed").shows(".call summary", "Loaded skill", "Script").shows(".notice", "gone")
	p.shows(".child .script", "await tools.toolbox__calculate").shows(".child .call", "25 * 4", "100").audit("run-work")

	p.open("#/runs/" + site.ask("", `{"agent":"adder","input":"Add"}`, journal.Completed).ID)
	p.click(".summary summary", "Summarised").shows(".summary", "The numbers were all added up.")

	p.open("#/").click("label", "patient").run("Go").shows(".note", "busy failed", "Trying again at").has(1, ".note time")
}
