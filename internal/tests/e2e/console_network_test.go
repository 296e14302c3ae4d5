package e2e

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

// slowLink stands between a browser and a console. It delays each call of the API, and can spoil some.
type slowLink struct {
	url       string
	loseStart atomic.Bool // the next POST that starts a run arrives, and its answer does not
	failLists atomic.Bool
}

func newSlowLink(t *testing.T, site *consoleSite) *slowLink {
	target, err := url.Parse(site.url)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // a page that is left hangs up
	link := new(slowLink)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/v1/") {
			time.Sleep(60 * time.Millisecond)
		}
		starts := r.Method == http.MethodPost && strings.HasPrefix(r.URL.Path, "/v1/runs")
		switch {
		case starts && link.loseStart.CompareAndSwap(true, false):
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusGatewayTimeout)
		case r.URL.Path == "/v1/runs" && link.failLists.Load():
			w.WriteHeader(http.StatusInternalServerError)
		default:
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	link.url = server.URL
	return link
}

// signedIn opens the console in a new tab, by a link with a token.
func signedIn(b context.Context, t *testing.T, url, token string, expected ...string) *tab {
	return newTab(b, t, url, expected...).visit("#token="+token).shows("h1", "Start a run")
}

// front brings a tab into view, since a hidden one asks for nothing.
func (p *tab) front() *tab {
	p.t.Helper()
	if _, err := chromedp.Call(p.ctx, page.BringToFront, cdp.Empty{}); err != nil {
		p.t.Fatal(err)
	}
	return p
}

// fill replaces what a field holds, as typing would.
func (p *tab) fill(selector, value string) *tab {
	p.t.Helper()
	const input = "new Event('input', {bubbles: true})"
	return p.until("(e => e && (e.value = %s, e.dispatchEvent("+input+")))(document.querySelector(%s))", value, selector)
}

// clickTwice presses a button twice, as far apart as the clicks of a double click.
func (p *tab) clickTwice(selector, text string) *tab {
	p.t.Helper()
	return p.until("(e => e && (e.click(), setTimeout(() => e.click(), 110), e))("+withText+")", selector, text)
}

// lacks waits until no visible element has a text.
func (p *tab) lacks(selector, text string) *tab {
	p.t.Helper()
	return p.until("!"+withText, selector, text)
}

// meanwhile presses a button, and keeps the page's requests of one method back until something else has happened.
func (p *tab) meanwhile(button, method string, happen func()) {
	p.t.Helper()
	p.shows("button", button).until(`((send, released) => window.fetch = async (url, init) => {
		if ((init.method ?? "GET") === %s && !url.includes("markdown")) await released;
		return send(url, init);
	})(window.fetch.bind(window), new Promise(resolve => window.release = resolve))`, method)
	p.click("button", button)
	happen()
	p.until("release() || true")
}
