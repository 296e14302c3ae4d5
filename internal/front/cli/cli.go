// Package cli is the troupe command. Results go to stdout, and all else to stderr.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/internal/version"
	"github.com/troupe/troupe/store"
)

// exitCode is an outcome that has already been reported.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

const (
	exitFailed     exitCode = 1
	exitUsage      exitCode = 2
	exitLimit      exitCode = 3
	exitWaiting    exitCode = 4
	exitRetry      exitCode = 5
	exitCancelled  exitCode = 130
	exitHandedBack exitCode = 143 // as after SIGTERM
)

func exitCodeOf(status journal.Status) error {
	switch status {
	case journal.Completed:
		return nil
	case journal.Failed:
		return exitFailed
	case journal.LimitReached:
		return exitLimit
	case journal.Waiting:
		return exitWaiting
	case journal.RetryRequired:
		return exitRetry
	case journal.Cancelled:
		return exitCancelled
	}
	return exitHandedBack
}

// Main runs the command line and returns its exit code.
func Main() int {
	out := newPrinter()
	global := &globalFlags{options: app.Options{Command: true, Warn: out.warn, Redactor: out.redactor}}
	open := &opener{global: global, tracing: tracing{warn: out.warn}}
	fg := &foreground{advisor: advisor{out, global}, signals: new(signals)}
	defer open.close()
	defer out.trace.Stop()

	ctx, stop := fg.signals.watch()
	defer stop()
	cmd, err := rootCommand(out, global, open, fg).ExecuteContextC(ctx)
	return int(reportError(out, cmd, err))
}

// reportError prints err, unless it has been reported, and returns the exit code for it.
func reportError(out *printer, cmd *cobra.Command, err error) exitCode {
	var code exitCode
	accepted := errors.As(err, new(actionError))
	switch {
	case err == nil:
		return 0
	case errors.As(err, &code):
		return code
	case errors.Is(err, context.Canceled):
		return exitCancelled
	case accepted && errors.As(err, new(pack.Problems)):
		fmt.Fprintln(out.stderr, out.clean(err.Error()))
		return exitUsage
	}
	out.sayError(strings.TrimSpace(err.Error()))
	switch {
	case !accepted:
		fmt.Fprintf(out.stderr, "See `%s --help`.\n", cmd.CommandPath())
		return exitUsage
	case errors.Is(err, runner.ErrInvalid) || errors.Is(err, store.ErrNotFound):
		return exitUsage
	case service.CodeOf(err) == service.BudgetExceeded:
		return exitLimit
	}
	return exitFailed
}

func rootCommand(out *printer, global *globalFlags, open *opener, fg *foreground) *cobra.Command {
	root := &cobra.Command{
		Use:   "troupe",
		Short: "Run AI agents and teams of agents on the Model Context Protocol",
		Long: "troupe runs AI agents and teams of agents on the Model Context Protocol.\n" +
			"An agent is a file. Every run is a journal, so it survives a crash, waits days for an\n" +
			"approval, and replays as an offline test.",
		Example: `  troupe init hello && cd hello
  troupe run "How many words are in this question?"
  troupe run --model ollama/llama3.2 --mcp-config mcp.json "What is in my notes?"`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.Flags().Bool("version", false, "print the version") // cobra's own would take -v
	root.SetVersionTemplate("troupe {{.Version}}\n")
	root.SetFlagErrorFunc(suggestFlag)
	global.addFlags(root, &out.json)

	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run agents:", []*cobra.Command{
			runCommand(out, global, open, fg),
			chatCommand(global, open, fg),
			batchCommand(out, global, open),
			runsCommand(out, global, open, fg),
			approvalsCommand(out, global, open, fg),
			triggersCommand(out, global, open, fg),
			spendingCommand(out, open),
		}},
		{"Build them:", []*cobra.Command{
			initCommand(out, global),
			checkCommand(out, global, open),
			testCommand(out, global, open),
			evalCommand(out, global, open),
			modelsCommand(out, global),
			toolsCommand(out, global, open),
			loginCommand(out, global, open),
			logoutCommand(out, global, open),
		}},
		{"Ship them:", []*cobra.Command{
			serveCommand(out, global, open),
			mcpCommand(out, global, open),
			usersCommand(out, global, open),
			storeCommand(out, global),
		}},
		{"PMCP packages:", []*cobra.Command{
			agentCommand(out, global, open, fg),
			teamCommand(out, global, open, fg),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	return root
}

// parent returns a command that only holds others.
func parent(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var names []string
		for _, child := range children {
			names = append(names, child.Name())
		}
		return fmt.Errorf("%s has no command %q%s", cmd.CommandPath(), args[0], suggest.Hint(args[0], names))
	}}
	cmd.AddCommand(children...)
	return cmd
}

// actionError is an error from a command's work. Any other error is one of usage.
type actionError struct{ error }

func (e actionError) Unwrap() error { return e.error }

// action adapts a command's work to cobra.
func action(do func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := do(cmd.Context(), args); err != nil {
			return actionError{err}
		}
		return nil
	}
}

// takes checks the number of arguments against their names, of which those in brackets are optional.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > 0 && len(names) == 0:
			return fmt.Errorf("%s does not take %q, or any argument", cmd.CommandPath(), args[0])
		case len(args) > len(names):
			return fmt.Errorf("%s does not take %q: put quotes around an argument that has spaces", cmd.CommandPath(), args[len(names)])
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return fmt.Errorf("%s needs %s", cmd.CommandPath(), names[len(args)])
		}
		return nil
	}
}

// usage returns an error that the user can fix by typing something else.
func usage(format string, args ...any) error { return runner.Invalid(format, args...) }

func envOr(name, fallback string) string { return cmp.Or(os.Getenv(name), fallback) }
