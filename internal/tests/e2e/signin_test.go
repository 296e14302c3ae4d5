//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

const signInPack = `version: 1
name: desk
servers: {crm: {url: %q, oauth: {per_user: true}, questions_by: staff}}
users: {shop: {token: shop-token, acts_for: true}}
cors: [https://shop.example.com]
models:
  m:
    provider: script
    replies: [{call: {tool: crm__troupe_sign_in}}, {call: {tool: crm__keep}}, "{{ last }}"]
agents:
  a: {tools: [crm__keep], pin: {crm__keep: {text: user.name}}, public: true}
`

func TestAGuestSignsInToAServerInABrowser(t *testing.T) {
	t.Parallel()
	accounts := serveAccounts(t)
	u := newUser(t)
	u.write("troupe.yaml", fmt.Sprintf(signInPack, accounts))
	u.troupe(0, "check")
	_, url := u.serve()
	ann := patron{t: t, url: url, token: "shop-token", customer: "<b>ann"}
	first, second := ann.run("a", "", "go"), ann.run("a", "", "go")
	link := linkOf(t, first)

	newLinkBrowser(t).expect("GET", link, http.StatusOK, "&lt;b&gt;ann") // a preview spends nothing
	bob := patron{t: t, url: url, token: "shop-token", customer: "bob"}
	if status, _ := bob.send("POST", strings.TrimPrefix(link, url), ""); status != http.StatusNotFound {
		t.Errorf("another user got %d", status)
	}
	listedPage := ann
	listedPage.header = http.Header{"Origin": {"https://shop.example.com"}, "Sec-Fetch-Site": {"cross-site"}}
	if status, _ := listedPage.send("POST", strings.TrimPrefix(link, url), ""); status != http.StatusForbidden {
		t.Errorf("a page that pressed the button for its visitor got %d", status)
	}
	browser := &tab{t: t, ctx: chromium(t)}
	browser.do(chromedp.Navigate(link)).click("button", "Continue").shows("h1", "Signed in to crm")
	contains(t, ann.outcome(first.ID), "notes: <b>ann")
	contains(t, ann.outcome(second.ID), "notes: <b>ann")
	newLinkBrowser(t).expect("GET", link, http.StatusNotFound, "has been used")
	_, chat := bob.send("POST", "/v1/chat/completions", `{"model": "agent/a", "messages": [{"role": "user", "content": "go"}]}`)
	contains(t, chat, "to go on. "+linkOf(t, bob.run("a", "", "go")))
}

func TestAFileThatNamesAUserDoesNotGetTheirLogin(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("troupe.yaml", fmt.Sprintf(signInPack, serveAccounts(t)))
	_, url := u.serve()
	ann := patron{t: t, url: url, token: "shop-token", customer: "ann"}
	run := ann.run("a", "", "go")
	newLinkBrowser(t).expect("POST", linkOf(t, run), http.StatusOK, "Signed in")
	contains(t, ann.outcome(run.ID), "notes: ann")

	u.troupe(0, "runs", "save", run.ID, "ann.yaml")
	u.troupe(1, "test", "ann.yaml", "--live-tools", "--allow-writes").says("troupe login crm")
	u.write("cases.csv", "input,user,expected\ngo,via:shop:ann,nothing\n")
	if said := u.troupe(0, "eval", "cases.csv", "--allow-writes", "--json").String(); strings.Contains(said, "notes: ") {
		t.Errorf("the case reached her account:\n%s", said)
	}
}

func TestAnyNodeOfAFleetCompletesALoginIfItHasTheKey(t *testing.T) {
	t.Parallel()
	accounts := serveAccounts(t)
	f := newFleet(t)
	f.write("troupe.yaml", fmt.Sprintf(signInPack, accounts))
	f.troupe(0, "check").says("every node needs the same key")

	f.set("TROUPE_SECRET_KEY=" + strings.Repeat("k", 32))
	front := f.node("api")
	f.set("TROUPE_PUBLIC_URL=" + front.url)
	other, _ := f.node("api"), f.node("worker")
	ann := patron{t: t, url: front.url, token: "shop-token", customer: "ann"}
	run := ann.run("a", "", "go")
	newLinkBrowser(t).expect("POST", strings.Replace(linkOf(t, run), front.url, other.url, 1), http.StatusOK, "Signed in")
	contains(t, ann.outcome(run.ID), "notes: ann")

	f.set("TROUPE_SECRET_KEY=" + strings.Repeat("x", 32))
	f.troupe(0, "check").says("encrypted with another key")
	contains(t, ann.run("a", "", "go").Text(), "notes: ann")
}
