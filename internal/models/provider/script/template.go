package script

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"

	"github.com/troupe/troupe/internal/text/plainjson"
)

// scope is what an expression can see.
type scope struct {
	Input   string `expr:"input"`
	Results []any  `expr:"results"`
	Last    any    `expr:"last"`
	Failed  bool   `expr:"failed"`
	Turn    int    `expr:"turn"`
}

func compileExpression(source string, options ...expr.Option) (*vm.Program, error) {
	// The builtin last() would hide the variable.
	program, err := expr.Compile(source, append(options, expr.Env(scope{}), expr.DisableBuiltin("last"))...)
	return program, firstLine(err)
}

func compileCondition(source string) (*vm.Program, error) {
	return compileExpression(source, expr.AsBool())
}

func (s scope) eval(program *vm.Program) (any, error) {
	value, err := expr.Run(program, s)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", program.Source().String(), firstLine(err))
	}
	return value, nil
}

// firstLine drops the drawing that expr puts under a message.
func firstLine(err error) error {
	if err == nil {
		return nil
	}
	line, _, _ := strings.Cut(err.Error(), "\n")
	return errors.New(line)
}

// template is a string cut into literal text and expressions.
type template []piece

type piece struct {
	text    string
	program *vm.Program
}

func parseTemplate(s string) (template, error) {
	var t template
	for s != "" {
		text, rest, found := strings.Cut(s, "{{")
		if text != "" {
			t = append(t, piece{text: text})
		}
		if !found {
			break
		}
		end := placeholderEnd(rest)
		if end < 0 {
			return nil, errors.New(`"{{" is not closed by "}}"`)
		}
		source := strings.TrimSpace(rest[:end])
		program, err := compileExpression(source)
		if err != nil {
			return nil, fmt.Errorf("{{ %s }}: %w", source, err)
		}
		t, s = append(t, piece{program: program}), rest[end+2:]
	}
	return t, nil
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
	return mapLeaves(tree, func(leaf any) (any, error) {
		if s, ok := leaf.(string); ok {
			return parseTemplate(s)
		}
		return leaf, nil
	})
}

func (s scope) fill(arguments any) (json.RawMessage, error) {
	filled, err := mapLeaves(arguments, func(leaf any) (any, error) {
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
	tree, ok := decode([]byte(text))
	if !ok {
		return text
	}
	tree, _ = mapLeaves(tree, func(leaf any) (any, error) {
		if n, ok := leaf.(json.Number); ok {
			if whole, err := n.Int64(); err == nil {
				return int(whole), nil
			}
			if f, err := n.Float64(); err == nil && strings.ContainsAny(n.String(), ".eE") {
				return f, nil
			}
		}
		return leaf, nil
	})
	return tree
}

// mapLeaves copies a JSON tree, passing each leaf through f.
func mapLeaves(tree any, f func(any) (any, error)) (_ any, err error) {
	switch node := tree.(type) {
	case map[string]any:
		out := make(map[string]any, len(node))
		for key, child := range node {
			out[key], err = mapLeaves(child, f)
			if err != nil {
				return nil, err
			}
		}
		return out, nil
	case []any:
		out := make([]any, len(node))
		for i, child := range node {
			out[i], err = mapLeaves(child, f)
			if err != nil {
				return nil, err
			}
		}
		return out, nil
	}
	return f(tree)
}

func decode(data []byte) (tree any, ok bool) {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	ok = json.Valid(data) && d.Decode(&tree) == nil
	return tree, ok
}
