package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/troupe/troupe/internal/engine/journal"
)

func TestConsoleChat(t *testing.T) {
	t.Parallel()
	testConsole(t, []consoleTest{
		{"StartsOneRunForADoubleClickOrALostAnswerAndKeepsADraft", consoleStartsOnce},
		{"ShowsAThreadAsOnePageAndFindsItByItsWords", consoleConverses},
		{"SaysWhoDeniedACallWithoutBeingUnfolded", consoleShowsDenials},
		{"TakesAMessageWhileItWorksAndKeepsWhatWasCutOff", consoleInterrupts},
	})
}

const staff = `
users:
  ana: {token: ana-token}
  mia: {token: mia-token, roles: [manager, editor]}
  max: {token: max-token, roles: [manager]}
  root: {token: root-token, roles: [admin]}
`

func (d *consoleSite) hasRuns(token string, want int) {
	d.t.Helper()
	_, body := request(d.t, "GET", d.url+"/v1/runs", token, "")
	if got := len(decode[struct{ Runs []any }](d.t, body).Runs); got != want {
		d.t.Errorf("there are %d runs, want %d", got, want)
	}
}

// attach chooses a file whose bytes are the code points of a string.
func (p *tab) attach(name, bytes string) *tab {
	p.t.Helper()
	return p.until(`(e => {
		const files = new DataTransfer();
		files.items.add(new File([Uint8Array.from(%s, c => c.charCodeAt(0))], %s));
		return e && (e.files = files.files, e.dispatchEvent(new Event('change')));
	})(document.querySelector('[type=file]'))`, bytes, name)
}

func consoleStartsOnce(b context.Context, t *testing.T) {
	site := consoleUser(b, t).withPack(staff + `
models: {demo: {provider: script, replies: ["You said {{ input }}"]}}
agents:
  helper: {model: demo, description: Answers questions about orders., examples: ["Where is order 1002?"]}
  other: {model: demo, description: Writes release notes.}`).deploy()
	link := newSlowLink(t, site)
	p := signedIn(b, t, link.url, "ana-token", "504")
	p.click("label", "other").write("textarea", "Half a thought").open("#/runs").open("#/")
	p.until("document.querySelector('textarea').value === 'Half a thought'").has(1, "[value=other]:checked")
	p.clickTwice("button", "Run").status("completed")
	site.hasRuns("ana-token", 1)

	p.open("#/").until("document.querySelector('textarea').value === ''").audit("start")
	p.clickTwice("button", "Where is order").status("completed")
	site.hasRuns("ana-token", 2)

	link.loseStart.Store(true)
	p.open("#/").write("[name=thread]", "t").run("Hello").shows(".problem", "504")
	p.do(chromedp.Reload()).click("button", "Run").shows(".said", "You said Hello")
	site.hasRuns("ana-token", 3)

	p.write(".composer textarea", "Yes").clickTwice("button", "Send").shows(".said", "You said Yes")
	link.loseStart.Store(true)
	p.write(".composer textarea", "Yes").click("button", "Send").shows(".problem", "504").click("button", "Send")
	p.until("document.querySelector('textarea').value === ''").has(3, ".exchange")
	site.hasRuns("ana-token", 5)
}

