package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/pgtest"
)

// consoleTest is one claim about the console. It is given the browser.
type consoleTest struct {
	claim string
	run   func(browser context.Context, t *testing.T)
}

type postgresKey struct{}

// testConsole tries each claim twice in one browser: against one process on SQLite, and
// against an API node with a worker on Postgres. Each must get its user from consoleUser.
func testConsole(t *testing.T, tests []consoleTest) {
	browser := chromium(t)
	runAll := func(b context.Context, t *testing.T) {
		for _, test := range tests {
			t.Run(test.claim, func(t *testing.T) { test.run(b, t) })
		}
	}
	t.Run("SQLite", func(t *testing.T) { runAll(browser, t) })
	t.Run("Postgres", func(t *testing.T) { runAll(context.WithValue(browser, postgresKey{}, pgtest.Start(t)), t) })
}

const databaseVariable = "TROUPE_DATABASE_URL="

// consoleUser returns a user with an empty store, of the kind that the test is being tried on.
func consoleUser(b context.Context, t *testing.T) *user {
	u := newUser(t)
	if postgres, ok := b.Value(postgresKey{}).(*pgtest.Server); ok {
		u.set(databaseVariable + postgres.NewDatabase(t))
	}
	return u
}

// database returns the URL of the user's Postgres, if they have one.
func (u *user) database() string {
	for _, variable := range u.env {
		if url, ok := strings.CutPrefix(variable, databaseVariable); ok {
			return url
		}
	}
	return ""
}

func (u *user) onPostgres() bool { return u.database() != "" }

// consoleSite is the process that serves a console, and the one that works on its runs. On SQLite they are the same.
type consoleSite struct {
	*process
	worker *process
	url    string
}

// deploy serves the user's pack. The arguments are for the process that has the console.
func (u *user) deploy(args ...string) *consoleSite {
	u.t.Helper()
	if !u.onPostgres() {
		server, url := u.serve(args...)
		return &consoleSite{server, server, url}
	}
	worker, _ := u.serve("--role", "worker")
	api, url := u.serve(append([]string{"--role", "api"}, args...)...)
	return &consoleSite{api, worker, url}
}

func (d *consoleSite) kill() {
	d.process.kill()
	d.worker.kill()
}

// ask starts a run, and waits until it has a status.
func (d *consoleSite) ask(token, body string, status journal.Status) runner.Result {
	d.t.Helper()
	_, answer := request(d.t, "POST", d.url+"/v1/runs", token, body)
	path := d.url + "/v1/runs/" + decode[runner.Result](d.t, answer).ID
	eventually(d.t, &answer, func() bool {
		time.Sleep(40 * time.Millisecond)
		_, answer = request(d.t, "GET", path, token, "")
		return decode[runner.Result](d.t, answer).Status == status
	})
	return decode[runner.Result](d.t, answer)
}

// console serves the user's pack, and opens the link that serve prints.
func (u *user) console(b context.Context, t *testing.T, expected ...string) (*tab, *consoleSite) {
	d := u.deploy()
	return newTab(b, t, d.url, expected...).visit(d.prints(`(#token=\w+)\n`)).shows("h1", "Start a run"), d
}

// open goes to a page without loading the console afresh, and waits until it is shown.
func (p *tab) open(fragment string) *tab {
	p.t.Helper()
	if p.eval("location.hash") == fragment {
		return p
	}
	p.eval("(window.pageBefore = document.querySelector('main').firstChild, location.hash = %s)", fragment)
	return p.until("!pageBefore.isConnected")
}

// keyed selects what a page has drawn for a name.
func keyed(tag, name string) string { return fmt.Sprintf("%s[data-key=%q]", tag, name) }
