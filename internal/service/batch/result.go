package batch

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"

	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/pack/rows"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/plainjson"
)

// Result is a row of a batch's output.
type Result struct {
	Line   int             `json:"line"`
	ID     string          `json:"id,omitempty"` // the row's own
	Input  string          `json:"input"`
	Status string          `json:"status"`
	Output json.RawMessage `json:"output"`
	Error  string          `json:"error,omitempty"`
	Cost   *float64        `json:"cost_usd"` // nil if a model's price is not known
	Run    string          `json:"run,omitempty"`
}

// Results calls visit for each row, in the order of the file.
type Results func(visit func(Result) error) error

func newResult(source rows.Row, input string) Result {
	id := rows.Text(source.Column("id"))
	return Result{Line: source.Line, ID: id, Input: input, Status: "not_started", Cost: new(0.0)}
}

func (r *Result) fill(run *service.Result, o Outcome) {
	r.Status, r.Output, r.Error, r.Run = o.Status, run.Output, o.Reason, run.ID
	r.Cost = &o.Usage.CostUSD
	if o.Usage.Unpriced || run.Status == Pruned {
		r.Cost = nil
	}
}

// WriteLines writes the results as JSON Lines. The inputs have not been through a journal, so they may hold secrets.
func (all Results) WriteLines(w io.Writer, secrets *redact.Redactor) error {
	return all(func(r Result) error {
		r.ID, r.Input = secrets.String(r.ID), secrets.String(r.Input)
		line, err := plainjson.Marshal(r)
		if err == nil {
			_, err = fmt.Fprintf(w, "%s\n", line)
		}
		return err
	})
}

// WriteTable is WriteLines for a spreadsheet.
func (all Results) WriteTable(w io.Writer, secrets *redact.Redactor, separator rune) error {
	table, err := rows.NewTableWriter(w, separator)
	if err == nil {
		err = table.Write("line", "id", "input", "status", "output", "error", "cost_usd", "run")
	}
	if err != nil {
		return err
	}
	return all(func(r Result) error {
		cost := ""
		if r.Cost != nil {
			cost = strconv.FormatFloat(*r.Cost, 'f', 6, 64)
		}
		output := (&service.Result{Output: r.Output}).Text()
		return table.Write(
			strconv.Itoa(r.Line), secrets.String(r.ID), secrets.String(r.Input), r.Status, output, r.Error, cost, r.Run)
	})
}
