package e2e

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
)

func TestConsoleTour(t *testing.T) {
	t.Parallel()
	testConsole(t, []consoleTest{
		{"EveryPagePassesAxeFitsAPhoneAndWorksByKeyboard", consoleTour},
		{"TheAuditFindsEachKindOfFault", auditFindsFaults},
	})
}

// tourPack is a shop that uses most of what the console can show. Its %q is the server of its orders.
const tourPack = `version: 1
name: shop
models:
  fast:
    provider: script
    price: {input: 1, output: 5}
    replies:
      - when: input contains "parcel"
        text: shipping
        usage: {input_tokens: 21000, output_tokens: 400}
      - {text: billing, usage: {input_tokens: 18000, cached_input_tokens: 9000, output_tokens: 300}}
  smart:
    provider: script
    fallback: [fast]
    price: {input: 3, output: 15}
    replies:
      - text: I will look at the order first.
        call: {tool: orders__get_order, arguments: {order_id: "1002"}}
        usage: {input_tokens: 14000, output_tokens: 200}
      - text: It arrived broken, so it is due a full refund.
        call: {tool: orders__refund_order, arguments: {order_id: "1002", amount: 250}}
        usage: {input_tokens: 16000, cached_input_tokens: 13000, output_tokens: 300}
      - {text: "I have refunded **$250** for order 1002.", usage: {input_tokens: 17000, output_tokens: 100}}
  lead:
    provider: script
    price: {input: 3, output: 15}
    replies:
      - call: {tool: team_mcp__support, arguments: {message: "Order 1002 arrived broken. Put it right."}}
        usage: {input_tokens: 6000, output_tokens: 150}
      - {text: The customer has their refund., usage: {input_tokens: 7000, output_tokens: 80}}
servers:
  orders: {command: %q, required: true, untrusted: []}
  toolbox: {builtin: toolbox}
agents:
  support:
    description: Answers customers, and refunds what arrived broken.
    model: smart
    tools: [orders__*, toolbox__calculate]
    approve: [{tool: orders__refund_order, when: args.amount > 100, by: manager}]
    deny: [{tool: orders__refund_order, when: args.amount > 5000}]
    limits: {cost: 1, turns: 12}
    examples: [Refund order 1002]
  sorter: {description: Sorts customers' messages., model: fast}
  lead: {description: Hands each case to whoever can close it., model: lead}
teams:
  desk: {description: The whole support desk., entry: lead, members: [lead, support]}
triggers:
  nightly: {agent: sorter, cron: "0 2 * * *", timezone: Europe/Lisbon, input: Sort yesterday's messages.}
  issues: {agent: sorter, webhook: github, secret: hook-secret, input: "{{ body.issue.title }}"}
budgets:
  - {per: month, cost: 20}
  - {per: day, cost: 1}
  - {per: day, each: user, cost: 0.5}
users:
  ana: {token: ana-token, roles: [admin, manager]}
  ben: {token: ben-token}
`

const tourCases = `id,input,expected
refund,I would like a refund for the teapot.,billing
late,My parcel is a week late.,shipping
lost,The courier has lost my order.,shipping
invoice,Can you send the invoice again?,billing
`

// lastWeeks returns enough spending to fill a chart.
func lastWeeks() (calls []pastCall) {
	for days := 1; days < 24; days++ {
		at := time.Now().AddDate(0, 0, -days)
		calls = append(calls,
			pastCall{at, "ben", "desk", "smart", costing(0.2 + float64(days*7%11)/40)},
			pastCall{at, "ana", "support", "smart", costing(float64(days*5%7) / 30)},
			pastCall{at, "trigger:nightly", "sorter", "fast", costing(0.06)},
		)
	}
	return calls
}

func consoleTour(b context.Context, t *testing.T) {
	u := consoleUser(b, t)
	u.write("troupe.yaml", fmt.Sprintf(tourPack, program(t, "./examples/shop/orders")))
	u.write("cases.csv", tourCases)
	u.hasSpent("shop", lastWeeks()...)
	d := u.deploy()
	u.troupe(0, "batch", "cases.csv", "--agent", "sorter", "--budget", "1", "--local")
	u.start("eval", "cases.csv", "--agent", "sorter").wait()
	u.troupe(0, "triggers", "run", "nightly")
	d.ask("ana-token", `{"agent": "sorter", "thread": "teapot", "input": "My parcel is a week late."}`, journal.Completed)
	waiting := d.ask("ben-token", `{"agent": "desk", "input": "My espresso machine arrived broken. It is order 1002."}`, journal.Waiting)

	p := newTab(b, t, d.url, "401").visit("").shows("h1", "Sign in").audit("sign-in")
	p.visit("#token=ana-token").shows("h1", "Start a run")
	for link := range strings.SplitSeq(p.eval("[...document.querySelectorAll('#bar nav a')].map(a => a.hash)"), ",") {
		name := cmp.Or(strings.TrimPrefix(link, "#/"), "start")
		p.open(link).audit(name)
		// The rows of these lead to pages of their own.
		if name == "threads" || name == "batches" {
			p.open(p.eval("document.querySelector('main a.row').hash")).audit("one-of-" + name)
		}
	}
	p.open("#/inbox/" + waiting.Waiting[0].ID).audit("approval")
	p.open("#/runs/"+waiting.ID).shows(".wait", "250").audit("run")
	p.click(".heading button", "Cancel").has(1, "dialog").audit("dialog")
}

func auditFindsFaults(b context.Context, t *testing.T) {
	p, _ := consoleUser(b, t).withPack("agents: {a: {model: fixed}}").console(b, t)
	p.until(`[
		["p", "color: #222"], ["p", "color: #eee"], ["p", "width: 500px"], ["p", "cursor: pointer"], ["button", "outline: none"],
	].map(([tag, style]) => {
		const element = document.querySelector("main").appendChild(document.createElement(tag));
		element.append("Planted here");
		element.style.cssText = style;
	})`)
	p.until(`(document.querySelector("main").appendChild(document.createElement("button")).onkeydown = e => e.preventDefault())`)
	p.until(`document.querySelector("main").appendChild(document.createElement("input"))`)
	contains(t, strings.Join(p.faults("planted"), "\n"),
		"narrow screen, color-contrast", "wide screen, color-contrast", "button-name", "narrow screen, the page scrolls sideways",
		"only a mouse can use <p", "the focus does not show on <button", "Tab does not reach <input",
	)
}