func consoleConverses(b context.Context, t *testing.T) {
	site := consoleUser(b, t).withPack(staff + `
models:
  demo:
    provider: script
    price: {input: 3, output: 15}
    replies:
      - call: {tool: toolbox__calculate, arguments: {expression: "6 * 7"}}
      - "I read **{{ input }}**"
agents: {helper: {model: demo, tools: [toolbox__*]}}`).deploy()
	say := func(thread, input string) string {
		return site.ask("ana-token", fmt.Sprintf(`{"thread":%q,"input":%q}`, thread, input), journal.Completed).ID
	}
	first := say("orders/1002 ñ", "My kettle arrived broken")
	say("orders/1002 ñ", "Please send a new one")
	for i := range 21 {
		say("long", fmt.Sprint("Message ", i))
	}

	p := signedIn(b, t, site.url, "ana-token", "400").open("#/runs/"+first).has(0, ".composer:not([hidden])")
	p.click("a", "Open the conversation").shows(".said", "kettle arrived").shows(".said strong", "send a new one").has(0, ".call")
	p.click(".work summary", "1 call").shows(".work .call", "toolbox__calculate", "42")

	p.attach("a.zip", "PK\x03\x04\x00\u00ff").click("button", "Send").shows(".problem", "a.zip cannot be attached")
	p.click(".attached button", "×").attach("receipt.csv", "\u00ef\u00bb\u00bfitem,price\r\nkettle,25\r\n")
	p.write(".composer textarea", "Here it is").click("button", "Send").shows(".said", "Attached receipt.csv", "kettle,25")
	p.has(0, ".attached li").audit("thread")
	say("orders/1002 ñ", "Sent from elsewhere")
	p.shows(".said", "Sent from elsewhere")

	p.open("#/threads").has(2, ".threads li").audit("threads")
	p.write("#search", "BROKEN receipt").has(1, ".threads li").shows(".threads .gist", "receipt.csv")
	p.write("#search", " teapot").shows(".empty", "No conversation has these words")
	p.fill("#search", "").click("a", "long").has(20, ".exchange").click("button", "Show earlier").has(21, ".exchange")
	p.shows(".exchange:first-child", "Message 0").lacks("button", "Show earlier")

	p.visit("#token=root-token").shows(".user", "root").open("#/runs/"+first).click("a", "Open the conversation")
	p.has(4, ".exchange").shows("main", "is ana’s").has(0, ".composer:not([hidden])")
}

func consoleShowsDenials(b context.Context, t *testing.T) {
	site := consoleUser(b, t).withPack(sumsPack).deploy()
	p := signedIn(b, t, site.url, "ana-token")
	for _, agent := range []string{"sums", "desk"} {
		run := site.ask("ana-token", fmt.Sprintf(`{"agent":%q,"thread":%[1]q,"input":"Add"}`, agent), journal.Waiting)
		p.open("#/threads/"+agent).shows(".wait", "role manager decides").has(0, ".refusals")
		site.decide("max-token", run.Waiting[0].ID, `{"decision":"deny"}`)
		p.shows(".said", "All done.").shows(".work > summary", "denied by max").has(0, ".work[open]")
	}
	p.visit("#/threads/desk").shows(".work > summary", "denied by max").audit("thread-denied")
}

func consoleInterrupts(b context.Context, t *testing.T) {
	model, words := dictation(t)
	p, _ := consoleUser(b, t).withPack(`
models: {live: {provider: openai-compat, model: m, base_url: "`+model+`", price: {input: 10, output: 10}}}
agents: {poet: {model: live}}`).console(b, t)
	p.click("nav a", "Conversations").click("a", "New conversation").shows("h1", "Start").run("A poem about roses")
	words <- "Roses are red."
	p.shows(".draft", "Roses").write(".composer textarea", "Make it violets").click("button", "Send")
	p.shows(".unread", "Make it violets", "reads it at its next turn").audit("thread-working")
	words <- ""
	p.shows(".said.user", "Make it violets").has(0, ".unread .prompt").has(1, ".exchange")

	words <- "Violets are"
	p.shows(".draft", "Violets are").until("(window.began ??= Date.now()) < Date.now() - 2000")
	p.click("a", "Open run").shows(".message", "Sent while it worked").shows(".composer", "Send")
	p.click(".heading button", "Cancel").click("dialog button", "Cancel run").status("cancelled")
	p.do(chromedp.Reload()).shows(".cut", "Violets are", "Cut off after").lacks(".meter", "$0.00\n")
	const twoSecondsOrMore = `/(^|\s)(([2-9]|\d\d)(\.\d)? s|[\d.]+ min)\b/.test(document.querySelector(%s).innerText)`
	p.until(twoSecondsOrMore, ".cut .note").until(twoSecondsOrMore, ".gauge:nth-child(4) b")

	p.click(".heading button", "Fork").fill("dialog textarea", " ").click("dialog button", "Fork").shows(".problem", "needs an input")
	p.fill("dialog textarea", "A poem about roses").shows("dialog select", "Turn 2, which has no reply")
	p.until("document.querySelector('dialog select').selectedIndex = 1").click("dialog button", "Fork").shows("a", "Forked from")
	words <- "Violets are blue."
	words <- ""
	p.status("completed").shows(".reply", "Roses are red.", "Violets are blue.")
}
