package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/stores/sqlstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

func TestConsoleSpending(t *testing.T) {
	t.Parallel()
	testConsole(t, []consoleTest{
		{"KeepsEachDaysOwnOffsetAndFitsAPhone", spendingKeepsDays},
		{"SaysWhoseItIsAndWhatItLeavesOut", spendingSaysItsScope},
	})
}

// pastCall is a model call that the ledger is to have, though no run made it.
type pastCall struct {
	at                 time.Time
	user, agent, model string
	usage              model.Usage
}

func costing(usd float64) model.Usage {
	return model.Usage{InputTokens: int(usd * 3e5), CachedInputTokens: int(usd * 1e5), CostUSD: usd}
}

func (u *user) hasSpent(pack string, calls ...pastCall) {
	u.t.Helper()
	open, where := sqlstore.OpenSQLite, u.dataDir
	if url := u.database(); url != "" {
		open, where = sqlstore.OpenPostgres, url
	}
	s, err := open(u.t.Context(), where)
	if err != nil {
		u.t.Fatal(err)
	}
	defer s.Close()
	for _, call := range calls {
		payer := store.Payer{Pack: pack, User: call.user, Agent: call.agent}
		if err := s.Settle(u.t.Context(), payer, "", store.Charge{Time: call.at, Model: call.model, Usage: call.usage}); err != nil {
			u.t.Fatal(err)
		}
	}
}

func spendingKeepsDays(b context.Context, t *testing.T) {
	u := consoleUser(b, t).withPack("agents: {a: {model: fixed}}")
	year := time.Now().Year() - 1 // a report reaches back only ten years
	inYear := func(text string) string { return fmt.Sprintf(text, year) }
	// New York is four hours behind in October, and five in December.
	u.hasSpent("test",
		pastCall{time.Date(year, 10, 20, 4, 30, 0, 0, time.UTC), "ana", "an-agent-with-a-rather-long-name", "smart", costing(1234.5)},
		pastCall{time.Date(year, 12, 20, 4, 30, 0, 0, time.UTC), "ana", "a", "smart", costing(2)},
	)
	p, _ := u.console(b, t)
	_, err := chromedp.Call(p.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "America/New_York"})
	if err != nil {
		t.Fatal(err)
	}
	p.eval("Date.now = () => Date.parse(%s)", inYear("%d-12-29T17:00:00Z"))
	p.on(phone).open("#/spending?days=90").shows("main", "America/New_York").has(90, ".day")
	p.shows(inYear(`tr[data-key="%d-10-20"]`), "Oct 20", "$1,234.50")
	p.shows(inYear(`tr[data-key="%d-12-19"]`), "Dec 19", "$2.00")
	p.until("document.querySelector('.day:has(div)').title.startsWith('Oct 20')")

	const boxes = "[...document.querySelectorAll(%s)].map(e => e.getBoundingClientRect())"
	p.until(boxes+".every((box, i, all) => i == 0 || box.left > all[i - 1].right)", ".day span")
	p.until(boxes+".every(box => box.width > 0 && box.right < innerWidth)", "[data-label=Cost]")
}

func spendingSaysItsScope(b context.Context, t *testing.T) {
	u := consoleUser(b, t).withPack(`
models:
  paid: {provider: script, price: {input: 10, output: 10}, replies: [{text: Done., usage: {input_tokens: 9000, output_tokens: 1000}}]}
agents: {busy: {model: paid}}
budgets:
  - {per: month, tokens: 100000, ` + atNoon + `}
  - {per: month, each: user, tokens: 60000, ` + atNoon + `}
users: {ana: {token: ana-token, roles: [admin]}, ben: {token: ben-token}, cy: {token: cy-token}}`)
	site := u.deploy()
	p := newTab(b, t, site.url)
	as := func(token string) *tab { return p.visit("#token="+token).shows("h1", "Start a run").open("#/spending") }
	as("ana-token").shows("main", "Nothing spent").shows(".budget", "No user has spent yet")

	site.ask("ben-token", `{"input": "Go"}`, journal.Completed)
	u.troupe(0, "runs", "prune", "--older-than", "0", "--yes").says("1 run")
	as("cy-token").shows("h1", "Your spending").shows("main", "Only your own", "No model was called for you").has(1, ".budget")
	as("ana-token").shows(".totals", "$0.10").shows("main", "pruned still count")
	p.shows(".budget", "The whole pack", "10k of 100k tokens · 10%", "ben", "10k of 60k tokens · 17%")
	p.choose("#spending-by", "user").shows(`tr[data-key=ben]`, "$0.10").shows(".legend", "ben")

	u.hasSpent("test", pastCall{time.Now(), "ana", "", "secret", model.Usage{OutputTokens: 5, Unpriced: true}})
	p.choose("#spending-by", "model").shows(".notice", "No price is known for secret").shows(".totals", "$0.10 + unknown")
	p.shows(`tr[data-key=secret]`, "unknown").shows(`tr[data-key=paid]`, "$0.10").audit("spending-unpriced")
}
