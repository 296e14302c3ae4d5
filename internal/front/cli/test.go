package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/replay"
	"github.com/troupe/troupe/internal/service"
)

const (
	maxRepeat = 1000
	// liveParallel keeps a suite under a provider's rate limits.
	liveParallel = 4
)

// testFlags are those of troupe test.
type testFlags struct {
	replay.Options
	models           []string
	repeat, parallel int
	junit            string
}

func testCommand(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var flags testFlags
	cmd := &cobra.Command{
		Use:   "test [PATH...]",
		Short: "Replay saved runs, or evaluate models and servers on them",
		Long: `Replay saved runs under today's pack, with no key, server or network. A PATH is a test
or a folder of them, by default the pack's tests/. troupe runs save writes one.

Exit codes: 0 all passed, 1 a test failed, 2 wrong flags, pack or test file,
3 a budget has no room for --live-model.`,
		Example: `  troupe runs save last tests/refund.yaml && troupe test
  troupe test --live-tools
  troupe test --live-model --model smart --model local --repeat 10`,
		RunE: action(func(ctx context.Context, paths []string) error {
			return runTests(ctx, out, global, open, &flags, paths)
		}),
	}
	f := cmd.Flags()
	f.BoolVar(&flags.Update, "update", false, "rewrite the tests that now go otherwise")
	f.BoolVar(&flags.LiveTools, "live-tools", false, "play the recorded model against the real servers")
	f.BoolVar(&flags.AllowWrites, "allow-writes", false, "with --live-tools, also call the tools that may write")
	f.BoolVar(&flags.LiveModel, "live-model", false, "put a real model against the recorded tools")
	f.StringArrayVar(&flags.models, "model", nil, "with --live-model, use this `ALIAS` or PROVIDER/MODEL; repeat it to compare")
	global.addEndpointFlags(cmd)
	global.addServerFlag(cmd)
	f.IntVar(&flags.repeat, "repeat", 1, "run each test `N` times")
	f.IntVar(&flags.parallel, "parallel", 0, "run `N` tests at once (default: one per CPU; 4 when live; 1 with --allow-writes)")
	f.StringVar(&flags.junit, "junit", "", "also write the results as JUnit XML to `FILE`")
	return cmd
}

// settle checks the flags against each other, and fills in their defaults.
func (f *testFlags) settle() error {
	report, err := os.Stat(f.junit)
	switch {
	case err == nil && report.IsDir():
		return usage("--junit takes a file, and %s is a folder", f.junit)
	case f.LiveModel && f.LiveTools:
		return usage("--live-model and --live-tools each need the other side recorded: for both, use troupe eval")
	case f.AllowWrites && !f.LiveTools:
		return usage("--allow-writes goes with --live-tools")
	case (f.models != nil || f.App.Endpoint != "") && !f.LiveModel:
		return usage("a replay calls no model: add --live-model")
	case f.Update && (f.LiveModel || f.repeat != 1):
		return usage("--update cannot go with --live-model or --repeat: to keep another model's replies, save a run of it")
	case f.repeat < 1 || f.repeat > maxRepeat:
		return usage("--repeat is from 1 to %d", maxRepeat)
	case f.parallel < 0:
		return usage("--parallel is a number of tests")
	case f.parallel > 0:
	case f.AllowWrites:
		f.parallel = 1
	case f.LiveModel || f.LiveTools:
		f.parallel = liveParallel
	default:
		f.parallel = runtime.GOMAXPROCS(0)
	}
	given := f.models
	f.models = nil
	if given == nil {
		given = []string{""}
	}
	for _, name := range given {
		if !slices.Contains(f.models, name) {
			f.models = append(f.models, name)
		}
	}
	return nil
}

func runTests(ctx context.Context, out *printer, global *globalFlags, open *opener, flags *testFlags, paths []string) error {
	flags.App = global.options
	if err := flags.settle(); err != nil {
		return err
	}
	suites, err := openSuites(ctx, open, flags)
	if err != nil {
		return err
	}
	files, err := findTests(suites[0], paths)
	if err != nil {
		return err
	}
	var jobs []func() *replay.Result
	for _, file := range files {
		for _, suite := range suites {
			for range flags.repeat {
				jobs = append(jobs, func() *replay.Result { return suite.Run(ctx, file) })
			}
		}
	}
	report := out.newTestReport(flags, len(jobs))
	// A refusal keeps further tests from starting. Those under way finish, so that their calls are booked exactly.
	starting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	results := inParallel(starting, jobs, flags.parallel, func(result *replay.Result) {
		if result.Refusal != "" {
			stop(service.Refuse(service.BudgetExceeded, "the tests were stopped, so there is no result: %s", result.Refusal))
			return
		}
		report.add(result)
	})
	report.stderr.ClearLine()
	if err := cmp.Or(ctx.Err(), context.Cause(starting)); err != nil {
		return err
	}
	return report.finish(files, results)
}

// openSuites returns a suite for each model.
func openSuites(ctx context.Context, open *opener, flags *testFlags) (suites []*replay.Suite, err error) {
	if flags.LiveTools || flags.LiveModel { // for servers' logins, and the ledger
		flags.Records, err = open.store(ctx)
		if err != nil {
			return nil, err
		}
	}
	for _, name := range flags.models {
		options := flags.Options
		options.App.Model = name
		suite, err := replay.Open(options)
		if err != nil {
			return nil, err
		}
		open.atClose(suite.Close)
		suites = append(suites, suite)
	}
	return suites, nil
}

func findTests(suite *replay.Suite, paths []string) ([]string, error) {
	none := usage("there are no tests: save a run as one, with troupe runs save last tests/NAME.yaml")
	if len(paths) == 0 {
		if _, err := os.Stat(suite.Dir()); err != nil {
			return nil, none
		}
		paths = []string{relative(suite.Dir())}
	}
	files, err := replay.Find(paths...)
	if err == nil && len(files) == 0 {
		err = none
	}
	return files, err
}

// relative shortens a path that is under the current folder.
func relative(path string) string {
	dir, _ := os.Getwd() // without one, Rel fails
	if short, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(short) {
		return short
	}
	return path
}

// inParallel returns the results of jobs in their order, and tells done of each as it comes, one at a time.
func inParallel[T any](ctx context.Context, jobs []func() T, width int, done func(T)) []T {
	results, slots := make([]T, len(jobs)), make(chan struct{}, width)
	var mu sync.Mutex
	var running sync.WaitGroup
	for i, job := range jobs {
		slots <- struct{}{}
		if ctx.Err() != nil {
			break
		}
		running.Go(func() {
			results[i] = job()
			mu.Lock()
			defer mu.Unlock()
			<-slots
			if ctx.Err() == nil {
				done(results[i])
			}
		})
	}
	running.Wait()
	return results
}
