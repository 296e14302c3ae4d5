package firing

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/troupe/troupe/internal/text/placeholder"
	"github.com/troupe/troupe/internal/text/plainjson"
)

// Template is a trigger's input: a text, or a JSON value with texts in it. A text may hold {{ EXPRESSION }}.
// What an expression yields is never read as a template, and cannot change the shape of the JSON around it.
type Template struct{ value any }

// text is a string of a Template, cut into pieces. Each is a string or an *expression.
type text struct{ pieces []any }

// NewTemplate compiles a JSON value, whose expressions may read the variables of like.
func NewTemplate(source json.RawMessage, like Variables) (*Template, error) {
	value, err := placeholder.Decode(source)
	if err != nil {
		return nil, err
	}
	value, err = placeholder.MapLeaves(value, func(leaf any) (any, error) {
		if s, ok := leaf.(string); ok {
			return parseText(s, like)
		}
		return leaf, nil
	})
	if err != nil {
		return nil, err
	}
	return &Template{value}, nil
}

func parseText(source string, like Variables) (t text, err error) {
	pieces, err := placeholder.Split(source)
	if err != nil {
		return t, err
	}
	for _, piece := range pieces {
		if !piece.IsExpression {
			t.pieces = append(t.pieces, piece.Text)
			continue
		}
		e, err := compile(piece.Text, like)
		if err != nil {
			return t, fmt.Errorf("{{ %s }}: %w", piece.Text, err)
		}
		t.pieces = append(t.pieces, e)
	}
	return t, nil
}

// Render returns the input of a run: the text, or else the JSON.
func (t *Template) Render(vars Variables) (string, error) {
	value, err := placeholder.MapLeaves(t.value, func(leaf any) (any, error) {
		if t, ok := leaf.(text); ok {
			return t.render(vars)
		}
		return leaf, nil
	})
	if err != nil {
		return "", err
	}
	return asText(value)
}

// render keeps the type of an expression that stands alone.
func (t text) render(vars Variables) (any, error) {
	var joined strings.Builder
	for _, piece := range t.pieces {
		var failed error
		if e, ok := piece.(*expression); ok {
			piece, failed = e.evaluate(vars)
		}
		if len(t.pieces) == 1 {
			return piece, failed
		}
		s, err := asText(piece)
		if err := cmp.Or(failed, err); err != nil {
			return nil, err
		}
		joined.WriteString(s)
	}
	return joined.String(), nil
}

func asText(value any) (string, error) {
	if s, ok := value.(string); ok || value == nil {
		return s, nil
	}
	data, err := plainjson.Marshal(value)
	return string(data), err
}
