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

const keywords = `type properties required additionalProperties items enum const description title default examples
	minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern format
	minItems maxItems uniqueItems prefixItems additionalItems unevaluatedItems contains minContains maxContains
	minProperties maxProperties patternProperties propertyNames unevaluatedProperties
	dependencies dependentRequired dependentSchemas allOf anyOf oneOf not if then else definitions
	contentEncoding contentMediaType contentSchema deprecated readOnly writeOnly
	$ref $defs $schema $id $anchor $comment $dynamicAnchor $vocabulary`

const maxSlips = 20 // that are worth telling of

// Slips describes what JSON Schema allows, but checks less than its author will think: fields
// without a type, and keys that are no keywords. A key that starts with x- is taken to be meant.
func Slips(schema json.RawMessage) (found []string) {
	document, err := parse(schema, exact)
	g := &graph{nodes: map[string]*node{}, named: map[string]string{}}
	if err != nil || g.add(document, "#", "#") != nil {
		return nil
	}
	has := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return g.nodes["#"].keywords[key] != nil })
	}
	if has("properties", "required") && !has("type", "$ref", "allOf", "anyOf", "oneOf") {
		found = append(found, "any text meets this schema; add type: object")
	}
	known := strings.Fields(keywords)
	for _, at := range slices.Sorted(maps.Keys(g.nodes)) {
		for _, key := range slices.Sorted(maps.Keys(g.nodes[at].keywords)) {
			if slices.Contains(known, key) || strings.HasPrefix(key, "x-") || len(found) == maxSlips {
				continue
			}
			hint := "; a field goes under properties"
			if near, ok := suggest.Nearest(key, known); ok {
				hint = fmt.Sprintf("; did you mean %q?", near)
			}
			found = append(found, fmt.Sprintf("%s: %q is no keyword of JSON Schema, and checks nothing%s", at, key, hint))
		}
	}
	return found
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
