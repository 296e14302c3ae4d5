package evalreport

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"slices"

	"github.com/troupe/troupe/internal/eval"
	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/text/terminal"
)

//go:embed page.html
var pageSource string

// page is what page.html shows.
type page struct {
	*eval.Report
	Columns []column
	Groups  []*group
}

// column is a variant, of the result or of its baseline.
type column struct {
	*eval.Summary
	Label string
	cases map[string]*eval.Case
}

type group struct {
	Title, Class string
	Rows         []caseRow
}

type caseRow struct {
	*eval.Case
	Sides []side
}

// side is a case under one column. It has no runs if the baseline lacks the case.
type side struct {
	Label string
	eval.Tally
	Trials []shownTrial
}

// shownTrial stands for all the runs that gave one answer with one verdict.
type shownTrial struct {
	*eval.Trial
	Times int
}

// WritePage writes one HTML file, which has no script and loads nothing. The baseline may be nil.
func WritePage(w io.Writer, r, baseline *eval.Report) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"percent": Percent, "interval": interval, "meanCost": meanCost, "meanScore": meanScore, "fraction": fraction,
		"headline": headline, "verdict": noiseVerdict, "duration": trace.Duration, "cost": trace.CostOf,
		"count": trace.Count, "safe": terminal.Safe, "line": terminal.Line, "indented": indented,
		"width": func(rate float64) string { return fmt.Sprintf("%.1f%%", 100*rate) },
		"minus": func(a, b float64) float64 { return a - b },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	p := &page{Report: r, Columns: columnsOf(r, baseline)}
	p.sortCases()
	return t.Execute(w, p)
}

func columnsOf(r, baseline *eval.Report) (columns []column) {
	if baseline != nil {
		for _, v := range baseline.Variants {
			if slices.ContainsFunc(r.Comparisons, func(c *eval.Comparison) bool { return c.Against == v.Name }) {
				columns = append(columns, column{v, "baseline: " + v.Name, baseline.ByKey()})
			}
		}
	}
	for _, v := range r.Variants {
		columns = append(columns, column{v, v.Name, r.ByKey()})
	}
	return columns
}

// sortCases puts each case in the first group that it belongs to.
func (p *page) sortCases() {
	broke, mended := &group{Title: "Broke", Class: "bad"}, &group{Title: "Mended", Class: "good"}
	failing, passing := &group{Title: "Failing"}, &group{Title: "Passing"}
	changed := map[string]*group{}
	for _, c := range p.Comparisons {
		for _, change := range c.Mended {
			if changed[change.Key] == nil {
				changed[change.Key] = mended
			}
		}
		for _, change := range c.Broke {
			changed[change.Key] = broke
		}
	}
	for _, c := range p.Cases {
		g := passing
		if !telling(c.Trials).Passed {
			g = failing
		}
		if changed[c.Key] != nil {
			g = changed[c.Key]
		}
		row := caseRow{Case: c}
		for _, column := range p.Columns {
			row.Sides = append(row.Sides, column.sideOf(c.Key))
		}
		g.Rows = append(g.Rows, row)
	}
	p.Groups = slices.DeleteFunc([]*group{broke, mended, failing, passing}, func(g *group) bool { return g.Rows == nil })
}

func (c column) sideOf(key string) side {
	s, found := side{Label: c.Label}, c.cases[key]
	if found == nil {
		return s
	}
	s.Tally = found.Tally(c.Name)
	for _, t := range found.Under(c.Name) {
		alike := func(other shownTrial) bool { return other.Answer == t.Answer && other.Reason() == t.Reason() }
		if i := slices.IndexFunc(s.Trials, alike); i >= 0 {
			s.Trials[i].Times++
		} else {
			s.Trials = append(s.Trials, shownTrial{t, 1})
		}
	}
	return s
}

// Class names the colour of the side's tally.
func (s side) Class() string {
	switch {
	case s.Runs == 0:
		return "none"
	case s.Passed == s.Runs:
		return "good"
	case s.Passed == 0:
		return "bad"
	}
	return "warn"
}

// indented keeps short JSON on one line.
func indented(value json.RawMessage) string {
	const short = 110
	var text bytes.Buffer
	if len(value) <= short || json.Indent(&text, value, "", "  ") != nil {
		return string(value)
	}
	return text.String()
}
