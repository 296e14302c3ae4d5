package contract

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/troupe/troupe/internal/text/plainjson"
)

const (
	maxSchemaBytes = 1 << 20
	maxSubschemas  = 10_000 // in all, and applying to one value through $ref and the like
)

// mode says whose schema it is.
type mode int

const (
	strict  mode = iota // the user's, who can mend it: it is enforced whole, or refused
	lenient             // a server's: what can be understood is enforced, and the server judges the rest
)

// A normalizer rewrites a schema of any draft as valid 2020-12, with every $ref pointing into $defs.
// It leaves out what it cannot understand, and lists that in problems. Leaving something out must
// only ever let more values through.
type normalizer struct {
	mode     mode
	document any
	named    map[string]string // the pointer of each $id and $anchor

	result    any
	problems  []error
	warnings  []string
	typos     []string
	recursive bool

	targets  map[place]*target
	defs     map[string]any
	patterns map[string]jsonschema.Regexp
	count    int
}

// place is where a subschema stands.
type place struct {
	pointer string
	base    string // the pointer of the nearest schema with an $id
	typed   bool   // another schema of the same value settles its type
	test    bool   // under not or if, where the schema is a question and not a demand
}

// target is a subschema that some $ref points at.
type target struct {
	name         string // in $defs
	done, faulty bool
}

func normalize(schema json.RawMessage, m mode) (*normalizer, error) {
	if len(schema) > maxSchemaBytes {
		return nil, fmt.Errorf("the schema is larger than the limit of %d bytes", maxSchemaBytes)
	}
	if m == lenient {
		schema = withoutRepeatedKeys(schema)
	}
	document, err := decode(schema)
	if err != nil {
		return nil, fmt.Errorf("the schema cannot be read: %w", err)
	}
	n := &normalizer{
		mode: m, document: document, named: map[string]string{},
		targets: map[place]*target{}, defs: map[string]any{}, patterns: map[string]jsonschema.Regexp{},
	}
	n.findNames(document, "#", "#")
	root := n.schema(document, place{pointer: "#", base: "#"})
	if keywords, ok := root.(map[string]any); ok && len(n.defs) > 0 {
		keywords["$defs"] = n.defs
	}
	n.result = root
	return n, nil
}

// withoutRepeatedKeys keeps the last of each, as most readers do.
func withoutRepeatedKeys(schema json.RawMessage) json.RawMessage {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(string(schema)))
	if err != nil {
		return schema
	}
	return plainjson.Of(document)
}

func (n *normalizer) problem(pointer, format string, args ...any) {
	if len(n.problems) > 0 { // only the first is ever shown, and the rest are counted
		n.problems = append(n.problems, n.problems[0])
		return
	}
	n.problems = append(n.problems, fmt.Errorf("%s: %s", pointer, fmt.Sprintf(format, args...)))
}

// schema returns the normal form of one subschema.
func (n *normalizer) schema(schema any, at place) any {
	n.count++
	if n.count > maxSubschemas {
		n.problem("#", "the schema passes the limit of %d subschemas", maxSubschemas)
		return true
	}
	if _, isBool := schema.(bool); isBool {
		return schema
	}
	given, isObject := schema.(map[string]any)
	if !isObject {
		n.problem(at.pointer, `this must be a schema, such as {"type": "string"}`)
		return true
	}
	if id, ok := given["$id"].(string); ok && !strings.HasPrefix(id, "#") {
		at.base = at.pointer
	}
	keywords := upgrade(given)
	n.settleType(keywords, at)
	at.typed = at.typed || keywords["type"] != nil

	problemsBefore := len(n.problems)
	normal := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(keywords)) {
		if value, keep := n.keyword(name, keywords[name], at); keep {
			normal[name] = value
		}
	}
	if n.mode == lenient {
		loosen(normal, keywords, len(n.problems) > problemsBefore)
	}
	return normal
}

// keyword returns the normal form of a keyword's value, and whether the validator needs it.
func (n *normalizer) keyword(name string, value any, at place) (any, bool) {
	syntax, known := keywordSyntax[name]
	if !known {
		n.warnOfKeyword(name, at.pointer)
		return nil, false
	}
	if !syntax.fits(value) {
		n.problem(at.pointer, "%s must be %s, not %s", name, syntax.wants, show(value))
		return nil, false
	}
	switch name {
	case "$ref":
		return n.reference(value.(string), at)
	case "$dynamicRef", "$recursiveRef":
		n.problem(at.pointer, "%s is not supported; use $ref", name)
		return nil, false
	case "$defs", "definitions": // a definition counts once something refers to it
		return nil, false
	case "pattern":
		return value, n.checkPattern(value.(string), at)
	}
	if syntax.holds == noSchema {
		return value, syntax != annotation
	}

	at.pointer += "/" + name
	switch name {
	case "not", "if":
		at.test = true
		problemsBefore := len(n.problems)
		normal := n.schema(value, at)
		return normal, len(n.problems) == problemsBefore // half a question has a different answer
	case "allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas":
	default:
		at.typed = false // the subschemas are about other values
	}
	return n.subschemas(name, value, syntax.holds, at), true
}

