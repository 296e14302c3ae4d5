package contract

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/troupe/troupe/internal/text/suggest"
)

// StrayField describes a field of variable, at any depth, that an expression reads and that none
// of the schemas has, or that it compares only with texts which their enum rules out.
// It returns "" if there is none, or if a schema leaves room for the field.
func StrayField(expression, variable string, schemas ...json.RawMessage) string {
	var roots []*jsonschema.Schema
	for _, schema := range schemas {
		roots = append(roots, ofTool(schema).root)
	}
	for _, l := range lookupsOf(expression, variable) {
		if problem := l.strayIn(roots); problem != "" {
			return problem
		}
	}
	return ""
}

// MissingArgument returns an argument that a condition reads and that a tool does not list, or "".
// It prefers one that looks renamed: like is then the tool's own, which the condition does not read.
func MissingArgument(condition string, schema json.RawMessage) (missing, like string) {
	var read []string
	for _, l := range lookupsOf(condition, "args") {
		read = append(read, l.path[1])
	}
	listed := propertyNames(withParts([]*jsonschema.Schema{ofTool(schema).root}))
	unread := slices.DeleteFunc(slices.Clone(listed), func(name string) bool { return slices.Contains(read, name) })
	for _, name := range read {
		if slices.Contains(listed, name) {
			continue
		}
		missing = name
		if i := slices.IndexFunc(unread, func(other string) bool { return suggest.Alike(name, other) }); i >= 0 {
			return name, unread[i]
		}
	}
	return missing, ""
}

// ListsNoArguments reports whether a tool's schema says nothing of its arguments. Servers write that
// both for a tool that has none, and for one whose arguments they have not described.
func ListsNoArguments(schema json.RawMessage) bool {
	parts := withParts([]*jsonschema.Schema{ofTool(schema).root})
	return len(propertyNames(parts)) == 0 && !slices.ContainsFunc(parts, invitesOtherKeys)
}

// strayIn follows a lookup through the schemas of its variable, while they list their fields.
func (l *lookup) strayIn(schemas []*jsonschema.Schema) string {
	for i, key := range l.path[1:] {
		if key == anyItem {
			schemas = itemsOf(schemas)
			continue
		}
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
			return fmt.Sprintf("%s has no field %q%s", spell(l.path[:i+1]), key, suggest.Hint(key, slices.Compact(names)))
		}
		schemas = next
	}
	choices, closed := choicesOf(schemas)
	isChoice := func(text string) bool { return slices.Contains(choices, text) }
	if !closed || len(choices) == 0 || len(l.texts) == 0 || slices.ContainsFunc(l.texts, isChoice) {
		return ""
	}
	return fmt.Sprintf("%s is never %q%s", spell(l.path), l.texts[0], suggest.Hint(l.texts[0], choices))
}

func spell(path []string) string {
	return strings.ReplaceAll(strings.Join(path, "."), "."+anyItem, anyItem)
}

func itemsOf(schemas []*jsonschema.Schema) (items []*jsonschema.Schema) {
	for _, s := range withParts(schemas) {
		items = appendPresent(append(items, s.PrefixItems...), s.Items2020)
	}
	return items
}

// choicesOf returns the strings that the schemas list, and whether they plainly allow no other string.
func choicesOf(schemas []*jsonschema.Schema) (choices []string, closed bool) {
	for _, s := range schemas {
		var values []any
		switch {
		case !allows(s, stringType):
		case s.Const != nil:
			values = []any{*s.Const}
		case s.Enum != nil:
			values = s.Enum.Values
		default:
			inParts, closed := choicesOf(appendPresent(slices.Concat(s.AllOf, s.AnyOf, s.OneOf), s.Ref))
			if !closed {
				return nil, false
			}
			choices = append(choices, inParts...)
		}
		for _, value := range values {
			if text, ok := value.(string); ok {
				choices = append(choices, text)
			}
		}
	}
	return choices, len(schemas) > 0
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
