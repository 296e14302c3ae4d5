package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/testenv"
)

func TestConsole(t *testing.T) {
	t.Parallel()
	testConsole(t, []consoleTest{
		{"StreamsAndSurvivesAReloadAndARestart", consoleStreams},
		{"ApprovesARefundFromAWebhookLinkThenSavesAndForks", consoleApproves},
		{"KeepsMarkupAsTextAndIntegersWhole", consoleKeepsText},
		{"AnswersAServersQuestionInAForm", consoleAnswers},
		{"FollowsMoreChildrenThanItHasConnections", consoleFollowsChildren},
		{"OpensTenThousandEventsAndResumes", consoleOpensALongRun},
		{"FiltersPagesAndAddsUp", consoleLists},
		{"ShowsAContractRepliesAfterALimitAndLeavesNoDialogBehind", consoleGuides},
	})
}

func (u *user) withPack(body string) *user {
	u.write("troupe.yaml", "version: 1\nname: test\nservers: {toolbox: {builtin: toolbox}}\n"+body)
	return u
}

func (p *tab) run(input string) *tab {
	p.t.Helper()
	return p.write("textarea", input).click("button", "Run")
}

func (p *tab) status(status string) *tab {
	p.t.Helper()
	return p.shows(".heading .status", status)
}

// dictation is a model that streams the words it is sent, until an empty one.
func dictation(t *testing.T) (url string, words chan<- string) {
	next := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or a client that has gone is not noticed
		w.Header().Set("Content-Type", "text/event-stream")
		for r.Method == http.MethodPost {
			select {
			case <-r.Context().Done():
				return
			case word := <-next:
				if word == "" {
					fmt.Fprint(w, `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
					return
				}
				fmt.Fprintf(w, `data: {"choices":[{"delta":{"content":%q}}]}`+"\n\n", word)
				w.(http.Flusher).Flush()
			}
		}
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL, next
}

// noteHangUp has a page set hungUp when it next ends a request.
const noteHangUp = `(abort => AbortController.prototype.abort = function() {
	window.hungUp = true;
	abort.call(this);
})(AbortController.prototype.abort)`

func consoleStreams(b context.Context, t *testing.T) {
	model, words := dictation(t)
	u := consoleUser(b, t).withPack(`
models: {live: {provider: openai-compat, model: m, base_url: "` + model + `"}}
agents: {poet: {model: live}}`)
	p, server := u.console(b, t, "net::ERR_")
	p.until("location.hash === '#/'").write("[name=thread]", "verse").run("A poem")
	p.click("a", "Open run").status("running").shows(".prompt", "A poem")
	words <- "Roses "
	p.shows(".draft", "Roses")

	const draftIs = "document.querySelector('.draft')?.textContent === %s"
	p.do(chromedp.Reload()).shows(".prompt", "A poem").until(draftIs, "Roses ")
	words <- "are "
	p.until(draftIs, "Roses are ")

	// A hidden tab hangs up. The page is the same when it connects again, and must not double what it has.
	p.until(noteHangUp)
	p.until("Object.defineProperty(document, 'hidden', {value: true, configurable: true})").until("window.hungUp")
	words <- "red"
	p.until("delete document.hidden && document.dispatchEvent(new Event('visibilitychange'))").until(draftIs, "Roses are red")

	server.kill()
	p.shows("#offline", "cannot be reached")
	const box = "document.querySelector(%s).getBoundingClientRect()"
	for _, s := range []screen{phone, laptop} {
		p.picture("offline", s)
		p.on(s).until("(scrollTo(0, 0), "+box+".bottom <= "+box+".top)", "#offline", "h1")
	}
	u.deploy("--addr", strings.TrimPrefix(p.url, "http://"))
	p.shows(".note", "Taken over").has(1, "#offline[hidden]")
	words <- "Violets are **blue**\n\n|n|\n|-:|\n|1|"
	words <- ""
	p.status("completed").shows(".prose strong", "blue").has(1, ".prompt").has(1, ".reply").has(1, ".draft:empty")
	p.until("getComputedStyle(document.querySelector('.prose td')).textAlign == 'right'")

	_, events := request(t, "GET", p.url+"/v1"+p.eval("location.hash.slice(1)")+"/events", "", "")
	p.click("label", "Journal").has(strings.Count(events, "\ndata: "), ".entry")
	p.until("[...document.querySelectorAll('.seq')].every((e, i) => e.innerText == i + 1)")

	p.click("a", "Open the conversation").shows("h1", "verse").write(".composer textarea", "Another").click("button", "Send")
	p.click(".heading button", "Cancel").click("dialog button", "Cancel run").shows(".outcome", "cancelled")
}

func consoleApproves(b context.Context, t *testing.T) {
	u := consoleUser(b, t)
	u.write("troupe.yaml", `
version: 1
models:
  demo:
    provider: script
    replies: [{call: {tool: orders__refund_order, arguments: {order_id: "1002", amount: 250}}}, "Refunded {{ last.refunded }}."]
servers: {orders: {command: "`+program(t, "./examples/shop/orders")+`"}}
agents:
  support:
    model: demo
    tools: [orders__*]
    approve: [{tool: orders__refund_order, when: args.amount > 100, by: manager}]
    examples: [Refund order 1002]
users: {clerk: {token: clerk-token}, ops: {token: ops-token, roles: [manager]}}`)
	url := u.deploy().url
	p := newTab(b, t, url, "401").visit("")
	p.write("[name=token]", "wrong\r").shows(".problem", "does not know")
	p.visit("").write("[name=token]", "clerk-token\r").click("button", "Refund order 1002").status("waiting")
	p.shows(".wait", "role manager decides").has(0, ".wait button")
	link := p.eval("location.hash")
	_, body := request(t, "GET", url+"/v1"+link[1:], "clerk-token", "")
	inbox := "#/inbox/" + decode[runner.Result](t, body).Waiting[0].ID

	p.click("button", "Sign out").shows("h1", "Sign in").do(chromedp.EmulateViewport(390, 800))
	p.visit(inbox).write("[name=token]", "ops-token\r").shows(".wait", `"amount": 250`, "args.amount > 100").shows(".badge", "1")
	p.until("document.documentElement.scrollWidth <= innerWidth")
	p.write("[name=note]", "It was broken").click("button", "Approve").click("a", "Follow the run")
	p.status("completed").shows(".timeline", "Approved by ops", "It was broken", "Refunded 250.")
	p.visit(inbox).shows("main", "Approved by ops")

	p.visit("#token=clerk-token").shows(".user", "clerk").visit(link)
	u.write("tests/.keep", "")
	_, err := chromedp.CallBrowser(b, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: u.dir + "/tests"})
	if err != nil {
		t.Fatal(err)
	}
	p.click("button", "Save as test").click("button", "Download")
	eventually(t, p, func() bool { return u.read("tests/support.yaml") != "" })
	u.troupe(0, "test").says("support.yaml")

	p.click(".heading button", "Fork").write("dialog textarea", " again").click("dialog button", "Fork")
	p.shows(".prompt", "1002 again").status("waiting")
}

func consoleKeepsText(b context.Context, t *testing.T) {
	const markup = `<img src=/seen onerror=alert(1)><script>alert(2)</script>`
	u := consoleUser(b, t)
	u.write("troupe.yaml", `
version: 1
models:
  demo:
    provider: script
    replies:
      - call: {tool: toolbox__current_time, arguments: {timezone: "`+markup+`"}}
      - call: {tool: s__t0, arguments: {expression: "1\u202e2", id: 12345678901234567891}}
      - "*Hello* `+markup+` [a link](javascript:alert(3)) ![a picture](http://127.0.0.1:1/seen.png)"
servers: {toolbox: {builtin: toolbox}, s: {`+webServer(t, listsTools(1, 0), nil)+`}}
agents: {echo: {model: demo, tools: [toolbox__*, s__t0], approve: [s__t0]}}`)
	p, _ := u.console(b, t, "requires 'TrustedHTML'")
	p.run(markup).shows(".wait", `"id": 12345678901234567891`, `"1\u202e2"`).click("button", "Deny").status("completed")
	p.shows(".prompt", markup).shows(".gist", markup).click("summary", "current_time").shows("pre", markup)
	p.shows(".prose em", "Hello").shows(".prose", markup, "a link").shows(".prose a", "Image: a picture")
	p.has(0, "main :is(img, script, [onerror], [href^=javascript])")

	// Even a mistake in the console could not make markup of a string.
	contains(t, p.eval("document.body.innerHTML = %s", markup), "TrustedHTML")
}

func consoleAnswers(b context.Context, t *testing.T) {
	u := consoleUser(b, t)
	u.write("troupe.yaml", `
version: 1
models: {demo: {provider: script, replies: [{call: {tool: all__trigger-elicitation-request}}, "{{ last }}"]}}
servers: {all: {command: "`+testenv.NodeProgram(t, "mcp-server-everything")+`"}}
agents: {asker: {model: demo, tools: [all__*]}}`)
	p, _ := u.console(b, t)
	p.run("Ask me").status("waiting").do(chromedp.KeyEvent("4")).shows("h1", "Inbox")
	p.write(`[name="answer.name"]`, "Zoë").choose(`[name="answer.check"]`, "true").click("button", "Answer")
	p.click("a", "Follow the run").status("completed").shows(".reply", "Name: Zoë", "Agreed to terms: true", "Favorite Integer: 42")
}

func consoleFollowsChildren(b context.Context, t *testing.T) {
	const children = 8
	call := "{tool: team_mcp__helper, arguments: {message: Go}},"
	p, _ := consoleUser(b, t).withPack(`
models:
  leading: {provider: script, replies: [{calls: [`+strings.Repeat(call, children)+`]}, All back.]}
  asking:
    provider: script
    replies: [{call: {tool: team_approval__ask_editor, arguments: {question: "Which?", options: [red, blue]}}}, "It is {{ last.verdict }}."]
agents: {lead: {model: leading}, helper: {model: asking}}
teams: {desk: {entry: lead, members: [lead, helper], humans: [editor]}}`).console(b, t)
	p.click("label", "desk").run("Go").has(children, ".child .call[data-state=waiting]").has(children+1, ".tree a")
	for left := children; left > 0; left-- {
		p.has(left, ".wait").click("label", "blue").click("button", "Answer")
	}
	p.status("completed").has(children, ".child .end").shows(".child .prose", "It is blue.")
	p.click(".tree a", "helper").shows("h1", "helper").has(children+1, ".tree a")
}

func consoleOpensALongRun(b context.Context, t *testing.T) {
	call := `{tool: toolbox__calculate, arguments: {expression: "{{ turn }} + 1"}},`
	u := consoleUser(b, t).withPack(`
models: {demo: {provider: script, replies: [{calls: [` + strings.Repeat(call, 25) + `], repeat: 200}, Counted.]}}
agents: {counter: {model: demo, tools: [toolbox__*], limits: {turns: 200, repeats: 100}}}`)
	run := u.troupe(3, "run", "--json", "--quiet", "Count").result()
	p, _ := u.console(b, t)
	p.visit("#/runs/"+run.ID).shows(".end", "limit on turns").has(200, ".step").shows(".meter", "200 / 200", "5,000")
	p.click("button", "Show more").has(400, ".step")
	p.click(".heading button", "Resume").click("dialog button", "Resume").status("completed").shows(".prose", "Counted.")
	p.click("label", "Journal").until("document.querySelector('.entry:last-child .seq').innerText > 10000")
}

func consoleLists(b context.Context, t *testing.T) {
	p, _ := consoleUser(b, t).withPack(`
models:
  paid: {provider: script, price: {input: 10, output: 10}, replies: [{text: Done., usage: {input_tokens: 900, cached_input_tokens: 450, output_tokens: 100}}]}
agents: {busy: {model: paid, tools: [toolbox__calculate]}, idle: {model: fixed}}`).console(b, t, "404")
	p.click("nav a", "Runs").shows(".empty", "No runs yet").click("nav a", "Inbox").shows(".empty", "Nothing is waiting")
	for range 52 {
		request(t, "POST", p.url+"/run", "", `{"agent":"busy","input":"Go"}`)
	}
	p.click("nav a", "Runs").has(50, "tbody tr").click("a", "Older").has(2, "tbody tr")
	p.do(chromedp.KeyEvent("j\r")).shows(".meter", "$0.01", "50%")
	p.click("nav a", "Runs").choose("#filter-agent", "idle").shows(".empty", "No run matches")
	p.click("nav a", "Spending").shows(".totals", "$0.52", "52k").shows("tbody", "busy")
	p.click("nav a", "Wiring").shows(".guards", "toolbox__calculate").has(0, ".status:not([data-status=ok])")
	p.visit("#/runs/nothing").shows("main", "there is no run")
}

func consoleGuides(b context.Context, t *testing.T) {
	p, _ := consoleUser(b, t).withPack(`
models: {demo: {provider: script, replies: [{call: {tool: toolbox__calculate, arguments: {expression: "1"}}}]}}
agents: {triage: {tools: [toolbox__*], limits: {turns: 1}, input: {type: object, required: [title]}}}`).console(b, t)
	p.shows("pre", `"title"`).write("[name=thread]", "t").run(`{"title": "Broken"}`).shows(".outcome", "limit reached").has(1, ".composer:not([hidden])")
	p.click(".heading button", "Resume").has(1, "dialog").until("history.back() || true").shows("h1", "Start a run").has(0, "dialog")
}
