// Package app builds what a pack describes: its models, servers and agents, and the runner that runs them.
package app

import (
	"cmp"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/internal/version"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"time"
)

// defaultRetryFor is how long a run tries to outlast an outage, unless its pack says otherwise.
const defaultRetryFor = 24 * time.Hour

// App is a pack that is ready to run. It builds each model, server and agent when first
// needed, so an entry that cannot be built fails only what uses it. Nothing changes an App
// after New, so it is safe for concurrent use.
type App struct {
	*Loaded
	Store  store.Store
	Pool   *mcpclient.Pool
	Runner *runner.Runner

	broken  map[string]error // servers that cannot be used, by name
	models  *cache[model.Model]
	agents  cache[*runner.Agent]
	rosters cache[[]loop.Member]
	skills  cache[foundSkills]
}

// New returns the App of a pack. It starts nothing. The caller closes the App, and then the store.
func New(l *Loaded, s store.Store) *App {
	for _, warning := range l.Pack.Warnings {
		l.Warn(warning.Error())
	}
	a := &App{Loaded: l, Store: s, broken: map[string]error{}, models: new(cache[model.Model])}
	a.Pool = mcpclient.New(a.servers(s), mcpclient.Options{
		Warn: l.Warn, Records: s, Scope: l.Pack.Name, Key: l.secretKey(s),
		PublicURL: l.Pack.Getenv("TROUPE_PUBLIC_URL"), Account: a.account, Folder: a.userFolder,
		Redactor: l.options.Redactor, Version: version.String(), Meta: l.options.CallMeta,
	})
	a.Runner = a.newRunner()
	return a
}

// WithModel returns an App like a, but with another --model and --endpoint and a Runner of its own.
// The two share their servers, so only one of them is closed.
func (a *App) WithModel(ref, endpoint string) *App {
	l := *a.Loaded
	l.options.Model = ref
	l.options.Endpoint = endpoint
	other := &App{Loaded: &l, Store: a.Store, Pool: a.Pool, broken: a.broken, models: a.models}
	other.Runner = other.newRunner()
	return other
}

func (a *App) newRunner() *runner.Runner {
	hook := a.Pack.Notify
	return runner.New(runner.Config{
		Store:    a.Store,
		Pack:     a.runsName(),
		Agents:   a.Agent,
		Budgets:  a.Budgets(),
		Origin:   a.origin(),
		Redactor: a.options.Redactor,
		Notify:   !a.options.Evaluation && hook != nil && (hook.URL != "" || hook.Unset != nil),

		RetryFor:      cmp.Or(a.Pack.RetryFor, defaultRetryFor),
		StoreRetryFor: a.options.StoreRetryFor,
	})
}

// Close stops the servers.
func (a *App) Close() { a.Pool.Close() }
