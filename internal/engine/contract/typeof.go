package contract

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// What one type may hold. The rest of a large or recursive schema reads "any".
const (
	maxTypeDepth = 6
	maxTypeParts = 60
)

// TypeOf writes a schema as a short TypeScript type, without its descriptions and bounds.
func TypeOf(schema json.RawMessage) string {
	t := &typer{root: gjson.ParseBytes(schema), left: maxTypeParts}
	return t.of(t.root, maxTypeDepth)
}

// Accessor returns how JavaScript reaches a member: .name, or ["another name"].
func Accessor(name string) string {
	if key := keyOf(name); key != name {
		return "[" + key + "]"
	}
	return "." + name
}

func keyOf(name string) string {
	foreign := func(r rune) bool { return r != '_' && r != '$' && !unicode.IsLetter(r) && (r < '0' || r > '9') }
	if name == "" || name[0] >= '0' && name[0] <= '9' || strings.ContainsFunc(name, foreign) {
		return strconv.Quote(name)
	}
	return name
}

type typer struct {
	root gjson.Result
	left int // parts
}

func (t *typer) of(schema gjson.Result, depth int) string {
	t.left--
	if depth == 0 || t.left < 0 || !schema.IsObject() {
		return "any"
	}
	inner := func(schema gjson.Result) string { return t.of(schema, depth-1) }
	literal := func(value gjson.Result) string { return value.Raw }
	keywords := schema.Map()
	switch {
	case keywords["$ref"].Exists():
		return inner(t.resolve(keywords["$ref"].Str))
	case keywords["const"].Exists():
		return keywords["const"].Raw
	case keywords["enum"].IsArray() && len(keywords["enum"].Array()) <= maxTypeParts/2:
		return joinTypes(keywords["enum"], "|", literal)
	case keywords["properties"].IsObject() && !keywords["type"].IsArray():
		return t.named("object", keywords, depth)
	case keywords["anyOf"].IsArray():
		return joinTypes(keywords["anyOf"], "|", inner)
	case keywords["oneOf"].IsArray():
		return joinTypes(keywords["oneOf"], "|", inner)
	case keywords["allOf"].IsArray():
		return joinTypes(keywords["allOf"], "&", inner)
	}
	return joinTypes(keywords["type"], "|", func(name gjson.Result) string { return t.named(name.Str, keywords, depth) })
}

func (t *typer) named(name string, keywords map[string]gjson.Result, depth int) string {
	switch name {
	case "string", "number", "boolean", "null":
		return name
	case "integer":
		return "number"
	case "array":
		item := t.of(keywords["items"], depth-1)
		if strings.ContainsAny(item, "|&") {
			item = "(" + item + ")"
		}
		return item + "[]"
	case "object":
		return t.object(keywords, depth)
	}
	return "any"
}

func (t *typer) object(keywords map[string]gjson.Result, depth int) string {
	if !keywords["properties"].IsObject() {
		return "object"
	}
	required := keywords["required"].Array()
	var members []string
	for name, schema := range keywords["properties"].ForEach {
		if t.left <= 0 {
			members = append(members, "...")
			break
		}
		key := keyOf(name.Str)
		if !slices.ContainsFunc(required, func(r gjson.Result) bool { return r.Str == name.Str }) {
			key += "?"
		}
		members = append(members, key+": "+t.of(schema, depth-1))
	}
	return "{" + strings.Join(members, ", ") + "}"
}

// resolve follows a reference within the schema. Any other leads nowhere.
func (t *typer) resolve(ref string) gjson.Result {
	pointer, local := strings.CutPrefix(ref, "#")
	if !local {
		return gjson.Result{}
	}
	at := t.root
	for _, step := range strings.Split(pointer, "/")[1:] {
		at = at.Get(gjson.Escape(step))
	}
	return at
}

func joinTypes(list gjson.Result, separator string, write func(gjson.Result) string) string {
	var types []string
	for _, item := range list.Array() {
		types = append(types, write(item))
	}
	if types == nil {
		return "any"
	}
	return strings.Join(slices.Compact(types), separator)
}
