package contract

import (
	"slices"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
)

// anyItem is the step of a path into a list, by an index or by a predicate such as that of any.
const anyItem = "[]"

// lookup is a field that an expression reads.
type lookup struct {
	path  []string // the variable and at least one step, as in args.order.id
	texts []string // the strings that it is compared with
}

// lookupsOf returns what an expression reads of a variable.
func lookupsOf(expression, variable string) (lookups []*lookup) {
	tree, err := parser.Parse(expression)
	if err != nil {
		return nil
	}
	names := aliases{}
	ast.Walk(&tree.Node, names)

	note := func(node ast.Node, texts ...string) {
		path := names.pathOf(node)
		if len(path) < 2 || path[0] != variable {
			return
		}
		i := slices.IndexFunc(lookups, func(l *lookup) bool { return slices.Equal(l.path, path) })
		if i < 0 {
			i, lookups = len(lookups), append(lookups, &lookup{path: path})
		}
		lookups[i].texts = append(lookups[i].texts, texts...)
	}
	eachNode(tree.Node, func(node ast.Node) {
		note(node)
		if subject, texts := Comparison(node); subject != nil {
			note(subject, texts...)
		}
	})
	return lookups
}

// Comparison reads x == "a", x != "a" and x in ["a", "b"]. For any other node, subject is nil.
func Comparison(node ast.Node) (subject ast.Node, texts []string) {
	binary, ok := node.(*ast.BinaryNode)
	if !ok {
		return nil, nil
	}
	subject = binary.Left
	var others []ast.Node
	switch binary.Operator {
	case "==", "!=":
		others = []ast.Node{binary.Right}
		if _, reversed := subject.(*ast.StringNode); reversed {
			subject, others[0] = binary.Right, binary.Left
		}
	case "in":
		if list, ok := binary.Right.(*ast.ArrayNode); ok {
			others = list.Nodes
		}
	}
	for _, other := range others {
		if text, ok := other.(*ast.StringNode); ok && text.Value != "" {
			texts = append(texts, text.Value)
		}
	}
	if texts == nil {
		return nil, nil
	}
	return subject, texts
}

func eachNode(root ast.Node, visit func(ast.Node)) {
	ast.Find(root, func(node ast.Node) bool {
		visit(node)
		return false
	})
}

// aliases maps each use of a let's name to its value, and each # of a predicate to its list.
type aliases map[ast.Node]ast.Node

// Visit implements ast.Visitor. Inner nodes come first, so the nearest let or predicate has a name.
func (a aliases) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.VariableDeclaratorNode:
		eachNode(n.Expr, func(use ast.Node) {
			if name, ok := use.(*ast.IdentifierNode); ok && name.Value == n.Name && a[use] == nil {
				a[use] = n.Value
			}
		})
	case *ast.BuiltinNode:
		if len(n.Arguments) < 2 {
			return
		}
		if predicate, ok := n.Arguments[1].(*ast.PredicateNode); ok {
			eachNode(predicate, func(use ast.Node) {
				if item, ok := use.(*ast.PointerNode); ok && item.Name == "" && a[use] == nil {
					a[use] = n.Arguments[0]
				}
			})
		}
	}
}

// pathOf returns the variable and the steps that a node looks up. It returns nil for any other node.
func (a aliases) pathOf(node ast.Node) []string {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		if value := a[node]; value != nil {
			return a.pathOf(value)
		}
		return []string{n.Value}
	case *ast.PointerNode:
		return a.step(a[node], new(ast.IntegerNode))
	case *ast.ChainNode:
		return a.pathOf(n.Node)
	case *ast.MemberNode:
		return a.step(n.Node, n.Property)
	case *ast.BinaryNode:
		if n.Operator == "in" {
			return a.step(n.Right, n.Left)
		}
	case *ast.BuiltinNode:
		switch {
		case n.Name == "get" && len(n.Arguments) == 2:
			return a.step(n.Arguments[0], n.Arguments[1])
		case n.Name == "filter" && len(n.Arguments) == 2:
			return a.pathOf(n.Arguments[0])
		}
	}
	return nil
}

func (a aliases) step(object, key ast.Node) []string {
	path := a.pathOf(object)
	if path == nil {
		return nil
	}
	switch key := key.(type) {
	case *ast.StringNode:
		return append(path, key.Value)
	case *ast.IntegerNode:
		return append(path, anyItem)
	}
	return nil
}
