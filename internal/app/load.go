package app

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/models/catalogue"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/store"
)

// Loaded is a pack that has been read and checked, with its options. It is enough to list or
// choose agents. New makes an App of it, which can run them.
type Loaded struct {
	Pack      *pack.Pack
	Catalogue *catalogue.Catalogue

	options Options
	added   []string  // the servers of --mcp-config, all of whose tools every agent gets
	warned  *sync.Map // the messages that warnOnce has given
}

// Load reads and checks a pack. It starts nothing, and writes nothing.
func Load(o Options) (*Loaded, error) {
	o.DataDir = cmp.Or(o.DataDir, DefaultDataDir())
	if o.Redactor == nil {
		o.Redactor = redact.New()
	}
	p, err := readPack(o)
	if err != nil {
		return nil, err
	}
	p.Name = cmp.Or(strings.TrimSuffix(o.Name, store.EvaluationSuffix), p.Name)
	l := &Loaded{Pack: p, options: o, warned: new(sync.Map)}
	l.Catalogue = catalogue.Open(o.DataDir, l.Warn)
	l.noteIdleLimits()
	if err := l.addServers(); err != nil {
		return nil, err
	}
	if o.KeyVariable != "" && p.Getenv(o.KeyVariable) == "" {
		return nil, runner.Invalid("the variable %s, which should hold the model's key, is unset or empty", o.KeyVariable)
	}
	o.Redactor.Add(append(p.Secrets(), p.Getenv(o.KeyVariable))...)
	if o.EditPack != nil {
		o.EditPack(p)
	}
	return l, nil
}

// assistant is the agent of a run that has no pack.
const assistant = "assistant"

// readPack returns the pack that o names or, where o needs none, one with only the assistant.
func readPack(o Options) (*pack.Pack, error) {
	if _, err := os.Stat(o.Path); o.Path != "" && errors.Is(err, fs.ErrNotExist) {
		return nil, runner.Invalid("there is no pack at %s: name the folder that holds troupe.yaml, or the file itself", o.Path)
	}
	packOptions := pack.Options{Station: o.Station, DataDir: o.DataDir, Resolve: o.Resolve}
	if o.NoPack {
		return assistantPack(packOptions), nil
	}
	p, err := pack.Load(o.Path, packOptions)
	switch {
	case !errors.Is(err, pack.ErrNoPack):
		return p, err
	case o.Station != "":
		return nil, runner.Invalid("%v, or name one with --pack: the station %s needs a pack", err, o.Station)
	case o.Path == "" && (o.Model != "" || o.MCPConfig != ""):
		return assistantPack(packOptions), nil
	}
	return nil, runner.Invalid("%v, or name one with --pack; to run without a pack, give --model PROVIDER/MODEL", err)
}

func assistantPack(o pack.Options) *pack.Pack {
	p := pack.Empty(o)
	p.Agents = map[string]*pack.Agent{
		assistant: {Entry: pack.Entry{Name: assistant}, Description: "A general assistant."},
	}
	return p
}

// Options returns the options that are in force.
func (l *Loaded) Options() Options { return l.options }

// Budgets returns the pack's budgets over time.
func (l *Loaded) Budgets() (budgets []budget.Budget) {
	for _, b := range l.Pack.Budgets {
		amount := store.Amount{Tokens: b.Tokens, CostUSD: b.Cost}
		budgets = append(budgets, budget.Budget{
			Per: budget.Period(b.Per), Each: budget.Each(b.Each), Max: amount, Zone: b.Zone,
		})
	}
	return budgets
}

// Warn tells of something that is wrong but stops nothing.
func (l *Loaded) Warn(message string) {
	if l.options.Warn != nil {
		l.options.Warn(l.options.Redactor.String(message))
	}
}

func (l *Loaded) warnOnce(problem any) {
	message := fmt.Sprint(problem)
	if _, again := l.warned.LoadOrStore(message, true); !again {
		l.Warn(message)
	}
}