func (n *normalizer) subschemas(keyword string, value any, holds holding, at place) any {
	child := func(step string, schema any) any {
		below := at
		below.pointer += "/" + pointerEscaper.Replace(step)
		return n.schema(schema, below)
	}
	switch holds {
	case schemaList:
		var list []any
		for i, schema := range value.([]any) {
			list = append(list, child(strconv.Itoa(i), schema))
		}
		return list
	case schemaMap:
		given, byName := value.(map[string]any), map[string]any{}
		for _, name := range slices.Sorted(maps.Keys(given)) {
			if keyword != "patternProperties" || n.checkPattern(name, at) {
				byName[name] = child(name, given[name])
			}
		}
		return byName
	}
	return n.schema(value, at)
}

func (n *normalizer) checkPattern(source string, at place) bool {
	compiled, err := n.pattern(source)
	if err != nil {
		n.problem(at.pointer, "%v", err)
		return false
	}
	n.patterns[source] = compiled
	return true
}

// pattern is the validator's regexp engine. It only reads patterns, because `format: regex` calls
// it during a check.
func (n *normalizer) pattern(source string) (jsonschema.Regexp, error) {
	if compiled, ok := n.patterns[source]; ok {
		return compiled, nil
	}
	return compilePattern(source)
}

var (
	pointerEscaper   = strings.NewReplacer("~", "~0", "/", "~1")
	pointerUnescaper = strings.NewReplacer("~0", "~", "~1", "/")
)

// findNames records each $id and $anchor at or below a pointer.
func (n *normalizer) findNames(value any, pointer, base string) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			n.findNames(item, pointer+"/"+strconv.Itoa(i), base)
		}
	case map[string]any:
		switch id, _ := value["$id"].(string); {
		case strings.HasPrefix(id, "#"):
			n.named[base+id] = pointer
		case id != "":
			base = pointer
			n.named[strings.TrimSuffix(id, "#")] = pointer
		}
		if anchor, ok := value["$anchor"].(string); ok {
			n.named[base+"#"+anchor] = pointer
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			n.findNames(value[key], pointer+"/"+pointerEscaper.Replace(key), base)
		}
	}
}

// reference puts what a $ref points at into $defs, and returns the $ref for it there.
func (n *normalizer) reference(ref string, from place) (any, bool) {
	id, fragment, _ := strings.Cut(ref, "#")
	to := from
	if id != "" {
		to.base = n.named[id]
	}
	if to.base == "" {
		n.problem(from.pointer, "$ref %q is outside the schema and is never fetched; copy it under $defs", ref)
		return nil, false
	}
	if unescaped, err := url.PathUnescape(fragment); err == nil {
		fragment = unescaped
	}
	to.pointer = n.named[to.base+"#"+fragment]
	if to.pointer == "" {
		to.pointer = to.base + fragment
	}
	schema, found := lookUp(n.document, to.pointer)
	if !found {
		n.problem(from.pointer, "$ref %q points at no schema", ref)
		return nil, false
	}

	t := n.targets[to]
	switch {
	case t == nil:
		t = &target{name: strconv.Itoa(len(n.targets))}
		n.targets[to] = t
		problemsBefore := len(n.problems)
		n.defs[t.name] = n.schema(schema, to)
		t.done = true
		t.faulty = len(n.problems) > problemsBefore
	case !t.done:
		n.recursive = true
	case t.faulty:
		n.problem(from.pointer, "$ref %q points at a faulty schema", ref)
	}
	return "#/$defs/" + t.name, true
}

func lookUp(value any, pointer string) (_ any, found bool) {
	steps := strings.Split(pointer, "/")
	if steps[0] != "#" {
		return nil, false
	}
	for _, step := range steps[1:] {
		switch container := value.(type) {
		case map[string]any:
			value = container[pointerUnescaper.Replace(step)]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(container) {
				return nil, false
			}
			value = container[i]
		default:
			return nil, false
		}
	}
	return value, value != nil
}
