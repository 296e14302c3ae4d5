package rows

import (
	"encoding/csv"
	"io"
	"strings"
	"unicode"
)

// TableWriter writes CSV that is safe to open in a spreadsheet.
type TableWriter struct{ records *csv.Writer }

// NewTableWriter writes a byte order mark, without which Excel does not read UTF-8.
func NewTableWriter(w io.Writer, separator rune) (*TableWriter, error) {
	records := csv.NewWriter(w)
	records.Comma = separator
	_, err := io.WriteString(w, "\uFEFF")
	return &TableWriter{records}, err
}

// Write writes one row.
func (w *TableWriter) Write(cells ...string) error {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = asText(cell)
	}
	if err := w.records.Write(safe); err != nil {
		return err
	}
	w.records.Flush()
	return w.records.Error()
}

// asText puts an apostrophe before a cell that a spreadsheet would take for a formula. A negative number is none.
func asText(cell string) string {
	start := strings.TrimLeftFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	negative := strings.HasPrefix(cell, "-") && strings.Trim(cell[1:], "0123456789.") == "" && isNumber(cell)
	if strings.IndexAny(start, "=+-@＝＋－＠") == 0 && !negative {
		return "'" + cell
	}
	return cell
}
