package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/troupe/troupe/internal/tests/testenv"
)

// supportChat starts the example as its README says, on free ports, and returns the page's address.
func supportChat(t *testing.T) string {
	needsClone(t)
	// The last argument is the script, in a copy of the example where its imports resolve.
	args := testenv.TypeScript(t, filepath.Join(example("support-chat"), "provider.ts"))
	site := filepath.Join(filepath.Dir(args[len(args)-1]), "page")
	esbuild := testenv.NodeProgram(t, "esbuild")
	bundle := exec.Command(esbuild, filepath.Join(site, "main.ts"), "--bundle", "--format=esm", "--outdir="+site)
	if out, err := bundle.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	page := httptest.NewServer(http.FileServer(http.Dir(site)))
	t.Cleanup(page.Close)

	issuer := "http://" + testenv.FreeAddr(t)
	stop, err := testenv.Serve(issuer+"/.well-known/openid-configuration", os.Environ(), "node", append(args, issuer)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)

	u := newUser(t).set("ISSUER="+issuer, "PAGE_ORIGIN="+page.URL)
	pack, err := os.ReadFile(filepath.Join(example("support-chat"), "troupe.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	u.write("troupe.yaml", string(pack))
	u.write("env/built.yaml", fmt.Sprintf("servers: {orders: {command: %q, args: []}}", program(t, "./examples/support-chat/orders")))
	_, url := u.serve("--station", "built")
	settings := fmt.Appendf(nil, `{"issuer": %q, "troupe": %q}`, issuer, url)
	if err := os.WriteFile(filepath.Join(site, "settings.json"), settings, 0o600); err != nil {
		t.Fatal(err)
	}
	return page.URL
}

// visitAs signs in to the page, in a browser of its own.
func visitAs(t *testing.T, url, name string) *tab {
	ctx, stop := context.WithCancel(chromium(t))
	t.Cleanup(stop)
	p := &tab{t: t, ctx: ctx, url: url}
	p.visit("").until("document.querySelector('[name=login]')").do(chromedp.SendKeys("[name=login]", name+"\r"))
	return p.shows("#who", name)
}

func (p *tab) chat(text string) *tab {
	p.t.Helper()
	return p.until("document.querySelector('#compose button:enabled')").write("[name=message]", text+"\r")
}

func TestTheSupportChatExample(t *testing.T) {
	t.Parallel()
	url := supportChat(t)
	one, two := visitAs(t, url, "customer-1"), visitAs(t, url, "customer-2")

	two.chat("Please refund order 1002")
	one.chat("Where is order 1001?")
	two.shows(".assistant", "I will arrange a refund").shows("[role=status]", "A manager is looking")
	one.shows(".assistant", "Order 1001 (a teapot) is on its way.")
	one.chat("<b>Refund</b> order 1002").shows(".assistant", "cannot find that order").shows(".user", "<b>Refund</b>")
	two.chat("Any news?").shows(".assistant", "still waiting for a manager")
	two.visit("").shows(".user", "Please refund order 1002").shows("[role=status]", "A manager is looking")

	manager := visitAs(t, url, "manager").has(1, ".refund").shows(".refund", "customer-2 asks for 250 back on order 1002")
	manager.until("document.querySelector('[name=amount]').value = 180").write("[name=note]", "It was used.")
	manager.click("button", "Approve").shows("[role=status]", "Decided").has(0, ".refund")

	two.shows(".assistant", "I have refunded 180 for order 1002.").has(5, "li")
	one.visit("").has(4, "li")
	if seen := one.String() + two.String(); strings.Contains(seen, "It was used") || strings.Contains(one.String(), "espresso") {
		t.Errorf("the customers see %s", seen)
	}
}
