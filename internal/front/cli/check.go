package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/app/check"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/text/terminal"
)

func checkCommand(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var offline bool
	cmd := &cobra.Command{
		Use: "check", Short: "Validate the pack, reach its servers and models, and print the wiring", Args: takes(),
		Long: "Validate the pack, reach its servers and models, and print the wiring. It spends no tokens.\n" +
			"The exit code is 2 on any error.",
		Example: "  troupe check\n  troupe check --station production --offline\n" +
			"  troupe check --model ollama/llama3.2 --mcp-config .mcp.json",
		RunE: action(func(ctx context.Context, _ []string) error {
			report, err := checkPack(ctx, global, open, offline)
			if failed, ok := errors.AsType[*pack.LoadError](err); ok {
				err = slices.Concat(failed.Problems, failed.Unset).Err()
			}
			if problems := (pack.Problems{}); errors.As(err, &problems) && out.json {
				report, err = check.NewReport(strings.Split(problems.Error(), "\n")...), nil
			}
			if err != nil {
				return err
			}
			if out.json {
				err = out.printJSON(report)
			} else {
				out.printWiring(report)
			}
			out.printProblems(report)
			if err == nil && !report.OK {
				err = exitUsage
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&offline, "offline", false, "start no server, and reach no model or database")
	global.addModelFlags(cmd)
	return cmd
}

func checkPack(ctx context.Context, global *globalFlags, open *opener, offline bool) (*check.Report, error) {
	options := global.options
	options.Warn = nil // the report has them
	if offline {
		open.keepNothing()
	}
	a, err := open.app(ctx, options)
	if err != nil {
		return nil, err
	}
	report := check.Pack(ctx, a, offline)
	if global.databaseURL != "" && !offline {
		for _, problem := range check.Volumes(ctx, a) {
			report.OK = false
			report.Errors = append(report.Errors, problem.Error())
		}
	}
	return report, ctx.Err()
}

func (p *printer) printWiring(r *check.Report) {
	var agents, guards, models, servers, attached [][]string
	for _, a := range r.Agents {
		chain := strings.Join(append([]string{a.Model}, a.Fallback...), " > ")
		agents = append(agents, []string{a.Name, chain, a.Contract, a.Status, listTools(a.Tools)})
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
	fmt.Fprintln(p.stdout, p.stdout.Paint(terminal.Bold, p.clean(title)))
	table := func(rows [][]string, header ...string) {
		if len(rows) > 0 {
			fmt.Fprintln(p.stdout)
			p.stdout.Table(header, rows)
		}
	}
	table(agents, "AGENT", "ALIAS", "CONTRACT", "STATUS", "TOOLS")
	table(guards, "AGENT", "TOOL", "A CALL", "WHY")
	table(attached, "TEAM", "ATTACHED", "BECAUSE")
	table(models, "ALIAS", "PROVIDER", "MODEL", "STATUS")
	table(servers, "SERVER", "TRANSPORT", "PROTOCOL", "TOOLS", "STATUS", "TARGET")
	for _, e := range r.Exposures {
		p.printExposure(e)
	}
	fmt.Fprintln(p.stdout)
}

func (p *printer) printExposure(e check.Exposure) {
	outcome := "It then needs an approval to send."
	if len(e.Unasked) > 0 {
		outcome = "Its rules then let it send unasked with " + listTools(e.Unasked) + "."
	}
	fmt.Fprintln(p.stdout)
	for _, line := range []string{
		e.Agent + " can read both untrusted text and private data. " + outcome,
		"  untrusted: " + listTools(e.Untrusted),
		"  private:   " + listTools(e.Private),
		"  sends:     " + listTools(e.Sends),
		"  To keep the three apart, " + e.Change + ".",
	} {
		fmt.Fprintln(p.stdout, p.clean(line))
	}
}

// guardRows gives a row for each case of each tool, as in "asks manager if args.amount > 100".
func guardRows(guards []check.ToolGuard) (rows [][]string) {
	for _, guard := range guards {
		for _, argument := range slices.Sorted(maps.Keys(guard.Pins)) {
			call := fmt.Sprintf("has %s set to %s", argument, guard.Pins[argument])
			rows = append(rows, []string{guard.Agent, guard.Tool, call, "pin"})
		}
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

func (p *printer) printProblems(r *check.Report) {
	for _, warning := range r.Warnings {
		p.warn(warning)
	}
	for _, problem := range r.Errors {
		p.say("%s", problem)
	}
	if r.OK {
		fmt.Fprintln(p.stderr, p.stderr.Paint(terminal.Green, "✓ The pack is ready."))
	} else {
		fmt.Fprintln(p.stderr, p.stderr.Paint(terminal.Red, "✗ The pack has "+trace.Count(len(r.Errors), "error")+"."))
	}
}
