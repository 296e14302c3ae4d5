package rows

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/placeholder"
	"github.com/troupe/troupe/internal/text/suggest"
)

// Inputs makes the input of each row of one file: from a template, from its input column, or from all of it.
type Inputs struct {
	template string
	columns  []string
	first    *Row
}

// NewInputs takes a text with a {{ column }} for each value, or none. In a template that is
// a JSON object, the values are escaped.
func NewInputs(template string) (*Inputs, error) {
	if template == "" {
		return &Inputs{columns: []string{"input"}}, nil
	}
	in := &Inputs{template: template}
	_, err := in.render(func(name string) (string, error) {
		column, _, _ := strings.Cut(name, ".")
		in.columns = append(in.columns, name, column)
		return "", nil
	})
	if err == nil && in.columns == nil {
		err = errors.New("it names no column, so every row would have the same input: write {{ column }} for a cell")
	}
	return in, err
}

// Columns returns the names that it reads.
func (in *Inputs) Columns() []string { return in.columns }

// Of returns a row's input, which is a text, a map or a list.
func (in *Inputs) Of(row Row) (*strictyaml.Node, error) {
	if in.template != "" {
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
	empty := true
	text, err := in.render(func(name string) (string, error) {
		value := row.at(name)
		if value == nil {
			var names []string
			for _, f := range row.Fields {
				names = append(names, f.Key)
			}
			return "", row.Problem("--input names %q, which this row lacks%s", name, suggest.Hint(name, names))
		}
		empty = empty && blank(Text(value))
		return Text(value), nil
	})
	if err == nil && empty {
		err = row.Problem("each column that --input names is empty: fill one in, or delete the row")
	}
	return strictyaml.NewText(row.Position, text), err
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

type lookup func(name string) (string, error)

func (in *Inputs) render(value lookup) (string, error) {
	if !strings.HasPrefix(strings.TrimSpace(in.template), "{") || !json.Valid([]byte(in.template)) {
		return renderText(in.template, value)
	}
	object, problems := strictyaml.ParseJSON("", in.template)
	if problems != nil {
		return "", errors.New(problems[0].Message)
	}
	var failures error
	object.Walk(func(n *strictyaml.Node) {
		if failures == nil {
			n.Text, failures = renderText(n.Text, value)
		}
	})
	return string(object.JSON()), failures
}

func renderText(template string, value lookup) (string, error) {
	pieces, err := placeholder.Split(template)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, piece := range pieces {
		if piece.IsExpression {
			piece.Text, err = value(piece.Text)
			if err != nil {
				return "", err
			}
		}
		text.WriteString(piece.Text)
	}
	return text.String(), nil
}
