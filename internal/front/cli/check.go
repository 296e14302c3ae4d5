package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/internal/text/terminal"
)

func (s *session) checkCommand() *cobra.Command {
	var offline bool
	cmd := &cobra.Command{
		Use: "check", Short: "Validate the pack, reach its servers and models, and print the wiring", Args: takes(),
		Long:    "Validate the pack, reach its servers and models, and print the wiring. It spends no tokens.\nThe exit code is 2 on any error.",
		Example: "  troupe check\n  troupe check --station production --offline\n  troupe check --model ollama/llama3.2 --mcp-config .mcp.json",
		RunE: s.action(func(ctx context.Context, _ []string) error {
			report, err := s.check(ctx, offline)
			if failed, ok := errors.AsType[*pack.LoadError](err); ok {
				err = slices.Concat(failed.Problems, failed.Unset).Err()
			}
			if problems := (pack.Problems{}); errors.As(err, &problems) && s.json {
				report, err = app.NewReport(strings.Split(problems.Error(), "\n")...), nil
			}
			if err != nil {
				return err
			}
			if s.json {
				err = s.printJSON(report)
			} else {
				s.printWiring(report)
			}
			s.printProblems(report)
			if err == nil && !report.OK {
				err = exitUsage
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&offline, "offline", false, "start no server, and reach no model or database")
	s.addModelFlags(cmd)
	return cmd
}

func (s *session) check(ctx context.Context, offline bool) (*app.Report, error) {
	options := s.options
	options.Warn = nil // the report has them
	if offline {
		s.store = memstore.New()
	}
	a, err := s.open(ctx, options)
	if err != nil {
		return nil, err
	}
	report := a.Check(ctx, offline)
	if s.databaseURL != "" && !offline {
		for _, problem := range a.CheckVolumes(ctx) {
			report.OK, report.Errors = false, append(report.Errors, problem.Error())
		}
	}
	return report, ctx.Err()
}

func (s *session) printWiring(r *app.Report) {
	var agents, guards, models, servers, attached [][]string
	for _, a := range r.Agents {
		agents = append(agents, []string{a.Name, strings.Join(append([]string{a.Model}, a.Fallback...), " > "), a.Contract, a.Status, listTools(a.Tools)})
		guards = append(guards, guardRows(a.Guards)...)
		for _, server := range a.Attached {
			attached = append(attached, []string{a.Name, server.Server, server.Why})
		}
	}
	for _, m := range r.Models {
		models = append(models, []string{m.Name, m.Provider, m.Model, m.Status})
	}
	for _, v := range r.Servers {
		servers = append(servers, []string{v.Name, v.Transport, v.Protocol, strconv.Itoa(v.Tools), v.Status, terminal.Line(v.Target, 70)})
	}
	title := "pack " + r.Pack
	if r.Station != "" {
		title += ", station " + r.Station
	}
	fmt.Fprintln(s.stdout, s.stdout.Paint(terminal.Bold, s.clean(title)))
	table := func(rows [][]string, header ...string) {
		if len(rows) > 0 {
			fmt.Fprintln(s.stdout)
			s.stdout.Table(header, rows)
		}
	}
	table(agents, "AGENT", "ALIAS", "CONTRACT", "STATUS", "TOOLS")
	table(guards, "AGENT", "TOOL", "A CALL", "WHY")
	table(attached, "TEAM", "ATTACHED", "BECAUSE")
	table(models, "ALIAS", "PROVIDER", "MODEL", "STATUS")
	table(servers, "SERVER", "TRANSPORT", "PROTOCOL", "TOOLS", "STATUS", "TARGET")
	fmt.Fprintln(s.stdout)
}

// guardRows gives a row for each case of each tool, as in "asks manager if args.amount > 100".
func guardRows(guards []app.ToolGuard) (rows [][]string) {
	for _, guard := range guards {
		for i, c := range guard.Cases {
			call := string(c.Effect)
			if c.Effect == policy.Refused {
				call = "is refused"
			}
			if c.Role != "" {
				call += " " + c.Role
			}
			if c.When != "" {
				call += " if " + c.When
			} else if i > 0 {
				call += " otherwise"
			}
			rows = append(rows, []string{guard.Agent, guard.Tool, call, c.Why})
		}
	}
	return rows
}

func listTools(names []string) string {
	const most = 6
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	}
	return strings.Join(names, ", ")
}

func (s *session) printProblems(r *app.Report) {
	for _, warning := range r.Warnings {
		s.warn(warning)
	}
	for _, problem := range r.Errors {
		s.say("%s", problem)
	}
	if r.OK {
		fmt.Fprintln(s.stderr, s.stderr.Paint(terminal.Green, "✓ The pack is ready."))
	} else {
		fmt.Fprintln(s.stderr, s.stderr.Paint(terminal.Red, "✗ The pack has "+trace.Count(len(r.Errors), "error")+"."))
	}
}
