package e2e

import (
	"context"
	_ "embed"
	"flag"
	"os"
	"path/filepath"
	"strings"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/troupe/troupe/internal/tests/testenv"
)

var screenshots = flag.String("screenshots", "", "save a picture of each audited page of the console in this `folder`")

//go:embed testdata/console/audit.js
var auditScript string

// screen is how a page is looked at.
type screen struct {
	name          string
	width, height int64
	scheme        string
}

var (
	laptop = screen{"wide", 1280, 800, "light"}
	phone  = screen{"narrow", 390, 800, "dark"}
)

func (p *tab) on(s screen) *tab {
	p.t.Helper()
	scheme := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: s.scheme}}}
	if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, scheme); err != nil {
		p.t.Fatal(err)
	}
	return p.do(chromedp.EmulateViewport(s.width, s.height))
}

// audit checks the page as it stands, in the dark on a phone and in the light on a laptop: it must
// pass axe-core, fit the screen, and let Tab reach each control. It moves the focus.
func (p *tab) audit(name string) *tab {
	p.t.Helper()
	for _, fault := range p.faults(name) {
		p.t.Errorf("%s: %s", name, fault)
	}
	return p
}

func (p *tab) faults(name string) (faults []string) {
	p.t.Helper()
	p.has(0, "main[aria-busy]").loadAudit()
	for _, s := range []screen{phone, laptop} {
		p.picture(name, s)
		for _, fault := range p.on(s).findings("audit.axe().then(faults => [...faults, ...audit.width()])") {
			faults = append(faults, "on a "+s.name+" screen, "+fault)
		}
	}
	p.eval("audit.beginTabbing()")
	// Some stops are no control, as the parts of a date are, so one round may fall short.
	for range 5 {
		left := decode[int](p.t, p.eval("audit.stopsLeft()"))
		if left > 0 {
			p.do(chromedp.KeyEvent(strings.Repeat("\t", left)))
		}
	}
	return append(faults, p.findings("audit.keyboard()")...)
}

func (p *tab) loadAudit() {
	p.t.Helper()
	if p.eval("'audit' in window") == "true" {
		return
	}
	axe, err := os.ReadFile(filepath.Join(testenv.NodeModules(p.t), "axe-core", "axe.min.js"))
	if err != nil {
		testenv.Missing(p.t, "axe-core", "npm install what .ci/package.json lists")
	}
	if _, err := chromedp.Run(p.ctx, chromedp.Evaluate[bool](string(axe)+"\n"+auditScript+"true")); err != nil {
		p.t.Fatal(err)
	}
}

func (p *tab) findings(audit string) []string {
	p.t.Helper()
	ctx, stop := context.WithTimeout(p.ctx, testTimeout)
	defer stop()
	faults, err := chromedp.Run(ctx, chromedp.Evaluate[[]string](audit, chromedp.EvalAwaitPromise))
	if err != nil {
		p.t.Fatal(err)
	}
	return faults
}

// picture saves the page in light and in dark. It makes the screen as tall as the page, so that its bars stay at the edges.
func (p *tab) picture(name string, s screen) {
	p.t.Helper()
	if *screenshots == "" {
		return
	}
	p.eval(`document.documentElement.style.scrollbarGutter = "auto"`)
	s.height = decode[int64](p.t, p.on(s).eval("document.documentElement.scrollHeight"))
	for _, scheme := range []string{"light", "dark"} {
		s.scheme = scheme
		png, err := chromedp.Run(p.on(s).ctx, chromedp.CaptureScreenshot())
		if err == nil {
			err = os.WriteFile(filepath.Join(*screenshots, name+"-"+s.name+"-"+scheme+".png"), png, 0o644)
		}
		if err != nil {
			p.t.Fatal(err)
		}
	}
}
