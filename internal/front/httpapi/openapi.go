package httpapi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/web"
)

type object = map[string]any

func (s *Server) openAPIRoutes() []route {
	describe := sync.OnceValues(s.describe)
	return []route{handle(
		route{id: "getOpenAPI", pattern: "GET /openapi.json", summary: "This description."},
		func(*exchange, none) (object, error) { return describe() },
	)}
}

// describe makes the OpenAPI description from the routes and their handlers' types.
func (s *Server) describe() (object, error) {
	d := newDescriber()
	d.name("Error", reflect.TypeFor[web.ErrorBody]())
	d.name("Limits", reflect.TypeFor[journal.Limits]())
	d.name("Wait", reflect.TypeFor[runner.Wait]())
	d.name("Run", reflect.TypeFor[runner.Result]())
	paths := map[string]object{}
	for _, r := range s.routes() {
		method, path, _ := strings.Cut(r.described(), " ")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = d.operation(r, method, path)
	}
	return object{
		"openapi":  "3.1.0",
		"info":     object{"title": "troupe", "version": s.config.Version},
		"security": []object{{"token": []string{}}},
		"paths":    paths,
		"components": object{
			"schemas":         d.named,
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
		},
	}, d.err
}

// describer turns Go types into schemas, and keeps the first error.
type describer struct {
	known map[reflect.Type]*jsonschema.Schema
	named map[string]*jsonschema.Schema
	err   error
}

func newDescriber() *describer {
	status := &jsonschema.Schema{Type: "string"}
	for _, s := range statuses {
		status.Enum = append(status.Enum, s)
	}
	return &describer{named: map[string]*jsonschema.Schema{}, known: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {Types: []string{"string", "number", "boolean", "object", "array", "null"}},
		reflect.TypeFor[object]():          {Type: "object"},
		reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
		reflect.TypeFor[journal.Millis]():  {Type: "number"},
		reflect.TypeFor[journal.Status]():  status,
	}}
}

// name makes a type a component, to which later schemas refer.
func (d *describer) name(name string, t reflect.Type) {
	d.named[name] = d.schema(t)
	d.known[t] = &jsonschema.Schema{Ref: "#/components/schemas/" + name}
}

func (d *describer) schema(t reflect.Type) *jsonschema.Schema {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: d.known})
	if err != nil {
		d.err = cmp.Or(d.err, err)
		return new(jsonschema.Schema)
	}
	loosen(schema)
	return schema
}

// loosen allows unknown fields, so that a generated client survives a new one. It also
// takes back the bare "null" type that a pointer to a reference is given.
func loosen(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if s.Properties != nil {
		s.AdditionalProperties = nil
	}
	if s.Ref != "" {
		s.Type, s.Types = "", nil
	}
	loosen(s.Items)
	for _, property := range s.Properties {
		loosen(property)
	}
}

func (d *describer) content(t reflect.Type) object {
	return object{"application/json": object{"schema": d.schema(t)}}
}

func (d *describer) operation(r route, method, path string) object {
	success := object{}
	if r.out != nil {
		success = d.content(r.out)
	}
	if r.streams {
		success["text/event-stream"] = object{"schema": object{"type": "string"}}
	}
	status := cmp.Or(r.status, http.StatusOK)
	op := object{
		"operationId": r.id, "summary": r.summary, "parameters": d.parameters(r, method, path),
		"responses": object{
			strconv.Itoa(status): object{"description": http.StatusText(status), "content": success},
			"default":            object{"description": "An error.", "content": d.content(reflect.TypeFor[web.ErrorBody]())},
		},
	}
	if method != http.MethodGet && r.in != reflect.TypeFor[none]() {
		op["requestBody"] = object{"required": len(d.schema(r.in).Required) > 0, "content": d.content(r.in)}
	}
	if r.public {
		op["security"] = []object{}
	}
	return op
}

func (d *describer) parameters(r route, method, path string) []object {
	parameters, text := []object{}, object{"type": "string"}
	for segment := range strings.SplitSeq(path, "/") {
		if name := strings.Trim(segment, "{}"); name != segment {
			parameters = append(parameters, object{"name": name, "in": "path", "required": true, "schema": text})
		}
	}
	if r.header != "" {
		parameters = append(parameters, object{"name": r.header, "in": "header", "schema": text})
	}
	if method == http.MethodGet {
		query := d.schema(r.in)
		for _, name := range query.PropertyOrder {
			parameters = append(parameters, object{"name": name, "in": "query", "schema": query.Properties[name]})
		}
	}
	return parameters
}
