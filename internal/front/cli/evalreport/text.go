// Package evalreport shows the result of an evaluation: on a terminal, and as a page.
package evalreport

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/eval"
	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/model"
)

// listed is how many cases a list on a terminal names.
const listed = 30

// Print writes the cases that did not pass, the variants side by side, and what has changed.
func Print(out *terminal.Screen, r *eval.Report) {
	printFailures(out, r)
	header, rows := sideBySide(r)
	out.Table(header, rows)
	for _, c := range r.Comparisons {
		fmt.Fprintln(out, "\n"+terminal.Safe(headline(c)))
		printChanges(out, terminal.Red, "broke ", c.Broke)
		printChanges(out, terminal.Green, "mended", c.Mended)
		if verdict := noiseVerdict(c, r.Repeat); verdict != "" {
			fmt.Fprintln(out, verdict)
		}
	}
}

func printFailures(out *terminal.Screen, r *eval.Report) {
	const nameWidth, lineWidth = 60, 400
	failures := 0
	var notes []string
	for _, c := range r.Cases {
		for _, v := range r.Variants {
			tally, shown := c.Tally(v.Name), telling(c.Under(v.Name))
			for _, note := range shown.Notes {
				if len(notes) < listed && !slices.Contains(notes, note) {
					notes = append(notes, note)
				}
			}
			if shown.Passed {
				continue
			}
			failures++
			if failures > listed {
				continue
			}
			detail := fmt.Sprintf("%s · %s passed · run %s", v.Name, fraction(tally), shown.Run)
			fmt.Fprintln(out, out.Paint(terminal.Red, "FAIL"), terminal.Line(c.Name, nameWidth),
				out.Paint(terminal.Dim, terminal.Line(detail, lineWidth)))
			fmt.Fprintln(out, "    "+terminal.Line(shown.Reason(), lineWidth))
		}
	}
	printRest(out, failures)
	for _, note := range notes {
		fmt.Fprintln(out, out.Paint(terminal.Yellow, "note: "+terminal.Line(note, lineWidth)))
	}
	if failures+len(notes) > 0 {
		fmt.Fprintln(out)
	}
}

// telling returns the first run that failed, or else the first.
func telling(trials []*eval.Trial) *eval.Trial {
	return trials[max(slices.IndexFunc(trials, func(t *eval.Trial) bool { return !t.Passed }), 0)]
}

func printChanges(out *terminal.Screen, style terminal.Style, word string, changes []eval.Change) {
	for _, c := range changes[:min(len(changes), listed)] {
		counts := fraction(c.Before) + " → " + fraction(c.After)
		fmt.Fprintln(out, " ", out.Paint(style, word), terminal.Line(c.Name, 60), out.Paint(terminal.Dim, counts))
	}
	printRest(out, len(changes))
}

func printRest(out *terminal.Screen, total int) {
	if total > listed {
		fmt.Fprintf(out, "  … and %d more, which --html and --out list\n", total-listed)
	}
}

// sideBySide returns a table with a column for each variant.
func sideBySide(r *eval.Report) (header []string, rows [][]string) {
	header = []string{trace.Count(len(r.Cases), "case")}
	if r.Repeat > 1 {
		header[0] += fmt.Sprint(" × ", r.Repeat)
	}
	for _, v := range r.Variants {
		header = append(header, v.Name)
	}
	add := func(name string, cell func(*eval.Summary) string) {
		row := []string{name}
		for _, v := range r.Variants {
			row = append(row, cell(v))
		}
		rows = append(rows, row)
	}
	add("pass rate", func(v *eval.Summary) string {
		return fmt.Sprintf("%s (%d/%d)", Percent(v.PassRate), v.Passed, v.Runs)
	})
	add("95% interval", interval)
	add("mean cost", meanCost)
	add("mean turns", func(v *eval.Summary) string { return fmt.Sprintf("%.1f", v.MeanTurns) })
	add("mean time", func(v *eval.Summary) string { return trace.Duration(v.MeanDuration) })
	if slices.ContainsFunc(r.Variants, func(v *eval.Summary) bool { return v.MeanScore != nil }) {
		add("score, by a model", meanScore)
		add("cost of judging", func(v *eval.Summary) string { return trace.CostOf(v.JudgeUsage) })
	}
	return header, rows
}

// Percent never rounds a rate to all or to none.
func Percent(rate float64) string {
	if rate > 1e-9 && rate < 0.01 || rate > 0.99 && rate < 1-1e-9 {
		return fmt.Sprintf("%.1f%%", min(max(100*rate, 0.1), 99.9))
	}
	return fmt.Sprintf("%.0f%%", 100*rate)
}

func interval(v *eval.Summary) string {
	return Percent(v.Interval[0]) + " to " + Percent(v.Interval[1])
}

func meanCost(v *eval.Summary) string {
	return trace.CostOf(model.Usage{CostUSD: v.MeanCostUSD, Unpriced: v.Unpriced})
}

func meanScore(v *eval.Summary) string {
	if v.MeanScore == nil {
		return "none"
	}
	return fmt.Sprintf("%.2f", *v.MeanScore)
}

func fraction(t eval.Tally) string { return fmt.Sprintf("%d/%d", t.Passed, t.Runs) }

func against(c *eval.Comparison) string {
	if c.Baseline {
		return "the baseline"
	}
	return c.Against
}

func headline(c *eval.Comparison) string {
	rate := func(t eval.Tally) string { return Percent(float64(t.Passed) / float64(t.Runs)) }
	parts := []string{
		rate(c.Before) + " → " + rate(c.After),
		fmt.Sprint(len(c.Broke), " broke"), fmt.Sprint(len(c.Mended), " mended"),
	}
	if c.Added > 0 {
		parts = append(parts, fmt.Sprint(c.Added, " new"))
	}
	if c.Removed > 0 {
		parts = append(parts, fmt.Sprint(c.Removed, " not run"))
	}
	return c.Variant + " against " + against(c) + ": " + strings.Join(parts, ", ")
}

func noiseVerdict(c *eval.Comparison, repeat int) string {
	switch {
	case len(c.Broke) == 0:
		return ""
	case !c.BeyondNoise:
		return "What broke is within the noise between runs. A higher --repeat, on both sides, tells more."
	case !c.Noisy && repeat == 1:
		return "One run of each case shows no noise, so each that broke counts. --repeat tells noise from change."
	}
	return "What broke is beyond the noise between runs."
}
