package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/troupe/troupe/internal/tests/testenv"
)

// chromium starts a browser that lasts as long as the test.
func chromium(t *testing.T) context.Context {
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testenv.Program(t, "chromium", "install Debian's chromium")), chromedp.WindowSize(1280, 800),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	}
	for _, flag := range []string{"headless", "hide-scrollbars", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, _ = chromedp.NewContext(ctx)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = chromedp.Cancel(ctx) }) // stop kills what is left
	return ctx
}

// tab is a page of the console. Its test fails if it logs anything, as a broken
// policy does, or if it sends a request anywhere but to its server.
type tab struct {
	t        *testing.T
	ctx      context.Context
	url      string
	expected []string // what it may log
}

func newTab(browser context.Context, t *testing.T, url string, expected ...string) *tab {
	ctx, closeTab := chromedp.NewContext(browser)
	p := &tab{t: t, ctx: ctx, url: url, expected: expected}
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	var watching sync.WaitGroup
	watching.Go(func() {
		for m, err := range messages {
			if err == nil && m.Type != chromedp.ConsoleDebug && !p.expects(m.Text) {
				t.Errorf("the page logged %s (%s:%d)", m.Text, m.URL, m.Line+1)
			}
		}
	})
	sent := 0
	watching.Go(func() {
		for e, err := range requests {
			if err != nil {
				return
			}
			if sent++; !strings.HasPrefix(e.Request.URL, url+"/") && !strings.HasPrefix(e.Request.URL, "data:") {
				t.Errorf("the page asked for %s", e.Request.URL)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		if watching.Wait(); sent == 0 {
			t.Error("no request was seen, so none was checked")
		}
	})
	return p
}

func (p *tab) expects(message string) bool {
	return slices.ContainsFunc(p.expected, func(text string) bool { return strings.Contains(message, text) })
}

func (p *tab) do(actions ...chromedp.Action[chromedp.Void]) *tab {
	p.t.Helper()
	ctx, stop := context.WithTimeout(p.ctx, testTimeout)
	defer stop()
	if err := chromedp.Do(ctx, actions...); err != nil {
		p.t.Fatal(err)
	}
	return p
}

// visit loads the console afresh at a fragment.
func (p *tab) visit(fragment string) *tab {
	p.t.Helper()
	return p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(p.url+"/"+fragment))
}

// eval returns an expression's value as a string. Each %s in it is an argument, as a literal.
func (p *tab) eval(expression string, args ...any) string {
	for i, arg := range args {
		args[i], _ = json.Marshal(arg) // strings and numbers
	}
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(expression, args...)+")"))
	if err != nil {
		return err.Error() // as while the page reloads
	}
	return value
}

func (p *tab) String() string { return p.eval("document.body.innerText") }

// until waits for an expression to be true.
func (p *tab) until(expression string, args ...any) *tab {
	p.t.Helper()
	eventually(p.t, []any{expression, args, p}, func() bool {
		time.Sleep(40 * time.Millisecond) // or the page has no time for anything else
		return p.eval("!!("+expression+")", slices.Clone(args)...) == "true"
	})
	return p
}

const withText = "[...document.querySelectorAll(%s)].find(e => e.checkVisibility() && e.innerText.includes(%s))"

// shows waits for a visible element with each text.
func (p *tab) shows(selector string, texts ...string) *tab {
	p.t.Helper()
	for _, text := range texts {
		p.until(withText, selector, text)
	}
	return p
}

func (p *tab) has(n int, selector string) *tab {
	p.t.Helper()
	return p.until("document.querySelectorAll(%s).length === %s", selector, n)
}

func (p *tab) click(selector, text string) *tab {
	p.t.Helper()
	return p.until("(e => (e?.click(), e))("+withText+")", selector, text)
}

// write types into a field, after what it holds.
func (p *tab) write(selector, text string) *tab {
	p.t.Helper()
	p.until("(e => (e?.focus(), e?.setSelectionRange && e.selectionEnd !== null && e.setSelectionRange(1e9, 1e9), e))(document.querySelector(%s))", selector)
	return p.do(chromedp.KeyEvent(text))
}

func (p *tab) choose(selector, value string) *tab {
	p.t.Helper()
	return p.until("(e => e && (e.value = %s, e.dispatchEvent(new Event('change'))))(document.querySelector(%s))", value, selector)
}
