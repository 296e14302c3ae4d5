package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	maxSchemaDepth = 64
	maxSchemaBytes = 1 << 20
	maxRootMerges  = 256
)

// rootKeywords are those that some provider refuses at the top of a tool's schema.
var rootKeywords = []string{"$ref", "allOf", "anyOf", "oneOf", "enum", "const", "not"}

// RepairSchema returns a copy of a tool's schema that every provider takes, and that
// allows all that the original does. Properties keep their order.
func RepairSchema(schema json.RawMessage) (json.RawMessage, error) {
	text := strings.TrimSpace(string(schema))
	if text == "" || text == "null" || text == "true" {
		text = "{}"
	}
	if len(text) > maxSchemaBytes {
		return nil, fmt.Errorf("its schema is over %d bytes", maxSchemaBytes)
	}
	if !Valid(text) || text[0] != '{' {
		return nil, errors.New("its schema is not a JSON object")
	}
	top := root{document: gjson.Parse(text), seen: map[string]bool{}}
	if err := top.merge(top.document, true); err != nil {
		return nil, err
	}
	var b Buffer
	if !writeSchema(&b, gjson.Parse(top.flat()), 0) {
		return nil, fmt.Errorf("its schema is nested more than %d deep", maxSchemaDepth)
	}
	return b.bytes, nil
}

// root gathers one plain object from a schema whose top is a reference or a choice.
type root struct {
	document gjson.Result
	names    []string
	shapes   map[string][]string // for each property, the schemas that the branches give it
	required []string
	seen     map[string]bool // references that were followed
	merges   int
}

