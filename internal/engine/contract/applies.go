package contract

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// This file finds the parts of a compiled schema that apply to a value.

func typeSet(names ...string) (types jsonschema.Types) {
	for _, name := range names {
		types.Add(name)
	}
	return types
}

var (
	objectType  = typeSet("object")
	arrayType   = typeSet("array")
	stringType  = typeSet("string")
	numberType  = typeSet("number", "integer")
	booleanType = typeSet("boolean")
	nullType    = typeSet("null")
)

// typeOfJSON returns the type of valid JSON that starts with no space.
func typeOfJSON(text string) jsonschema.Types {
	switch text[0] {
	case '{':
		return objectType
	case '[':
		return arrayType
	case '"':
		return stringType
	case 't', 'f':
		return booleanType
	case 'n':
		return nullType
	}
	return numberType
}

// typeOf returns the type of a decoded value.
func typeOf(value any) jsonschema.Types {
	switch value.(type) {
	case map[string]any:
		return objectType
	case []any:
		return arrayType
	case string:
		return stringType
	case bool:
		return booleanType
	case nil:
		return nullType
	}
	return numberType
}

// allows reports whether some value of a type could meet the schema.
func allows(s *jsonschema.Schema, t jsonschema.Types) bool {
	isOfType := func(value any) bool { return typeOf(value) == t }
	allowed := func(s *jsonschema.Schema) bool { return allows(s, t) }
	refused := func(s *jsonschema.Schema) bool { return !allows(s, t) }
	switch {
	case s.Bool != nil:
		return *s.Bool
	case s.Types != nil && *s.Types&t == 0,
		s.Const != nil && !isOfType(*s.Const),
		s.Enum != nil && !slices.ContainsFunc(s.Enum.Values, isOfType),
		s.Ref != nil && refused(s.Ref),
		slices.ContainsFunc(s.AllOf, refused),
		s.AnyOf != nil && !slices.ContainsFunc(s.AnyOf, allowed),
		s.OneOf != nil && !slices.ContainsFunc(s.OneOf, allowed):
		return false
	}
	return true
}

func anyAllows(schemas []*jsonschema.Schema, t jsonschema.Types) bool {
	return slices.ContainsFunc(schemas, func(s *jsonschema.Schema) bool { return allows(s, t) })
}

// ofSameValue returns the subschemas that the validator applies to the schema's own value.
func ofSameValue(s *jsonschema.Schema) []*jsonschema.Schema {
	found := slices.Concat(s.AllOf, s.AnyOf, s.OneOf)
	found = appendPresent(found, s.Ref, s.Not, s.If, s.Then, s.Else)
	for _, dependent := range s.DependentSchemas {
		found = append(found, dependent)
	}
	return found
}

// ofProperty appends the subschemas that a schema has for one of an object's properties.
func ofProperty(found []*jsonschema.Schema, s *jsonschema.Schema, name string) []*jsonschema.Schema {
	before := len(found)
	found = appendPresent(found, s.Properties[name])
	for pattern, matching := range s.PatternProperties {
		if pattern.MatchString(name) {
			found = append(found, matching)
		}
	}
	if len(found) > before {
		return found
	}
	additional, _ := s.AdditionalProperties.(*jsonschema.Schema)
	return appendPresent(found, additional)
}

// ofItem returns the subschema that a schema has for one of an array's items, or nil.
func ofItem(s *jsonschema.Schema, i int) *jsonschema.Schema {
	if i < len(s.PrefixItems) {
		return s.PrefixItems[i]
	}
	return s.Items2020
}

func appendPresent(found []*jsonschema.Schema, schemas ...*jsonschema.Schema) []*jsonschema.Schema {
	for _, s := range schemas {
		if s != nil {
			found = append(found, s)
		}
	}
	return found
}
