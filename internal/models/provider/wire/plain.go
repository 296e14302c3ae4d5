package wire

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	maxInlinedRefs = 1000
	maxNoteBytes   = 300 // a longer keyword is not worth its room in a description
)

// PlainSchema returns a repaired schema in the few keywords that every server reads: type, description,
// enum, properties, required, items and anyOf. References are inlined, and other constraints move into
// the description, where the model can still read them. It allows all that the original does.
func PlainSchema(schema json.RawMessage) json.RawMessage {
	p := plainWriter{document: gjson.ParseBytes(schema)}
	p.write(p.document, []string{"#"})
	return p.out.bytes
}

type plainWriter struct {
	document gjson.Result
	out      Buffer
	inlined  int
}

// plainNode is one schema with all that it refers to. Of two values for a keyword, the first stands.
type plainNode struct {
	keys       []string // in the order in which they came
	values     map[string]gjson.Result
	names      []string // of the properties, likewise
	properties map[string]gjson.Result
	required   []string
	refs       []string // the references that lead here, which would be a cycle if followed again
}

func (p *plainWriter) gather(n *plainNode, schema gjson.Result) {
	for key, value := range schema.ForEach {
		if _, known := n.values[key.Str]; !known && key.Str != "" {
			n.keys = append(n.keys, key.Str)
			n.values[key.Str] = value
		}
	}
	for name, property := range schema.Get("properties").ForEach {
		if _, known := n.properties[name.Str]; !known {
			n.names = append(n.names, name.Str)
			n.properties[name.Str] = property
		}
	}
	for _, name := range Items(schema.Get("required")) {
		n.required = append(n.required, name.Str)
	}
	if ref := schema.Get("$ref").Str; ref == "#" || strings.HasPrefix(ref, "#/") {
		p.follow(n, ref)
	}
	for _, part := range Items(schema.Get("allOf")) {
		p.gather(n, part)
	}
}

// follow gathers what a reference points at. Of a cycle, or past the limits, it takes only the type.
func (p *plainWriter) follow(n *plainNode, ref string) {
	target := p.document
	if ref != "#" {
		target = resolve(p.document, ref)
	}
	if slices.Contains(n.refs, ref) || p.inlined == maxInlinedRefs || len(p.out.bytes) > maxSchemaBytes {
		p.gather(n, target.Get("{type}"))
		return
	}
	p.inlined++
	n.refs = append(slices.Clip(n.refs), ref)
	p.gather(n, target)
}

func (p *plainWriter) write(schema gjson.Result, refs []string) {
	n := plainNode{values: map[string]gjson.Result{}, properties: map[string]gjson.Result{}, refs: refs}
	p.gather(&n, schema)

	b := p.out.Raw("{")
	if kind := n.values["type"]; kind.Exists() {
		b.Raw(`"type":`).Raw(kind.Raw).Raw(",")
	}
	if description := n.description(); description != "" {
		b.Raw(`"description":`).Quote(description).Raw(",")
	}
	if only := n.values["const"]; only.Exists() {
		b.Raw(`"enum":[`).Raw(only.Raw).Raw("],")
	} else if choices := n.values["enum"]; choices.IsArray() {
		b.Raw(`"enum":`).Raw(choices.Raw).Raw(",")
	}
	if n.values["properties"].Exists() {
		b.Raw(`"properties":{`)
		for _, name := range n.names {
			b.Quote(name).Raw(":")
			p.write(n.properties[name], n.refs)
			b.Raw(",")
		}
		b.End("},")
	}
	if len(n.required) > 0 {
		slices.Sort(n.required)
		b.Raw(`"required":`).JSON(Marshal(slices.Compact(n.required))).Raw(",")
	}
	if items := n.values["items"]; items.Exists() {
		b.Raw(`"items":`)
		p.write(items, n.refs)
		b.Raw(",")
	}
	if branches := append(Items(n.values["anyOf"]), Items(n.values["oneOf"])...); len(branches) > 0 {
		b.Raw(`"anyOf":[`)
		for _, branch := range branches {
			p.write(branch, n.refs)
			b.Raw(",")
		}
		b.End("],")
	}
	b.End("}")
}

// description returns the node's own, followed by the constraints that have no plain keyword.
func (n *plainNode) description() string {
	var notes []string
	for _, key := range n.keys {
		value := n.values[key]
		switch key {
		case "pattern", "format":
			notes = append(notes, key+": "+value.Str)
		case "default", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength",
			"maxLength", "minItems", "maxItems", "uniqueItems", "prefixItems", "patternProperties", "additionalProperties":
			closesObject := key == "additionalProperties" && value.IsBool()
			if value.Type != gjson.Null && !closesObject && len(value.Raw) <= maxNoteBytes {
				notes = append(notes, key+": "+value.Raw)
			}
		}
	}
	description := n.values["description"].Str
	if notes == nil {
		return description
	}
	return strings.TrimSpace(description + " (" + strings.Join(notes, ", ") + ")")
}

// hasAdvancedPattern reports whether a schema has a pattern that needs more than a finite automaton, such
// as one with lookaround. Servers that compile schemas into grammars refuse those, as Go's regexp does.
func hasAdvancedPattern(node gjson.Result) bool {
	if node.Type != gjson.JSON {
		return false
	}
	for key, value := range node.ForEach {
		if key.Str == "pattern" && value.Type == gjson.String {
			if _, err := regexp.Compile(value.Str); err != nil {
				return true
			}
		}
		if key.Str != "default" && key.Str != "examples" && hasAdvancedPattern(value) {
			return true
		}
	}
	return false
}
