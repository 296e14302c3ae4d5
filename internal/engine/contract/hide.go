package contract

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/text/suggest"
)

// Argument returns how a tool's schema spells a top-level argument, or else the problem.
func Argument(schema json.RawMessage, name string) (spelled, problem string) {
	listed := propertyNames(withParts([]*jsonschema.Schema{ofTool(schema).root}))
	like := spelledLike(name, listed)
	switch {
	case slices.Contains(listed, name), TakesAnyArgument(schema):
		return name, ""
	case len(like) == 1:
		return like[0], ""
	}
	return "", "there is no argument " + show(name) + suggest.Hint(name, listed)
}

// TakesAnyArgument reports whether a tool's schema lists no arguments, and does not say that there are none.
func TakesAnyArgument(schema json.RawMessage) bool {
	parts := withParts([]*jsonschema.Schema{ofTool(schema).root})
	saysNone := gjson.GetBytes(schema, "properties").IsObject() || parts[0].AdditionalProperties == false
	return len(propertyNames(parts)) == 0 && (!saysNone || slices.ContainsFunc(parts, invitesOtherKeys))
}

// KeepsMember reports whether all that one object has under any spelling of a name is what the other has under the name.
func KeepsMember(object, other json.RawMessage, name string) bool {
	var want any
	for key, value := range gjson.ParseBytes(other).ForEach {
		if key.Str == name {
			want, _ = decode([]byte(value.Raw)) // it is part of checked arguments
		}
	}
	for key, value := range gjson.ParseBytes(object).ForEach {
		if spelledLike(key.Str, []string{name}) == nil {
			continue
		}
		if got, err := decode([]byte(value.Raw)); err != nil || !reflect.DeepEqual(got, want) {
			return false
		}
	}
	return true
}

// WithoutMembers returns an object less the members whose keys are any spelling of the names.
func WithoutMembers(object json.RawMessage, names []string) json.RawMessage {
	return json.RawMessage(mapObject(gjson.ParseBytes(object), func(key string, value gjson.Result) string {
		if spelledLike(key, names) != nil {
			return ""
		}
		return value.Raw
	}))
}

// WithMember adds a member to an object that WithoutMembers or WithMember has returned.
func WithMember(object json.RawMessage, name string, value json.RawMessage) json.RawMessage {
	open := object[:len(object)-1]
	if len(open) > len("{") {
		open = slices.Concat(open, []byte(","))
	}
	return slices.Concat(open, plainjson.Of(name), []byte(":"), value, []byte("}"))
}

// Hide returns a tool's schema without some of its top-level arguments. All else keeps its order.
func Hide(schema json.RawMessage, names []string) json.RawMessage {
	root := gjson.ParseBytes(schema)
	if !root.IsObject() {
		return schema
	}
	h := hider{names: names, parts: map[string]bool{}}
	for known := -1; known < len(h.parts); { // a definition may refer to one that came before it
		known = len(h.parts)
		schema = json.RawMessage(h.schema(root))
	}
	return schema
}

type hider struct {
	names []string
	parts map[string]bool // the references to definitions that describe the arguments themselves
}

func (h hider) schema(s gjson.Result) string {
	if !s.IsObject() {
		return s.Raw
	}
	return mapObject(s, func(keyword string, value gjson.Result) string {
		switch keyword {
		case "$ref":
			h.parts[value.Str] = true
		case "properties":
			return string(WithoutMembers(json.RawMessage(value.Raw), h.names))
		case "required":
			return mapArray(value, h.required)
		case "allOf", "anyOf", "oneOf":
			return mapArray(value, h.schema)
		case "then", "else":
			return h.schema(value)
		case "$defs", "definitions":
			return mapObject(value, func(name string, definition gjson.Result) string {
				if h.parts["#/"+keyword+"/"+name] {
					return h.schema(definition)
				}
				return definition.Raw
			})
		}
		return value.Raw
	})
}

func (h hider) required(name gjson.Result) string {
	if spelledLike(name.Str, h.names) != nil {
		return ""
	}
	return name.Raw
}

// mapObject replaces each member's value with the JSON that f returns, and drops it if that is empty.
func mapObject(object gjson.Result, f func(key string, value gjson.Result) string) string {
	if !object.IsObject() {
		return object.Raw
	}
	var members []string
	for key, value := range object.ForEach {
		if mapped := f(key.Str, value); mapped != "" {
			members = append(members, key.Raw+":"+mapped)
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

// mapArray is mapObject for an array.
func mapArray(array gjson.Result, f func(item gjson.Result) string) string {
	if !array.IsArray() {
		return array.Raw
	}
	var items []string
	for _, item := range array.ForEach {
		if mapped := f(item); mapped != "" {
			items = append(items, mapped)
		}
	}
	return "[" + strings.Join(items, ",") + "]"
}
