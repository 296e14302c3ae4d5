package pack

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/models/provider/script"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/tests/generated"
	"github.com/troupe/troupe/internal/text/textfile"
)

const schemaPath = "../../schema/troupe.schema.json"

func TestTheEditorSchemaMatchesTheTypes(t *testing.T) {
	g := schemaWriter{comments: fieldComments(t), defs: object{
		"placeholder": object{"type": "string", "pattern": `\$\{`},
		"text":        object{"type": []string{"string", "number", "boolean", "null"}},
	}}
	root := g.fields(reflect.TypeFor[Pack]())
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", "troupe.yaml"
	root["patternProperties"], root["definitions"] = object{"^x-": true}, g.defs
	want, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	generated.Check(t, schemaPath, string(want)+"\n")
}

func mustRead(t *testing.T, path string) string {
	t.Helper()
	text, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// fieldComments returns the comment on each field that a pack sets, by "package.Type.Field".
func fieldComments(t *testing.T) map[string]string {
	comments := map[string]string{}
	paths, _ := filepath.Glob("*.go")
	paths = append(paths, "../models/provider/script/reply.go")
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		var owner string
		for n := range ast.Preorder(file) {
			if spec, ok := n.(*ast.TypeSpec); ok {
				owner = spec.Name.Name
			} else if f, ok := n.(*ast.Field); ok && len(f.Names) == 1 && f.Tag != nil {
				comments[file.Name.Name+"."+owner+"."+f.Names[0].Name] = strings.TrimSpace(f.Doc.Text() + f.Comment.Text())
			}
		}
	}
	return comments
}

type object = map[string]any

type schemaWriter struct {
	comments map[string]string
	defs     object
}

func ref(name string) object { return object{"$ref": "#/definitions/" + name} }

func anyOf(schemas ...object) object { return object{"anyOf": schemas} }

func listOf(item object) object { return object{"type": "array", "items": item} }

func (g schemaWriter) of(t reflect.Type, tag reflect.StructTag) object {
	switch t {
	case reflect.TypeFor[Text](), reflect.TypeFor[Member]():
		return ref("text")
	case reflect.TypeFor[json.RawMessage]():
		return object{"type": []string{"object", "string"}}
	case reflect.TypeFor[time.Duration]():
		return anyOf(object{"type": "string", "pattern": `^([0-9.]+ ?(d|h|m|s|ms|us|ns) ?)+$`}, ref("placeholder"))
	case reflect.TypeFor[Approve]():
		rule := g.of(reflect.TypeFor[Rule](), "")
		return anyOf(object{"enum": []string{"none", policy.Writes}}, rule, listOf(rule))
	case reflect.TypeFor[Paths]():
		return anyOf(ref("text"), listOf(ref("text")))
	case reflect.TypeFor[Rules]():
		rule := g.of(reflect.TypeFor[Rule](), "")
		return anyOf(rule, listOf(rule))
	}
	switch t.Kind() {
	case reflect.Pointer:
		return g.of(t.Elem(), tag)
	case reflect.Slice:
		return listOf(g.of(t.Elem(), ""))
	case reflect.Map:
		return object{"type": []string{"object", "null"}, "additionalProperties": g.of(t.Elem(), "")}
	case reflect.Struct:
		return g.named(t)
	}
	return scalarSchema(t.Kind(), tag)
}

func scalarSchema(kind reflect.Kind, tag reflect.StructTag) object {
	if choices := strings.Fields(tag.Get("oneof")); len(choices) > 0 {
		return anyOf(object{"enum": choices}, ref("placeholder"))
	}
	if kind == reflect.String {
		return ref("text")
	}
	schema := object{"type": map[reflect.Kind]string{reflect.Bool: "boolean", reflect.Int: "integer", reflect.Float64: "number"}[kind]}
	if bound, ok := map[string]string{"positive": "exclusiveMinimum", "nonnegative": "minimum"}[tag.Get("is")]; ok {
		schema[bound] = 0
	}
	return anyOf(schema, ref("placeholder"))
}

// named defines a struct once, with the short forms that its UnmarshalNode reads.
func (g schemaWriter) named(t reflect.Type) object {
	name := strings.ToLower(t.Name())
	if g.defs[name] != nil {
		return ref(name)
	}
	g.defs[name] = true // a step holds steps
	schema := g.fields(t)
	switch t {
	case reflect.TypeFor[script.Reply]():
		schema["properties"].(object)["call"] = ref("call")
		schema = anyOf(ref("text"), schema)
	case reflect.TypeFor[Rule](), reflect.TypeFor[Human]():
		schema = anyOf(ref("text"), schema)
	case reflect.TypeFor[Step]():
		schema = anyOf(ref("text"), listOf(ref(name)), schema)
	}
	g.defs[name] = schema
	return ref(name)
}

func (g schemaWriter) fields(t reflect.Type) object {
	properties, required := object{}, []string{}
	keys, fields := strictyaml.Keys(t)
	for i, f := range fields {
		if t == reflect.TypeFor[Model]() && f.Name == "Provider" {
			f.Tag = reflect.StructTag(fmt.Sprintf("oneof:%q", strings.Join(provider.Names(), " ")))
		}
		property := g.of(f.Type, f.Tag)
		if comment := g.comments[t.String()+"."+f.Name]; comment != "" {
			property["description"] = comment
		}
		if properties[keys[i]] = property; f.Tag.Get("is") == "required" {
			required = append(required, keys[i])
		}
	}
	schema := object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	if len(required) > 0 {
		schema["required"] = required
	}
	return schema
}
