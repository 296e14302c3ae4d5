// Package cli is the troupe command. Results go to stdout, and all else to stderr.
package cli

import (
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
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/store"
)

// exitCode is an outcome that has already been reported.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

const (
	exitFailed     exitCode = 1
	exitUsage      exitCode = 2
	exitLimit      exitCode = 3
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
		return exitCode(4)
	case journal.RetryRequired:
		return exitCode(5)
	case journal.Cancelled:
		return exitCancelled
	}
	return exitHandedBack
}

// Main runs the command line and returns its exit code.
func Main() int {
	s := newSession()
	defer s.close()
	cmd, err := s.root().ExecuteC()

	var code exitCode
	var problems pack.Problems
	switch {
	case err == nil:
		return 0
	case errors.As(err, &code):
		return int(code)
	case errors.Is(err, context.Canceled):
		return int(exitCancelled)
	case s.began && errors.As(err, &problems):
		fmt.Fprintln(s.stderr, s.clean(err.Error()))
		return int(exitUsage)
	}
	fmt.Fprintln(s.stderr, s.stderr.Paint(terminal.Red, "error:"), s.clean(strings.TrimSpace(err.Error())))
	if !s.began {
		fmt.Fprintf(s.stderr, "See `%s --help`.\n", cmd.CommandPath())
	}
	if !s.began || errors.Is(err, runner.ErrInvalid) || errors.Is(err, store.ErrNotFound) {
		return int(exitUsage)
	}
	if service.CodeOf(err) == service.BudgetExceeded {
		return int(exitLimit)
	}
	return int(exitFailed)
}

func (s *session) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "troupe",
		Short: "Run AI agents and teams of agents on the Model Context Protocol",
		Long: "troupe runs AI agents and teams of agents on the Model Context Protocol.\n" +
			"An agent is a file. Every run is a journal, so it survives a crash, waits days for an\napproval, and replays as an offline test.",
		Example: `  troupe init hello && cd hello
  troupe run "How many words are in this question?"
  troupe run --model ollama/llama3.2 --mcp-config mcp.json "What is in my notes?"`,
		Version:       app.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.Flags().Bool("version", false, "print the version") // cobra's own would take -v
	root.SetVersionTemplate("troupe {{.Version}}\n")
	root.SetFlagErrorFunc(suggestFlag)
	s.addFlags(root)

	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run agents:", []*cobra.Command{s.runCommand(), s.chatCommand(), s.runsCommand(), s.approvalsCommand(), s.spendingCommand()}},
		{"Build them:", []*cobra.Command{s.initCommand(), s.checkCommand(), s.testCommand(), s.modelsCommand(), s.toolsCommand(), s.loginCommand()}},
		{"Ship them:", []*cobra.Command{s.serveCommand(), s.mcpCommand(), s.storeCommand()}},
		{"PMCP packages:", []*cobra.Command{s.agentCommand(), s.teamCommand()}},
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

// action adapts a command's work to cobra. Any error before it is one of usage.
func (s *session) action(do func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		s.began = true
		ctx, stop := s.watchSignals()
		defer stop()
		return do(ctx, args)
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

func envOr(name, fallback string) string {
	if value := os.Getenv(name); value != "" {
		return value
	}
	return fallback
}
