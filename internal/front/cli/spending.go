package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/service"
)

func spendingCommand(out *printer, open *opener) *cobra.Command {
	var query service.SpendingQuery
	cmd := &cobra.Command{
		Use: "spending", Short: "Show what model calls have used, by day, user, agent and model", Args: takes(),
		Long: "This covers every pack unless --pack names one, and then it shows that pack's budgets too.\n" +
			"It includes pruned runs, and calls through the gateway.",
		Example: "  troupe spending --by user,model\n  troupe spending -f . --since 2026-01-01 --timezone Europe/Lisbon --json",
		RunE: action(func(ctx context.Context, _ []string) error {
			svc, err := open.reader(ctx)
			if err != nil {
				return err
			}
			report, err := svc.Spending(ctx, operator(), query)
			if err != nil {
				return err
			}
			if out.json {
				return out.printJSON(report)
			}
			by, _ := query.Dimensions() // Spending has checked them
			out.printSpending(report, by)
			return nil
		}),
	}
	f := cmd.Flags()
	f.StringVar(&query.By, "by", "day,agent", "sum by these `NAMES`: any of day, user, agent and model")
	f.StringVar(&query.Since, "since", "", "the first `DAY`, such as 2026-01-31 (by default, the last 30 days)")
	f.StringVar(&query.Until, "until", "", "the last `DAY`")
	f.StringVar(&query.Timezone, "timezone", "Local", "the `ZONE` where days begin, such as Europe/Lisbon")
	f.StringVar(&query.User, "user", "", "only the user of this `NAME`")
	f.StringVarP(&query.Agent, "agent", "a", "", "only the agent or team of this `NAME`")
	return cmd
}

func (p *printer) printSpending(report *service.Spending, by []string) {
	// A run is of no one model, so a table by model has no count of runs.
	byModel := slices.Contains(by, service.ByModel)
	row := func(names []string, line service.SpendingLine) []string {
		if !byModel {
			names = append(names, strconv.Itoa(line.Runs))
		}
		u := line.Usage
		return append(names, strconv.Itoa(u.InputTokens), strconv.Itoa(u.OutputTokens), trace.CostOf(u))
	}
	var rows [][]string
	for _, line := range report.Days {
		if !byModel || *line.Model != "" {
			rows = append(rows, row(namesOf(line), line))
		}
	}
	if len(rows) == 0 {
		p.say("Nothing was spent in that time.")
	} else {
		header := strings.Fields(strings.ToUpper(strings.Join(by, " ")))
		if len(by) > 0 {
			rows = append(rows, row(append([]string{"total"}, make([]string, len(by)-1)...), report.Total))
		}
		if !byModel {
			header = append(header, "RUNS")
		}
		p.stdout.Table(append(header, "TOKENS IN", "TOKENS OUT", "COST"), rows)
	}
	if len(report.Budgets) > 0 {
		fmt.Fprintln(p.stdout)
		p.printBudgets(report.Budgets)
	}
}

func namesOf(line service.SpendingLine) (names []string) {
	if line.Day != "" {
		names = append(names, line.Day)
	}
	for _, name := range []*string{line.User, line.Agent, line.Model} {
		if name != nil {
			names = append(names, cmp.Or(*name, "-"))
		}
	}
	return names
}

func (p *printer) printBudgets(budgets []service.BudgetUse) {
	var rows [][]string
	for _, b := range budgets {
		whose := "everyone"
		if name := cmp.Or(b.User, b.Agent); name != nil {
			whose = cmp.Or(*name, "-")
		}
		rows = append(rows, []string{b.Budget, whose, fmt.Sprintf("%d%%", b.Percent), b.Renews.Local().Format(time.DateTime)})
	}
	p.stdout.Table([]string{"BUDGET", "FOR", "USED", "RENEWS"}, rows)
}
