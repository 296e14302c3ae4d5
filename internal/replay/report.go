package replay

import (
	"encoding/xml"
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/text/textfile"
)

// Explain returns what went wrong, as FILE:LINE: MESSAGE over a short diff.
func (r *Result) Explain() string {
	var lines []string
	for _, d := range r.Differences {
		place := r.File
		if d.Line > 0 {
			place += fmt.Sprint(":", d.Line)
		}
		lines = append(lines, place+": "+d.Message)
		if d.Want != "" {
			lines = append(lines, "  - "+d.Want)
		}
		if d.Got != "" {
			lines = append(lines, "  + "+d.Got)
		}
	}
	return strings.Join(lines, "\n")
}

// Summary is how one model did. The means are of one playing of one test.
type Summary struct {
	Model        string         `json:"model,omitempty"`
	Runs         int            `json:"runs"`
	Passed       int            `json:"passed"`
	PassRate     float64        `json:"pass_rate"`
	MeanTurns    float64        `json:"mean_turns"`
	MeanCostUSD  float64        `json:"mean_cost_usd"`
	Unpriced     bool           `json:"unpriced,omitempty"` // the cost leaves out models of unknown price
	MeanDuration journal.Millis `json:"mean_duration_ms"`
}

// Summarise sums up the results of one model.
func Summarise(model string, results []*Result) Summary {
	s := Summary{Model: model}
	for _, r := range results {
		if r.Model != model {
			continue
		}
		s.Runs++
		if r.Passed {
			s.Passed++
		}
		s.MeanTurns += float64(r.Turns)
		s.MeanCostUSD += r.Usage.CostUSD
		s.Unpriced = s.Unpriced || r.Usage.Unpriced
		s.MeanDuration += r.Duration
	}
	n := float64(max(s.Runs, 1))
	s.PassRate, s.MeanTurns, s.MeanCostUSD = float64(s.Passed)/n, s.MeanTurns/n, s.MeanCostUSD/n
	s.MeanDuration /= journal.Millis(n)
	return s
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr"`
	Seconds string        `xml:"time,attr"`
	Failure *junitFailure `xml:"failure"`
	Notes   string        `xml:"system-out,omitempty"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes results as JUnit XML, with a suite for each model.
func WriteJUnit(path string, results []*Result) error {
	var report struct {
		XMLName xml.Name      `xml:"testsuites"`
		Suites  []*junitSuite `xml:"testsuite"`
	}
	suites, attempts := map[string]*junitSuite{}, map[[2]string]int{}
	for _, r := range results {
		suite := suites[r.Model]
		if suite == nil {
			suite = &junitSuite{Name: strings.TrimSpace("troupe " + r.Model)}
			suites[r.Model], report.Suites = suite, append(report.Suites, suite)
		}
		c := junitCase{
			Name: r.File, Class: suite.Name, File: r.File, Notes: strings.Join(r.Notes, "\n"),
			Seconds: fmt.Sprintf("%.3f", time.Duration(r.Duration).Seconds()),
		}
		if r.Case != "" {
			c.Name = r.Case
		}
		key := [2]string{r.Model, c.Name}
		attempts[key]++
		if attempts[key] > 1 { // readers merge cases of one name
			c.Name += fmt.Sprint(" #", attempts[key])
		}
		suite.Tests++
		if !r.Passed {
			c.Failure = &junitFailure{r.Differences[0].Message, r.Explain()}
			suite.Failures++
		}
		suite.Cases = append(suite.Cases, c)
	}
	data, err := xml.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	return textfile.Write(path, fmt.Appendf(nil, "%s%s\n", xml.Header, data))
}
