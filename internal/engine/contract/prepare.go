package contract

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

const (
	maxSubschemas   = 10_000 // in all, and applying to one value through $ref and the like
	maxPointerBytes = 2048
)

// A graph holds a schema's subschemas by JSON Pointer. The validator would follow a loop
// of references until the stack ends, so the graph resolves them first and looks for loops.
type graph struct {
	nodes  map[string]*node
	named  map[string]string // the pointer of each $id and $anchor
	draft7 bool
}

type node struct {
	keywords map[string]any
	base     string   // the pointer of the nearest schema with an $id
	applies  []string // the subschemas that apply to the same value
	applied  int      // their count in all; -1 while it is being worked out
}

// prepare turns a decoded schema into one that is safe to validate with.
func prepare(document any) (*jsonschema.Schema, error) {
	g := &graph{nodes: map[string]*node{}, named: map[string]string{}}
	if err := g.add(document, "#", "#"); err != nil {
		return nil, err
	}
	pointers := slices.Sorted(maps.Keys(g.nodes))
	for _, step := range []func(string) error{g.link, g.count} {
		for _, at := range pointers {
			if err := step(at); err != nil {
				return nil, err
			}
		}
	}
	data, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	root := new(jsonschema.Schema)
	if err := json.Unmarshal(data, root); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, fmt.Errorf("%q cannot be a JSON %s", wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], wrong.Value)
		}
		return nil, err
	}
	if g.draft7 {
		root.Schema = "http://json-schema.org/draft-07/schema#"
	}
	g.restoreNumbers(root, "#")
	return root, nil
}

func (g *graph) add(schema any, at, base string) error {
	if len(g.nodes) >= maxSubschemas || len(at) > maxPointerBytes {
		return fmt.Errorf("the schema passes the limit of %d subschemas, or of %d bytes in the path to one", maxSubschemas, maxPointerBytes)
	}
	keywords, isObject := schema.(map[string]any)
	if _, isBool := schema.(bool); !isObject && !isBool {
		return fmt.Errorf(`%s must be a schema, such as {"type": "string"}`, at)
	}
	if id, ok := keywords["$id"].(string); ok && strings.HasPrefix(id, "#") {
		g.named[base+id] = at
	} else if ok {
		g.named[strings.TrimSuffix(id, "#")], base = at, at
	}
	if anchor, ok := keywords["$anchor"].(string); ok {
		g.named[base+"#"+anchor] = at
	}
	n := &node{keywords: keywords, base: base}
	g.nodes[at] = n
	if err := g.tidy(keywords); err != nil {
		return fmt.Errorf("%s: %w", at, err)
	}
	for _, keyword := range slices.Sorted(maps.Keys(keywords)) {
		children, sameValue := subschemas(keyword, keywords[keyword])
		for _, suffix := range slices.Sorted(maps.Keys(children)) {
			child := at + "/" + keyword + suffix
			if sameValue {
				n.applies = append(n.applies, child)
			}
			if err := g.add(children[suffix], child, base); err != nil {
				return err
			}
		}
	}
	return nil
}

// tidy checks what the validator takes on trust, and drops what it would get wrong.
func (g *graph) tidy(keywords map[string]any) error {
	draft, _ := keywords["$schema"].(string)
	_, tuple := keywords["items"].([]any)
	g.draft7 = g.draft7 || tuple || strings.Contains(draft, "/draft-0")
	for _, keyword := range []string{"$schema", "$id", "$anchor", "$vocabulary"} {
		delete(keywords, keyword)
	}
	if _, ok := keywords["$dynamicRef"]; ok {
		return errors.New("$dynamicRef is not supported; use $ref")
	}
	// The validator divides floats, and so finds that 0.07 is no multiple of 0.01.
	if n, ok := keywords["multipleOf"].(json.Number); ok {
		if f, _ := n.Float64(); f != math.Trunc(f) {
			delete(keywords, "multipleOf")
		}
	}
	types, isList := keywords["type"].([]any)
	if t, ok := keywords["type"]; ok && !isList {
		types = []any{t}
	}
	for _, t := range types {
		switch t {
		case "object", "array", "string", "number", "integer", "boolean", "null":
		default:
			return fmt.Errorf(`the type %v is not one of object, array, string, number, integer, boolean and "null"`, t)
		}
	}
	return nil
}