func (r *root) merge(node gjson.Result, binding bool) error {
	r.merges++
	if r.merges > maxRootMerges {
		return fmt.Errorf("its schema has more than %d branches", maxRootMerges)
	}
	if binding && node.Get("type").Exists() && !hasType(node, "object") {
		return errors.New("its schema does not describe an object")
	}
	r.addProperties(node.Get("properties"))
	for _, name := range Items(node.Get("required")) {
		if binding && name.Type == gjson.String {
			r.required = append(r.required, name.Str)
		}
	}
	if ref := node.Get("$ref").Str; strings.HasPrefix(ref, "#/") && !r.seen[ref] {
		r.seen[ref] = true
		if err := r.merge(resolve(r.document, ref), binding); err != nil {
			return err
		}
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		for _, branch := range Items(node.Get(keyword)) {
			if err := r.merge(branch, binding && keyword == "allOf"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *root) addProperties(properties gjson.Result) {
	if !properties.IsObject() {
		return
	}
	if r.shapes == nil {
		r.shapes = map[string][]string{}
	}
	for name, shape := range properties.ForEach {
		known := r.shapes[name.Str]
		if known == nil {
			r.names = append(r.names, name.Str)
		}
		if !slices.Contains(known, shape.Raw) {
			r.shapes[name.Str] = append(known, shape.Raw)
		}
	}
}

func (r *root) flat() string {
	b := new(Buffer).Raw(`{"type":"object","properties":{`)
	for _, name := range r.names {
		if shapes := r.shapes[name]; len(shapes) == 1 {
			b.Quote(name).Raw(":").Raw(shapes[0]).Raw(",")
		} else {
			b.Quote(name).Raw(`:{"anyOf":[`).Raw(strings.Join(shapes, ",")).Raw("]},")
		}
	}
	b.End("},")
	if len(r.required) > 0 {
		slices.Sort(r.required)
		b.Raw(`"required":`).JSON(Marshal(slices.Compact(r.required))).Raw(",")
	}
	for key, value := range r.document.ForEach {
		if k := key.Str; k != "type" && k != "properties" && k != "required" && !slices.Contains(rootKeywords, k) {
			b.Quote(k).Raw(":").Raw(value.Raw).Raw(",")
		}
	}
	return string(b.End("}").bytes)
}

func resolve(node gjson.Result, ref string) gjson.Result {
	for step := range strings.SplitSeq(ref[len("#/"):], "/") {
		node = node.Get(gjson.Escape(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")))
	}
	return node
}

func hasType(node gjson.Result, name string) bool {
	return slices.ContainsFunc(node.Get("type").Array(), func(t gjson.Result) bool { return t.Str == name })
}

// writeSchema copies a schema or a list of them, and reports whether it was shallow
// enough. It follows no reference, so a cycle costs nothing.
func writeSchema(b *Buffer, node gjson.Result, depth int) bool {
	ok := depth <= maxSchemaDepth
	switch {
	case !ok:
	case isList(node):
		b.Raw("[")
		for _, item := range node.Array() {
			ok = ok && writeSchema(b, item, depth+1)
			b.Raw(",")
		}
		b.End("]")
	case node.IsObject():
		b.Raw("{")
		for key, value := range node.ForEach {
			ok = ok && (invalid(key.Str, value) || writeKeyword(b, key.Str, value, depth))
		}
		if hasType(node, "array") && node.Get("items").Type == gjson.Null {
			b.Raw(`"items":{}`)
		}
		b.End("}")
	case node.IsBool():
		b.Raw(node.Raw)
	default:
		b.Raw("{}")
	}
	return ok
}

// isList is false for an empty list, which is how some languages write an empty object.
func isList(node gjson.Result) bool { return node.IsArray() && node.Get("0").Exists() }

// invalid reports whether a keyword is one that the latest draft of JSON Schema has no place for.
func invalid(key string, value gjson.Result) bool {
	switch key {
	case "$schema":
		return true
	case "default", "const":
		return false
	case "required":
		return !value.IsArray()
	case "exclusiveMinimum", "exclusiveMaximum":
		return value.Type != gjson.Number
	case "type":
		return value.Type == gjson.Null || slices.ContainsFunc(value.Array(), func(t gjson.Result) bool {
			return !slices.Contains([]string{"object", "array", "string", "number", "integer", "boolean", "null"}, t.Str)
		})
	}
	return value.Type == gjson.Null
}

func writeKeyword(b *Buffer, key string, value gjson.Result, depth int) bool {
	if key == "items" && isList(value) { // a tuple, as older drafts write it
		b.Raw(`"items":{},`)
		key = "prefixItems"
	}
	ok := true
	b.Quote(key).Raw(":")
	switch key {
	case "items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf", "not", "if", "then", "else":
		ok = writeSchema(b, value, depth+1)
	case "properties", "patternProperties", "$defs", "definitions":
		b.Raw("{")
		if value.IsObject() {
			for name, schema := range value.ForEach {
				ok = ok && writeSchema(b.Quote(name.Str).Raw(":"), schema, depth+1)
				b.Raw(",")
			}
		}
		b.End("}")
	default:
		b.JSON([]byte(value.Raw))
	}
	b.Raw(",")
	return ok
}

// Strict reports whether a schema is in the subset that providers can enforce while they
// decode: plain keywords only, and objects that are closed and require every property.
func Strict(schema json.RawMessage) bool { return strict(gjson.ParseBytes(schema), 0) }

func strict(node gjson.Result, depth int) bool {
	const maxStrictDepth = 5
	if !node.Get("type").Exists() || depth > maxStrictDepth {
		return false
	}
	for key := range node.ForEach {
		switch key.Str {
		case "type", "title", "description", "enum", "items", "properties", "required", "additionalProperties":
		default:
			return false
		}
	}
	if hasType(node, "array") {
		return strict(node.Get("items"), depth+1)
	}
	properties := node.Get("properties").Map()
	for _, property := range properties {
		if !strict(property, depth+1) {
			return false
		}
	}
	return !hasType(node, "object") ||
		node.Get("additionalProperties").Type == gjson.False && len(Items(node.Get("required"))) == len(properties)
}
