package contract

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/troupe/troupe/internal/text/suggest"
)

// StrayField describes a field of variable, at any depth, that an expression reads and that none
// of the schemas has. It returns "" if there is none, or if a schema leaves room for the field.
func StrayField(expression, variable string, schemas ...json.RawMessage) string {
	tree, err := parser.Parse(expression)
	if err != nil || len(schemas) == 0 {
		return ""
	}
	var roots []*jsonschema.Schema
	for _, schema := range schemas {
		roots = append(roots, ofTool(schema).root)
	}
	var problem string
	ast.Find(tree.Node, func(n ast.Node) bool {
		if path := pathOf(n); problem == "" && len(path) > 1 && path[0] == variable {
			problem = strayStep(roots, path)
		}
		return problem != ""
	})
	return problem
}

// pathOf returns the variable and the keys that a node looks up, as in args.order.id.
// It returns nil for any other node.
func pathOf(node ast.Node) []string {
	var object, key ast.Node
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return []string{n.Value}
	case *ast.ChainNode:
		return pathOf(n.Node)
	case *ast.MemberNode:
		object, key = n.Node, n.Property
	case *ast.BinaryNode:
		if n.Operator == "in" {
			object, key = n.Right, n.Left
		}
	case *ast.BuiltinNode:
		if n.Name == "get" && len(n.Arguments) == 2 {
			object, key = n.Arguments[0], n.Arguments[1]
		}
	}
	name, isConstant := key.(*ast.StringNode)
	if !isConstant {
		return nil
	}
	if path := pathOf(object); path != nil {
		return append(path, name.Value)
	}
	return nil
}

// strayStep follows a path through the schemas of its variable, while they list their fields.
func strayStep(schemas []*jsonschema.Schema, path []string) string {
	for i, key := range path[1:] {
		// `in` also searches a list, whose items are no fields.
		if !allList(schemas) || !anyAllows(schemas, objectType) {
			return ""
		}
		var names []string
		var next []*jsonschema.Schema
		for _, s := range withParts(schemas) {
			if invitesOtherKeys(s) {
				return ""
			}
			names = slices.Concat(names, s.Required, propertyNames([]*jsonschema.Schema{s}))
			next = appendPresent(next, s.Properties[key])
		}
		if !slices.Contains(names, key) {
			slices.Sort(names)
			object := strings.Join(path[:i+1], ".")
			return fmt.Sprintf("%s has no field %q%s", object, key, suggest.Hint(key, slices.Compact(names)))
		}
		schemas = next
	}
	return ""
}

// listsFields reports whether a schema says which fields an object has, or allows no object.
// An empty list says nothing unless it is closed, since that is also how a missing schema is written.
func listsFields(s *jsonschema.Schema) bool {
	return len(s.Properties) > 0 || s.AdditionalProperties == false || !allows(s, objectType) ||
		s.Ref != nil && listsFields(s.Ref) ||
		slices.ContainsFunc(s.AllOf, listsFields) ||
		allList(s.AnyOf) || allList(s.OneOf)
}

func allList(schemas []*jsonschema.Schema) bool {
	return len(schemas) > 0 && !slices.ContainsFunc(schemas, func(s *jsonschema.Schema) bool { return !listsFields(s) })
}

// withParts returns the schemas, and all that they refer to or combine.
func withParts(schemas []*jsonschema.Schema) []*jsonschema.Schema {
	found := slices.Clone(schemas)
	for i := 0; i < len(found); i++ {
		for _, part := range ofSameValue(found[i]) {
			if !slices.Contains(found, part) {
				found = append(found, part)
			}
		}
	}
	return found
}
