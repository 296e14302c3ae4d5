package contract

import (
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strings"
)

// holding says how a keyword's value holds subschemas.
type holding int

const (
	noSchema holding = iota
	oneSchema
	schemaList
	schemaMap
)

// syntax is what a keyword's value must look like.
type syntax struct {
	wants string
	fits  func(value any) bool
	holds holding
}

var (
	annotation = &syntax{fits: is[any]} // checks nothing
	anyValue   = &syntax{fits: is[any]}
	aString    = &syntax{wants: "a string", fits: is[string]}
	aBoolean   = &syntax{wants: "true or false", fits: is[bool]}
	aNumber    = &syntax{wants: "a number", fits: is[json.Number]}
	aCount     = &syntax{wants: "a whole number, 0 or more", fits: isCount}
	aStep      = &syntax{wants: "a number above 0", fits: isPositive}
	values     = &syntax{wants: "a list that is not empty", fits: isFilledList}
	names      = &syntax{wants: "a list of names", fits: isNames}
	nameLists  = &syntax{wants: "a list of names for each name", fits: isNameLists}
	aSchema    = &syntax{fits: is[any], holds: oneSchema}
	schemas    = &syntax{wants: "a list of schemas", fits: isFilledList, holds: schemaList}
	byName     = &syntax{wants: "a schema for each name", fits: is[map[string]any], holds: schemaMap}
)

// keywordSyntax lists the keywords that are left after upgrade.
var keywordSyntax = map[string]*syntax{
	"type": anyValue, "const": anyValue, "default": anyValue, "enum": values,

	"minimum": aNumber, "maximum": aNumber, "exclusiveMinimum": aNumber, "exclusiveMaximum": aNumber,
	"multipleOf": aStep,

	"minLength": aCount, "maxLength": aCount, "pattern": aString, "format": aString,

	"items": aSchema, "prefixItems": schemas, "unevaluatedItems": aSchema, "contains": aSchema,
	"minItems": aCount, "maxItems": aCount, "minContains": aCount, "maxContains": aCount, "uniqueItems": aBoolean,

	"properties": byName, "patternProperties": byName, "additionalProperties": aSchema,
	"unevaluatedProperties": aSchema, "propertyNames": aSchema, "minProperties": aCount, "maxProperties": aCount,
	"required": names, "dependentRequired": nameLists, "dependentSchemas": byName,

	"allOf": schemas, "anyOf": schemas, "oneOf": schemas,
	"not": aSchema, "if": aSchema, "then": aSchema, "else": aSchema,

	"$ref": aString, "$dynamicRef": aString, "$recursiveRef": aString, "$defs": byName, "definitions": byName,

	"$schema": annotation, "$id": annotation, "$anchor": annotation, "$dynamicAnchor": annotation,
	"$comment": annotation, "$vocabulary": annotation, "title": annotation, "description": annotation,
	"examples": annotation, "deprecated": annotation, "readOnly": annotation, "writeOnly": annotation,
	"contentEncoding": annotation, "contentMediaType": annotation, "contentSchema": annotation,
	"discriminator": annotation, "nullable": annotation, "additionalItems": annotation,
}

// is reports whether a decoded value has a Go type. Every value, null included, is an any.
func is[T any](value any) bool {
	_, ok := value.(T)
	_, wantsAny := any(new(T)).(*any)
	return ok || wantsAny
}

func exactly(value any) (*big.Rat, bool) {
	number, _ := value.(json.Number)
	return new(big.Rat).SetString(string(number))
}

func isCount(value any) bool {
	number, ok := exactly(value)
	return ok && number.IsInt() && number.Sign() >= 0 && number.Num().IsInt64()
}

func isPositive(value any) bool {
	number, ok := exactly(value)
	return ok && number.Sign() > 0
}

func isFilledList(value any) bool {
	list, _ := value.([]any)
	return len(list) > 0
}

func isNames(value any) bool {
	list, ok := value.([]any)
	return ok && len(distinctNames(list)) == len(list)
}

func isNameLists(value any) bool {
	lists, ok := value.(map[string]any)
	for _, list := range lists {
		ok = ok && isNames(list)
	}
	return ok
}

func distinctNames(list []any) []any {
	distinct, seen := []any{}, map[string]bool{}
	for _, item := range list {
		if name, ok := item.(string); ok && !seen[name] {
			seen[name] = true
			distinct = append(distinct, name)
		}
	}
	return distinct
}

// upgrade returns a schema's keywords with the forms of earlier drafts rewritten as 2020-12 has them.
func upgrade(given map[string]any) map[string]any {
	keywords := maps.Clone(given)
	rename := func(from, to string) {
		if value, ok := keywords[from]; ok {
			keywords[to] = value
			delete(keywords, from)
		}
	}
	if is[[]any](keywords["items"]) {
		rename("items", "prefixItems")
		rename("additionalItems", "items")
	}
	if tuple, ok := keywords["prefixItems"].([]any); ok && len(tuple) == 0 {
		delete(keywords, "prefixItems")
	}
	for bound, exclusive := range map[string]string{"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"} {
		if isExclusive, ok := keywords[exclusive].(bool); ok {
			delete(keywords, exclusive)
			if isExclusive {
				rename(bound, exclusive)
			}
		}
	}
	if dependencies, ok := keywords["dependencies"].(map[string]any); ok {
		lists, subschemas := maps.Clone(dependencies), maps.Clone(dependencies)
		maps.DeleteFunc(lists, func(_ string, value any) bool { return !is[[]any](value) })
		maps.DeleteFunc(subschemas, func(_ string, value any) bool { return is[[]any](value) })
		keywords["dependentRequired"] = lists
		keywords["dependentSchemas"] = subschemas
		delete(keywords, "dependencies")
	}
	if required, ok := keywords["required"].([]any); ok && !slices.ContainsFunc(required, isNoString) {
		keywords["required"] = distinctNames(required)
	}
	return keywords
}