// subschemas returns the schemas in a keyword's value by the rest of their pointers.
func subschemas(keyword string, value any) (children map[string]any, sameValue bool) {
	children = map[string]any{}
	switch keyword {
	case "dependentSchemas", "dependencies":
		sameValue = true
		fallthrough
	case "properties", "patternProperties", "$defs", "definitions":
		byName, _ := value.(map[string]any)
		for name, child := range byName {
			if _, names := child.([]any); !names || keyword != "dependencies" {
				children["/"+escapePointer(name)] = child
			}
		}
	case "allOf", "anyOf", "oneOf", "not", "if", "then", "else":
		sameValue = true
		fallthrough
	case "items", "prefixItems", "additionalItems", "contains", "unevaluatedItems",
		"additionalProperties", "propertyNames", "unevaluatedProperties", "contentSchema":
		list, isList := value.([]any)
		if !isList {
			children[""] = value
		}
		for i, child := range list {
			children["/"+strconv.Itoa(i)] = child
		}
	}
	return children, sameValue
}

func escapePointer(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, "~", "~0"), "/", "~1")
}

// link rewrites a $ref as a pointer from the root.
func (g *graph) link(at string) error {
	n := g.nodes[at]
	ref, ok := n.keywords["$ref"].(string)
	if !ok {
		return nil
	}
	id, fragment, _ := strings.Cut(ref, "#")
	base := n.base
	if id != "" {
		if base, ok = g.named[id]; !ok {
			return fmt.Errorf("%s: $ref %q is outside the schema and is never fetched; copy it under $defs", at, ref)
		}
	}
	if unescaped, err := url.PathUnescape(fragment); err == nil {
		fragment = unescaped
	}
	target, ok := g.named[base+"#"+fragment]
	if !ok {
		target = base + fragment
	}
	if g.nodes[target] == nil {
		return fmt.Errorf("%s: $ref %q points at no schema", at, ref)
	}
	n.keywords["$ref"] = "#" + (&url.URL{Fragment: target[1:]}).EscapedFragment()
	n.applies = append(n.applies, target)
	return nil
}

// count refuses loops, and references that multiply, among the schemas of one value.
func (g *graph) count(at string) error {
	n := g.nodes[at]
	if n.applied < 0 {
		return fmt.Errorf("%s refers to itself without going into a property or an item", at)
	}
	if n.applied > 0 {
		return nil
	}
	n.applied = -1
	total := 1
	for _, child := range n.applies {
		if err := g.count(child); err != nil {
			return err
		}
		if total += g.nodes[child].applied; total > maxSubschemas {
			return fmt.Errorf("%s applies more than the limit of %d subschemas to one value", at, maxSubschemas)
		}
	}
	n.applied = total
	return nil
}

// restoreNumbers undoes the validator's rounding of the integers in const and enum.
func (g *graph) restoreNumbers(s *jsonschema.Schema, at string) {
	n := g.nodes[at]
	if s == nil || n == nil {
		return
	}
	if s.Const != nil {
		*s.Const, _ = mapNumbers(n.keywords["const"], exact, 0) // parse has checked the depth
	}
	if enum, _ := mapNumbers(n.keywords["enum"], exact, 0); s.Enum != nil {
		s.Enum, _ = enum.([]any)
	}
	for keyword, child := range map[string]*jsonschema.Schema{
		"items": s.Items, "contains": s.Contains, "additionalProperties": s.AdditionalProperties,
		"not": s.Not, "if": s.If, "then": s.Then, "else": s.Else,
	} {
		g.restoreNumbers(child, at+"/"+keyword)
	}
	for keyword, children := range map[string][]*jsonschema.Schema{
		"allOf": s.AllOf, "anyOf": s.AnyOf, "oneOf": s.OneOf, "prefixItems": s.PrefixItems, "items": s.ItemsArray,
	} {
		for i, child := range children {
			g.restoreNumbers(child, at+"/"+keyword+"/"+strconv.Itoa(i))
		}
	}
	for keyword, children := range map[string]map[string]*jsonschema.Schema{
		"properties": s.Properties, "patternProperties": s.PatternProperties, "$defs": s.Defs, "definitions": s.Definitions,
	} {
		for name, child := range children {
			g.restoreNumbers(child, at+"/"+keyword+"/"+escapePointer(name))
		}
	}
}
