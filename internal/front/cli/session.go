package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
	"github.com/troupe/troupe/internal/service/telemetry"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/store"
)

// session is one invocation: its common flags, its streams, and what it has opened.
type session struct {
	options     app.Options
	databaseURL string
	json        bool
	began       bool // the arguments were accepted

	stdout, stderr *terminal.Screen
	trace          *trace.Trace
	redactor       *redact.Redactor

	store   store.Store
	tracer  *telemetry.Tracer // nil unless spans are exported
	closers []func()

	mu          sync.Mutex
	onTerminate func()
	onInterrupt func()
}

func newSession() *session {
	s := &session{stdout: terminal.New(os.Stdout), stderr: terminal.New(os.Stderr), redactor: redact.New()}
	s.trace = trace.New(s.stderr)
	s.options.Warn, s.options.Redactor, s.options.CallMeta = s.warn, s.redactor, s.traceContext
	return s
}

func (s *session) close() {
	s.trace.Stop()
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}

func (s *session) warn(message string) { s.trace.Warn(s.redactor.String(message)) }

// clean makes text from elsewhere fit to print.
func (s *session) clean(text string) string { return terminal.Safe(s.redactor.String(text)) }

// say prints a line for a person, on stderr.
func (s *session) say(format string, args ...any) {
	fmt.Fprintln(s.stderr, s.clean(fmt.Sprintf(format, args...)))
}

// print writes a result to stdout: exactly in a pipe, and made safe on a terminal.
func (s *session) print(text string) error {
	if text = s.redactor.String(text); terminal.Is(os.Stdout) {
		text = terminal.Safe(text)
	}
	_, err := fmt.Fprintln(s.stdout, text)
	return err
}

func (s *session) printJSON(v any) error {
	data, err := plainjson.Marshal(v)
	if err != nil {
		return err
	}
	data, _ = s.redactor.JSON(data)
	var indented bytes.Buffer
	if err := json.Indent(&indented, data, "", "  "); err != nil {
		return err
	}
	_, err = fmt.Fprintln(s.stdout, &indented)
	return err
}

func (s *session) openStore(ctx context.Context) (store.Store, error) {
	if s.store == nil {
		opened, err := app.OpenStore(ctx, s.options.DataDir, s.databaseURL)
		if err != nil {
			return nil, err
		}
		s.store = opened
		s.closers = append(s.closers, func() { opened.Close() })
		s.startTracing()
	}
	return s.store, nil
}

// open loads a pack, and then opens the store for it: a wrong pack leaves nothing behind.
func (s *session) open(ctx context.Context, options app.Options) (*app.App, error) {
	a, err := app.Load(options)
	if err != nil {
		return nil, err
	}
	runs, err := s.openStore(ctx)
	if err != nil {
		return nil, err
	}
	a.Attach(runs)
	s.traceRuns(a.Runner, a.Pack.Servers)
	s.closers = append(s.closers, a.Close)
	return a, nil
}

// serviceOf returns the service of a pack that has been opened.
func serviceOf(a *app.App) *service.Service { return service.New(service.ConfigOf(a)) }

// reader returns a service that needs no pack. It sees every pack's runs, unless --pack names one.
func (s *session) reader(ctx context.Context) (*service.Service, error) {
	config := runner.Config{}
	if s.options.Path != "" {
		a, err := app.Load(s.options)
		if err != nil {
			return nil, err
		}
		config.Pack, config.Budgets = a.Pack.Name, a.Budgets()
	}
	var err error
	config.Store, err = s.openStore(ctx)
	if err != nil {
		return nil, err
	}
	r := runner.New(config)
	s.traceRuns(r, nil)
	return service.New(service.Config{Runner: r, Store: config.Store, DataDir: s.options.DataDir}), nil
}

// reopen loads the pack that a run was started from, with the flags that it was started with.
func (s *session) reopen(ctx context.Context, reader *service.Service, run *service.Result) (*app.App, error) {
	origin, err := reader.Origin(ctx, operator(), run.ID)
	if err != nil {
		return nil, err
	}
	if maps.Equal(origin.Flags, app.InCode.Flags) && s.options.Path == "" {
		return nil, usage("run %s belongs to an agent that a Go program defines, so only that program can carry it on", run.ID)
	}
	options := s.options.Continuing(origin)
	options.Name = run.Pack
	if _, err := os.Stat(options.Path); !options.NoPack && errors.Is(err, fs.ErrNotExist) {
		return nil, usage("the pack of run %s is no longer at %s: if it has moved, make sure that it has `name: %s`, and add --pack with its new place", run.ID, options.Path, run.Pack)
	}
	return s.open(ctx, options)
}

// watchSignals returns a context that Ctrl-C cancels. SIGTERM does too, unless the command
// has runs to hand back. A second signal exits at once, which a journal survives.
func (s *session) watchSignals() (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		signalled := false
		for sig := range signals {
			s.mu.Lock()
			terminate := s.onTerminate
			s.mu.Unlock()
			switch {
			case sig == os.Interrupt && s.interrupt():
				continue
			case signalled:
				os.Exit(int(exitCancelled))
			case sig != os.Interrupt && terminate != nil:
				go terminate()
			default:
				cancel()
			}
			signalled = true
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel()
	}
}

// divertInterrupt has the next Ctrl-C call do, and not end the command, until undo is called.
func (s *session) divertInterrupt(do func()) (undo func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onInterrupt = do
	return func() { s.divertInterrupt(nil) }
}

// interrupt acts on a diverted Ctrl-C, and reports whether there was a diversion.
func (s *session) interrupt() bool {
	s.mu.Lock()
	do := s.onInterrupt
	s.onInterrupt = nil
	s.mu.Unlock()
	if do != nil {
		do()
	}
	return do != nil
}

// drainOnTerminate has SIGTERM hand the service's runs back, and returns a channel that is closed when it has.
func (s *session) drainOnTerminate(svc *service.Service) <-chan struct{} {
	drained := make(chan struct{})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onTerminate = func() {
		svc.Shutdown()
		close(drained)
	}
	return drained
}

// operator returns whoever is at the command line.
var operator = sync.OnceValue(auth.Operator)

// observe tells o of every run that this process works on, until stop is called.
func observe(svc *service.Service, o service.Observer) (stop func()) {
	stop, _ = svc.Observe(context.Background(), operator(), "", o) // an operator is never refused
	return stop
}
