package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/replay"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/model"
)

// testReport prints results as they come, over a line of progress on a terminal.
type testReport struct {
	*printer
	flags               *testFlags
	began               time.Time
	total, done, failed int
	explained           map[string]bool // so that --repeat says each thing once
}

func (p *printer) newTestReport(flags *testFlags, total int) *testReport {
	r := &testReport{printer: p, flags: flags, began: time.Now(), total: total, explained: map[string]bool{}}
	r.progress()
	return r
}

func (r *testReport) progress() {
	if r.stderr.Live {
		fmt.Fprint(r.stderr, r.stderr.Paint(terminal.Dim, fmt.Sprintf("%d of %d done, %d failed", r.done, r.total, r.failed)))
	}
}

func (r *testReport) add(result *replay.Result) {
	r.stderr.ClearLine()
	defer r.progress()
	out, style, verdict := r.stdout, terminal.Green, "ok     "
	if r.json {
		out = r.stderr
	}
	r.done++
	if !result.Passed {
		r.failed++
		style, verdict = terminal.Red, "FAIL   "
	} else if result.Updated {
		style, verdict = terminal.Yellow, "updated"
	}
	detail := strings.TrimSpace(result.Model + " " + trace.Count(result.Turns, "turn") + " · " + trace.Duration(result.Duration))
	fmt.Fprintln(out, out.Paint(style, verdict), r.clean(result.File), out.Paint(terminal.Dim, r.clean(detail)))

	text := result.Explain()
	for _, note := range result.Notes {
		text += "\nnote: " + note
	}
	if key := result.File + result.Model + text; !r.explained[key] {
		r.explained[key] = true
		for line := range strings.Lines(strings.TrimSpace(r.clean(text))) {
			fmt.Fprintln(out, "   ", out.Paint(styleOf(line), strings.TrimSuffix(line, "\n")))
		}
	}
}

func styleOf(line string) terminal.Style {
	switch {
	case strings.HasPrefix(line, "  - "):
		return terminal.Red
	case strings.HasPrefix(line, "  + "):
		return terminal.Green
	case strings.HasPrefix(line, "note: "):
		return terminal.Yellow
	}
	return terminal.Bold
}

// finish prints the totals, and returns the exit code.
func (r *testReport) finish(files []string, results []*replay.Result) (err error) {
	var models []replay.Summary
	for _, name := range r.flags.models {
		models = append(models, replay.Summarise(name, results))
	}
	if r.json {
		err = r.printJSON(struct {
			Passed int              `json:"passed"`
			Failed int              `json:"failed"`
			Models []replay.Summary `json:"models"`
			Tests  []*replay.Result `json:"tests"`
		}{r.total - r.failed, r.failed, models, results})
	} else {
		if r.flags.LiveModel {
			r.compare(files, models, results)
		}
		err = r.print(fmt.Sprintf("\n%d passed, %d failed in %s", r.total-r.failed, r.failed, trace.Duration(journal.Since(r.began))))
	}
	if err == nil && r.flags.junit != "" {
		err = replay.WriteJUnit(r.flags.junit, results)
	}
	switch {
	case err != nil || r.failed == 0:
		return err
	case slices.ContainsFunc(results, func(r *replay.Result) bool { return r.Invalid }):
		return exitUsage
	case !r.flags.LiveModel && !r.flags.Update:
		r.say("If a change is meant, --update rewrites the tests.")
	}
	return exitFailed
}

// compare prints the models side by side.
func (r *testReport) compare(files []string, models []replay.Summary, results []*replay.Result) {
	header := []string{"TEST"}
	totals := [][]string{{"pass rate"}, {"mean turns"}, {"mean cost"}, {"mean time"}}
	for _, m := range models {
		header = append(header, cmp.Or(m.Model, "PASSED"))
		for i, cell := range []string{
			fmt.Sprintf("%d%%", 100*m.Passed/m.Runs),
			fmt.Sprintf("%.1f", m.MeanTurns),
			trace.CostOf(model.Usage{CostUSD: m.MeanCostUSD, Unpriced: m.Unpriced}),
			trace.Duration(m.MeanDuration),
		} {
			totals[i] = append(totals[i], cell)
		}
	}
	var rows [][]string
	for ofFile := range slices.Chunk(results, len(results)/len(files)) {
		row := []string{ofFile[0].File}
		for _, m := range models {
			s := replay.Summarise(m.Model, ofFile)
			row = append(row, fmt.Sprintf("%d/%d", s.Passed, s.Runs))
		}
		rows = append(rows, row)
	}
	fmt.Fprintln(r.stdout)
	r.stdout.Table(header, append(rows, totals...))
}
