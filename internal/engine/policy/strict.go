package policy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm/runtime"
)

// Where a tool's schema leaves a key or a type open, its server may still read "Env" as
// "env", "true" as true, or ["prod"] as "prod". A condition would call those unequal and
// let the call through. This file makes each such case an error, so that the call asks.

// strictOperators makes ==, != and `in` fail on values of different kinds. Nil compares with anything.
func strictOperators() []expr.Option {
	signature := new(func(any, any) bool)
	return []expr.Option{
		expr.Function("$equal", func(v ...any) (any, error) { return equal(v[0], v[1]) }, signature),
		expr.Function("$in", func(v ...any) (any, error) { return in(v[0], v[1]) }, signature),
		expr.Patch(strictPatch{}),
	}
}

type strictPatch struct{}

// Visit implements ast.Visitor.
func (strictPatch) Visit(node *ast.Node) {
	binary, ok := (*node).(*ast.BinaryNode)
	if !ok {
		return
	}
	call := func(name string) ast.Node {
		return &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: []ast.Node{binary.Left, binary.Right}}
	}
	switch binary.Operator {
	case "==":
		ast.Patch(node, call("$equal"))
	case "!=":
		ast.Patch(node, &ast.UnaryNode{Operator: "!", Node: call("$equal")})
	case "in":
		ast.Patch(node, call("$in"))
	}
}

func equal(a, b any) (bool, error) {
	if a == nil || b == nil {
		return runtime.Equal(a, b), nil
	}
	if kindOf(a) != kindOf(b) {
		return false, fmt.Errorf("it compares %s with %s", kindOf(a), kindOf(b))
	}
	if kindOf(a) != aList {
		return runtime.Equal(a, b), nil
	}
	left, right := reflect.ValueOf(a), reflect.ValueOf(b)
	if left.Len() != right.Len() {
		return false, nil
	}
	for i := range left.Len() {
		if same, err := equal(left.Index(i).Interface(), right.Index(i).Interface()); !same {
			return false, err
		}
	}
	return true, nil
}

func in(value, collection any) (bool, error) {
	if kindOf(collection) != aList {
		return runtime.In(value, collection), nil
	}
	var mismatch error
	for _, item := range reflect.ValueOf(collection).Seq2() {
		same, err := equal(value, item.Interface())
		if same {
			return true, nil
		}
		if err != nil {
			mismatch = err
		}
	}
	return false, mismatch
}

const aList = "a list"

func kindOf(value any) string {
	switch v := reflect.ValueOf(value); {
	case v.CanInt(), v.CanUint(), v.CanFloat():
		return "a number"
	case v.Kind() == reflect.String:
		return "a string"
	case v.Kind() == reflect.Bool:
		return "a boolean"
	case v.Kind() == reflect.Slice:
		return aList
	}
	return "an object"
}

// decode reads JSON for a condition that looks up the given keys. It refuses a key that occurs
// twice in any letter case, and one that is another spelling of a key which the condition reads.
func decode(data json.RawMessage, read []string) (any, error) {
	d := decoder{Decoder: json.NewDecoder(bytes.NewReader(data)), read: read}
	d.UseNumber()
	return d.value()
}

type decoder struct {
	*json.Decoder
	read []string
}

func (d decoder) value() (any, error) {
	token, err := d.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case json.Number:
		if n, err := token.Int64(); err == nil {
			return int(n), nil
		}
		return token.Float64()
	case json.Delim:
		if token == '[' {
			return d.list()
		}
		return d.object()
	}
	return token, nil
}

func (d decoder) list() ([]any, error) {
	list := []any{}
	for d.More() {
		item, err := d.value()
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	_, err := d.Token()
	return list, err
}

func (d decoder) object() (map[string]any, error) {
	object := map[string]any{}
	seen := map[string]bool{}
	for d.More() {
		token, err := d.Token()
		if err != nil {
			return nil, err
		}
		key, _ := token.(string)
		folded := foldCase(key)
		if seen[folded] {
			return nil, fmt.Errorf("%q is given twice", key)
		}
		seen[folded] = true
		if meant := d.otherSpelling(key); meant != "" {
			return nil, fmt.Errorf("%q may be taken for %q", key, meant)
		}
		object[key], err = d.value()
		if err != nil {
			return nil, err
		}
	}
	_, err := d.Token()
	return object, err
}

// otherSpelling returns the key that the condition reads, if this one differs from it
// only in letter case, underscores and hyphens.
func (d decoder) otherSpelling(key string) string {
	if slices.Contains(d.read, key) {
		return ""
	}
	for _, name := range d.read {
		if foldCase(withoutJoiners(name)) == foldCase(withoutJoiners(key)) {
			return name
		}
	}
	return ""
}

// foldCase goes through upper case, which also folds such letters as the long s.
func foldCase(s string) string { return strings.ToLower(strings.ToUpper(s)) }

func withoutJoiners(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, "_", ""), "-", "")
}
