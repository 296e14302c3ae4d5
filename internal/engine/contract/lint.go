package contract

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"github.com/troupe/troupe/internal/text/suggest"
)

const maxWarnings = 20

// Warnings describes keys in a schema that are no keywords, and so check less than their author
// will think. A key that starts with x- is taken to be meant.
func Warnings(schema json.RawMessage) []string {
	n, err := normalize(schema, strict)
	if err != nil {
		return nil
	}
	slices.Sort(n.warnings)
	return slices.Compact(n.warnings)
}

func (n *normalizer) warnOfKeyword(key, pointer string) {
	if n.mode == lenient || strings.HasPrefix(key, "x-") || len(n.warnings) == maxWarnings {
		return
	}
	hint := "a field goes under properties"
	if near, ok := suggest.Nearest(key, slices.Sorted(maps.Keys(keywordSyntax))); ok {
		hint = fmt.Sprintf("did you mean %q?", near)
	}
	warning := fmt.Sprintf("%s: %q is no keyword of JSON Schema, and checks nothing; %s", pointer, key, hint)
	n.warnings = append(n.warnings, warning)
}

// Fields is the sorted names of an object's fields. It is nil if they are not known.
type Fields []string

// FieldsOf returns the fields that any of the schemas has, if each lists its own.
func FieldsOf(schemas ...json.RawMessage) (fields Fields) {
	for _, schema := range schemas {
		listed, ok := listedFields(schema)
		if !ok {
			return nil
		}
		fields = append(fields, listed...)
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

// Stray describes a field of variable that an expression reads and that is not among these, or returns "".
func (f Fields) Stray(expression, variable string) string {
	tree, err := parser.Parse(expression)
	if err != nil || f == nil {
		return ""
	}
	field := fieldRead(ast.Find(tree.Node, func(n ast.Node) bool {
		field := fieldRead(n, variable)
		_, known := slices.BinarySearch(f, field)
		return field != "" && !known
	}), variable)
	if field == "" {
		return ""
	}
	return fmt.Sprintf("%s has no field %q%s", variable, field, suggest.Hint(field, f))
}

// fieldRead returns FIELD if n is variable.FIELD.
func fieldRead(n ast.Node, variable string) string {
	if member, ok := n.(*ast.MemberNode); ok {
		of, _ := member.Node.(*ast.IdentifierNode)
		if name, ok := member.Property.(*ast.StringNode); ok && of != nil && of.Value == variable {
			return name.Value
		}
	}
	return ""
}

// listedFields returns the fields of an object's schema, unless more may come from elsewhere in it.
func listedFields(schema json.RawMessage) (fields []string, ok bool) {
	var s struct {
		Properties           map[string]any
		Required             []string
		AdditionalProperties any
		Ref                  any `json:"$ref"`
		AllOf, AnyOf, OneOf  any
		If                   any
		PatternProperties    any
	}
	if json.Unmarshal(schema, &s) != nil || s.Properties == nil || s.AdditionalProperties != nil && s.AdditionalProperties != false {
		return nil, false
	}
	elsewhere := slices.ContainsFunc([]any{s.Ref, s.AllOf, s.AnyOf, s.OneOf, s.If, s.PatternProperties}, func(v any) bool { return v != nil })
	return slices.AppendSeq(s.Required, maps.Keys(s.Properties)), !elsewhere
}
