package rows

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/placeholder"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/text/suggest"
)

// Inputs makes the input of each row of one file: from a template, from its input column, or from all of it.
type Inputs struct {
	pieces  []placeholder.Piece // of the template
	isJSON  bool                // it is an object
	columns []string
	first   *Row
}

// NewInputs takes a text with a {{ column }} for each value, or none. In a template that is
// a JSON object, the values are escaped.
func NewInputs(template string) (*Inputs, error) {
	if template == "" {
		return &Inputs{columns: []string{"input"}}, nil
	}
	pieces, err := placeholder.Split(template)
	if err != nil {
		return nil, err
	}
	in := &Inputs{pieces: pieces}
	var sample strings.Builder
	for _, piece := range pieces {
		if piece.IsExpression {
			column, _, _ := strings.Cut(piece.Text, ".")
			in.columns = append(in.columns, piece.Text, column)
			piece.Text = "1" // which is JSON inside quotes and outside
		}
		sample.WriteString(piece.Text)
	}
	if in.columns == nil {
		return nil, errors.New("it names no column, so every row would have the same input: write {{ column }} for a cell")
	}
	in.isJSON = strings.HasPrefix(strings.TrimSpace(sample.String()), "{") && json.Valid([]byte(sample.String()))
	return in, nil
}

// Columns returns the names that it reads.
func (in *Inputs) Columns() []string { return in.columns }

// Of returns a row's input, which is a text, a map or a list.
func (in *Inputs) Of(row Row) (*strictyaml.Node, error) {
	if in.pieces != nil {
		return in.fill(row)
	}
	if in.first == nil {
		in.first = &row
	}
	switch has := row.Column("input") != nil; {
	case has != (in.first.Column("input") != nil):
		return nil, row.Problem(`of this row and that on line %d, only one has "input": give it to every row, or use --input`,
			in.first.Line)
	case has && row.Given("input") == nil, len(row.Fields) == 0:
		return nil, row.Problem("the input is empty: fill it in, or delete the row")
	case has:
		return row.Column("input"), nil
	}
	return row.Node, nil
}

func (in *Inputs) fill(row Row) (*strictyaml.Node, error) {
	var text []byte
	empty, quoted := true, false
	for _, piece := range in.pieces {
		if !piece.IsExpression {
			text = append(text, piece.Text...)
			quoted = quoted != hasOddQuotes(piece.Text)
			continue
		}
		value, err := row.textAt(piece.Text)
		if err != nil {
			return nil, err
		}
		empty = empty && blank(value)
		switch {
		case in.isJSON && quoted:
			escaped := plainjson.Of(value)
			value = string(escaped[1 : len(escaped)-1])
		case in.isJSON && !json.Valid([]byte(value)):
			return nil, row.Problem("--input has {{ %s }} outside quotes, and %.40q is no JSON: correct the one or the other", piece.Text, value)
		}
		text = append(text, value...)
	}
	if empty {
		return nil, row.Problem("each column that --input names is empty: fill one in, or delete the row")
	}
	if in.isJSON {
		var compact bytes.Buffer
		if err := json.Compact(&compact, text); err != nil {
			return nil, row.Problem("--input gives no JSON for this row: %v", err)
		}
		text = compact.Bytes()
	}
	return strictyaml.NewText(row.Position, string(text)), nil
}

// hasOddQuotes reports whether a piece of JSON ends inside a string if it began outside one.
func hasOddQuotes(piece string) bool {
	piece = strings.ReplaceAll(piece, `\\`, "")
	return (strings.Count(piece, `"`)-strings.Count(piece, `\"`))%2 == 1
}

func (r Row) textAt(name string) (string, error) {
	if value := r.at(name); value != nil {
		return Text(value), nil
	}
	var names []string
	for _, f := range r.Fields {
		names = append(names, f.Key)
	}
	return "", r.Problem("--input names %q, which this row lacks%s", name, suggest.Hint(name, names))
}

// at returns a column or, for a name with dots, what a column holds under those keys.
func (r Row) at(name string) *strictyaml.Node {
	if whole := r.Column(name); whole != nil {
		return whole
	}
	keys := strings.Split(name, ".")
	n := r.Column(keys[0])
	for _, key := range keys[1:] {
		n = n.Get(key)
	}
	return n
}
