package rows

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/pack/strictyaml"
)

func (r *reader) readTable(visit func(Row) error) error {
	head, err := r.findHeader()
	if err != nil {
		return err
	}
	if head.separator != noSeparator {
		r.layout.Separator = head.separator
	}
	r.layout.Skipped = head.titles
	names, err := r.columnNames(head)
	if err != nil {
		return err
	}

	bounded := &io.LimitedReader{R: r.in, N: MaxRowBytes}
	in := bufio.NewReader(bounded)
	for range head.line - 1 { // a title need not be good CSV
		if _, err := in.ReadString('\n'); err != nil {
			return err
		}
	}
	records := newRecords(in, head.separator)
	records.TrimLeadingSpace = head.spaced
	for first := true; ; first = false {
		bounded.N = MaxRowBytes
		cells, err := records.Read()
		if err != nil && bounded.N > 0 {
			return r.explain(err, head.line-1)
		}
		if bounded.N <= 0 {
			return problem(r.name, 0, tooLong+": look for a quote that is not closed", MaxRowBytes)
		}
		line, _ := records.FieldPos(0)
		line += head.line - 1
		if first || filled(cells) == 0 {
			continue
		}
		row, err := r.rowOf(line, cells, names, head)
		if err == nil {
			err = visit(row)
		}
		if err != nil {
			return err
		}
	}
}

func newRecords(in io.Reader, separator rune) *csv.Reader {
	records := csv.NewReader(in)
	records.Comma, records.FieldsPerRecord = separator, -1
	return records
}

// explain words the error that has ended the reading of a table. At the end of the file it is nil.
func (r *reader) explain(err error, linesAbove int) error {
	wrong, ok := errors.AsType[*csv.ParseError](err)
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case ok:
		return problem(r.name, linesAbove+wrong.StartLine,
			`a quote is out of place or not closed: put a cell that has one in quotes, and write each " in it as ""`)
	}
	return err
}

// columnNames returns the name of each column. That of a column without one is empty.
func (r *reader) columnNames(head header) ([]string, error) {
	if filled(head.cells) > maxColumns {
		return nil, problem(r.name, head.line, "the header has more than %d columns", maxColumns)
	}
	var names []string
	for _, cell := range head.cells {
		name := strings.TrimSpace(cell)
		if !utf8.ValidString(name) {
			return nil, problem(r.name, head.line, notUTF8)
		}
		if name != "" && among(names, name) {
			return nil, problem(r.name, head.line, "two columns are named %q: rename one", name)
		}
		names = append(names, name)
	}
	return names, nil
}

func (r *reader) rowOf(line int, cells, names []string, head header) (Row, error) {
	at := strictyaml.Position{File: r.name, Line: line, Column: 1}
	row := Row{Node: strictyaml.NewMap(at), Line: line, Cells: true}
	switch {
	case width(cells) > len(names):
		return row, row.Problem("the row has %d cells, and the header on line %d has %d: put a cell that has %q in quotes",
			width(cells), head.line, len(names), head.separator)
	case len(cells) < width(names):
		return row, row.Problem("the row ends after %d of the %d cells that the header on line %d has: "+
			"fill it up with %q, or delete it if it is a note", len(cells), width(names), head.line, head.separator)
	case slices.EqualFunc(cells[:width(cells)], names[:width(names)], isName):
		return row, row.Problem("this is the header again: delete the line")
	case r.Header == 0 && isTotal(cells):
		return row, row.Problem(notARow, "a total", head.line)
	case r.Header == 0 && r.layout.Rows == 0 && head.unitsBelow():
		return row, row.Problem(notARow, "the units of the columns", head.line)
	}
	for i, cell := range cells[:min(len(cells), len(names))] {
		if !utf8.ValidString(cell) {
			return row, row.Problem(notUTF8)
		}
		name := names[i]
		if name == "" && blank(cell) {
			continue
		}
		if name == "" {
			name = fmt.Sprint("column ", i+1)
		}
		row.Fields = append(row.Fields, strictyaml.Field{Key: name, Position: at, Value: strictyaml.NewText(at, cell)})
	}
	return row, nil
}

const notARow = "this looks like %s: delete the line or, if it is a row to run, add --header %d"

// isTotal reports whether a row has a word such as Total, and after it only numbers.
func isTotal(cells []string) bool {
	cells = slices.DeleteFunc(slices.Clone(cells), blank)
	words := []string{"total", "totals", "subtotal", "grand total", "sum"}
	notNumber := func(cell string) bool { return !isNumber(cell) }
	return len(cells) > 1 && among(words, strings.Trim(cells[0], ": ")) && !slices.ContainsFunc(cells[1:], notNumber)
}

func isName(cell, name string) bool { return strings.Trim(cell, " \t\uFEFF") == name }

// filled counts the cells that are not blank.
func filled(cells []string) (n int) {
	for _, cell := range cells {
		if !blank(cell) {
			n++
		}
	}
	return n
}

// width counts the cells up to the last that is not blank.
func width(cells []string) int {
	for i, cell := range slices.Backward(cells) {
		if !blank(cell) {
			return i + 1
		}
	}
	return 0
}