func isNoString(value any) bool { return !is[string](value) }

var typeNames = []any{"object", "array", "string", "number", "integer", "boolean", "null"}

// typeOfKeyword gives the type that a keyword is about. JSON Schema lets a value of any other type
// pass it, which nobody who writes only `properties` means.
var typeOfKeyword = map[string]string{
	"properties": "object", "required": "object", "additionalProperties": "object", "patternProperties": "object",
	"items": "array", "prefixItems": "array", "minItems": "array", "maxItems": "array",
	"pattern": "string", "minLength": "string", "maxLength": "string",
	"minimum": "number", "maximum": "number", "exclusiveMinimum": "number", "exclusiveMaximum": "number",
	"multipleOf": "number",
}

// settleType leaves keywords with a valid list of types, or with no type.
func (n *normalizer) settleType(keywords map[string]any, at place) {
	stated, hasType := keywords["type"]
	delete(keywords, "type")
	types, isList := stated.([]any)
	switch {
	case !hasType && !at.typed && !at.test:
		types = impliedTypes(keywords)
	case hasType && !isList:
		types = []any{stated}
	}
	types = slices.Clone(types)
	for i, t := range types {
		if name, ok := t.(string); ok && n.mode == lenient {
			types[i] = strings.ToLower(name) // Gemini's dialect has STRING
		}
		if isNoString(t) || !slices.Contains(typeNames, types[i]) {
			n.problem(at.pointer,
				`the type %s is not one of object, array, string, number, integer, boolean and "null"`, show(t))
			return
		}
	}
	if len(types) == 0 {
		return
	}
	byDefault, hasDefault := keywords["default"]
	if keywords["nullable"] == true || n.mode == lenient && hasDefault && byDefault == nil {
		types = append(types, "null")
	}
	keywords["type"] = distinctNames(types)
}

// impliedTypes returns the types that a schema's keywords are about, unless other keywords choose the type.
func impliedTypes(keywords map[string]any) (types []any) {
	for _, name := range slices.Sorted(maps.Keys(keywords)) {
		switch name {
		case "$ref", "enum", "const":
			return nil
		case "allOf", "anyOf", "oneOf":
			if branches, _ := keywords[name].([]any); slices.ContainsFunc(branches, choosesType) {
				return nil
			}
		case "required":
			if is[bool](keywords[name]) { // draft 3's way to say that this value is required
				continue
			}
		}
		if t, ok := typeOfKeyword[name]; ok {
			types = append(types, t)
		}
	}
	return types
}

func choosesType(schema any) bool {
	keywords, _ := schema.(map[string]any)
	return keywords["type"] != nil || keywords["$ref"] != nil || keywords["enum"] != nil || keywords["const"] != nil
}

// agreedFormats are those that servers mean as the standard does. A `duration` is as often 5m as PT5M.
var agreedFormats = []any{"date", "date-time", "uuid", "email", "ipv4", "ipv6"}

// loosen takes from the normal form of a server's schema what would refuse calls that the server takes.
// The schema is partial if something in it was not understood.
func loosen(normal, given map[string]any, partial bool) {
	if !slices.Contains(agreedFormats, normal["format"]) || normal["pattern"] != nil {
		delete(normal, "format")
	}
	if branches, ok := normal["oneOf"]; ok { // its branches often overlap
		all, _ := normal["allOf"].([]any)
		normal["allOf"] = append(all, map[string]any{"anyOf": branches})
		delete(normal, "oneOf")
	}
	if partial {
		delete(normal, "unevaluatedProperties")
		delete(normal, "unevaluatedItems")
		delete(normal, "maxContains")
	}
	for _, listing := range []string{"properties", "patternProperties"} {
		understood, _ := normal[listing].(map[string]any)
		listed, isMap := given[listing].(map[string]any)
		if given[listing] != nil && (!isMap || len(understood) < len(listed)) {
			delete(normal, "additionalProperties")
		}
	}
	loosenEnum(normal, given)
	reconcileRequired(normal, given)
}

// loosenEnum lets an enum have the last word where it and the type disagree.
func loosenEnum(normal, given map[string]any) {
	enum, hasEnum := normal["enum"].([]any)
	types, _ := normal["type"].([]any)
	if !hasEnum {
		return
	}
	if given["nullable"] == true || slices.Contains(types, "null") {
		normal["enum"] = append(slices.Clone(enum), nil)
	}
	delete(normal, "type")
}

// reconcileRequired reads draft 3's `required: true`, and lets a required property be given even
// if the schema forgot to list it.
func reconcileRequired(normal, given map[string]any) {
	required, _ := normal["required"].([]any)
	properties, _ := normal["properties"].(map[string]any)
	if len(properties) == 0 && normal["additionalProperties"] != false {
		return
	}
	if properties == nil {
		properties = map[string]any{}
	}
	asGiven, _ := given["properties"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(asGiven)) {
		if property, _ := asGiven[name].(map[string]any); property["required"] == true {
			required = append(required, name)
		}
	}
	for _, name := range required {
		if properties[name.(string)] == nil {
			properties[name.(string)] = true
		}
	}
	normal["properties"] = properties
	normal["required"] = distinctNames(required)
}
