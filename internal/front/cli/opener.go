package cli

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/internal/stores/sqlstore"
	"github.com/troupe/troupe/store"
)

// opener opens the store and the pack that the flags name, when a command asks, and closes them at the end.
type opener struct {
	global  *globalFlags
	tracing tracing
	opened  store.Store
	closers []func()
}

func (o *opener) atClose(do func()) { o.closers = append(o.closers, do) }

func (o *opener) close() {
	for _, closer := range slices.Backward(o.closers) {
		closer()
	}
}

// keepNothing has the command use a store in memory. It must come before any other method.
func (o *opener) keepNothing() { o.opened = memstore.New() }

// store returns the command's one store.
func (o *opener) store(ctx context.Context) (store.Store, error) {
	if o.opened != nil {
		return o.opened, nil
	}
	opened, err := openStore(ctx, o.global.dataDir(), o.global.databaseURL)
	if err != nil {
		return nil, err
	}
	o.opened = opened
	o.atClose(func() { opened.Close() })
	o.atClose(o.tracing.start(opened))
	return opened, nil
}

// openStore opens Postgres if there is a URL, and otherwise SQLite in dataDir.
func openStore(ctx context.Context, dataDir, databaseURL string) (*sqlstore.Store, error) {
	switch {
	case databaseURL == "":
		return sqlstore.OpenSQLite(ctx, dataDir)
	case !strings.Contains(databaseURL, "=") && !strings.HasPrefix(databaseURL, "postgres"):
		return nil, usage("the database URL is not Postgres's: write postgres://USER:PASSWORD@HOST/DATABASE")
	}
	return sqlstore.OpenPostgres(ctx, databaseURL)
}

// app loads a pack, and only then opens the store for it, so that a wrong pack leaves nothing behind.
func (o *opener) app(ctx context.Context, options app.Options) (*app.App, error) {
	options.CallMeta = o.tracing.callMeta
	loaded, err := app.Load(options)
	if err != nil {
		return nil, err
	}
	runs, err := o.store(ctx)
	if err != nil {
		return nil, err
	}
	a := app.New(loaded, runs)
	o.tracing.watch(a.Runner, a.Pack.Servers)
	o.atClose(a.Close)
	return a, nil
}

// serviceOf returns the service of a pack that has been opened.
func serviceOf(a *app.App) *service.Service { return service.New(service.ConfigOf(a)) }

// reader returns a service that needs no pack. It sees every pack's runs, unless --pack names one.
func (o *opener) reader(ctx context.Context) (*service.Service, error) { return o.readerOf(ctx, "") }

// readerOf is reader for the runs that are stored under the pack's name and a suffix.
func (o *opener) readerOf(ctx context.Context, suffix string) (*service.Service, error) {
	options := o.global.options
	var config runner.Config
	if options.Path != "" {
		loaded, err := app.Load(options)
		if err != nil {
			return nil, err
		}
		config.Pack = loaded.Pack.Name + suffix
		config.Budgets = loaded.Budgets()
	}
	runs, err := o.store(ctx)
	if err != nil {
		return nil, err
	}
	config.Store = runs
	r := runner.New(config)
	o.tracing.watch(r, nil)
	return service.New(service.Config{Runner: r, Store: runs, DataDir: options.DataDir}), nil
}

// appOf loads the pack that a run was started from, with the flags that it goes on with.
func (o *opener) appOf(ctx context.Context, reader *service.Service, run *service.Result) (*app.App, error) {
	origin, err := reader.Origin(ctx, operator(), run.ID)
	if err != nil {
		return nil, err
	}
	if maps.Equal(origin.Flags, app.InCode.Flags) && o.global.options.Path == "" {
		return nil, usage("run %s belongs to an agent that a Go program defines, so only that program can resume it", run.ID)
	}
	if origin.GoModel && o.global.options.Model == "" {
		return nil, usage("run %s has a Go program's own model: go on with it in that program, or choose another with --model", run.ID)
	}
	options := o.global.options.Continuing(origin)
	if origin.KeepsStation() && !o.global.stationTyped {
		options.Station = origin.Station // a variable that the shell happens to have moves no run
	}
	options.Name = run.Pack
	if _, err := os.Stat(options.Path); !options.NoPack && errors.Is(err, fs.ErrNotExist) {
		return nil, usage("the pack of run %s is no longer at %s: if it has moved, make sure that it has `name: %s`, "+
			"and add --pack with its new place", run.ID, options.Path, run.Pack)
	}
	return o.app(ctx, options)
}
