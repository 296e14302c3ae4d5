package script

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"

	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/placeholder"
	"github.com/troupe/troupe/internal/text/plainjson"
)

// scope is what an expression can see.
type scope struct {
	Input   string `expr:"input"`
	Results []any  `expr:"results"`
	Last    any    `expr:"last"`
	Failed  bool   `expr:"failed"`
	Turn    int    `expr:"turn"`
	Waiting bool   `expr:"waiting"`

	Instructions string `expr:"instructions"`
}

func compileExpression(source string, options ...expr.Option) (*vm.Program, error) {
	// The builtin last() would hide the variable.
	program, err := expr.Compile(source, append(options, expr.Env(scope{}), expr.DisableBuiltin("last"))...)
	return program, clip.Error(err)
}

func compileCondition(source string) (*vm.Program, error) {
	return compileExpression(source, expr.AsBool())
}

func (s scope) eval(program *vm.Program) (any, error) {
	value, err := expr.Run(program, s)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", program.Source().String(), clip.Error(err))
	}
	return value, nil
}

// template is a string cut into literal text and expressions.
type template []piece

type piece struct {
	text    string
	program *vm.Program
}

func parseTemplate(s string) (template, error) {
	pieces, err := placeholder.Split(s)
	if err != nil {
		return nil, err
	}
	var t template
	for _, p := range pieces {
		if !p.IsExpression {
			t = append(t, piece{text: p.Text})
			continue
		}
		program, err := compileExpression(p.Text)
		if err != nil {
			return nil, fmt.Errorf("{{ %s }}: %w", p.Text, err)
		}
		t = append(t, piece{program: program})
	}
	return t, nil
}

// value keeps the type of a template that is one whole placeholder.
func (t template) value(s scope) (any, error) {
	if len(t) == 1 && t[0].program != nil {
		return s.eval(t[0].program)
	}
	return t.render(s)
}

func (t template) render(s scope) (string, error) {
	var out strings.Builder
	for _, p := range t {
		if p.program == nil {
			out.WriteString(p.text)
			continue
		}
		value, err := s.eval(p.program)
		if err != nil {
			return "", err
		}
		text, ok := value.(string)
		if !ok {
			encoded, err := plainjson.Marshal(value)
			if err != nil {
				return "", err
			}
			text = string(encoded)
		}
		out.WriteString(text)
	}
	return out.String(), nil
}

// parseArguments returns the JSON itself if it has no placeholder, and else a tree that holds templates.
func parseArguments(raw json.RawMessage) (any, error) {
	if len(raw) == 0 || string(raw) == "null" {
		return json.RawMessage("{}"), nil
	}
	tree, _ := decode(raw)
	if _, ok := tree.(map[string]any); !ok {
		return nil, errors.New("not an object of names and values")
	}
	if !bytes.Contains(raw, []byte("{{")) {
		return raw, nil
	}
	return placeholder.MapLeaves(tree, func(leaf any) (any, error) {
		if s, ok := leaf.(string); ok {
			return parseTemplate(s)
		}
		return leaf, nil
	})
}

func (s scope) fill(arguments any) (json.RawMessage, error) {
	filled, err := placeholder.MapLeaves(arguments, func(leaf any) (any, error) {
		if t, ok := leaf.(template); ok {
			return t.value(s)
		}
		return leaf, nil
	})
	if err != nil {
		return nil, err
	}
	return plainjson.Marshal(filled)
}

// parseResult reads a tool's text as JSON if it is JSON, with whole numbers kept whole.
func parseResult(text string) any {
	tree, err := placeholder.Decode([]byte(text))
	if err != nil {
		return text
	}
	return tree
}

func decode(data []byte) (tree any, ok bool) {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	ok = json.Valid(data) && d.Decode(&tree) == nil
	return tree, ok
}
