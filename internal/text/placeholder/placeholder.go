// Package placeholder finds the {{ expressions }} in a text, and prepares JSON for them to read and fill.
package placeholder

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
)

// Piece is literal text, or the source of an expression.
type Piece struct {
	Text         string
	IsExpression bool
}

// Split cuts a text into its pieces.
func Split(text string) (pieces []Piece, err error) {
	for text != "" {
		literal, rest, found := strings.Cut(text, "{{")
		if literal != "" {
			pieces = append(pieces, Piece{Text: literal})
		}
		if !found {
			break
		}
		end := placeholderEnd(rest)
		if end < 0 {
			return nil, errors.New(`"{{" is not closed by "}}"`)
		}
		pieces = append(pieces, Piece{Text: strings.TrimSpace(rest[:end]), IsExpression: true})
		text = rest[end+len("}}"):]
	}
	return pieces, nil
}

// placeholderEnd finds the first "}}" outside the expression's own strings and braces.
func placeholderEnd(s string) int {
	var quote byte
	for i, depth := 0, 0; i < len(s); i++ {
		switch c := s[i]; {
		case quote != 0 && quote != '`' && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'' || c == '`':
			quote = c
		case c == '{':
			depth++
		case depth == 0 && strings.HasPrefix(s[i:], "}}"):
			return i
		case c == '}':
			depth--
		}
	}
	return -1
}

// Decode reads JSON for expressions. Whole numbers stay whole, since many are IDs.
func Decode(data []byte) (any, error) {
	if !json.Valid(data) {
		return nil, errors.New("it is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	return MapLeaves(value, func(leaf any) (any, error) {
		number, ok := leaf.(json.Number)
		if !ok {
			return leaf, nil
		}
		if whole, err := number.Int64(); err == nil {
			return int(whole), nil
		}
		if f, err := number.Float64(); err == nil && strings.ContainsAny(number.String(), ".eE") {
			return f, nil
		}
		return number, nil // neither an int nor a float can hold it
	})
}

// MapLeaves returns a copy of a JSON value in which change has replaced all but the objects and arrays.
func MapLeaves(value any, change func(leaf any) (any, error)) (_ any, err error) {
	switch value := value.(type) {
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, item := range value {
			object[key], err = MapLeaves(item, change)
			if err != nil {
				return nil, err
			}
		}
		return object, nil
	case []any:
		array := make([]any, len(value))
		for i, item := range value {
			array[i], err = MapLeaves(item, change)
			if err != nil {
				return nil, err
			}
		}
		return array, nil
	}
	return change(value)
}
